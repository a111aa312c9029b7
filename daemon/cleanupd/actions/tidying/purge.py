"""Deletes a trash entry and its pin: the only step that cannot be undone."""

import os

from cleanupd.actions.removal import pins
from cleanupd.errors import StepError
from cleanupd.git.run import Git
from cleanupd.model.entry import DirectoryEntry, Entry, Removal, WorktreeEntry
from cleanupd.system import disk
from cleanupd.trash import store


def purge(git: Git, entry: Entry) -> int:
    """Returns the bytes freed. It may be cut off and run again."""
    if isinstance(entry, DirectoryEntry) and entry.aside and os.path.lexists(entry.tree):
        if os.path.islink(entry.annex) or not os.path.isfile(entry.annex / store.MANIFEST):
            raise StepError(f"{entry.annex} is not the directory that cleanupd made, so it is left alone")
        disk.refuse_mounts(entry.annex)
    disk.refuse_mounts(entry.path)
    entry = store.mark_purging(entry)
    freed = disk.delete(entry.tree) if isinstance(entry, DirectoryEntry) else 0
    if isinstance(entry, WorktreeEntry):
        freed += disk.delete(entry.admin)
    if isinstance(entry, Removal):
        pins.unpin(git, entry)
    store.discard(entry)
    return freed
