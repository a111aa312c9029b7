"""Says where cleanupd keeps its own files, and makes the paths that a user types absolute."""

import os
import sys
from pathlib import Path

from platformdirs.unix import Unix

from cleanupd.paths import real_path

_DIRECTORIES = Unix("cleanupd")  # XDG directories on macOS too, like git and gh

# Names in the state directory
LEDGER = "ledger.db"
LOCK = "lock"
RESERVE = "reserve"
TRACEBACKS = "tracebacks.log"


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


def possible_paths(text: str) -> list[str]:
    """Returns the absolute paths that `text` may mean, with and without symlinks resolved. Git records real paths."""
    try:
        path = absolute(text)
    except FileNotFoundError:  # the working directory has been deleted, so `text` can only be a name
        return [text]
    return list(dict.fromkeys((str(path), os.path.join(real_path(path.parent), path.name), real_path(path))))
