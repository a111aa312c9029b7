"""Stops a run or its child processes, on a signal or at a deadline.

SIGTERM and Ctrl-C stop a sweep at once while it only reads, and after the current action otherwise.
"""

import contextlib
import math
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_LEAST_WAIT = 1.0
_TIME_TO_TIDY = 2.0


class Interrupted(BaseException):
    pass


class Interrupts:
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
        """Code in here looks at `received` between its actions."""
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
    """A time by which a whole run should be over."""

    at: float = math.inf

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(time.monotonic() + seconds)

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self.at

    def limit(self, timeout: float) -> float:
        """Past the deadline this still allows a moment, or nothing could be rolled back."""
        return min(timeout, max(self.at - time.monotonic(), _LEAST_WAIT))


def end_group(process: "subprocess.Popen[bytes]", patience: float = _TIME_TO_TIDY) -> None:
    """SIGTERM first: git then removes its lock files, which it cannot do after SIGKILL."""
    # For a group with nothing left but zombies, macOS gives EPERM.
    with contextlib.suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(patience)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_TIME_TO_TIDY)
