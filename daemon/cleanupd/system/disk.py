"""Inspects, walks and deletes directory trees without following a symlink."""

import errno
import os
import shlex
import stat
import threading
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.text import format_size

_MAX_PATHS_SHOWN = 10
_HARD_LINK_LOCK = threading.Lock()  # or two threads could each miss that they deleted a file's last link

BLOCK_BYTES = 512  # the unit of `st_blocks`


def is_real_directory(path: Path) -> bool:
    """Tells whether a path is a directory, and not a symlink to one."""
    return os.path.isdir(path) and not os.path.islink(path)


def is_gone(path: Path) -> bool:
    """Tells whether a path is known not to exist. A path that we may not look at does not count as gone."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def read_first_bytes(file: str | Path, limit: int) -> bytes:
    """Reads at most `limit` bytes from the start of a file. Does not block if the file turns out to be a pipe."""
    with open(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as source:
        return source.read(limit) or b""


def mode_of(path: Path) -> int:
    return stat.S_IMODE(os.lstat(path).st_mode)


def set_mode(path: Path, mode: int) -> None:
    if mode_of(path) != mode:
        os.chmod(path, mode)


def make_writable(directory: Path) -> None:
    """Gives the owner full access to a directory. Even a rename to another parent needs write access."""
    set_mode(directory, mode_of(directory) | stat.S_IRWXU)


@contextmanager
def writable(directory: Path) -> Iterator[None]:
    mode = mode_of(directory)
    make_writable(directory)
    try:
        yield
    finally:
        set_mode(directory, mode)


def walk(
    root: Path, skip: Container[str] = (), skip_unreadable: bool = False
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yields all below `root` with its relative path. A directory is yielded first, then entered unless in `skip`."""
    pending = [(str(root), "")]
    while pending:
        directory, prefix = pending.pop()
        if skip_unreadable and not os.access(directory, os.R_OK | os.X_OK):
            continue
        try:
            with os.scandir(directory) as listing:
                entries = list(listing)
        except (FileNotFoundError, NotADirectoryError):
            if skip_unreadable:  # it has just been deleted
                continue
            raise
        for entry in entries:
            yield prefix + entry.name, entry
            if entry.is_dir(follow_symlinks=False) and prefix + entry.name not in skip:
                pending.append((entry.path, f"{prefix}{entry.name}/"))


def parents_of(paths: Iterable[str]) -> set[str]:
    """Returns every directory above any of these relative paths."""
    parents: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in parents:
            parents.add(path)
    return parents


def paths_except(directory: Path, kept: Collection[str]) -> list[str]:
    """Returns the fewest relative paths that cover everything in a directory except the `kept` paths."""
    above = {folder for folder in ("", *parents_of(kept)) if is_real_directory(directory / folder)}
    paths = {os.path.join(folder, name) for folder in above for name in os.listdir(directory / folder)}
    return sorted(paths - above - set(kept))


@dataclass
class Deletion:
    """Holds what a deletion freed, and what it had to leave."""

    freed: int = 0  # bytes
    left: int = 0  # bytes
    refused: tuple[str, ...] = ()  # the topmost paths that this user may not delete

    def __add__(self, other: "Deletion") -> "Deletion":
        return Deletion(self.freed + other.freed, self.left + other.left, (*self.refused, *other.refused))

    def describe_undeleted(self) -> str | None:
        """Returns a message on what could not be deleted and how to delete it, or None if nothing is left."""
        if not self.refused:
            return None
        command = shlex.join(["sudo", "rm", "-rf", "--", *self.refused[:_MAX_PATHS_SHOWN]])
        more = (
            f", and {len(self.refused) - _MAX_PATHS_SHOWN} more paths" if len(self.refused) > _MAX_PATHS_SHOWN else ""
        )
        cause = "another user owns it, such as root in a container"
        return f"{format_size(self.left)} could not be freed, as {cause}. To free it: `{command}`{more}"

    def raise_if_incomplete(self) -> None:
        if rest := self.describe_undeleted():
            raise StepError(rest)


def delete(path: Path) -> Deletion:
    """Deletes a file or directory tree, as far as permissions allow. The caller must have ruled out mounts in it."""
    result = Deletion()
    directories = []
    pending = [str(path)] if os.path.lexists(path) else []
    while pending:
        name = pending.pop()
        info = os.lstat(name)
        try:
            if stat.S_ISDIR(info.st_mode):
                with suppress(PermissionError):
                    if info.st_mode & stat.S_IRWXU != stat.S_IRWXU:
                        make_writable(Path(name))
                pending += _child_paths(name)
                directories.append((name, info))
            else:
                result.freed += _unlink(name, info)
        except PermissionError:
            result.left += freed_by_unlinking(info)
            result.refused = (str(path),)
    for name, info in reversed(directories):
        try:
            os.rmdir(name)
            result.freed += freed_by_unlinking(info)
        except OSError as error:
            if not (isinstance(error, PermissionError) or (result.refused and error.errno == errno.ENOTEMPTY)):
                raise
            result.left += freed_by_unlinking(info)
            result.refused = (str(path),)
    return result


def delete_or_raise(path: Path) -> None:
    """Deletes a file or directory tree, and raises if any of it is left."""
    delete(path).raise_if_incomplete()


def _unlink(name: str, info: os.stat_result) -> int:
    """Deletes a file and returns the bytes freed."""
    if info.st_nlink == 1:
        os.unlink(name)
        return freed_by_unlinking(info)
    with _HARD_LINK_LOCK:
        info = os.lstat(name)
        os.unlink(name)
    return freed_by_unlinking(info)


def _child_paths(directory: str) -> list[str]:
    if not os.access(directory, os.X_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), directory)
    return [f"{directory}/{name}" for name in os.listdir(directory)]


def freed_by_unlinking(info: os.stat_result) -> int:
    return info.st_blocks * BLOCK_BYTES if info.st_nlink == 1 or stat.S_ISDIR(info.st_mode) else 0
