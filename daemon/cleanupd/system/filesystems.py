"""Deals with whole filesystems: their mounts, their free space, and the reserve that makes room on a full one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.model.usage import Disk
from cleanupd.paths import PathIndex, real_path
from cleanupd.system.disk import delete
from cleanupd.system.platforms import current as platform

_RESERVE_FILES = 16  # several, because a disk can also run out of inodes


def read_mounts() -> list[str]:
    """Returns the path of every mount point."""
    return platform.read_mounts()


def mount_point(path: Path) -> str:
    real = Path(real_path(path))
    return str(next(folder for folder in (real, *real.parents) if os.path.ismount(folder)))


def paths_within(directory: Path, paths: Iterable[str]) -> list[str]:
    """Returns those of `paths` that lie in a directory, relative to it. The directory itself is "."."""
    top = platform.comparable(real_path(directory))
    index = PathIndex([top])
    found = []
    for path in paths:
        parts = platform.comparable(path).split("/")
        depth = len(parts) - top.count("/") - 1  # below the directory, if it is inside
        if depth >= 0 and index.find("/".join(parts[: len(parts) - depth])):
            found.append("/".join(path.split("/")[-depth:]) if depth else ".")
    return found


def refuse_mounts(directory: Path) -> None:
    if mounts := paths_within(directory, read_mounts()):
        raise StepError(f"{directory / mounts[0]} is a mount. Unmount it first.")


def disk_of(path: Path) -> Disk | None:
    """Returns the free and total space of a path's filesystem, or None if the path is gone or there are no figures."""
    try:
        device = os.stat(path).st_dev
        info = os.statvfs(path)
    except OSError:
        return None
    return Disk(device, info.f_bavail * info.f_frsize, info.f_blocks * info.f_frsize) if info.f_blocks else None


def has_less_free(path: Path, wanted: int) -> bool:
    disk = disk_of(path) if wanted else None
    return disk is not None and disk.has_less_free(wanted)


@contextmanager
def disk_reserve(folder: Path, size: int) -> Iterator[None]:
    """Frees the reserve in `folder` if its filesystem is nearly full, and refills what it can after the block."""
    with suppress(OSError):
        free = os.statvfs(folder)
        if free.f_bavail * free.f_frsize < size or (free.f_files and free.f_favail < _RESERVE_FILES):
            free_reserve(folder)
    try:
        yield
    finally:
        with suppress(OSError):
            _fill_reserve(folder, size // _RESERVE_FILES)


def free_reserve(folder: Path) -> None:
    delete(folder)


def _fill_reserve(folder: Path, part_size: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(_RESERVE_FILES):
        part = folder / str(number)
        if not part.is_file() or part.stat().st_size < part_size:
            part.write_bytes(os.urandom(part_size))  # random, so that no filesystem can compress it away
