"""Frees the disk that a removed worktree holds.

Only ignored caches are deleted, and files whose raw bytes are a blob of the pinned tip. A clean status is not that
proof: filters and line-end conversion hide differences. Such a file is listed first, with its mode and time.
"""

import contextlib
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cleanupd.errors import is_disk_full
from cleanupd.git.files import blob_id
from cleanupd.git.objects import Blob, are_intact, blobs_of, borrows_objects
from cleanupd.git.run import Git
from cleanupd.model.entry import WorktreeEntry
from cleanupd.system import disk
from cleanupd.system.disk import Deletion
from cleanupd.trash import directories, store
from cleanupd.trash.compacted import Deleted, DeletedFile, read_deleted, write_deleted

# On a full disk the list is written in growing parts: each file that goes makes room for the names of many.
_PARTS_ON_A_FULL_DISK = (16, 256, 4096, 65536)


@dataclass
class _Survey:
    caches: list[str] = field(default_factory=list)
    files: dict[str, tuple[Blob, os.stat_result]] = field(default_factory=dict)  # that git can give back
    others: int = 0
    bytes: int = 0  # without the caches


def compact(git: Git, entry: WorktreeEntry) -> Deletion:
    """It may be cut off and run again. The caller has found the entry sound, and flushed the repo's new objects."""
    directories.claim(entry)
    # The repo that an alternate belongs to may drop any of its blobs.
    borrowed = entry.pinned_instead or borrows_objects(entry.git_dir)
    survey = _survey(entry, {} if borrowed else blobs_of(git, entry.git_dir, entry.tip))
    if survey.files and not are_intact(git, entry.git_dir, {blob.id for blob, _ in survey.files.values()}):
        survey = _survey(entry, {})
    caches, files = Deletion(), 0
    try:
        files += _delete_files(entry, survey, list(survey.files))
    except OSError as error:
        if not is_disk_full(error):
            raise
        caches.freed += _delete_caches(entry, survey).freed
        largest = sorted(survey.files, key=lambda path: -survey.files[path][0].size)
        for count in (*_PARTS_ON_A_FULL_DISK, len(largest)):
            files += _delete_files(entry, survey, largest[:count])
    caches += _delete_caches(entry, survey)
    for path in sorted(disk.parents_of((*survey.files, *survey.caches)), reverse=True):
        files += _remove_if_empty(entry.tree / path)
    store.amend(entry, compacted=True, bytes=survey.bytes - files + caches.left + store.bytes_packed(entry))
    return caches + Deletion(freed=files)


def _survey(entry: WorktreeEntry, blobs: dict[str, Blob]) -> _Survey:
    survey, cache_paths = _Survey(), set(entry.caches)
    for path, found in disk.walk(entry.tree, cache_paths, skip_unreadable=True):
        if path in cache_paths:
            survey.caches.append(path)
            continue
        about = found.stat(follow_symlinks=False)
        survey.bytes += about.st_blocks * 512
        if path in blobs and _is_blob(found.path, about, blobs[path]):
            survey.files[path] = blobs[path], about
        elif not stat.S_ISDIR(about.st_mode):
            survey.others += 1
    return survey


def _is_blob(path: str, about: os.stat_result, blob: Blob) -> bool:
    # Another user's file could not be given back to them.
    ours = about.st_uid == os.geteuid() and bool(about.st_mode & stat.S_IRUSR)
    return ours and stat.S_ISREG(about.st_mode) and about.st_size == blob.size and blob_id(path, blob.id) == blob.id


def _delete_files(entry: WorktreeEntry, survey: _Survey, paths: Sequence[str]) -> int:
    earlier, chosen = read_deleted(entry), {path: survey.files[path] for path in paths}
    files = {
        path: DeletedFile(*blob, stat.S_IMODE(about.st_mode), about.st_mtime_ns)
        for path, (blob, about) in chosen.items()
    }
    modes = {path: disk.mode_of(entry.tree / path) for path in sorted(disk.parents_of((*files, *survey.caches)))}
    write_deleted(
        entry, Deleted(earlier.files | files, modes | earlier.directories, max(earlier.others, survey.others))
    )
    for path in modes:
        with contextlib.suppress(PermissionError):  # another user's: what is in it then stays
            disk.make_writable(entry.tree / path)
    return sum(_unlink_unchanged(f"{entry.tree}/{path}", about) for path, (_, about) in chosen.items())


def _delete_caches(entry: WorktreeEntry, survey: _Survey) -> Deletion:
    return sum((disk.delete(entry.tree / path) for path in survey.caches), Deletion())


def _unlink_unchanged(path: str, hashed: os.stat_result) -> int:
    with contextlib.suppress(FileNotFoundError, PermissionError):
        now = os.lstat(path)
        if (now.st_ino, now.st_size, now.st_ctime_ns) == (hashed.st_ino, hashed.st_size, hashed.st_ctime_ns):
            os.unlink(path)
            return now.st_blocks * 512
    return 0


def _remove_if_empty(directory: Path) -> int:
    with contextlib.suppress(OSError):
        size = os.lstat(directory).st_blocks * 512
        os.rmdir(directory)
        return size
    return 0
