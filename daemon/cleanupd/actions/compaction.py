"""Compacts a removed worktree in the trash, and expands it again for an undo.

Compacting deletes caches, and the files that git can give back. Each such file is listed first, with its mode and time.
Both directions can be cut off and run again.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from cleanupd.errors import StepError, is_disk_full
from cleanupd.git import lfs
from cleanupd.git.blobs import Blob, Blobs, stream_blob, write_blobs
from cleanupd.git.files import check_out, deleted_files, file_matches_blob
from cleanupd.git.run import Git, GitError
from cleanupd.model.entry import WorktreeEntry
from cleanupd.observe.compactable import Compactable, find_compactable, with_caches_searched
from cleanupd.system import disk, durable
from cleanupd.system.disk import Deletion, freed_by_unlinking
from cleanupd.system.sparse import create_sparse, is_sparse
from cleanupd.text import count, format_list
from cleanupd.trash import directories, store
from cleanupd.trash.caches import delete_caches
from cleanupd.trash.compacted import Deleted, DeletedFile, read_deleted, write_deleted

# On a full disk the list is written in growing parts: each file that goes makes room for the names of many.
_PARTS_ON_A_FULL_DISK = (16, 256, 4096, 65536)


def compact(git: Git, blobs: Blobs, entry: WorktreeEntry) -> tuple[WorktreeEntry, Deletion]:
    """It may be cut off and run again. The caller has found the entry sound, and flushed the repo's new objects."""
    directories.claim(entry)
    entry = _search_caches(entry)
    compactable = find_compactable(git, blobs, entry)
    caches = Deletion()
    files = 0
    try:
        files += _delete_files(entry, compactable, list(compactable.files))
    except OSError as error:
        if not is_disk_full(error):
            raise
        caches.freed += _delete_caches(entry, compactable).freed
        largest = sorted(compactable.files, key=lambda path: -compactable.files[path][0].size)
        for at_once in (*_PARTS_ON_A_FULL_DISK, len(largest)):
            files += _delete_files(entry, compactable, largest[:at_once])
    caches += _delete_caches(entry, compactable)
    files += _delete_large_files(entry, compactable)
    for path in sorted(
        disk.parents_of((*compactable.files, *compactable.large_files, *compactable.caches)), reverse=True
    ):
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


def _delete_files(entry: WorktreeEntry, compactable: Compactable, paths: Sequence[str]) -> int:
    earlier = read_deleted(entry)
    tree = entry.tree
    chosen = {path: compactable.files.get(path) or compactable.large_files[path] for path in paths}
    files = {
        path: DeletedFile(
            *blob,
            stat.S_IMODE(about.st_mode),
            about.st_mtime_ns,
            path in compactable.large_files,
            is_sparse(f"{tree}/{path}", about),
        )
        for path, (blob, about) in chosen.items()
    }
    modes = {path: disk.mode_of(tree / path) for path in sorted(disk.parents_of((*files, *compactable.caches)))}
    write_deleted(
        entry, Deleted(earlier.files | files, modes | earlier.directories, max(earlier.others, compactable.others))
    )
    for path in modes:
        with contextlib.suppress(PermissionError):  # another user's: what is in it then stays
            disk.make_writable(tree / path)
    return sum(_unlink_unchanged(f"{tree}/{path}", about) for path, (_, about) in chosen.items())


def _delete_large_files(entry: WorktreeEntry, compactable: Compactable) -> int:
    """Only those that the entry could get a link to."""
    if not (compactable.lfs_store and compactable.large_files):
        return 0
    oids = {path: blob.id for path, (blob, _) in compactable.large_files.items()}
    lfs.link_from_store(compactable.lfs_store, set(oids.values()), entry.large_files)
    linked = [
        path
        for path, oid in oids.items()
        if _is_same(entry.large_files / oid, lfs.object_path(compactable.lfs_store, oid))
    ]
    return _delete_files(entry, compactable, linked)


def _is_same(link: Path, stored: Path) -> bool:
    return os.path.exists(link) and os.path.exists(stored) and os.path.samefile(link, stored)


def _delete_caches(entry: WorktreeEntry, compactable: Compactable) -> Deletion:
    return delete_caches(entry, {path: entry.tree / path for path in sorted(compactable.caches)})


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


def expand(git: Git, entry: WorktreeEntry, warnings: list[str]) -> WorktreeEntry:
    """Writes back what compacting deleted, and the tracked files that anything else has, such as a cleaner of /tmp."""
    deleted = read_deleted(entry)
    tree = entry.tree
    staging = entry.tree.with_name("staging")
    present = _count_files(tree) if deleted.others else 0
    wanted = {path: file for path, file in deleted.files.items() if _is_absent(tree / path, file)}
    lost = []
    # Before an action is done, a file that is gone may be the user's own last change.
    if entry.state == "restoring" and os.path.isdir(entry.admin):
        accounted_for = {*wanted, *entry.deleted, *deleted.directories}  # a submodule's may be among the last
        with suppress(GitError):  # an index that git cannot read is no reason to hold the files back
            lost = sorted(set(deleted_files(git, entry.git_dir, entry.admin, tree)) - accounted_for)
    try:
        disk.delete_or_raise(staging)
        if wanted or lost:
            _stage(git, entry, staging, wanted, lost)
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

    if lost:
        warnings.append(
            f"{count(len(lost), 'file')} of {entry.target} had gone from the trash ({format_list(lost)}). Git has "
            "given those back, but any that it ignores may be lost."
        )
    elif present < deleted.others:
        gone = count(deleted.others - present, "file")
        warnings.append(f"{gone} of {entry.target} that git cannot give back had gone from the trash.")
    return entry


def _count_files(tree: Path) -> int:
    return sum(not found.is_dir(follow_symlinks=False) for _, found in disk.walk(tree, skip_unreadable=True))


def _is_absent(path: Path, file: DeletedFile) -> bool:
    """Version 0.1 did not flush what it wrote back, so after a power cut a file can be there without its bytes."""
    try:
        about = os.lstat(path)
    except FileNotFoundError:
        return True
    return about.st_size == 0 and file.size > 0 and about.st_mtime_ns == file.mtime_ns


def _stage(git: Git, entry: WorktreeEntry, staging: Path, wanted: dict[str, DeletedFile], lost: list[str]) -> None:
    """Nothing gets its place in the tree until all is on disk."""
    for folder in ("", *sorted(disk.parents_of(wanted))):
        (staging / folder).mkdir()
    plain = {path: file for path, file in wanted.items() if not (file.in_lfs or file.sparse)}
    write_blobs(git, entry.git_dir, {staging / path: Blob(file.blob, file.size) for path, file in plain.items()})
    for path, file in wanted.items():
        staged = staging / path
        if path not in plain:
            _write_large_or_sparse(git, entry, file, staged)
        if file.in_lfs:
            is_whole = lfs.oid_of(staged) == file.blob
        else:
            is_whole = file_matches_blob(staged, file.blob, os.lstat(staged).st_size)
        if not is_whole:
            raise StepError(f"git's copy of {path} is damaged")
        os.chmod(staged, file.mode)
        os.utime(staged, ns=(file.mtime_ns, file.mtime_ns))
    if lost:
        check_out(git, entry.git_dir, entry.admin, entry.tree, lost, staging)
    durable.flush_tree(staging)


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
        with suppress(PermissionError):  # another user's, from which nothing was deleted
            disk.make_writable(tree / path)
