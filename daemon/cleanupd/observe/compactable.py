"""Finds what compacting may delete from a removed worktree: its caches, and the files that git can give back.

Git can give a file back if its raw bytes are a blob of the pinned tip, or are in the LFS store. A clean `git status`
does not prove that, because filters and line-end conversion hide differences.
"""

import os
import stat
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from cleanupd.git import lfs
from cleanupd.git.blobs import Blob, Blobs
from cleanupd.git.config import read_config
from cleanupd.git.files import file_matches_blob
from cleanupd.git.objects import has_alternates
from cleanupd.git.run import Git
from cleanupd.model.entry import WorktreeEntry
from cleanupd.observe.cache_parts import parts_made_by_tool
from cleanupd.observe.hand_edits import find_hand_edits
from cleanupd.system.disk import walk

Restorable = tuple[Blob, os.stat_result]


@dataclass
class Compactable:
    caches: list[str] = field(default_factory=list)
    files: dict[str, Restorable] = field(default_factory=dict)
    large_files: dict[str, Restorable] = field(default_factory=dict)  # each blob id is a name in `lfs_store`
    lfs_store: Path | None = None
    others: int = 0  # how many files have to stay


def deletable_caches(entry: WorktreeEntry) -> tuple[str, ...]:
    """Returns an entry's caches without what a person put there. An older version may not have searched them."""
    if entry.caches_searched:
        return entry.caches
    return tuple(part for path in entry.caches for part in parts_made_by_tool(path, entry.tree / path))


def with_caches_searched(entry: WorktreeEntry) -> WorktreeEntry:
    """Returns the entry with its final list of caches, and the files to set aside from them. Nothing is saved."""
    if entry.caches_searched or not entry.caches:
        return entry
    caches = deletable_caches(entry)
    edits = find_hand_edits({path: entry.tree / path for path in caches})
    return structs.replace(entry, caches=caches, set_aside=edits, caches_searched=True)


def find_compactable(git: Git, blobs: Blobs, entry: WorktreeEntry) -> Compactable:
    # Git may lose the blobs of a tip that is not pinned, and those that it borrows from an alternate.
    may_lose_blobs = entry.pinned_instead or has_alternates(entry.git_dir)
    in_git = {} if may_lose_blobs else blobs.of(entry.tip)
    compactable = Compactable()
    cache_paths = set(entry.caches)
    maybe_in_lfs = {}
    for path, child in walk(entry.tree, cache_paths, skip_unreadable=True):
        if path in cache_paths:
            compactable.caches.append(path)
        elif not child.is_dir(follow_symlinks=False):
            compactable.others += 1
            if path not in in_git:
                continue
            blob = in_git[path]
            info = child.stat(follow_symlinks=False)
            if not _is_own_readable_file(info):
                continue
            if info.st_size == blob.size and file_matches_blob(child.path, blob.id, blob.size):
                compactable.files[path] = blob, info
            elif blob.size < lfs.LARGEST_POINTER:
                maybe_in_lfs[path] = info
    if not blobs.are_intact({blob.id for blob, _ in compactable.files.values()}):
        compactable.files.clear()
    if maybe_in_lfs and (store := lfs.find_store(entry.git_dir, read_config(git.at(entry.git_dir)))):
        compactable.lfs_store = store
        for path, info in maybe_in_lfs.items():
            oid = lfs.oid_of(entry.tree / path)
            if _is_intact(lfs.object_path(store, oid)):
                compactable.large_files[path] = Blob(oid, info.st_size), info
    compactable.others -= len(compactable.files) + len(compactable.large_files)
    return compactable


def _is_own_readable_file(info: os.stat_result) -> bool:
    """Tells whether this user owns a regular file and can read it. Undo could not restore another user's file."""
    return stat.S_ISREG(info.st_mode) and info.st_uid == os.geteuid() and bool(info.st_mode & stat.S_IRUSR)


def _is_intact(stored: Path) -> bool:
    try:
        return lfs.oid_of(stored) == stored.name
    except OSError:
        return False
