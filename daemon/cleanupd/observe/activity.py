"""When a worktree was last active. What is cheap to know gives the earliest that this can be.

Only once that is long enough ago are its files walked, and the newest write is then remembered. So a worktree that is
not idle yet is walked again only when it would be.
"""

import os
from dataclasses import replace
from pathlib import Path

from cleanupd.model.facts import Candidate
from cleanupd.model.memos import Memos
from cleanupd.model.repo import Worktree
from cleanupd.system.disk import walk


def with_remembered_write(candidate: Candidate, memos: Memos) -> Candidate:
    written = memos.get(_key(candidate.worktree), float) if candidate.worktree else None
    return replace(candidate, last_active=max(candidate.last_active, written)) if written else candidate


def with_newest_write(candidate: Candidate, memos: Memos) -> Candidate:
    worktree = candidate.worktree
    if worktree and candidate.missing_since is None and not os.path.islink(worktree.path):
        memos.put(_key(worktree), _newest_write(worktree.path))
    return replace(with_remembered_write(candidate, memos), files_dated=True)


def _newest_write(tree: Path) -> float:
    """Directories count, as a file that is copied in may keep an old time."""
    newest = _written(os.lstat(tree))
    for path, found in walk(tree, skip_unreadable=True):
        try:
            newest = newest if path == ".git" else max(newest, _written(found.stat(follow_symlinks=False)))
        except FileNotFoundError:  # a build is at work
            return os.lstat(os.path.dirname(found.path)).st_mtime
    return newest


def _written(about: os.stat_result) -> float:
    return min(about.st_mtime, about.st_ctime)  # an unpacked file may claim a time to come


def _key(worktree: Worktree) -> str:
    return f"written {worktree.admin} {worktree.born_ns}"
