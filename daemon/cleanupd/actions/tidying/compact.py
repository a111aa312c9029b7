"""Frees the disk that a removed worktree holds, and undoes that.

Only ignored caches are deleted, and files whose raw bytes are a blob of the pinned tip. A clean status is not that
proof: filters and line-end conversion hide differences. What is deleted is listed first, with its mode and time.
"""

import contextlib
import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from cleanupd.actions.removal import pins
from cleanupd.errors import StepError
from cleanupd.git.files import blob_id
from cleanupd.git.run import Git
from cleanupd.model.entry import WorktreeEntry
from cleanupd.system import disk, durable
from cleanupd.trash import store

_LIST = "compacted.json"
_BYTES_AT_A_TIME = 16 << 20


class _File(NamedTuple):
    blob: str
    size: int
    mode: int
    mtime_ns: int


class _Deleted(Struct):
    files: dict[str, _File] = {}
    directories: dict[str, int] = {}  # their modes


def compact(git: Git, entry: WorktreeEntry) -> int:
    """Returns the bytes freed. It may be cut off and run again."""
    tree = entry.tree
    if not disk.is_real_directory(tree):
        raise StepError(f"{tree} is not there. Is its filesystem mounted?")
    disk.refuse_mounts(tree)
    if not pins.is_pinned(git, entry):
        raise StepError(f"{entry.pin} was deleted, so git may not keep its files. The entry is left whole.")
    blobs, cache_paths = _blobs(git, entry), set(entry.caches)
    files, caches, seen, total = {}, [], {}, 0
    for path, found in disk.walk(tree, cache_paths):
        if path in cache_paths:
            caches.append(path)
            continue
        about = found.stat(follow_symlinks=False)
        total += about.st_blocks * 512
        blob, size = blobs.get(path, ("", -1))
        if stat.S_ISREG(about.st_mode) and about.st_size == size and _is_blob(found.path, about, blob):
            files[path], seen[path] = _File(blob, size, stat.S_IMODE(about.st_mode), about.st_mtime_ns), about

    earlier = _read_list(entry)
    directories = {path: disk.mode_of(tree / path) for path in sorted(disk.parents_of((*files, *caches)))}
    deleted = _Deleted(earlier.files | files, directories | earlier.directories)
    listed = json.dumps(msgspec.to_builtins(deleted), separators=(",", ":")).encode()
    durable.write_whole(entry.path / _LIST, listed, entry.path / "scratch")

    for path in directories:
        disk.make_writable(tree / path)
    freed = sum(_unlink_unchanged(f"{tree}/{path}", about) for path, about in seen.items())
    cache_bytes = sum(disk.delete(tree / path) for path in caches)
    freed += sum(_remove_if_empty(tree / path) for path in reversed(directories))
    store.amend(entry, compacted=True, bytes=total - freed)
    return freed + cache_bytes


def expand(git: Git, entry: WorktreeEntry) -> None:
    """Writes back what compacting deleted, apart from caches. It may be cut off and run again."""
    deleted, tree = _read_list(entry), entry.tree
    for path in sorted(deleted.directories):
        (tree / path).mkdir(exist_ok=True)
        disk.make_writable(tree / path)
    absent = {path: file for path, file in deleted.files.items() if not os.path.lexists(tree / path)}
    for path, content in _contents(git.at(entry.git_dir), absent):
        entry.scratch.unlink(missing_ok=True)
        entry.scratch.write_bytes(content)
        os.chmod(entry.scratch, absent[path].mode)
        os.utime(entry.scratch, ns=(absent[path].mtime_ns,) * 2)
        durable.flush([entry.scratch])
        durable.move(entry.scratch, tree / path)
    for path, mode in sorted(deleted.directories.items(), reverse=True):
        disk.set_mode(tree / path, mode)


def _blobs(git: Git, entry: WorktreeEntry) -> dict[str, tuple[str, int]]:
    """With their sizes, which git can give only for those that it really has."""
    blobs = {}
    for line in git.at(entry.git_dir).fields("ls-tree", "-r", "-z", "--long", entry.tip):
        about, _, path = line.partition("\t")
        mode, _, blob, size = about.split()
        if mode.startswith("100") and size.isdigit():
            blobs[path] = blob, int(size)
    return blobs


def _is_blob(path: str, about: os.stat_result, blob: str) -> bool:
    """Another user's file could not be given back to them."""
    return about.st_uid == os.geteuid() and bool(about.st_mode & stat.S_IRUSR) and blob_id(path, like=blob) == blob


def _unlink_unchanged(path: str, hashed: os.stat_result) -> int:
    now = os.lstat(path)
    if (now.st_ino, now.st_size, now.st_ctime_ns) != (hashed.st_ino, hashed.st_size, hashed.st_ctime_ns):
        return 0
    os.unlink(path)
    return now.st_blocks * 512


def _remove_if_empty(directory: Path) -> int:
    with contextlib.suppress(OSError):
        size = os.lstat(directory).st_blocks * 512
        os.rmdir(directory)
        return size
    return 0


def _read_list(entry: WorktreeEntry) -> _Deleted:
    try:
        return msgspec.convert(json.loads((entry.path / _LIST).read_bytes()), _Deleted)
    except FileNotFoundError:
        if not entry.compacted:
            return _Deleted()
    except ValueError:
        pass
    raise StepError(f"{entry.path / _LIST} is damaged. What git does not track is in {entry.tree}.")


def _contents(git: Git, files: dict[str, _File]) -> Iterator[tuple[str, bytes]]:
    pending = list(files)
    while pending:
        batch, size = [], 0
        while pending and size < _BYTES_AT_A_TIME:
            batch.append(pending.pop())
            size += files[batch[-1]].size
        output, start = git.raw("cat-file", "--batch", stdin="".join(f"{files[path].blob}\n" for path in batch)), 0
        for path in batch:
            header = f"{files[path].blob} blob {files[path].size}\n".encode()
            if not output.startswith(header, start):
                raise StepError(f"git no longer has the content of {path}")
            start += len(header) + files[path].size + 1
            yield path, output[start - files[path].size - 1 : start - 1]
