"""Measures a directory tree: the bytes that deleting it would free, and when it was last written."""

import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Set
from pathlib import Path

from cleanupd.model.usage import Usage
from cleanupd.system.disk import BLOCK_BYTES, is_real_directory

_MAX_CACHES_NAMED = 10

_NamesByDirectory = Mapping[str, Set[str]]  # file names, by their directory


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
        cache_sizes.append(((tally.blocks - before) * BLOCK_BYTES, path))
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
        tally.blocks * BLOCK_BYTES,
        cache_blocks * BLOCK_BYTES,
        tally.shared_blocks * BLOCK_BYTES,
        newest,
        unreadable,
        (blocks * BLOCK_BYTES, name),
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
        return (self._tally.blocks - before) * BLOCK_BYTES


def written_at(info: os.stat_result) -> float:
    """Returns when a file was last written, even if `cp -a` or `tar` gave it another mtime.

    Only the ctime shows such a write. But a trim also changes a directory's ctime, and linking or unlinking changes a
    hard-linked file's, so for these two the earlier of mtime and ctime is used.
    """
    if stat.S_ISDIR(info.st_mode) or info.st_nlink > 1:
        return min(info.st_mtime, info.st_ctime)
    return info.st_ctime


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
