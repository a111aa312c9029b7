"""The mount table. Unlike st_dev, it shows bind mounts."""

import os
from collections.abc import Iterable
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.paths import PathIndex, real_path
from cleanupd.system.platforms import current as platform


def read_mounts() -> list[str]:
    return platform.read_mounts()


def within(directory: Path, paths: Iterable[str]) -> list[str]:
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
    if mounts := within(directory, read_mounts()):
        raise StepError(f"{directory / mounts[0]} is a mount. Unmount it first.")


def mount_point(place: Path) -> str:
    real = Path(real_path(place))
    return str(next(folder for folder in (real, *real.parents) if os.path.ismount(folder)))
