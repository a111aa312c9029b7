"""Hides what differs between operating systems behind the `Platform` protocol.

`linux.py` and `portable.py` (for macOS) each implement the protocol, and `current` is the module for this system.
"""

import os
import sys
from collections.abc import Container
from typing import Protocol

from cleanupd.system.platforms.records import BindMount, CommandLine, Scan

PORTABLE_VARIABLE = "CLEANUPD_PORTABLE"  # makes Linux use the portable code, so that it can be tested


class Platform(Protocol):
    def scan_processes(self, ours: Container[int], include_mapped: bool) -> Scan:
        """Lists the paths that each process uses. Seeing only the pids in `ours` makes the scan incomplete."""

    def read_command_lines(self) -> dict[int, CommandLine]: ...

    def read_bind_mounts(self) -> list[BindMount]:
        """Lists the bind mounts of every mount namespace that can be seen."""

    def directories_unsafe_to_stat(self) -> list[str]:
        """Lists the directories in which even a `stat` could hang, or bring up a permission prompt."""

    def read_uptime(self) -> tuple[str, float] | None:
        """Returns an id of this boot and the seconds since it, which no setting of the clock changes."""

    def process_name(self, pid: int) -> str: ...

    def parent_of(self, pid: int) -> int:
        """Returns the pid of a process's parent, or 0 if it is not known."""

    def has_terminal(self, pid: int) -> bool:
        """Tells whether a process has a controlling terminal, or may have one."""

    def read_mounts(self) -> list[str]: ...

    def comparable(self, path: str) -> str:
        """Returns one form for all spellings of a real path. Different paths may share it, which only keeps more."""

    def begin_flush(self, descriptor: int) -> None:
        """Starts writing a file to disk, without waiting."""

    def flush(self, descriptor: int) -> None: ...

    def flush_drive(self, descriptor: int) -> None:
        """Completes every `flush` so far on the drive that has this file."""


def _choose() -> Platform:
    if sys.platform == "linux" and not os.environ.get(PORTABLE_VARIABLE):
        from cleanupd.system.platforms import linux

        return linux
    from cleanupd.system.platforms import portable

    return portable


current = _choose()
