"""Compares paths, though symlinks, letter case and Unicode form can each give one file several spellings."""

import fcntl
import os
import unicodedata
from collections.abc import Iterable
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


def follow_symlinks(path: str) -> str:
    """Resolves symlinks and no more. Unlike `real_path`, it opens nothing."""
    return os.path.realpath(path)


def fold(name: str) -> str:
    """Returns a name in a form that ignores case and Unicode form, as a Mac's filesystem does."""
    return (
        name.lower() if name.isascii() else unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())
    )


class FoldedSet:
    """A set of names that also contains every other spelling of them. Use it where a match only keeps more."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._folded = set(map(fold, names))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and fold(name) in self._folded

    def add(self, name: str) -> None:
        self._folded.add(fold(name))


class PathIndex:
    """Finds a known absolute path by any spelling that its filesystem takes for the same one."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_folded: dict[str, list[str]] = {}
        for path in paths:
            self._by_folded.setdefault(fold(path), []).append(path)

    def find(self, path: str) -> str | None:
        alike = self._by_folded.get(fold(path), [])
        if path in alike:
            return path
        return next((known for known in alike if _as_listed(known) == _as_listed(path)), None)


def _as_listed(path: str) -> str:
    """Returns a path as its directories list it. A part that does not exist stays as it is."""
    folder, name = os.path.split(path)
    if not name:
        return path
    with suppress(OSError):
        os.lstat(path)
        names = os.listdir(folder)
        if name not in names:
            name = next((it for it in names if fold(it) == fold(name)), name)
    return os.path.join(_as_listed(folder), name)


def _as_the_kernel_has_it(folder: Path, get_path: int) -> Path:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return Path(os.fsdecode(fcntl.fcntl(descriptor, get_path, bytes(_LONGEST_PATH)).partition(b"\0")[0]))
    finally:
        os.close(descriptor)
