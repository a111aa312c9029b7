"""Reads one file out of a trash entry for `trash get`, and changes nothing."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from cleanupd.errors import CleanupdError, UsageError
from cleanupd.git.blobs import find_blob, stream_blob
from cleanupd.git.run import Git
from cleanupd.model.entry import Entry, TrimEntry, VanishedEntry, WorktreeEntry
from cleanupd.observe.trashed_work import git_for_entries
from cleanupd.system.disk import parents_of
from cleanupd.text import format_list
from cleanupd.trash.compacted import CompactedFiles, read_deleted
from cleanupd.trash.directories import describe_loss, has_lost_fallback_trash

_VERSION = re.compile(r"(.+)@(index|[0-9a-f]{8,64})", re.DOTALL)


def entries_with_file(named: Entry, others: Sequence[Entry], text: str) -> list[Entry]:
    """Returns the entries with a version of a file, best first. Each trim of a worktree makes an entry of its own."""
    path = _relative_path(named, text)
    is_in_tree = named.holds_files and os.path.lexists(named.tree / path)
    same_worktree = (it for it in reversed(others) if (it.repo, it.belongs_to) == (named.repo, named.belongs_to))
    earlier = [entry for entry in same_worktree if path in entry.set_aside and entry.path != named.path]
    return [named, *earlier] if is_in_tree or path in named.set_aside or not earlier else earlier


def write_file(git: Git, entry: Entry, text: str, sink: IO[bytes]) -> None:
    """Writes a file to `sink`. `text` is its path from the top of the worktree, or the absolute path that it had."""
    path = _relative_path(entry, text)
    if path in entry.set_aside and _copy_if_present(entry.set_aside_directory / path, sink):
        return
    similar = [it for it in entry.set_aside if it.endswith(f"/{path}")]
    if similar and path.startswith("node_modules/"):  # pnpm keeps its packages behind symlinks
        raise CleanupdError(f"{path} was not set aside from {entry.target}, but {format_list(similar)} was.")
    if not entry.can_undo and entry.set_aside:
        raise CleanupdError(f"{path} was not set aside from {entry.target}. `cleanupd trash list` names what was.")
    if _write_version(git, entry, path, sink):
        return
    if not entry.holds_files:
        if entry.archived_to:
            raise CleanupdError(f"the trash has no files of {entry.target}. They are in {entry.archived_to}.")
        raise CleanupdError(f"the trash has no files of {entry.target} but its commits, and {path} is not at its tip.")
    if has_lost_fallback_trash(entry):
        raise CleanupdError(describe_loss(entry))
    for part in sorted({path, *parents_of([path])}):
        if os.path.islink(entry.tree / part):
            raise CleanupdError(f"{part} is a symlink to {os.readlink(entry.tree / part)}, which is not followed.")
    if os.path.isfile(entry.tree / path) and _copy_if_present(entry.tree / path, sink):
        return
    # Read this list only after trying the file: a compaction may be running, and it lists a file before deleting it.
    deleted = read_deleted(entry) if isinstance(entry, WorktreeEntry) else CompactedFiles()
    if file := deleted.files.get(path):
        if not file.in_lfs:
            stream_blob(git, entry.git_dir, file.blob, sink)
        elif not _copy_if_present(entry.large_files / file.blob, sink):
            raise CleanupdError(f"the trash has lost its copy of {path}. `git lfs fetch` may bring it.")
    elif os.path.lexists(entry.tree / path) or path in deleted.directories:
        raise CleanupdError(f"{path} is a directory, or not a regular file. Name one file.")
    elif isinstance(entry, WorktreeEntry) and entry.compacted and {path, *parents_of([path])} & set(entry.caches):
        raise CleanupdError(f"{path} was in a cache, and those are deleted for good when the trash is compacted.")
    else:
        raise CleanupdError(f"{entry.target} had no file {path}. Give the path from its top.")


def _write_version(git: Git, entry: Entry, path: str, sink: IO[bytes]) -> bool:
    """Writes a file that only git has, and tells whether it did.

    That is a `PATH@COMMIT` or `PATH@index` from `trash grep`, or a file at the tip of an entry that lacks it.
    """
    version = _VERSION.fullmatch(path)
    is_only_in_git = (
        version or not entry.holds_files or (isinstance(entry, VanishedEntry) and path not in entry.deleted)
    )
    if not (entry.commits and is_only_in_git) or (entry.holds_files and os.path.lexists(entry.tree / path)):
        return False
    name, where = version.groups() if version else (path, entry.commits[0])
    with git_for_entries(git, entry.git_dir, [entry]) as reader:
        if where == "index" and isinstance(entry, WorktreeEntry):
            blob = find_blob(reader.with_env(GIT_COMMON_DIR=entry.git_dir).at(entry.admin), ":0", name)
        else:
            blob = find_blob(reader, where, name)
        if blob:
            stream_blob(reader, entry.git_dir, blob, sink)
    return blob is not None


def _relative_path(entry: Entry, text: str) -> str:
    path = PurePosixPath(text)
    if path.is_relative_to(entry.target) and path.is_absolute():
        path = path.relative_to(entry.original_path if isinstance(entry, TrimEntry) else entry.target)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise UsageError(f"{text or 'an empty path'} is not a file in {entry.target}. Give the path from its top.")
    return str(path)


def _copy_if_present(file: Path, sink: IO[bytes]) -> bool:
    try:
        source = open(file, "rb")  # noqa: SIM115
    except FileNotFoundError:
        return False
    with source:
        shutil.copyfileobj(source, sink)
    return True
