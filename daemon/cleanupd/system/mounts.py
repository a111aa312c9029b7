"""The mount table. Unlike st_dev, it shows bind mounts."""

import os
from collections.abc import Iterable
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.paths import real_path
from cleanupd.system.platforms import current as platform


def read_mounts() -> list[str]:
    return platform.read_mounts()


def within(directory: Path, paths: Iterable[str]) -> list[str]:
    """Those of `paths` that are the directory or lie inside it."""
    prefix = platform.comparable(real_path(directory)) + "/"
    return [path for path in paths if (platform.comparable(path) + "/").startswith(prefix)]


def refuse_mounts(directory: Path) -> None:
    if mounts := within(directory, read_mounts()):
        raise StepError(f"{mounts[0]} is a mount. Unmount it first.")


def mount_point(place: Path) -> str:
    real = Path(real_path(place))
    return str(next(folder for folder in (real, *real.parents) if os.path.ismount(folder)))
