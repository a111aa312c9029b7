"""The mount table. Unlike st_dev, it shows bind mounts."""

from collections.abc import Iterable
from pathlib import Path

from cleanupd.paths import real_path
from cleanupd.system.platforms import current as platform


def read_mounts() -> list[str]:
    return platform.read_mounts()


def within(directory: Path, paths: Iterable[str]) -> list[str]:
    """Those of `paths` that are the directory or lie inside it."""
    prefix = platform.comparable(real_path(directory)) + "/"
    return [path for path in paths if (platform.comparable(path) + "/").startswith(prefix)]
