"""Disk space that is set aside, as even freeing a full disk takes a few writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cleanupd.system.disk import delete

_PARTS = 16  # files, as a disk can also run out of those


@contextmanager
def spare_room(folder: Path, size: int) -> Iterator[None]:
    """Gives the reserve in `folder` up if its filesystem is nearly full, and afterwards takes back what it can."""
    with suppress(OSError):
        free = os.statvfs(folder)
        if free.f_bavail * free.f_frsize < size or (free.f_files and free.f_favail < _PARTS):
            give_up(folder)
    try:
        yield
    finally:
        with suppress(OSError):
            _fill(folder, size // _PARTS)


def give_up(folder: Path) -> None:
    delete(folder)


def _fill(folder: Path, part_size: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(_PARTS):
        part = folder / str(number)
        if not part.is_file() or part.stat().st_size < part_size:
            part.write_bytes(os.urandom(part_size))  # which no filesystem can compress away
