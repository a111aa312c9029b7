"""Modes, and walking and deleting without following a symlink."""

import os
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.system.mounts import read_mounts, within


def is_real_directory(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def mode_of(path: Path) -> int:
    return stat.S_IMODE(os.lstat(path).st_mode)


def set_mode(path: Path, mode: int) -> None:
    if mode_of(path) != mode:
        os.chmod(path, mode)


def make_writable(directory: Path) -> None:
    """A directory must be writable even to be renamed to another parent."""
    set_mode(directory, mode_of(directory) | stat.S_IRWXU)


@contextmanager
def writable(directory: Path) -> Iterator[None]:
    mode = mode_of(directory)
    make_writable(directory)
    try:
        yield
    finally:
        set_mode(directory, mode)


def walk(root: Path, skip: Container[str] = ()) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything below `root` with its relative path. A directory comes before it is opened, or skipped."""
    pending = [(str(root), "")]
    while pending:
        directory, prefix = pending.pop()
        with os.scandir(directory) as listing:
            entries = list(listing)
        for entry in entries:
            yield prefix + entry.name, entry
            if entry.is_dir(follow_symlinks=False) and prefix + entry.name not in skip:
                pending.append((entry.path, f"{prefix}{entry.name}/"))


def parents_of(paths: Iterable[str]) -> set[str]:
    """Every directory above any of these relative paths."""
    parents: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in parents:
            parents.add(path)
    return parents


def disk_usage(entry: os.DirEntry[str]) -> int:
    return entry.stat(follow_symlinks=False).st_blocks * 512


def refuse_mounts(directory: Path) -> None:
    if mounts := within(directory, read_mounts()):
        raise StepError(f"{mounts[0]} is a mount. Unmount it first.")


def delete(path: Path) -> int:
    """Deletes a file or a whole directory, and returns the bytes that it held. The caller has ruled out mounts."""
    if not os.path.lexists(path):
        return 0
    freed = os.lstat(path).st_blocks * 512
    if not is_real_directory(path):
        os.unlink(path)
        return freed
    make_writable(path)
    directories = [str(path)]
    for _, entry in walk(path):
        freed += disk_usage(entry)
        if entry.is_dir(follow_symlinks=False):
            make_writable(Path(entry.path))
            directories.append(entry.path)
        else:
            os.unlink(entry.path)
    for directory in reversed(directories):
        os.rmdir(directory)
    return freed
