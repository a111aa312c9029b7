"""What deleting would free: blocks and not lengths, each inode once, and none that is also linked from outside."""

import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Set
from pathlib import Path

from cleanupd.model.usage import Disk, Usage

_BLOCK = 512

_Names = Mapping[str, Set[str]]  # by their directory


def measure(
    tree: Path,
    caches: Collection[str] = (),
    *,
    skip: Collection[str] = (),
    beside: Iterable[Path] = (),
    names_to_notice: Set[str] = frozenset(),
) -> Usage:
    """`caches` and `skip` are relative to it. What is `beside` it would be deleted with it. It follows no symlink."""
    tally = _Tally(names_to_notice)
    for path in caches:
        tally.add(f"{tree}/{path}", {})
    cache_blocks = tally.blocks
    blocks, name = tally.add(str(tree), _by_directory(tree, (*caches, *skip, ".git")))
    # What follows is written by git, and not by the user.
    newest = tally.newest
    noticed_a_name = tally.noticed_a_name
    for other in (tree / ".git", *beside):
        tally.add(str(other), {})
    unreadable = tuple(os.path.relpath(path, tree) for path in tally.unreadable)
    return Usage(
        tally.blocks * _BLOCK,
        cache_blocks * _BLOCK,
        tally.shared_blocks * _BLOCK,
        newest,
        unreadable,
        (blocks * _BLOCK, name),
        noticed_a_name,
    )


class Forecast:
    """For deletions that follow each other. A file that they share counts for the one that takes its last link."""

    def __init__(self) -> None:
        self._tally = _Tally(frozenset())

    def freed_by(self, paths: Iterable[Path]) -> int:
        before = self._tally.blocks
        for path in paths:
            self._tally.add(str(path), {})
        return (self._tally.blocks - before) * _BLOCK


def written_at(about: os.stat_result) -> float:
    """Returns when a file was last written, even if `cp -a` or `tar` gave it another time.

    Only the ctime shows that. But a directory's also moves with a trim, and a hard link's with each other link to it.
    """
    if stat.S_ISDIR(about.st_mode) or about.st_nlink > 1:
        return min(about.st_mtime, about.st_ctime)
    return about.st_ctime


def freed_by_unlinking(about: os.stat_result) -> int:
    return about.st_blocks * _BLOCK if about.st_nlink == 1 or stat.S_ISDIR(about.st_mode) else 0


def _by_directory(tree: Path, paths: Iterable[str]) -> _Names:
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

    def add(self, top: str, skip: _Names) -> tuple[int, str]:
        """Returns the blocks and the name of the largest directory at its top."""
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

    def _visit(self, folder: str, skip: _Names) -> list[str]:
        """Counts what is right in it, and returns its directories."""
        try:
            return [f"{folder}/{name}" for name in self._count_inside(folder, skip.get(folder))]
        except (FileNotFoundError, NotADirectoryError):
            return []  # a build is at work
        except OSError:
            self.unreadable.append(folder)
            return []

    def _count_inside(self, folder: str, skip: Set[str] | None) -> list[str]:
        """Through a descriptor, so that its path is looked up only once."""
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            names = [name for name in os.listdir(descriptor) if name not in skip] if skip else os.listdir(descriptor)
            self.noticed_a_name |= not self._names_to_notice.isdisjoint(names)
            return self._count(names, descriptor)
        finally:
            os.close(descriptor)

    def _count(self, names: list[str], folder: int | None) -> list[str]:
        """Returns those that are directories."""
        directories = []
        for name in names:
            try:
                about = os.lstat(name, dir_fd=folder)
            except (FileNotFoundError, NotADirectoryError):
                continue
            if stat.S_ISDIR(about.st_mode):
                directories.append(name)
                self.blocks += about.st_blocks
            elif about.st_nlink == 1 or self._is_last_link(about):
                self.blocks += about.st_blocks
            if about.st_ctime > self.newest:
                self.newest = max(self.newest, written_at(about))
        return directories

    def _is_last_link(self, about: os.stat_result) -> bool:
        inode = about.st_dev << 64 | about.st_ino
        unseen = self._links_unseen.pop(inode, None)
        if unseen is None:
            unseen = about.st_nlink
            self.shared_blocks += about.st_blocks
        if unseen > 1:
            self._links_unseen[inode] = unseen - 1
            return False
        self.shared_blocks -= about.st_blocks
        return True


def disk_of(path: Path) -> Disk | None:
    """None if the path is gone, or its filesystem gives no figures."""
    try:
        device = os.stat(path).st_dev
        about = os.statvfs(path)
    except OSError:
        return None
    return Disk(device, about.f_bavail * about.f_frsize, about.f_blocks * about.f_frsize) if about.f_blocks else None


def has_less_free(path: Path, wanted: int) -> bool:
    disk = disk_of(path) if wanted else None
    return disk is not None and disk.has_less_free(wanted)
