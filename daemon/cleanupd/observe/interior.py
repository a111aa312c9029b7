"""Walks a whole worktree, ignored parts too, for what git does not report: other repos, and caches."""

import fnmatch
import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from cleanupd.git.layout import is_git_dir
from cleanupd.model.facts import Interior
from cleanupd.model.memos import Memos
from cleanupd.observe.contents import Listing
from cleanupd.system.disk import parents_of, walk

_IGNORED_FILES_WORTH_A_MEMO = 1000
_MEMO_LASTS = 86400


def walk_interior(
    tree: Path, listing: Listing, mounts: Collection[str], cache_globs: Collection[str]
) -> tuple[Interior, int]:
    """Also returns the number of entries seen. `mounts` are relative, and are not entered."""
    visible = listing.tracked.union(listing.untracked, listing.changed)
    visible |= parents_of(visible)
    own_pointers = {".git", *(f"{module.path}/.git" for module in listing.submodules)}
    is_cache = re.compile("|".join(fnmatch.translate(glob.strip("/")) for glob in cache_globs) or "(?!)").match
    repos, unreadable, skip = [], [], {*mounts, *own_pointers}
    caches: list[str] = []
    in_cache: set[str] = set()
    seen = 0
    for path, entry in walk(tree, skip):
        if path in skip:
            continue
        seen += 1
        parent, is_directory = path.rpartition("/")[0], entry.is_dir(follow_symlinks=False)
        if (entry.name == ".git" and not _is_empty_file(entry)) or (
            entry.name == "HEAD" and path not in listing.tracked and is_git_dir(tree / parent)
        ):
            repos.append(parent)
            skip.add(path)
        elif is_directory and not os.access(entry.path, os.R_OK | os.X_OK):
            unreadable.append(path)
            skip.add(path)
        elif parent in in_cache:
            in_cache.update([path] * is_directory)
        # Whatever is neither tracked nor untracked, and holds nothing that is, is ignored.
        elif path not in visible and (is_cache(entry.name) or is_cache(path)) and not entry.is_symlink():
            caches.append(path)
            in_cache.add(path)
    return Interior(tuple(sorted(repos)), (), tuple(unreadable), tuple(caches)), seen


def recall_interior(tree: Path, listing: Listing, mounts: Collection[str], memos: Memos, now: float) -> Interior:
    """A large worktree that stays blocked is walked once a day. Removal never rests on this: it walks again."""
    key, signature = f"walk {tree}", _signature(tree, listing, mounts)
    if remembered := memos.get(key, tuple[str, float, Interior]):
        signed, walked, interior = remembered
        still_there = all(os.path.lexists(tree / repo / ".git") or is_git_dir(tree / repo) for repo in interior.repos)
        still_shut = not any(os.access(tree / path, os.R_OK | os.X_OK) for path in interior.unreadable)
        if signed == signature and 0 <= now - walked < _MEMO_LASTS and still_there and still_shut:
            return interior
    interior, seen = walk_interior(tree, listing, mounts, ())
    if seen - len(listing.tracked) > _IGNORED_FILES_WORTH_A_MEMO:
        memos.put(key, (signature, now, replace(interior, caches=())))
    return interior


def _is_empty_file(entry: os.DirEntry[str]) -> bool:
    return entry.is_file(follow_symlinks=False) and entry.stat(follow_symlinks=False).st_size == 0


def _signature(tree: Path, listing: Listing, mounts: Collection[str]) -> str:
    with os.scandir(tree) as top:
        folders = sorted((e.name, e.stat().st_mtime_ns) for e in top if e.is_dir(follow_symlinks=False))
    state = (os.lstat(tree).st_mtime_ns, folders, listing.changed, listing.untracked, sorted(mounts))
    return hashlib.sha256(ascii(state).encode()).hexdigest()
