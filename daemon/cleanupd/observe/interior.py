"""Walks a whole worktree, ignored parts too, for what git does not report: other repos."""

import hashlib
import os
from collections.abc import Collection, Container, Iterable
from pathlib import Path

from cleanupd.git.layout import is_git_dir
from cleanupd.model.facts import TreeScan
from cleanupd.model.state import Memos
from cleanupd.observe.contents import FileListing
from cleanupd.system.disk import walk

GIT_NAMES = frozenset({".git", "HEAD"})  # a tree with neither holds no repo

_IGNORED_FILES_WORTH_A_MEMO = 1000
_MEMO_LASTS = 86400


def walk_interior(tree: Path, tracked: Container[str], skip: Iterable[str]) -> tuple[TreeScan, int]:
    """Also returns the number of entries seen. Paths are relative."""
    repos = []
    unreadable = []
    seen = 0
    skip = set(skip)
    for path, entry in walk(tree, skip):
        if path in skip:
            continue
        seen += 1
        if entry.name in GIT_NAMES and _marks_a_repo(entry, path in tracked):
            repos.append(path.rpartition("/")[0])
            skip.add(path)
        elif entry.is_dir(follow_symlinks=False) and not os.access(entry.path, os.R_OK | os.X_OK):
            unreadable.append(path)
            skip.add(path)
    return TreeScan(tuple(sorted(repos)), (), tuple(unreadable)), seen


def recall_interior(tree: Path, listing: FileListing, mounts: Collection[str], memos: Memos, now: float) -> TreeScan:
    """A large worktree that stays blocked is walked once a day. Removal never rests on this: it walks again."""
    key = f"walk {tree}"
    signature = _signature(tree, listing, mounts)
    if remembered := memos.get(key, tuple[str, float, TreeScan]):
        signed, walked, interior = remembered
        still_there = all(os.path.lexists(tree / repo / ".git") or is_git_dir(tree / repo) for repo in interior.repos)
        still_shut = not any(os.access(tree / path, os.R_OK | os.X_OK) for path in interior.unreadable)
        if signed == signature and 0 <= now - walked < _MEMO_LASTS and still_there and still_shut:
            return interior
    interior, seen = walk_interior(tree, listing.tracked, [*mounts, *listing.pointers])
    if seen - len(listing.tracked) > _IGNORED_FILES_WORTH_A_MEMO:
        memos.put(key, (signature, now, interior))
    return interior


def _marks_a_repo(entry: os.DirEntry[str], is_tracked: bool) -> bool:
    if entry.name == "HEAD":
        return not is_tracked and is_git_dir(Path(entry.path).parent)
    return not (entry.is_file(follow_symlinks=False) and entry.stat(follow_symlinks=False).st_size == 0)


def _signature(tree: Path, listing: FileListing, mounts: Collection[str]) -> str:
    with os.scandir(tree) as top:
        folders = sorted((e.name, e.stat().st_mtime_ns) for e in top if e.is_dir(follow_symlinks=False))
    state = (os.lstat(tree).st_mtime_ns, folders, listing.changed, listing.untracked, sorted(mounts))
    return hashlib.sha256(ascii(state).encode()).hexdigest()
