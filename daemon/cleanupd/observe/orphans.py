"""Finds directories that git has lost track of: orphans, which are only ever reported, and moved worktrees."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from cleanupd.git.layout import pointer_target, read_small_file
from cleanupd.model.repo import Repo, repo_path
from cleanupd.observe.agent_tools import usual_worktree_directories
from cleanupd.paths import real_path
from cleanupd.system.disk import is_gone


class Orphan(Struct, frozen=True):
    path: Path
    repo: Path  # according to the orphan's `.git` file


def find_orphans(repos: Sequence[Repo]) -> list[Orphan]:
    """Finds the orphans of any repo that lie beside these repos' checkouts, or where tools put worktrees."""
    checkouts = {Path(real_path(tree.path)) for repo in repos for tree in repo.checkouts}
    places = {*usual_worktree_directories(repo.path for repo in repos), *((path.parent, 1) for path in checkouts)}
    folders = {it for top, depth in places for it in _directories_at_depth(real_path(os.path.expanduser(top)), depth)}
    return list(filter(None, map(as_orphan, sorted(folders - checkouts))))


def find_moved_worktrees(repo: Repo) -> set[Path]:
    """Returns the admin directories of the missing worktrees that turn up beside a checkout, or one level higher."""
    tops = {parent for tree in repo.checkouts for parent in tree.path.parents[:2]}
    folders = {it for top in tops for it in _directories_at_depth(str(top), 1)} - {it.path for it in repo.checkouts}
    return set(filter(None, (pointer_target(read_small_file(folder / ".git"), folder) for folder in folders)))


def has_moved_with_repo(repo: Repo, tree: Path, admin: Path) -> bool:
    """Tells whether a missing worktree went along when its repo, or a directory above both, was renamed."""
    endings = [Path(*tree.parts[start:]) for start in range(1, len(tree.parts))]
    for folder in (top / ending for top in (repo.path, *repo.path.parents) for ending in endings):
        pointed = pointer_target(read_small_file(folder / ".git"), folder)
        if pointed and pointed.name == admin.name and is_gone(pointed):
            return True
    return False


def as_orphan(folder: Path) -> Orphan | None:
    admin = pointer_target(read_small_file(folder / ".git"), folder)
    if admin and admin.parent.name == "worktrees" and is_gone(admin):
        return Orphan(folder, repo_path(admin.parent.parent))
    return None


def _directories_at_depth(top: str, depth: int) -> Iterator[Path]:
    with suppress(OSError), os.scandir(top) as listing:
        for entry in listing:
            if not entry.is_dir(follow_symlinks=False):
                continue
            if depth > 1:
                yield from _directories_at_depth(entry.path, depth - 1)
            else:
                yield Path(entry.path)
