"""Where cleanupd keeps its own files."""

import os
import sys
from pathlib import Path

from platformdirs.unix import Unix

from cleanupd.paths import real_path

_DIRECTORIES = Unix("cleanupd")  # on macOS too, as git and gh have it

# In the state directory
LEDGER = "ledger.db"
LOCK = "lock"
RESERVE = "reserve"


def state_directory() -> Path:
    return _DIRECTORIES.user_state_path.absolute()


def config_directory() -> Path:
    return _DIRECTORIES.user_config_path


def learnings_index() -> Path:
    return _DIRECTORIES.user_cache_path.absolute() / "learnings.db"


def named_config(option: str | os.PathLike[str] | None) -> Path | None:
    """The config that the user asked for. Unlike the default one, it must exist."""
    name = option or os.environ.get("CLEANUPD_CONFIG")
    return absolute(name) if name else None


def config_path(option: str | os.PathLike[str] | None) -> Path:
    return named_config(option) or config_directory() / "config.toml"


def own_command() -> list[str]:
    """By absolute path, for where the shell's PATH does not have it."""
    script = Path(sys.executable).with_name("cleanupd")
    return [str(script)] if os.access(script, os.X_OK) else [sys.executable, "-P", "-m", "cleanupd"]


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def spellings(text: str) -> list[str]:
    """The absolute paths that `text` may mean. Git records a worktree by its real path."""
    try:
        path = absolute(text)
    except FileNotFoundError:  # the working directory has been deleted, so it can only be a name
        return [text]
    return list(dict.fromkeys((str(path), os.path.join(real_path(path.parent), path.name), real_path(path))))
