"""Directories that were worktrees, and that git has forgotten. They are only ever reported."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from cleanupd.git.layout import pointer_target, read_small_file
from cleanupd.model.repo import Repo, repo_path
from cleanupd.observe.agent_tools import usual_places
from cleanupd.paths import real_path
from cleanupd.system.disk import is_gone


class Orphan(Struct, frozen=True):
    path: Path
    repo: Path  # as its `.git` file has it


def find_orphans(repos: Sequence[Repo]) -> list[Orphan]:
    """Beside the checkouts of these repos, and where tools put worktrees. They may be of any repo."""
    checkouts = {Path(real_path(tree.path)) for repo in repos for tree in repo.checkouts}
    places = {*usual_places(repo.path for repo in repos), *((path.parent, 1) for path in checkouts)}
    folders = {it for place, depth in places for it in _folders(real_path(os.path.expanduser(place)), depth)}
    return list(filter(None, map(as_orphan, sorted(folders - checkouts))))


def as_orphan(folder: Path) -> Orphan | None:
    admin = pointer_target(read_small_file(folder / ".git"), folder)
    if admin and admin.parent.name == "worktrees" and is_gone(admin):
        return Orphan(folder, repo_path(admin.parent.parent))
    return None


def _folders(place: str, depth: int) -> Iterator[Path]:
    with suppress(OSError), os.scandir(place) as listing:
        for entry in listing:
            if not entry.is_dir(follow_symlinks=False):
                continue
            if depth > 1:
                yield from _folders(entry.path, depth - 1)
            else:
                yield Path(entry.path)
