"""Walks and deletes directories without following a symlink, finds the mounts in them, and keeps a disk reserve."""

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
from cleanupd.paths import PathIndex, real_path
from cleanupd.system.platforms import current as platform
from cleanupd.system.usage import freed_by_unlinking
from cleanupd.text import size

_MOST_PATHS_NAMED = 10
_ONE_LINK_AT_A_TIME = threading.Lock()  # or two threads could each take the other's link for the one that is left

_RESERVE_FILES = 16  # files, as a disk can also run out of those


def is_real_directory(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def is_gone(path: Path) -> bool:
    """What may not be looked at is not gone."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def read_start(file: str | Path, most: int) -> bytes:
    """Reads at most so many bytes of a file. It does not wait if that turns out to be a pipe."""
    with open(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as source:
        return source.read(most) or b""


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


def walk(
    root: Path, skip: Container[str] = (), skip_unreadable: bool = False
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything below `root` with its relative path. A directory comes before it is opened, or skipped."""
    pending = [(str(root), "")]
    while pending:
        directory, prefix = pending.pop()
        if skip_unreadable and not os.access(directory, os.R_OK | os.X_OK):
            continue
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


def all_but(directory: Path, kept: Collection[str]) -> list[str]:
    """Returns the fewest relative paths that cover all in a directory except the `kept` ones."""
    above = {folder for folder in ("", *parents_of(kept)) if is_real_directory(directory / folder)}
    paths = {os.path.join(folder, name) for folder in above for name in os.listdir(directory / folder)}
    return sorted(paths - above - set(kept))


@dataclass
class Deletion:
    freed: int = 0  # bytes
    left: int = 0
    refused: tuple[str, ...] = ()  # the topmost paths that this user may not delete

    def __add__(self, other: "Deletion") -> "Deletion":
        return Deletion(self.freed + other.freed, self.left + other.left, (*self.refused, *other.refused))

    def describe_rest(self) -> str | None:
        if not self.refused:
            return None
        command = shlex.join(["sudo", "rm", "-rf", "--", *self.refused[:_MOST_PATHS_NAMED]])
        more = (
            f", and {len(self.refused) - _MOST_PATHS_NAMED} more paths" if len(self.refused) > _MOST_PATHS_NAMED else ""
        )
        cause = "another user owns it, such as root in a container"
        return f"{size(self.left)} could not be freed, as {cause}. To free it: `{command}`{more}"

    def raise_if_incomplete(self) -> None:
        if rest := self.describe_rest():
            raise StepError(rest)


def delete(path: Path) -> Deletion:
    """Deletes all that it may of a file or a whole directory. The caller has ruled out mounts."""
    result = Deletion()
    directories = []
    pending = [str(path)] if os.path.lexists(path) else []
    while pending:
        name = pending.pop()
        about = os.lstat(name)
        try:
            if stat.S_ISDIR(about.st_mode):
                with suppress(PermissionError):
                    if about.st_mode & stat.S_IRWXU != stat.S_IRWXU:
                        make_writable(Path(name))
                pending += _names_in(name)
                directories.append((name, about))
            else:
                result.freed += _unlink(name, about)
        except PermissionError:
            result.left += freed_by_unlinking(about)
            result.refused = (str(path),)
    for name, about in reversed(directories):
        try:
            os.rmdir(name)
            result.freed += freed_by_unlinking(about)
        except OSError as error:
            if not (isinstance(error, PermissionError) or (result.refused and error.errno == errno.ENOTEMPTY)):
                raise
            result.left += freed_by_unlinking(about)
            result.refused = (str(path),)
    return result


def delete_wholly(path: Path) -> None:
    delete(path).raise_if_incomplete()


def _unlink(name: str, about: os.stat_result) -> int:
    """Returns the bytes freed."""
    if about.st_nlink == 1:
        os.unlink(name)
        return freed_by_unlinking(about)
    with _ONE_LINK_AT_A_TIME:
        about = os.lstat(name)
        os.unlink(name)
    return freed_by_unlinking(about)


def _names_in(directory: str) -> list[str]:
    if not os.access(directory, os.X_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), directory)
    return [f"{directory}/{name}" for name in os.listdir(directory)]


def read_mounts() -> list[str]:
    return platform.read_mounts()


def paths_within(directory: Path, paths: Iterable[str]) -> list[str]:
    """Returns those of `paths` that lie in a directory, relative to it. The directory itself is "."."""
    top = platform.comparable(real_path(directory))
    index = PathIndex([top])
    found = []
    for path in paths:
        parts = platform.comparable(path).split("/")
        depth = len(parts) - top.count("/") - 1  # below the directory, if it is inside
        if depth >= 0 and index.find("/".join(parts[: len(parts) - depth])):
            found.append("/".join(path.split("/")[-depth:]) if depth else ".")
    return found


def refuse_mounts(directory: Path) -> None:
    if mounts := paths_within(directory, read_mounts()):
        raise StepError(f"{directory / mounts[0]} is a mount. Unmount it first.")


def mount_point(place: Path) -> str:
    real = Path(real_path(place))
    return str(next(folder for folder in (real, *real.parents) if os.path.ismount(folder)))


@contextmanager
def disk_reserve(folder: Path, size: int) -> Iterator[None]:
    """Gives the reserve in `folder` up if its filesystem is nearly full, and afterwards takes back what it can."""
    with suppress(OSError):
        free = os.statvfs(folder)
        if free.f_bavail * free.f_frsize < size or (free.f_files and free.f_favail < _RESERVE_FILES):
            free_reserve(folder)
    try:
        yield
    finally:
        with suppress(OSError):
            _fill_reserve(folder, size // _RESERVE_FILES)


def free_reserve(folder: Path) -> None:
    delete(folder)


def _fill_reserve(folder: Path, part_size: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(_RESERVE_FILES):
        part = folder / str(number)
        if not part.is_file() or part.stat().st_size < part_size:
            part.write_bytes(os.urandom(part_size))  # which no filesystem can compress away
