"""Says where cleanupd keeps its own files, and resolves and compares paths.

Symlinks, letter case and Unicode form can each give one file several spellings.
"""

import fcntl
import os
import sys
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs.unix import Unix

_DIRECTORIES = Unix("cleanupd")  # XDG directories on macOS too, like git and gh

# Names in the state directory
LEDGER = "ledger.db"
LOCK = "lock"
RESERVE = "reserve"
TRACEBACKS = "tracebacks.log"

SNAPSHOTS = "cleanupd/snapshots"  # in a repo's git directory
DONE_FILE = "cleanupd-done"  # in a worktree's admin directory

_MAX_PATH_LENGTH = 1024


def state_directory() -> Path:
    return _DIRECTORIES.user_state_path.absolute()


def config_directory() -> Path:
    return _DIRECTORIES.user_config_path


def learnings_index() -> Path:
    return _DIRECTORIES.user_cache_path.absolute() / "learnings.db"


def explicit_config_path(option: str | os.PathLike[str] | None) -> Path | None:
    """Returns the config file that `--config` or CLEANUPD_CONFIG names. Unlike the default file, it must exist."""
    name = option or os.environ.get("CLEANUPD_CONFIG")
    return absolute(name) if name else None


def config_path(option: str | os.PathLike[str] | None) -> Path:
    return explicit_config_path(option) or config_directory() / "config.toml"


def cleanupd_command() -> list[str]:
    """Returns the command that runs this cleanupd, with an absolute path, so that it works whatever PATH is."""
    script = Path(sys.executable).with_name("cleanupd")
    return [str(script)] if os.access(script, os.X_OK) else [sys.executable, "-P", "-m", "cleanupd"]


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def new_path(path: str) -> str:
    """Returns the path under which git would record a worktree that is yet to be made at `path`."""
    return os.path.join(real_path(absolute(path).parent), absolute(path).name)


def possible_paths(text: str) -> list[str]:
    """Returns the absolute paths that `text` may mean, with and without symlinks resolved. Git records real paths."""
    try:
        path = absolute(text)
    except FileNotFoundError:  # the working directory has been deleted, so `text` can only be a name
        return [text]
    return list(dict.fromkeys((str(path), os.path.join(real_path(path.parent), path.name), real_path(path))))


def real_path(path: str | os.PathLike[str]) -> str:
    """Returns the canonical form of a path. On macOS that also resolves firmlinks, letter case and Unicode form."""
    resolved = os.path.realpath(path)
    if get_path := getattr(fcntl, "F_GETPATH", None):
        for folder in (Path(resolved), *Path(resolved).parents):
            with suppress(OSError):  # it is a file, is missing, or may not be opened
                return str(_kernel_path(folder, get_path) / Path(resolved).relative_to(folder))
    return resolved


def follow_symlinks(path: str) -> str:
    """Resolves symlinks and no more. Unlike `real_path`, it opens nothing."""
    return os.path.realpath(path)


def fold(name: str) -> str:
    """Returns a name in a form that ignores case and Unicode form, as a Mac's filesystem does."""
    return (
        name.lower() if name.isascii() else unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())
    )


class CaseInsensitiveSet:
    """Holds names, and ignores case and Unicode form. Use it only where a false match makes cleanupd keep more."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._folded = set(map(fold, names))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and fold(name) in self._folded

    def add(self, name: str) -> None:
        self._folded.add(fold(name))


class PathIndex:
    """Finds a known absolute path by any spelling that its filesystem treats as the same path."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_folded: dict[str, list[str]] = {}
        for path in paths:
            self._by_folded.setdefault(fold(path), []).append(path)

    def find(self, path: str) -> str | None:
        alike = self._by_folded.get(fold(path), [])
        if path in alike:
            return path
        return next((known for known in alike if _spelling_on_disk(known) == _spelling_on_disk(path)), None)


def _spelling_on_disk(path: str) -> str:
    """Returns a path as its directories spell it. A part that does not exist stays as it is."""
    folder, name = os.path.split(path)
    if not name:
        return path
    with suppress(OSError):
        os.lstat(path)
        names = os.listdir(folder)
        if name not in names:
            name = next((listed for listed in names if fold(listed) == fold(name)), name)
    return os.path.join(_spelling_on_disk(folder), name)


def _kernel_path(folder: Path, get_path: int) -> Path:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return Path(os.fsdecode(fcntl.fcntl(descriptor, get_path, bytes(_MAX_PATH_LENGTH)).partition(b"\0")[0]))
    finally:
        os.close(descriptor)
