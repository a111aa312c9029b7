"""What deleting would free: blocks and not lengths, each inode once, and none that is also linked from outside."""

import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from pathlib import Path

from cleanupd.model.usage import Usage

_BLOCK = 512

_Names = Mapping[str, Set[str]]  # by their directory


def measure(tree: Path, caches: Collection[str] = (), skip: Collection[str] = (), beside: Iterable[Path] = ()) -> Usage:
    """`caches` and `skip` are relative to it. What is `beside` it would be deleted with it. It follows no symlink."""
    tally = _Tally()
    for path in caches:
        tally.add(f"{tree}/{path}", {})
    cache_blocks = tally.blocks
    tally.add(str(tree), _by_directory(tree, (*caches, *skip, ".git")))
    newest = tally.newest  # what follows is written by git, and not by the user
    for other in (tree / ".git", *beside):
        tally.add(str(other), {})
    unreadable = tuple(os.path.relpath(path, tree) for path in tally.unreadable)
    return Usage(tally.blocks * _BLOCK, cache_blocks * _BLOCK, tally.shared_blocks * _BLOCK, newest, unreadable)


def freed_by_unlinking(about: os.stat_result) -> int:
    return about.st_blocks * _BLOCK if about.st_nlink == 1 or stat.S_ISDIR(about.st_mode) else 0


def _by_directory(tree: Path, paths: Iterable[str]) -> _Names:
    names = defaultdict(set)
    for path in paths:
        folder, name = os.path.split(f"{tree}/{path}")
        names[folder].add(name)
    return names


class _Tally:
    def __init__(self) -> None:
        self.blocks = self.shared_blocks = 0
        self.newest = 0.0
        self.unreadable: list[str] = []
        self._links_unseen: dict[int, int] = {}

    def add(self, top: str, skip: _Names) -> None:
        pending: list[str] = []
        with self._as_far_as_possible(top):
            self._count([about := os.lstat(top)])
            if stat.S_ISDIR(about.st_mode):
                pending.append(top)
        while pending:
            folder = pending.pop()
            with self._as_far_as_possible(folder):
                files, folders = _read(folder, skip.get(folder))
                self._count(files)
                pending += folders

    @contextmanager
    def _as_far_as_possible(self, path: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError):
            pass  # a build is at work
        except OSError:
            self.unreadable.append(path)

    def _count(self, files: list[os.stat_result]) -> None:
        blocks, newest = 0, self.newest
        for about in files:
            if about.st_nlink == 1 or stat.S_ISDIR(about.st_mode) or self._is_last_link(about):
                blocks += about.st_blocks
            if about.st_mtime > newest:
                newest = max(newest, min(about.st_mtime, about.st_ctime))  # an unpacked file may claim a time to come
        self.blocks += blocks
        self.newest = newest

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


def _read(folder: str, skip: Set[str] | None) -> tuple[list[os.stat_result], list[str]]:
    """All that is in it, and the paths of its directories. Through a descriptor, no path is looked up twice."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        with os.scandir(descriptor) as listing:
            entries = [entry for entry in listing if entry.name not in skip] if skip else list(listing)
        files = []
        for entry in entries:
            try:  # noqa: SIM105 - `suppress` would cost as much as the call
                files.append(entry.stat(follow_symlinks=False))
            except FileNotFoundError:
                pass
        return files, [f"{folder}/{entry.name}" for entry in entries if entry.is_dir(follow_symlinks=False)]
    finally:
        os.close(descriptor)
