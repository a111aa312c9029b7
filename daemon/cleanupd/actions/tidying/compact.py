"""Frees the disk that a removed worktree holds. Each file that it deletes is listed first, with its mode and time."""

import contextlib
import os
import stat
from collections.abc import Sequence
from pathlib import Path

from cleanupd.errors import is_disk_full
from cleanupd.git import lfs
from cleanupd.git.blobs import Blobs
from cleanupd.git.run import Git
from cleanupd.model.entry import WorktreeEntry
from cleanupd.observe.surplus import Surplus, find_surplus, with_caches_searched
from cleanupd.system import disk
from cleanupd.system.disk import Deletion
from cleanupd.system.sparse import is_sparse
from cleanupd.system.usage import freed_by_unlinking
from cleanupd.trash import directories, store
from cleanupd.trash.compacted import Deleted, DeletedFile, read_deleted, write_deleted
from cleanupd.trash.set_aside import delete_caches

# On a full disk the list is written in growing parts: each file that goes makes room for the names of many.
_PARTS_ON_A_FULL_DISK = (16, 256, 4096, 65536)


def compact(git: Git, blobs: Blobs, entry: WorktreeEntry) -> tuple[WorktreeEntry, Deletion]:
    """It may be cut off and run again. The caller has found the entry sound, and flushed the repo's new objects."""
    directories.claim(entry)
    entry = _search_caches(entry)
    surplus = find_surplus(git, blobs, entry)
    caches = Deletion()
    files = 0
    try:
        files += _delete_files(entry, surplus, list(surplus.files))
    except OSError as error:
        if not is_disk_full(error):
            raise
        caches.freed += _delete_caches(entry, surplus).freed
        largest = sorted(surplus.files, key=lambda path: -surplus.files[path][0].size)
        for count in (*_PARTS_ON_A_FULL_DISK, len(largest)):
            files += _delete_files(entry, surplus, largest[:count])
    caches += _delete_caches(entry, surplus)
    files += _delete_large_files(entry, surplus)
    for path in sorted(disk.parents_of((*surplus.files, *surplus.large_files, *surplus.caches)), reverse=True):
        files += _remove_if_empty(entry.tree / path)
    entry = store.amend(entry, compacted=True, bytes=store.usage_of(entry).bytes)
    return entry, caches + Deletion(freed=files)


def _search_caches(entry: WorktreeEntry) -> WorktreeEntry:
    """Finds what a person made in its caches, and records that first: half a cache can no longer tell."""
    searched = with_caches_searched(entry)
    if searched != entry:
        try:
            store.amend(searched)
        except OSError as error:
            has_nothing_to_keep = searched.caches == entry.caches and not searched.set_aside
            if not (is_disk_full(error) and has_nothing_to_keep):
                raise
    return searched


def _delete_files(entry: WorktreeEntry, surplus: Surplus, paths: Sequence[str]) -> int:
    earlier = read_deleted(entry)
    tree = entry.tree
    chosen = {path: surplus.files.get(path) or surplus.large_files[path] for path in paths}
    files = {
        path: DeletedFile(
            *blob,
            stat.S_IMODE(about.st_mode),
            about.st_mtime_ns,
            path in surplus.large_files,
            is_sparse(f"{tree}/{path}", about),
        )
        for path, (blob, about) in chosen.items()
    }
    modes = {path: disk.mode_of(tree / path) for path in sorted(disk.parents_of((*files, *surplus.caches)))}
    write_deleted(
        entry, Deleted(earlier.files | files, modes | earlier.directories, max(earlier.others, surplus.others))
    )
    for path in modes:
        with contextlib.suppress(PermissionError):  # another user's: what is in it then stays
            disk.make_writable(tree / path)
    return sum(_unlink_unchanged(f"{tree}/{path}", about) for path, (_, about) in chosen.items())


def _delete_large_files(entry: WorktreeEntry, surplus: Surplus) -> int:
    """Only those that the entry could get a link to."""
    if not (surplus.lfs_store and surplus.large_files):
        return 0
    oids = {path: blob.id for path, (blob, _) in surplus.large_files.items()}
    lfs.keep(surplus.lfs_store, set(oids.values()), entry.large_files)
    linked = [
        path for path, oid in oids.items() if _is_same(entry.large_files / oid, lfs.stored_as(surplus.lfs_store, oid))
    ]
    return _delete_files(entry, surplus, linked)


def _is_same(link: Path, stored: Path) -> bool:
    return os.path.exists(link) and os.path.exists(stored) and os.path.samefile(link, stored)


def _delete_caches(entry: WorktreeEntry, surplus: Surplus) -> Deletion:
    return delete_caches(entry, {path: entry.tree / path for path in sorted(surplus.caches)})


def _unlink_unchanged(path: str, hashed: os.stat_result) -> int:
    try:
        now = os.lstat(path)
        if (now.st_ino, now.st_size, now.st_ctime_ns) != (hashed.st_ino, hashed.st_size, hashed.st_ctime_ns):
            return 0
        os.unlink(path)
    except (FileNotFoundError, PermissionError):
        return 0
    return freed_by_unlinking(now)


def _remove_if_empty(directory: Path) -> int:
    with contextlib.suppress(OSError):
        size = freed_by_unlinking(os.lstat(directory))
        os.rmdir(directory)
        return size
    return 0
