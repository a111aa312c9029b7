"""Does the picker's slow work in one thread, so that keys answer meanwhile.

There is only one, because measuring runs git inside worktrees. An action at the same time would find them in use.
"""

import queue
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from cleanupd.errors import ErrorBoundary, LedgerError

T = TypeVar("T")
_EXIT_SECONDS = 1.0


def attempt(job: Callable[[], T], on_error: Callable[[str], T]) -> T:
    """Runs a job as a run of its own: whatever it raises, even about the ledger, must not end the picker."""
    try:
        with ErrorBoundary() as boundary:
            return job()
    except LedgerError as error:
        return on_error(str(error))
    return on_error(boundary.error)


class Worker:
    """Runs jobs in order. While there is none, it advances a background task, one step at a time."""

    def __init__(self, on_error: Callable[[str], object]) -> None:
        self._on_error = on_error
        self._jobs = queue.SimpleQueue[Callable[[], object]]()
        self._background: Iterator[object] | None = None
        self._is_stopping = False
        # A daemon thread, so that quitting does not wait for a large worktree to be measured.
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)

    def set_background(self, steps: Iterator[object] | None) -> None:
        """Replaces the background task, once the jobs so far are done."""
        self.submit(lambda: setattr(self, "_background", steps))

    def stop(self) -> None:
        self._is_stopping = True
        self.submit(lambda: None)  # wakes the thread
        self._thread.join(_EXIT_SECONDS)

    def _run(self) -> None:
        while not self._is_stopping:
            job = self._step if self._background and self._jobs.empty() else self._jobs.get()
            attempt(job, self._on_error)
        self._background = None

    def _step(self) -> None:
        steps, self._background = self._background, None  # so a task that ends or raises is dropped
        for _ in steps or ():
            self._background = steps
            return
