"""Writes, renames and links files so that the change survives a power cut.

The rule: nothing is recorded as done, and no original is deleted, until its replacement is on disk. Each function here
returns only once its change is on disk, and a file gets its name only after its content is flushed. All renames, and
all writes that recovery reads, go through this module, and `git.run` has git flush too. Deletions that are safe to
repeat are not flushed.

To wait less, callers flush many paths in one call, or run a step for a whole batch in parallel. `syncfs` would be
simpler, but it also waits for every build on the machine.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from cleanupd.system.disk import mode_of, walk
from cleanupd.system.platforms import current as platform


def flush(paths: Iterable[str | Path]) -> None:
    """Flushes the content of each file, and the names in each directory. A missing path is skipped."""
    distinct = list(dict.fromkeys(paths))
    if len(distinct) > 4:
        for path in distinct:
            _begin_flush(path)
    with ExitStack() as stack:
        drives: dict[int, int] = {}  # an open file on each device
        for descriptor in _open_each(distinct):
            _flush_descriptor(descriptor)
            device = os.fstat(descriptor).st_dev
            if device not in drives:
                drives[device] = os.dup(descriptor)
                stack.callback(os.close, drives[device])
        for descriptor in drives.values():
            platform.flush_drive(descriptor)


def flush_tree(root: Path) -> None:
    below = (found.path for _, found in walk(root) if not found.is_symlink() and (found.is_file() or found.is_dir()))
    flush((*below, root))


def write_atomically(path: Path, content: bytes, scratch: Path) -> None:
    """Creates or replaces a file by way of `scratch`, a path on its filesystem that the caller tidies after a crash."""
    _write_and_flush(scratch, content)
    replace(scratch, path)


def write_new(path: Path, content: bytes, scratch: Path) -> None:
    """Creates a file atomically by way of `scratch`, and raises FileExistsError if the path is taken."""
    _write_and_flush(scratch, content)
    move(scratch, path)


def write_unlocked(path: Path, content: bytes, scratch: Path) -> None:
    """Works like `write_new`, for a caller that holds no lock and has no recovery to remove `scratch`."""
    try:
        _write_and_flush(scratch, content)
        try:
            os.link(scratch, path)  # unlike a rename, this cannot replace a file that has just taken the name
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS):
                raise
            move(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)
    flush([path.parent])


def replace(flushed: Path, path: Path) -> None:
    """Renames a file that is already flushed over `path`. The file takes the mode of the file that it replaces."""
    with suppress(FileNotFoundError):
        if stat.S_ISREG(os.lstat(path).st_mode) and (mode := mode_of(path)) != mode_of(flushed):
            os.chmod(flushed, mode)
    os.replace(flushed, path)
    flush([path.parent])


def replace_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Renames each source, which must be flushed already, over whatever is at its destination."""
    parents = []
    for source, destination in moves:
        os.replace(source, destination)
        parents.append(destination.parent)
    flush(parents)


def move(source: Path, destination: Path) -> None:
    move_all([(source, destination)])


def move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Renames each source, which must be flushed already. Unlike `os.rename`, this raises if a destination exists."""
    parents: list[Path] = []
    for source, destination in moves:
        if os.path.lexists(destination):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(destination))
        os.rename(source, destination)
        parents += (destination.parent, source.parent)
    flush(parents)


def link_all(links: Iterable[tuple[Path, Path]]) -> None:
    """Hard-links each source to its name. Skips a name that is taken, and a link that the filesystem refuses."""
    made: list[Path] = []
    for source, name in links:
        flush([source])
        try:
            os.link(source, name)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.EXDEV, errno.EPERM, errno.EMLINK, errno.ENOTSUP):
                raise
        made.append(name.parent)
    flush(made)


def make_directory(path: Path, mode: int = 0o777) -> None:
    """Creates a directory and its parents, unless they exist."""
    missing = [folder for folder in (path, *path.parents) if not os.path.isdir(folder)]
    path.mkdir(mode, parents=True, exist_ok=True)
    flush(folder.parent for folder in missing)


def make_empty_file(path: Path) -> None:
    path.write_bytes(b"")
    flush([path, path.parent])


def remove(path: Path) -> None:
    """Deletes a file, if it exists."""
    with suppress(FileNotFoundError):
        os.unlink(path)
        flush([path.parent])


def _write_and_flush(path: Path, content: bytes) -> None:
    path.unlink(missing_ok=True)  # a file that a crash left here may be read-only
    with open(path, "wb") as file:
        file.write(content)
        file.flush()
        platform.flush(file.fileno())
        platform.flush_drive(file.fileno())


def _begin_flush(path: str | Path) -> None:
    """Starts writing a file back without waiting, so that the filesystem can commit many files at the first wait."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            platform.begin_flush(descriptor)
        finally:
            os.close(descriptor)


def _open_each(paths: Iterable[str | Path]) -> Iterator[int]:
    """Yields a descriptor for each path that exists, and closes it before opening the next."""
    for path in paths:
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except PermissionError:
            os.sync()  # the only way to flush a path that we may not open
            continue
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def _flush_descriptor(descriptor: int) -> None:
    try:
        platform.flush(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EROFS, errno.ENOTSUP):  # some filesystems cannot flush a directory
            raise
