"""Stops work early: handles SIGTERM and Ctrl-C, sets a run's deadline, and terminates child process groups.

A signal stops a sweep at once while the sweep only reads, and otherwise after the current action.
"""

import math
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

_MIN_TIMEOUT = 1.0
_EXIT_SECONDS = 2.0


class Interrupted(BaseException):
    """Is raised in the main thread when SIGINT or SIGTERM arrives and is not deferred."""


class Interrupts:
    """Handles SIGINT and SIGTERM, and keeps the number of the last such signal in `received`."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._deferring = False

    @contextmanager
    def caught(self) -> Iterator[None]:
        before = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Keeps a signal from raising inside the block. The block must check `received` between its actions."""
        was_deferring = self._deferring
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = was_deferring

    def _handle(self, number: int, frame: object) -> None:
        self.received = number
        if not self._deferring:
            raise Interrupted


@dataclass(frozen=True, slots=True)
class Deadline:
    """Holds the time, on the monotonic clock, by which a whole run should be over."""

    at: float = math.inf

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(time.monotonic() + seconds)

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self.at

    def limit(self, timeout: float) -> float:
        """Shortens a timeout to the time that is left, but still allows a second, so that a rollback can run."""
        return min(timeout, max(self.at - time.monotonic(), _MIN_TIMEOUT))


def terminate_process_group(process: "subprocess.Popen[bytes]", grace: float = _EXIT_SECONDS) -> None:
    """Sends a process group SIGTERM, and SIGKILL after at most `grace`. Git removes its lock files only on SIGTERM."""
    # For a group with nothing left but zombies, macOS gives EPERM.
    with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(grace)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_SECONDS)
