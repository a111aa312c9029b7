"""Deletes a trash entry and its pin, for good."""

import os

from cleanupd.actions.removal import pins
from cleanupd.actions.removal.restore_worktree import unlock
from cleanupd.git.run import Git
from cleanupd.model.entry import DirectoryEntry, Entry, Removal, TrimEntry, WorktreeEntry
from cleanupd.system import disk, durable
from cleanupd.system.disk import Deletion
from cleanupd.trash import directories, store
from cleanupd.trash.moved_caches import moved_aside


def purge(git: Git, entry: Entry) -> Deletion:
    """It may be cut off and run again. The caller has seen that the entry can be deleted.

    If it raises for files that this user may not delete, all the others are gone.
    """
    entry = store.mark_purging(entry)
    may_be_half_done = isinstance(entry, WorktreeEntry) and not os.path.lexists(entry.admin)
    deletion = delete_files(entry)
    if isinstance(entry, WorktreeEntry) and may_be_half_done:
        unlock(entry)
    if isinstance(entry, Removal):
        pins.unpin(git, entry)
    deletion.raise_if_incomplete()
    if isinstance(entry, DirectoryEntry):
        directories.drop_fallback_trash(entry)
    store.drop_empty(entry)
    return deletion


def delete_files(entry: Entry) -> Deletion:
    """All of the user's that an entry holds, once it is marked as being purged."""
    doomed = [entry.path / "tree", entry.path / "admin", entry.objects, entry.large_files, entry.set_aside_directory]
    if isinstance(entry, DirectoryEntry) and entry.aside and not directories.other_owner(entry):
        doomed.append(entry.tree)
    if isinstance(entry, TrimEntry):
        doomed += moved_aside(entry)
    deletion = sum(map(disk.delete, doomed), Deletion())
    if isinstance(entry, TrimEntry):  # or a power cut could bring back what lay beside the worktree, with no entry
        durable.flush([entry.home.parent])
    return deletion
