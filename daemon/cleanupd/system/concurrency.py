"""Runs work in threads, and cuts it short at a signal or a deadline.

SIGTERM and Ctrl-C stop a sweep at once while it only reads, and after the current action otherwise.
"""

import math
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_WORKERS = min(8, (os.cpu_count() or 1) + 1)
_IO_WORKERS = 8

_MIN_TIMEOUT = 1.0
_EXIT_SECONDS = 2.0


def map_parallel(function: Callable[[T], R], items: Sequence[T], workers: int = _WORKERS) -> list[R]:
    if len(items) < 2 or workers == 1:
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def map_parallel_io(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Maps with more threads, for work that mostly waits for the disk. The disk can commit several flushes as one."""
    return map_parallel(function, items, _IO_WORKERS)


def batches(items: Sequence[T], size: int) -> Iterator[list[T]]:
    return (list(items[start : start + size]) for start in range(0, len(items), size))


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
