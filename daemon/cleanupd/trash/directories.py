"""Moves a directory into the trash and out again, always by one rename."""

import errno
import os
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.model.manifest import Entry
from cleanupd.system.disk import make_writable, rename_new, set_mode
from cleanupd.trash import store


def check_movable(path: Path) -> None:
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise StepError(f"{path.parent} is not writable")


def move_to_trash(entry: Entry) -> None:
    make_writable(entry.target)
    try:
        rename_new(entry.target, entry.tree)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        entry.manifest.aside = True
        store.save(entry)
        entry.annex.mkdir(mode=0o700)
        (entry.annex / ".gitignore").write_text("*\n")
        (entry.annex / store.MANIFEST).write_text(entry.manifest.to_json())
        rename_new(entry.target, entry.tree)


def check_path_is_free(entry: Entry) -> None:
    if os.path.lexists(entry.target):
        raise StepError(f"{entry.target} is taken, and is never overwritten. Move it away first.")


def check_annex_is_there(entry: Entry) -> None:
    if entry.manifest.aside and not os.path.lexists(entry.tree) and not os.path.lexists(entry.target):
        raise StepError(
            f"{entry.tree} is not there. Mount its filesystem; if it is gone for good, delete {entry.path}."
        )


def move_home(entry: Entry, source: Path) -> None:
    check_path_is_free(entry)
    entry.target.parent.mkdir(parents=True, exist_ok=True)
    make_writable(source)
    rename_new(source, entry.target)


def restore_mode(entry: Entry, directory: Path) -> None:
    """A directory has to be writable for its move."""
    if entry.manifest.mode is not None and os.path.isdir(directory) and not os.path.islink(directory):
        set_mode(directory, entry.manifest.mode)
