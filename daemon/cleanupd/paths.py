"""The one spelling of a path, so that two paths can be compared as text."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

_LONGEST_PATH = 1024


def real_path(path: str | os.PathLike[str]) -> str:
    """On macOS, following symlinks is not enough: it leaves firmlinks, and the case and Unicode form as typed."""
    resolved = os.path.realpath(path)
    if get_path := getattr(fcntl, "F_GETPATH", None):
        for folder in (Path(resolved), *Path(resolved).parents):
            with suppress(OSError):  # it is a file, is missing, or may not be opened
                return str(_as_the_kernel_has_it(folder, get_path) / Path(resolved).relative_to(folder))
    return resolved


def _as_the_kernel_has_it(folder: Path, get_path: int) -> Path:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return Path(os.fsdecode(fcntl.fcntl(descriptor, get_path, bytes(_LONGEST_PATH)).partition(b"\0")[0]))
    finally:
        os.close(descriptor)
