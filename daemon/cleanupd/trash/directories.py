"""Moves a directory into the trash and out again, always by one rename."""

import errno
import os
from pathlib import Path
from typing import TypeVar

from cleanupd.errors import StepError
from cleanupd.model import manifest
from cleanupd.model.entry import DirectoryEntry
from cleanupd.system.disk import make_writable, rename_new, set_mode
from cleanupd.trash import store

D = TypeVar("D", bound=DirectoryEntry)


def check_movable(path: Path) -> None:
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise StepError(f"{path.parent} is not writable")


def move_to_trash(entry: D) -> D:
    make_writable(entry.home)
    try:
        rename_new(entry.home, entry.tree)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        entry = store.amend(entry, aside=True)
        entry.annex.mkdir(mode=0o700)
        (entry.annex / ".gitignore").write_text("*\n")
        (entry.annex / store.MANIFEST).write_text(manifest.encode(entry))
        rename_new(entry.home, entry.tree)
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
    entry.home.parent.mkdir(parents=True, exist_ok=True)
    make_writable(source)
    rename_new(source, entry.home)


def restore_mode(entry: DirectoryEntry, directory: Path) -> None:
    """A directory has to be writable for its move."""
    if entry.mode is not None and os.path.isdir(directory) and not os.path.islink(directory):
        set_mode(directory, entry.mode)
