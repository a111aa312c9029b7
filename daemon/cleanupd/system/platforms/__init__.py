"""What differs between operating systems. `current` is the module for this one."""

import os
import sys
from collections.abc import Container
from typing import Protocol

from cleanupd.system.platforms.scan import BindMount, CommandLine, Scan

PORTABLE_VARIABLE = "CLEANUPD_PORTABLE"  # has Linux use the portable code too, which is how that is tested


class Platform(Protocol):
    def scan_processes(self, ours: Container[int], closely: bool) -> Scan:
        """`ours` are no evidence that other processes can be seen."""

    def read_command_lines(self) -> dict[int, CommandLine]: ...

    def read_bind_mounts(self) -> list[BindMount]:
        """Lists those of every mount namespace that can be seen."""

    def untouchable_directories(self) -> list[str]:
        """Lists the directories in which even a `stat` could hang, or raise a prompt."""

    def read_uptime(self) -> tuple[str, float] | None:
        """Returns an id of this boot and the seconds since it, which no setting of the clock changes."""

    def process_name(self, pid: int) -> str: ...

    def parent_of(self, pid: int) -> int:
        """0 if that is not known."""

    def read_mounts(self) -> list[str]: ...

    def comparable(self, path: str) -> str:
        """The same for all spellings of a real path. Two paths may share it, which only keeps more."""

    def begin_flush(self, descriptor: int) -> None: ...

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
