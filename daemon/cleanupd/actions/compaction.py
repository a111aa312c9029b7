"""Compacts a removed worktree in the trash, and expands it again for an undo.

Compacting deletes caches, and the files that git can give back. Each such file is listed first, with its mode and time.
Both directions can be cut off and run again.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from cleanupd.errors import StepError, is_disk_full
from cleanupd.git import lfs
from cleanupd.git.blobs import Blob, Blobs, stream_blob, write_blobs
from cleanupd.git.files import check_out, deleted_files, file_matches_blob
from cleanupd.git.run import Git, GitError
from cleanupd.model.entry import VanishedEntry, WorktreeEntry
from cleanupd.observe.compactable import Compactable, find_compactable, with_caches_searched
from cleanupd.system import disk, durable
from cleanupd.system.disk import Deletion, freed_by_unlinking
from cleanupd.system.sparse import create_sparse, is_sparse
from cleanupd.text import count, format_list
from cleanupd.trash import directories, store
from cleanupd.trash.caches import delete_caches
from cleanupd.trash.compacted import CompactedFiles, DeletedFile, read_deleted, write_deleted

# On a full disk, files are listed and deleted in growing batches: each deleted file makes room to list many more.
_FULL_DISK_BATCH_SIZES = (16, 256, 4096, 65536)
_version_of = attrgetter("st_ino", "st_size", "st_ctime_ns")


def compact(git: Git, blobs: Blobs, entry: WorktreeEntry) -> tuple[WorktreeEntry, Deletion]:
    """Compacts an entry. The caller must have checked that it is intact, and flushed the repo's new objects."""
    directories.claim(entry)
    entry = _search_caches(entry)
    compactable = find_compactable(git, blobs, entry)
    caches = Deletion()
    freed = 0
    try:
        freed += _delete_files(entry, compactable, list(compactable.files))
    except OSError as error:
        if not is_disk_full(error):
            raise
        caches.freed += _delete_caches(entry, compactable).freed
        largest = sorted(compactable.files, key=lambda path: -compactable.files[path][0].size)
        for batch_size in (*_FULL_DISK_BATCH_SIZES, len(largest)):
            freed += _delete_files(entry, compactable, largest[:batch_size])
    caches += _delete_caches(entry, compactable)
    freed += _delete_large_files(entry, compactable)
    parents = disk.parents_of((*compactable.files, *compactable.large_files, *compactable.caches))
    for path in sorted(parents, reverse=True):
        freed += _remove_if_empty(entry.tree / path)
    entry = store.amend(entry, compacted=True, bytes=store.usage_of(entry).bytes)
    return entry, caches + Deletion(freed=freed)


def _search_caches(entry: WorktreeEntry) -> WorktreeEntry:
    """Finds the user's own files in the caches, and records them first: a half-deleted cache cannot be searched."""
    searched = with_caches_searched(entry)
    if searched != entry:
        try:
            store.amend(searched)
        except OSError as error:
            has_nothing_to_keep = searched.caches == entry.caches and not searched.set_aside
            if not (is_disk_full(error) and has_nothing_to_keep):
                raise
    return searched


def _delete_files(entry: WorktreeEntry, compactable: Compactable, paths: Sequence[str]) -> int:
    """Adds files to the entry's list of deleted files, and then deletes them. Returns the bytes freed."""
    earlier = read_deleted(entry)
    tree = entry.tree
    chosen = {path: compactable.files.get(path) or compactable.large_files[path] for path in paths}
    files = {
        path: DeletedFile(
            *blob,
            stat.S_IMODE(info.st_mode),
            info.st_mtime_ns,
            path in compactable.large_files,
            is_sparse(f"{tree}/{path}", info),
        )
        for path, (blob, info) in chosen.items()
    }
    modes = {path: disk.mode_of(tree / path) for path in sorted(disk.parents_of((*files, *compactable.caches)))}
    staying = max(earlier.others, compactable.others)
    write_deleted(entry, CompactedFiles(earlier.files | files, modes | earlier.directories, staying))
    for path in modes:
        with suppress(PermissionError):  # another user's directory, whose files then stay
            disk.make_writable(tree / path)
    return sum(_unlink_if_unchanged(f"{tree}/{path}", info) for path, (_, info) in chosen.items())


def _delete_large_files(entry: WorktreeEntry, compactable: Compactable) -> int:
    """Deletes the LFS files whose objects could be hard-linked into the entry. Returns the bytes freed."""
    if not (compactable.lfs_store and compactable.large_files):
        return 0
    oids = {path: blob.id for path, (blob, _) in compactable.large_files.items()}
    lfs.link_from_store(compactable.lfs_store, set(oids.values()), entry.large_files)
    linked = [
        path
        for path, oid in oids.items()
        if _is_same_file(entry.large_files / oid, lfs.object_path(compactable.lfs_store, oid))
    ]
    return _delete_files(entry, compactable, linked)


def _is_same_file(link: Path, stored: Path) -> bool:
    return os.path.exists(link) and os.path.exists(stored) and os.path.samefile(link, stored)


def _delete_caches(entry: WorktreeEntry, compactable: Compactable) -> Deletion:
    return delete_caches(entry, {path: entry.tree / path for path in sorted(compactable.caches)})


def _unlink_if_unchanged(path: str, when_hashed: os.stat_result) -> int:
    try:
        current = os.lstat(path)
        if _version_of(current) != _version_of(when_hashed):
            return 0
        os.unlink(path)
    except (FileNotFoundError, PermissionError):
        return 0
    return freed_by_unlinking(current)


def _remove_if_empty(directory: Path) -> int:
    with suppress(OSError):
        size = freed_by_unlinking(os.lstat(directory))
        os.rmdir(directory)
        return size
    return 0


def expand(git: Git, entry: WorktreeEntry, admin: Path | None, warnings: list[str]) -> WorktreeEntry:
    """Restores the files that compacting deleted, and any others that the index in `admin` has and the tree lacks.

    A snapshot never had those. From any other entry they were lost, as to a cleaner of /tmp.
    """
    deleted = read_deleted(entry)
    tree = entry.tree
    staging = entry.tree.with_name("staging")
    files_present = _count_files(tree) if deleted.others else 0
    wanted = {path: file for path, file in deleted.files.items() if _needs_restoring(tree / path, file)}
    lost = []
    # Only an undo looks for lost files. In a rollback, the user may just have deleted the file on purpose.
    if entry.state == "restoring" and admin:
        accounted_for = {*wanted, *entry.deleted, *deleted.directories}  # the directories cover submodules
        with suppress(GitError):  # an index that git cannot read is no reason to hold the files back
            lost = sorted(set(deleted_files(git, entry.git_dir, admin, tree)) - accounted_for)
    try:
        disk.delete_or_raise(staging)
        if wanted or lost:
            _write_to_staging(git, entry, staging, wanted)
            if lost and admin:
                check_out(git, entry.git_dir, admin, tree, lost, staging)
            durable.flush_tree(staging)
            entry = store.amend(entry, compacted=False)
        _make_directories(tree, {*deleted.directories, *disk.parents_of(lost)})
        for path in wanted:
            (tree / path).unlink(missing_ok=True)
        durable.move_all((staging / path, tree / path) for path in (*wanted, *lost))
    finally:
        disk.delete(staging)
    for path, mode in sorted(deleted.directories.items(), reverse=True):
        disk.set_mode(tree / path, mode)
    durable.flush(tree / path for path in ("", *deleted.directories, *disk.parents_of(lost)))

    if lost and not isinstance(entry, VanishedEntry):
        warnings.append(
            f"{count(len(lost), 'file')} of {entry.target} had gone from the trash ({format_list(lost)}). Git has "
            "given those back, but any that it ignores may be lost."
        )
    elif files_present < deleted.others:
        gone = count(deleted.others - files_present, "file")
        warnings.append(f"{gone} of {entry.target} that git cannot give back had gone from the trash.")
    return entry


def _count_files(tree: Path) -> int:
    return sum(not found.is_dir(follow_symlinks=False) for _, found in disk.walk(tree, skip_unreadable=True))


def _needs_restoring(path: Path, file: DeletedFile) -> bool:
    """Tells whether a file is missing, or was left empty by a power cut, as version 0.1 did not flush it."""
    try:
        info = os.lstat(path)
    except FileNotFoundError:
        return True
    return info.st_size == 0 and file.size > 0 and info.st_mtime_ns == file.mtime_ns


def _write_to_staging(git: Git, entry: WorktreeEntry, staging: Path, wanted: dict[str, DeletedFile]) -> None:
    """Writes and verifies the files in `staging`, so that no partial file ever appears in the worktree."""
    for folder in ("", *sorted(disk.parents_of(wanted))):
        (staging / folder).mkdir()
    plain = {path: file for path, file in wanted.items() if not (file.in_lfs or file.sparse)}
    write_blobs(git, entry.git_dir, {staging / path: Blob(file.blob, file.size) for path, file in plain.items()})
    for path, file in wanted.items():
        staged = staging / path
        if path not in plain:
            _write_large_or_sparse(git, entry, file, staged)
        if file.in_lfs:
            is_intact = lfs.oid_of(staged) == file.blob
        else:
            is_intact = file_matches_blob(staged, file.blob, os.lstat(staged).st_size)
        if not is_intact:
            raise StepError(f"git's copy of {path} is damaged")
        os.chmod(staged, file.mode)
        os.utime(staged, ns=(file.mtime_ns, file.mtime_ns))


def _write_large_or_sparse(git: Git, entry: WorktreeEntry, file: DeletedFile, path: Path) -> None:
    with create_sparse(path) if file.sparse else open(path, "wb") as sink:
        if file.in_lfs:  # a copy, as an edit through a link would damage the store
            with open(entry.large_files / file.blob, "rb") as source:
                shutil.copyfileobj(source, sink)
        else:
            stream_blob(git, entry.git_dir, file.blob, sink)


def _make_directories(tree: Path, paths: Iterable[str]) -> None:
    for path in sorted(paths):
        (tree / path).mkdir(exist_ok=True)
        if os.path.islink(tree / path):
            raise StepError(f"{tree / path} has become a symlink. Move it away first.")
        with suppress(PermissionError):  # another user's directory, from which nothing was deleted
            disk.make_writable(tree / path)
