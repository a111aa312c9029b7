"""Runs a function over many items in threads, and splits items into batches."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_WORKERS = min(8, (os.cpu_count() or 1) + 1)
_IO_WORKERS = 8


def map_parallel(function: Callable[[T], R], items: Sequence[T], workers: int = _WORKERS) -> list[R]:
    if len(items) < 2 or workers == 1:
        return [function(item) for item in items]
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
