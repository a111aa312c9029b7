"""Bounding how long our own child processes may run."""

import contextlib
import math
import os
import signal
import subprocess
import time
from dataclasses import dataclass

_LEAST_WAIT = 1.0
_TIME_TO_TIDY = 2.0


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
