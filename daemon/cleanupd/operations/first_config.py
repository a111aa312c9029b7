"""Finds the user's repos for `init`, and writes a first config for them."""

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
from cleanupd.observe.lineage import tracked_folder_names
from cleanupd.observe.locate import ROOT_DEPTH, RepoFinder, find_checkout_top, search_root
from cleanupd.observe.repos import active_folders, read_repos
from cleanupd.paths import absolute, real_path
from cleanupd.text import is_utf8, printable

# Each key that a new config sets, with its value and effect. These are not the defaults, because the defaults must
# never start to remove unmerged work.
INITIAL_SETTINGS = (
    ("proof", "any", "a merged PR proves a worktree finished, and so do its changes being in a trunk"),
    ("empty", "1d", "a worktree that holds no work is removed after a day idle"),
    ("park", "14d", "any other is parked after 14 days idle, unless its PR is open; `undo` brings it back"),
    ("trim", "3d", "a worktree's caches, such as node_modules, are deleted for good after 3 days idle"),
    ("trim_checkouts", "30d", "so are those of a primary checkout, after 30 days idle"),
    ("min_free", "10GB", "while a disk has less free, idle worktrees are trimmed after an hour, and snapshots pause"),
    ("external", True, "what Bazel, Poetry and the like keep elsewhere for a removed worktree is deleted for good"),
    ("enabled", True, "sweeps take snapshots of uncommitted work, secrets too, so `undo` works whoever deletes it"),
    ("tracked", "branch", "finished lineage that git tracks is archived on a branch, for you to merge"),
)


class FoundRepo(Struct, frozen=True):
    repo: Repo
    folders: int
    tracked_folders: int


def find_repos(directories: Sequence[str]) -> tuple[list[FoundRepo], list[str]]:
    """Returns the repos in or around the directories, and the problems in reading them.

    Given none, it uses the current directory, and adds the repos under home that have worktrees or active lineage.
    """
    config = Config()
    git = Git()
    finder = RepoFinder(config)
    for directory in directories or ["."]:
        if not os.path.isdir(absolute(directory)):
            raise UsageError(f"{directory} is not a directory. Name one that holds your repos.")
        if not finder.add_containing(directory):
            for top in search_root(absolute(directory)):
                finder.add_top(top)
    asked_for = set(finder.found)
    if not directories:
        for top in search_root(absolute("~")):
            finder.add_top(top)
    repos, problems = read_repos(git, finder, Hosts(config))
    found = []
    for repo in repos:
        folders = active_folders(repo)
        tracked = tracked_folder_names(git, repo.primary, folders[0].parent) if folders and repo.primary else set()
        if is_utf8(str(repo.path)) and (repo.git_dir in asked_for or repo.linked or folders):
            found.append(FoundRepo(repo, len(folders), sum(folder.name in tracked for folder in folders)))
    return found, problems


def require_no_config(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already, and is never overwritten. Edit it, or move it away first.")


def choose_roots(directories: Sequence[str], found: Sequence[FoundRepo]) -> list[Path]:
    """Returns the directories that are not in a repo. Given none, returns the repos' parents, but never all of home."""
    if directories:
        return [absolute(path) for path in dict.fromkeys(directories) if not find_checkout_top(path) and is_utf8(path)]
    home = Path(real_path(absolute("~")))
    roots = list[Path]()
    for parent in sorted({it.repo.path.parent for it in found}):
        is_covered = any(_finds_repos_in(root, parent) for root in roots)
        if not (home.is_relative_to(parent) or find_checkout_top(parent) or is_covered):
            roots.append(parent)
    return roots


def _finds_repos_in(root: Path, parent: Path) -> bool:
    return parent.is_relative_to(root) and len(parent.relative_to(root).parts) < ROOT_DEPTH


def write_config(path: Path, roots: Sequence[Path], found: Sequence[FoundRepo]) -> None:
    """Writes the example config with `INITIAL_SETTINGS`, the roots and the repos filled in. It never overwrites."""
    text = files("cleanupd").joinpath("templates/config.example.toml").read_text()
    text = text.replace(" Each value that is set here is the default.", "")
    values = {key: as_toml(value) for key, value, _ in INITIAL_SETTINGS}
    values["roots"] = "[" + ", ".join(as_toml(str(root)) for root in roots) + "]"
    for key, value in values.items():
        old = re.search(rf"^(# )?{key} = \S+ +", text, re.MULTILINE)
        assert old
        text = text[: old.start()] + f"{key} = {value} ".ljust(len(old[0])) + text[old.end() :]
    parts = [text]
    for host in sorted({r.repo.host for it in found for r in it.repo.remotes if r.repo.host and not r.on_known_forge}):
        stub = f'# [[forge]]\n# host = "{printable(host)}"\n# kind = "gitea"\n# token_env = "FORGE_TOKEN"\n'
        parts.append(f"# A remote is on this host. If it runs GitHub, GitLab, Gitea or Forgejo, fill this in.\n{stub}")
    # A repo under a root gets no [[repo]] entry, as the entry would become an error if the repo were deleted.
    in_roots = {common_git_dir(top) for root in roots for top in search_root(root)}
    for repo in (it.repo for it in found):
        if repo.git_dir in in_roots:
            continue
        proof = '# proof = "git"  # it has no remote on a known forge\n' if repo.forge_is_unknown else ""
        parts.append(f"[[repo]]\npath = {as_toml(str(repo.path))}\n{proof}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join(parts))
    except OSError as error:
        raise CleanupdError(f"cannot write the config: {describe(error)}. Choose another path with --config.") from None


def as_toml(value: object) -> str:
    return tomli_w.dumps({"key": value}).removeprefix("key = ").rstrip("\n")
