"""Reads one file out of a trash entry, and changes nothing."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from cleanupd.errors import CleanupdError, UsageError
from cleanupd.git.blobs import stream_blob
from cleanupd.git.run import Git
from cleanupd.model.entry import Entry, WorktreeEntry
from cleanupd.system.disk import parents_of
from cleanupd.text import format_list
from cleanupd.trash.compacted import Deleted, read_deleted
from cleanupd.trash.directories import describe_loss, has_lost_fallback_trash


def holders_of(named: Entry, others: Sequence[Entry], text: str) -> list[Entry]:
    """Returns the entries that have a version of a file, the one to read first. Each trim has an entry of its own."""
    path = _inside(named, text)
    is_in_tree = named.holds_files and os.path.lexists(named.tree / path)
    same_worktree = (entry for entry in reversed(others) if (entry.repo, entry.target) == (named.repo, named.target))
    earlier = [entry for entry in same_worktree if path in entry.set_aside and entry.path != named.path]
    return [named, *earlier] if is_in_tree or path in named.set_aside or not earlier else earlier


def write_file(git: Git, entry: Entry, text: str, sink: IO[bytes]) -> None:
    """`text` is relative to the top of the entry's directory, or is the absolute path that the file had."""
    path = _inside(entry, text)
    if path in entry.set_aside and _copy(entry.set_aside_directory / path, sink):
        return
    alike = [it for it in entry.set_aside if it.endswith(f"/{path}")]
    if alike and path.startswith("node_modules/"):  # pnpm keeps its packages behind symlinks
        raise CleanupdError(f"{path} was not set aside from {entry.target}, but {format_list(alike)} was.")
    if not entry.can_undo and entry.set_aside:
        raise CleanupdError(f"{path} was not set aside from {entry.target}. `cleanupd trash list` names what was.")
    if not entry.holds_files:
        where = f"They are in {entry.went_to}." if entry.went_to else "Name a worktree that was removed."
        raise CleanupdError(f"the trash has no files of {entry.target}. {where}")
    if has_lost_fallback_trash(entry):
        raise CleanupdError(describe_loss(entry))
    for part in sorted({path, *parents_of([path])}):
        if os.path.islink(entry.tree / part):
            raise CleanupdError(f"{part} is a symlink to {os.readlink(entry.tree / part)}, which is not followed.")
    if os.path.isfile(entry.tree / path) and _copy(entry.tree / path, sink):
        return
    # Only now, as a compaction may be at work: it lists a file before it deletes it.
    deleted = read_deleted(entry) if isinstance(entry, WorktreeEntry) else Deleted()
    if file := deleted.files.get(path):
        if not file.in_lfs:
            stream_blob(git, entry.git_dir, file.blob, sink)
        elif not _copy(entry.large_files / file.blob, sink):
            raise CleanupdError(f"the trash has lost its copy of {path}. `git lfs fetch` may bring it.")
    elif os.path.lexists(entry.tree / path) or path in deleted.directories:
        raise CleanupdError(f"{path} is a directory, or no ordinary file. Name one file.")
    elif isinstance(entry, WorktreeEntry) and entry.compacted and {path, *parents_of([path])} & set(entry.caches):
        raise CleanupdError(f"{path} was in a cache, and those are deleted for good when the trash is compacted.")
    else:
        raise CleanupdError(f"{entry.target} had no file {path}. Give the path from its top.")


def _inside(entry: Entry, text: str) -> str:
    path = PurePosixPath(text)
    if path.is_relative_to(entry.target) and path.is_absolute():
        path = path.relative_to(entry.target)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise UsageError(f"{text or 'an empty path'} is not a file in {entry.target}. Give the path from its top.")
    return str(path)


def _copy(file: Path, sink: IO[bytes]) -> bool:
    """False if it is not there."""
    try:
        source = open(file, "rb")  # noqa: SIM115
    except FileNotFoundError:
        return False
    with source:
        shutil.copyfileobj(source, sink)
    return True
