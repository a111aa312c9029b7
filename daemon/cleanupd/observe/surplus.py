"""What a removed worktree holds that undo can do without: its caches, and files that git can give back.

Those are the files whose raw bytes are a blob of the pinned tip. A clean status is not that proof: filters and line-end
conversion hide differences.
"""

import os
import stat
from dataclasses import dataclass, field

from cleanupd.git.files import blob_id
from cleanupd.git.objects import Blob, are_intact, blobs_of, borrows_objects
from cleanupd.git.run import Git
from cleanupd.model.entry import WorktreeEntry
from cleanupd.system.disk import walk


@dataclass
class Surplus:
    caches: list[str] = field(default_factory=list)
    files: dict[str, tuple[Blob, os.stat_result]] = field(default_factory=dict)
    others: int = 0  # how many files have to stay


def find_surplus(git: Git, entry: WorktreeEntry) -> Surplus:
    # The repo that an alternate belongs to may drop any of its blobs.
    borrowed = entry.pinned_instead or borrows_objects(entry.git_dir)
    surplus = _compare(entry, {} if borrowed else blobs_of(git, entry.git_dir, entry.tip))
    if surplus.files and not are_intact(git, entry.git_dir, {blob.id for blob, _ in surplus.files.values()}):
        return _compare(entry, {})
    return surplus


def _compare(entry: WorktreeEntry, blobs: dict[str, Blob]) -> Surplus:
    surplus, cache_paths = Surplus(), set(entry.caches)
    for path, found in walk(entry.tree, cache_paths, skip_unreadable=True):
        if path in cache_paths:
            surplus.caches.append(path)
        elif path in blobs and _is_blob(found.path, about := found.stat(follow_symlinks=False), blobs[path]):
            surplus.files[path] = blobs[path], about
        elif not found.is_dir(follow_symlinks=False):
            surplus.others += 1
    return surplus


def _is_blob(path: str, about: os.stat_result, blob: Blob) -> bool:
    # Another user's file could not be given back to them.
    ours = about.st_uid == os.geteuid() and bool(about.st_mode & stat.S_IRUSR)
    return ours and stat.S_ISREG(about.st_mode) and about.st_size == blob.size and blob_id(path, blob.id) == blob.id
