"""Runs jobs in forked processes. Threads would slow down jobs of many short system calls, by contending for the GIL.

Only the command line may use this: as a library, cleanupd must not fork its host program.
"""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

R = TypeVar("R")

_MAX_PROCESSES = 8 if sys.platform == "linux" else 1  # the libraries of macOS do not survive a fork

_worker_jobs: list[Callable[[], Any]] = []  # set in each worker


def run_in_forks(jobs: Sequence[Callable[[], R]]) -> Iterator[R]:
    """Yields the result of each job, in order. Only results are pickled; a job's changes to memory may be lost."""
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # a job uses none of our threads
            workers = min(len(jobs), os.cpu_count() or 1, _MAX_PROCESSES)
            pool = multiprocessing.get_context("fork").Pool(workers, _init_worker, (jobs,)) if workers > 1 else None
    except OSError:  # a sandbox may have no semaphores
        pool = None
    if pool is None:
        yield from (job() for job in jobs)
        return
    with pool:
        yield from pool.imap(_run_job, range(len(jobs)))


def _init_worker(jobs: Sequence[Callable[[], Any]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent terminates the workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _worker_jobs[:] = jobs


def _run_job(index: int) -> Any:
    return _worker_jobs[index]()
