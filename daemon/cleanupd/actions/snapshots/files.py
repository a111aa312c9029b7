"""Copies a checkout's own files into the snapshot store, within the limits, while they may be changing."""

import os
import stat
import time
from collections.abc import Mapping

from cleanupd.git.loose_objects import ObjectWriter
from cleanupd.model.snapshot import SavedFile
from cleanupd.observe.own_work import SETTLED_NS, OwnWork
from cleanupd.system.concurrency import Deadline
from cleanupd.system.disk import is_real_directory, parents_of

MAX_FILES = 20_000
MAX_BYTES = 500_000_000

_COST_OF_A_FILE = 32 << 10  # in bytes, as even a small file takes about that long to flush
_COST_BETWEEN_FLUSHES = 16 << 20
_COST_ALWAYS_AFFORDED = 4 << 20  # even past the deadline
_TOO_LARGE = "larger than `max_file`"
_TOO_MUCH = f"a snapshot takes at most {MAX_FILES:,} files and {MAX_BYTES // 10**6} MB"
_TOO_SLOW = "there was not enough time"
_UNREADABLE = "not readable"
_A_REPO = "a repo of its own"


class FileCopier:
    """Chooses the files of a snapshot when it is made, and copies them in `copy`."""

    def __init__(self, writer: ObjectWriter, work: OwnWork, known: Mapping[str, SavedFile], max_file: int) -> None:
        """`known` has the files of the previous snapshot, which are not read again if they are untouched."""
        self.left_out: dict[str, list[str]] = {_A_REPO: work.nested_repos} if work.nested_repos else {}  # by cause
        self._writer = writer
        self._tree = work.worktree.path
        self._max_file = max_file
        self._tracked = set(work.listing.changed)
        # If a symlink has replaced a directory, the files that git had there are deleted, whatever it leads to.
        self._links = tuple(f"{it}/" for it in parents_of(work.paths) if os.path.islink(f"{self._tree}/{it}"))
        self._files: dict[str, SavedFile] = {}
        self._to_read: dict[str, int] = {}  # the size of each
        self._known = known
        self._choose(work.paths)
        if not work.is_complete:
            self.left_out.setdefault(_TOO_MUCH, []).append("further ignored files")

    def _choose(self, paths: list[str]) -> None:
        number = total = 0
        for path in paths:
            if path.startswith(self._links):
                self._note_gone(path)
            elif (info := self._stat(path)) is None:
                continue
            elif info.st_size > self._max_file:
                self._leave_out(path, _TOO_LARGE)
            elif number == MAX_FILES or total + info.st_size > MAX_BYTES:
                self._leave_out(path, _TOO_MUCH)
            else:
                number, total = number + 1, total + info.st_size
                old = self._known.get(path)
                if old and old == _describe(info, old.blob) and old.ctime_ns and old.blob in self._writer.objects:
                    self._files[path] = old
                else:
                    self._to_read[path] = info.st_size

    @property
    def bytes_to_read(self) -> int:
        return sum(self._to_read.values())

    def copy(self, deadline: Deadline) -> dict[str, SavedFile]:
        """Copies the chosen files, and returns them with the directories above them and the deleted files."""
        cost = flushed_at = 0
        # If time runs out, a few large files must not have pushed out many small ones.
        for path in sorted(self._to_read, key=lambda it: max(self._to_read[it], _COST_OF_A_FILE)):
            cost += self._to_read[path] + _COST_OF_A_FILE
            if cost > _COST_ALWAYS_AFFORDED and deadline.passed:
                self._leave_out(path, _TOO_SLOW)
                continue
            self._copy_one(path)
            if cost - flushed_at > _COST_BETWEEN_FLUSHES:
                self._writer.flush()
                flushed_at = cost
        for folder in parents_of(self._files):
            if not folder.startswith(self._links) and (info := _lstat_directory(f"{self._tree}/{folder}")):
                self._files[folder] = SavedFile(info.st_mode)
        return self._files

    def _copy_one(self, path: str) -> None:
        """Copies one file. If it is written to meanwhile, it is read once more."""
        for _ in range(2):
            if (info := self._stat(path)) is None:
                return
            try:
                content = _read(f"{self._tree}/{path}", info, self._max_file + 1)
                is_steady = os.lstat(f"{self._tree}/{path}").st_ctime_ns == info.st_ctime_ns
            except OSError:  # the next turn finds out whether it has just been deleted or replaced
                continue
            if len(content) > self._max_file:
                self._leave_out(path, _TOO_LARGE)
                return
            self._files[path] = _describe(info, self._writer.add(content))._replace(size=len(content))
            if is_steady:
                break
        if path not in self._files:
            self._leave_out(path, _UNREADABLE)

    def _stat(self, path: str) -> os.stat_result | None:
        """Returns the status of a regular file or a symlink. For anything else, it notes what is there instead."""
        try:
            info = os.lstat(f"{self._tree}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            self._note_gone(path)
            return None
        except OSError:
            self._leave_out(path, _UNREADABLE)
            return None
        if stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
            return info
        if is_real_directory(self._tree / path):  # a submodule, or a directory in place of a tracked file
            self._files[path] = SavedFile(info.st_mode)
        return None

    def _note_gone(self, path: str) -> None:
        if path in self._tracked:
            self._files[path] = SavedFile()

    def _leave_out(self, path: str, cause: str) -> None:
        """Notes that a file's present content is not saved. An earlier version, if there is one, stays in its place."""
        old = self._known.get(path)
        if cause != _TOO_MUCH and old and old.blob and old.blob in self._writer.objects:
            self._files.setdefault(path, old)
        self.left_out.setdefault(cause, []).append(path)


def _describe(info: os.stat_result, blob: str) -> SavedFile:
    is_settled = time.time_ns() - info.st_ctime_ns >= SETTLED_NS
    return SavedFile(info.st_mode, blob, info.st_size, info.st_mtime_ns, info.st_ctime_ns if is_settled else 0)


def _read(file: str, info: os.stat_result, limit: int) -> bytes:
    if stat.S_ISLNK(info.st_mode):
        return os.fsencode(os.readlink(file))
    with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as source:
        return source.read(min(limit, info.st_size + (1 << 16))) or b""


def _lstat_directory(path: str) -> os.stat_result | None:
    try:
        info = os.lstat(path)
    except OSError:
        return None
    return info if stat.S_ISDIR(info.st_mode) else None
