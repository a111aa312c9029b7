"""The mount table. Unlike st_dev, it shows bind mounts."""

import os
import re
from collections.abc import Iterable
from pathlib import Path


def read_mounts() -> list[str]:
    lines = Path("/proc/self/mountinfo").read_bytes().split(b"\n")[:-1]
    points = (re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), line.split(b" ")[4]) for line in lines)
    return [os.fsdecode(point) for point in points]


def within(directory: Path, paths: Iterable[str]) -> list[str]:
    """Those of `paths` that are the directory or lie inside it."""
    prefix = os.path.realpath(directory) + "/"
    return [path for path in paths if (path + "/").startswith(prefix)]
