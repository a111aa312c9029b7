"""Moves a directory into the trash and out again, always by one rename."""

import errno
import os
from pathlib import Path
from typing import TypeVar

from cleanupd.errors import StepError
from cleanupd.model import manifest
from cleanupd.model.entry import DirectoryEntry
from cleanupd.system import durable
from cleanupd.system.disk import is_real_directory, make_writable, mode_of
from cleanupd.trash import store

D = TypeVar("D", bound=DirectoryEntry)


def check_movable(path: Path) -> None:
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise StepError(f"{path.parent} is not writable")


def move_to_trash(entry: D) -> D:
    make_writable(entry.home)
    try:
        durable.move(entry.home, entry.tree)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        entry = store.amend(entry, aside=True)
        durable.make_directory(entry.annex, 0o700)
        durable.write_whole(entry.annex / ".gitignore", b"*\n", entry.scratch)
        durable.write_whole(entry.annex / store.MANIFEST, manifest.encode(entry).encode(), entry.scratch)
        durable.move(entry.home, entry.tree)
    return entry


def check_path_is_free(entry: DirectoryEntry) -> None:
    if os.path.lexists(entry.home):
        raise StepError(f"{entry.home} is taken, and is never overwritten. Move it away first.")


def check_annex_is_there(entry: DirectoryEntry) -> None:
    if entry.aside and not os.path.lexists(entry.tree) and not os.path.lexists(entry.home):
        raise StepError(
            f"{entry.tree} is not there. Mount its filesystem; if it is gone for good, delete {entry.path}."
        )


def move_home(entry: DirectoryEntry, source: Path) -> None:
    check_path_is_free(entry)
    durable.make_directory(entry.home.parent)
    make_writable(source)
    durable.move(source, entry.home)


def restore_mode(entry: DirectoryEntry, directory: Path) -> None:
    """A directory has to be writable for its move."""
    if entry.mode is not None and is_real_directory(directory) and mode_of(directory) != entry.mode:
        os.chmod(directory, entry.mode)
        durable.flush([directory])
