"""Work that threads would slow down, as each of its many short system calls hands Python's lock on.

Only for the command line: as a library, cleanupd must not fork its host.
"""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

R = TypeVar("R")

_MOST_PROCESSES = 8 if sys.platform == "linux" else 1  # the libraries of macOS do not survive a fork

_inherited: list[Callable[[], Any]] = []


def in_forks(jobs: Sequence[Callable[[], R]]) -> Iterator[R]:
    """The results, in order. Only they are pickled, and nothing else that a job changes comes back."""
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # a job uses none of our threads
            workers = min(len(jobs), os.cpu_count() or 1, _MOST_PROCESSES)
            pool = multiprocessing.get_context("fork").Pool(workers, _adopt, (jobs,)) if workers > 1 else None
    except OSError:  # a sandbox may have no semaphores
        pool = None
    if pool is None:
        yield from (job() for job in jobs)
        return
    with pool:
        yield from pool.imap(_run, range(len(jobs)))


def _adopt(jobs: Sequence[Callable[[], Any]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends us
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _inherited[:] = jobs


def _run(number: int) -> Any:
    return _inherited[number]()
