"""Defines snapshots, which are copies of the work that only one checkout holds.

A snapshot is a small record that names objects in the repo's snapshot store, so that each content is stored once.
Its fields are stored under their names, so a name never changes, and a new field needs a default.
"""

import stat
import zlib
from typing import NamedTuple

from msgspec import Struct

SNAPSHOT_FORMAT = 1
PRIMARY_SERIES = "primary"


def series_key(admin_name: str, born_ns: int | None) -> str:
    """Returns the name of a checkout's series. It follows a move, and differs for a later worktree at the same path."""
    return f"{born_ns}-{zlib.crc32(admin_name.encode(errors='replace')):08x}" if born_ns else PRIMARY_SERIES


class SavedFile(NamedTuple):
    """Describes a file, a symlink, a directory above one, or a tracked file that the user has deleted."""

    mode: int = 0  # with the file's type; 0 if it was deleted
    blob: str = ""  # of its bytes, or of a symlink's target
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0  # while this stays the same, the file need not be read again; 0 if it was too new to trust

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)


class GitState(Struct, frozen=True):
    """Names the blobs that hold a checkout's commits, its index, and any paused merge or rebase."""

    heads: tuple[str, ...] = ()  # the tip, and the commits that a paused merge or rebase needs
    commit_objects: str | None = None  # lists the objects of `heads` that no trunk has
    index_digest: str = ""  # of the index's entries; the file itself changes at every `git status`
    index_files: dict[str, str] = {}  # by name; empty if the index has just the tip's files
    index_objects: str | None = None  # lists the objects of the index that the tip lacks
    state_files: dict[str, str] = {}  # such as MERGE_HEAD, by name
    lacks: tuple[str, ...] = ()  # the parts that were too much to copy, in words


class Snapshot(Struct, frozen=True, kw_only=True):
    format: int = SNAPSHOT_FORMAT
    id: str
    time: float
    digest: str  # equal for two snapshots of the same work

    target: str
    mode: int  # of the checkout's directory
    admin_name: str
    born_ns: int
    tip: str | None
    branch: str | None
    branch_config: dict[str, tuple[str, ...]]

    files: int  # how many were copied
    bytes: int  # their total size
    file_lists: tuple[str, ...]  # blobs that each map some of the paths to a `SavedFile`
    git: GitState

    left_out: tuple[str, ...] = ()  # the first of the paths that were not copied
    omissions: dict[str, str] = {}  # for each cause, what was left out, in words

    @property
    def omitted(self) -> str:
        """Returns all that was left out, and why, in words."""
        return "; ".join(f"{what} ({cause})" for cause, what in self.omissions.items())
