"""Makes a tree in the trash whole again, apart from its caches. It may be cut off and run again."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.git import lfs
from cleanupd.git.blobs import Blob, stream_blob, write_blobs
from cleanupd.git.files import check_out, deleted_files, is_blob
from cleanupd.git.run import Git, GitError
from cleanupd.model.entry import WorktreeEntry
from cleanupd.system import disk, durable
from cleanupd.system.sparse import create_sparse
from cleanupd.text import count, some
from cleanupd.trash import store
from cleanupd.trash.compacted import DeletedFile, read_deleted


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
        disk.delete_wholly(staging)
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
            f"{count(len(lost), 'file')} of {entry.target} had gone from the trash ({some(lost)}). Git has given "
            "those back, but any that it ignores may be lost."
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
            is_whole = is_blob(staged, file.blob, os.lstat(staged).st_size)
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
