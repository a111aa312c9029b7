"""Finds the user's repos, and writes a first config for them."""

import os
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import tomli_w
from msgspec import Struct

from cleanupd.config.settings import Config
from cleanupd.errors import CleanupdError, UsageError, describe
from cleanupd.forges.hosts import Hosts
from cleanupd.git.layout import common_git_dir
from cleanupd.git.run import Git
from cleanupd.model.repo import Repo
from cleanupd.observe.lineage import tracked_names
from cleanupd.observe.locate import ROOT_DEPTH, RepoFinder, search_root, top_around
from cleanupd.observe.repos import active_folders, read_repos
from cleanupd.paths import absolute, real_path
from cleanupd.text import is_utf8, printable

# What a new config sets otherwise than the defaults, which must never start to take unmerged work.
POLICIES = (
    ("proof", "any", "a merged PR proves a worktree finished, and so do its changes being in a trunk"),
    ("empty", "1d", "a worktree that holds no work is removed after a day idle"),
    ("park", "14d", "any other is parked after 14 days idle, unless its PR is open; `undo` brings it back"),
    ("trim", "3d", "a worktree's caches, such as node_modules, are deleted for good after 3 days idle"),
    ("min_free", "10GB", "while a disk has less free, that happens after an hour, longest idle first"),
    ("tracked", "branch", "finished lineage that git tracks is archived on a branch, for you to merge"),
)


class FoundRepo(Struct, frozen=True):
    repo: Repo
    folders: int
    tracked_folders: int


def find_repos(places: Sequence[str]) -> tuple[list[FoundRepo], list[str]]:
    """With no places given: all around the current directory, and those in the home directory that have work for us."""
    config = Config()
    git = Git()
    sites = RepoFinder(config)
    for place in places or ["."]:
        if not os.path.isdir(absolute(place)):
            raise UsageError(f"{place} is not a directory. Name one that holds your repos.")
        if not sites.add_around(place):
            for top in search_root(absolute(place)):
                sites.add_top(top)
    asked_for = set(sites.found)
    if not places:
        for top in search_root(absolute("~")):
            sites.add_top(top)
    repos, problems = read_repos(git, sites, Hosts(config))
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


def choose_roots(places: Sequence[str], found: Sequence[FoundRepo]) -> list[Path]:
    """The places that are not in a repo. With none given, where the repos lie, but never all of home."""
    if places:
        return [absolute(place) for place in dict.fromkeys(places) if not top_around(place) and is_utf8(place)]
    home = Path(real_path(absolute("~")))
    roots = list[Path]()
    for parent in sorted({it.repo.path.parent for it in found}):
        if not (home.is_relative_to(parent) or top_around(parent) or any(_reaches(it, parent / "app") for it in roots)):
            roots.append(parent)
    return roots


def _reaches(root: Path, top: Path) -> bool:
    return top.is_relative_to(root) and len(top.relative_to(root).parts) <= ROOT_DEPTH


def write_config(path: Path, roots: Sequence[Path], found: Sequence[FoundRepo]) -> None:
    text = files("cleanupd").joinpath("templates/config.example.toml").read_text()
    text = text.replace(" Each value that is set here is the default.", "")
    values = {key: _quoted(value) for key, value, _ in POLICIES}
    values["roots"] = "[" + ", ".join(_quoted(str(root)) for root in roots) + "]"
    for key, value in values.items():
        old = re.search(rf"^(# )?{key} = \S+ +", text, re.MULTILINE)
        assert old
        text = text[: old.start()] + f"{key} = {value} ".ljust(len(old[0])) + text[old.end() :]
    parts = [text]
    for host in sorted({r.repo.host for it in found for r in it.repo.remotes if r.repo.host and not r.on_known_forge}):
        stub = f'# [[forge]]\n# host = "{printable(host)}"\n# kind = "gitea"\n# token_env = "FORGE_TOKEN"\n'
        parts.append(f"# A remote is on this host. If it runs GitHub, GitLab, Gitea or Forgejo, fill this in.\n{stub}")
    # One that a root finds needs no entry, which would be an error once the repo is deleted.
    in_roots = {common_git_dir(top) for root in roots for top in search_root(root)}
    for it in found:
        repo = it.repo
        if repo.git_dir in in_roots:
            continue
        proof = '# proof = "git"  # it has no remote on a known forge\n' if repo.forge_is_unknown else ""
        parts.append(f"[[repo]]\npath = {_quoted(str(repo.path))}\n{proof}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join(parts))
    except OSError as error:
        raise CleanupdError(f"cannot write the config: {describe(error)}. Choose another path with --config.") from None


def _quoted(text: str) -> str:
    return tomli_w.dumps({"key": text}).removeprefix("key = ").rstrip("\n")
