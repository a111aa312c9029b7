"""Finds the user's repos, and writes a first config for them."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from cleanupd.config.schema import Config
from cleanupd.errors import CleanupdError, UsageError, describe
from cleanupd.forges.hosts import forge_for
from cleanupd.git.run import Git
from cleanupd.locations import absolute
from cleanupd.model.repo import Repo
from cleanupd.observe.lineage import active_folders
from cleanupd.observe.repos import read_repos
from cleanupd.observe.sites import Sites, search_root
from cleanupd.observe.tracking import tracked_names
from cleanupd.text import is_utf8, printable


@dataclass(frozen=True, slots=True)
class FoundRepo:
    repo: Repo
    folders: int
    tracked_folders: int


def find_repos(places: Sequence[str]) -> tuple[list[FoundRepo], list[str]]:
    """With no places given: all around the current directory, and those in the home directory that have work for us."""
    config, git = Config(), Git()
    sites = Sites(config)
    for place in places or ["."]:
        if not os.path.isdir(absolute(place)):
            raise UsageError(f"{place} is not a directory. Name one that holds your repos.")
        if not sites.add_around(place):
            for top in search_root(absolute(place)):
                sites.add_top(top)
    asked_for = set(sites.found)
    for top in () if places else search_root(absolute("~")):
        sites.add_top(top)
    repos, problems = read_repos(git, sites, lambda host: forge_for(config, host) is not None)
    found = []
    for repo in repos:
        folders = active_folders(repo)
        tracked = tracked_names(git, repo.primary, folders[0].parent) if folders and repo.primary else set()
        if is_utf8(str(repo.path)) and (repo.git_dir in asked_for or repo.linked or folders):
            found.append(FoundRepo(repo, len(folders), sum(folder.name in tracked for folder in folders)))
    return found, problems


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already, and is never overwritten. Edit it, or move it away first.")


def write_config(path: Path, found: Sequence[FoundRepo]) -> None:
    parts = [files("cleanupd").joinpath("templates/config.example.toml").read_text()]
    for host in sorted({r.repo.host for it in found for r in it.repo.remotes if r.repo.host and not r.on_known_forge}):
        stub = f'# [[forge]]\n# host = "{printable(host)}"\n# kind = "gitea"\n# token_env = "FORGE_TOKEN"\n'
        parts.append(f"# A remote is on this host. If it runs GitHub, Gitea or Forgejo, fill this in.\n{stub}")
    for it in found:
        proof = "" if it.repo.forge_repos else '# proof = "git"  # it has no remote on a known forge\n'
        quoted = json.dumps(str(it.repo.path), ensure_ascii=False).replace("\x7f", "\\u007f")
        parts.append(f"[[repo]]\npath = {quoted}\n{proof}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join(parts))
    except OSError as error:
        raise CleanupdError(f"cannot write the config: {describe(error)}. Choose another path with --config.") from None
