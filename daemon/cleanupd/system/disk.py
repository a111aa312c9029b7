"""Walks, measures and deletes directories without following a symlink, and knows their filesystems.

That is: how much space is free, where the mounts are, and the reserve that makes room on a full disk.
"""

import errno
import os
import shlex
import stat
import threading
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.model.usage import Disk, Usage
from cleanupd.paths import PathIndex, real_path
from cleanupd.system.platforms import current as platform
from cleanupd.text import format_size

_MAX_PATHS_SHOWN = 10
_MAX_CACHES_NAMED = 10
_HARD_LINK_LOCK = threading.Lock()  # or two threads could each miss that they deleted a file's last link
_RESERVE_FILES = 16  # several, because a disk can also run out of inodes

_BLOCK = 512

_NamesByDirectory = Mapping[str, Set[str]]  # file names, by their directory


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
        with os.scandir(directory) as listing:
            entries = list(listing)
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


def read_mounts() -> list[str]:
    """Returns the path of every mount point."""
    return platform.read_mounts()


def mount_point(path: Path) -> str:
    real = Path(real_path(path))
    return str(next(folder for folder in (real, *real.parents) if os.path.ismount(folder)))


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


@contextmanager
def disk_reserve(folder: Path, size: int) -> Iterator[None]:
    """Frees the reserve in `folder` if its filesystem is nearly full, and refills what it can after the block."""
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
            part.write_bytes(os.urandom(part_size))  # random, so that no filesystem can compress it away


def measure(
    tree: Path,
    caches: Collection[str] = (),
    *,
    skip: Collection[str] = (),
    also_deleted: Iterable[Path] = (),
    names_to_notice: Set[str] = frozenset(),
) -> Usage:
    """Measures a directory tree without following symlinks.

    `caches` and `skip` are relative to `tree`. `also_deleted` are other paths that would be deleted along with the
    tree. The result also says whether any file or directory in the tree has one of `names_to_notice`.
    """
    tally = _Tally(names_to_notice)
    cache_sizes = []
    for path in caches:
        before = tally.blocks
        tally.add(f"{tree}/{path}", {})
        cache_sizes.append(((tally.blocks - before) * _BLOCK, path))
    cache_blocks = tally.blocks
    blocks, name = tally.add(str(tree), _by_directory(tree, (*caches, *skip, ".git")))
    # Take these two now: the remaining paths are written by git, and not by the user.
    newest = tally.newest
    noticed_a_name = tally.noticed_a_name
    git_file = [] if is_real_directory(tree / ".git") else [tree / ".git"]  # a repo's own history is never deleted
    for other in (*git_file, *also_deleted):
        tally.add(str(other), {})
    unreadable = tuple(os.path.relpath(path, tree) for path in tally.unreadable)
    return Usage(
        tally.blocks * _BLOCK,
        cache_blocks * _BLOCK,
        tally.shared_blocks * _BLOCK,
        newest,
        unreadable,
        (blocks * _BLOCK, name),
        tuple(sorted(cache_sizes, reverse=True)[:_MAX_CACHES_NAMED]),
        noticed_a_name,
    )


class DeletionForecast:
    """Predicts what each of a series of deletions frees. A shared file counts for the deletion of its last link."""

    def __init__(self) -> None:
        self._tally = _Tally(frozenset())

    def freed_by(self, paths: Iterable[Path]) -> int:
        before = self._tally.blocks
        for path in paths:
            self._tally.add(str(path), {})
        return (self._tally.blocks - before) * _BLOCK


def written_at(info: os.stat_result) -> float:
    """Returns when a file was last written, even if `cp -a` or `tar` gave it another mtime.

    Only the ctime shows such a write. But a trim also changes a directory's ctime, and linking or unlinking changes a
    hard-linked file's, so for these two the earlier of mtime and ctime is used.
    """
    if stat.S_ISDIR(info.st_mode) or info.st_nlink > 1:
        return min(info.st_mtime, info.st_ctime)
    return info.st_ctime


def freed_by_unlinking(info: os.stat_result) -> int:
    return info.st_blocks * _BLOCK if info.st_nlink == 1 or stat.S_ISDIR(info.st_mode) else 0


def _by_directory(tree: Path, paths: Iterable[str]) -> _NamesByDirectory:
    names = defaultdict(set)
    for path in paths:
        folder, name = os.path.split(f"{tree}/{path}")
        names[folder].add(name)
    return names


class _Tally:
    def __init__(self, names_to_notice: Set[str]) -> None:
        self._names_to_notice = names_to_notice
        self.noticed_a_name = False
        self.blocks = self.shared_blocks = 0
        self.newest = 0.0
        self.unreadable: list[str] = []
        self._links_unseen: dict[int, int] = {}

    def add(self, top: str, skip: _NamesByDirectory) -> tuple[int, str]:
        """Counts a file or a tree, and returns the blocks and the name of its largest direct subdirectory."""
        try:
            is_directory = bool(self._count([top], None))
        except OSError:
            self.unreadable.append(top)
            return 0, ""
        largest = 0, ""
        if not is_directory:
            return largest
        for part in self._visit(top, skip):
            before = self.blocks
            pending = [part]
            while pending:
                pending += self._visit(pending.pop(), skip)
            largest = max(largest, (self.blocks - before, os.path.basename(part)))
        return largest

    def _visit(self, folder: str, skip: _NamesByDirectory) -> list[str]:
        """Counts the direct children of a folder, and returns the paths of its subdirectories."""
        try:
            return [f"{folder}/{name}" for name in self._count_inside(folder, skip.get(folder))]
        except (FileNotFoundError, NotADirectoryError):
            return []  # a running build has deleted or replaced the folder
        except OSError:
            self.unreadable.append(folder)
            return []

    def _count_inside(self, folder: str, skip: Set[str] | None) -> list[str]:
        """Counts a folder's children through a descriptor, so that the folder's path is looked up only once."""
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            names = [name for name in os.listdir(descriptor) if name not in skip] if skip else os.listdir(descriptor)
            self.noticed_a_name |= not self._names_to_notice.isdisjoint(names)
            return self._count(names, descriptor)
        finally:
            os.close(descriptor)

    def _count(self, names: list[str], folder: int | None) -> list[str]:
        """Counts these names in an open folder, and returns the names that are directories."""
        directories = []
        for name in names:
            try:
                info = os.lstat(name, dir_fd=folder)
            except (FileNotFoundError, NotADirectoryError):
                continue
            if stat.S_ISDIR(info.st_mode):
                directories.append(name)
                self.blocks += info.st_blocks
            elif info.st_nlink == 1 or self._is_last_link(info):
                self.blocks += info.st_blocks
            if info.st_ctime > self.newest:
                self.newest = max(self.newest, written_at(info))
        return directories

    def _is_last_link(self, info: os.stat_result) -> bool:
        """Records one link of a file, and tells whether all of the file's links have now been seen."""
        inode = info.st_dev << 64 | info.st_ino
        unseen = self._links_unseen.pop(inode, None)
        if unseen is None:
            unseen = info.st_nlink
            self.shared_blocks += info.st_blocks
        if unseen > 1:
            self._links_unseen[inode] = unseen - 1
            return False
        self.shared_blocks -= info.st_blocks
        return True


def disk_of(path: Path) -> Disk | None:
    """Returns the free and total space of a path's filesystem, or None if the path is gone or there are no figures."""
    try:
        device = os.stat(path).st_dev
        info = os.statvfs(path)
    except OSError:
        return None
    return Disk(device, info.f_bavail * info.f_frsize, info.f_blocks * info.f_frsize) if info.f_blocks else None


def has_less_free(path: Path, wanted: int) -> bool:
    disk = disk_of(path) if wanted else None
    return disk is not None and disk.has_less_free(wanted)
