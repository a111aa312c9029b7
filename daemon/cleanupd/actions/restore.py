"""Puts back whatever an action has moved. Undo and recovery are this one function, which is safe to repeat."""

import os
from dataclasses import replace
from pathlib import Path

from cleanupd.actions.lineage.copies import drop_unfinished_copy
from cleanupd.actions.lineage.summaries import remove_summaries
from cleanupd.actions.removal import branches, pins
from cleanupd.actions.removal.restore_worktree import check_worktree_can_return, restore_worktree
from cleanupd.errors import STEP_FAILURES, describe
from cleanupd.git.run import Git
from cleanupd.ledger import journal
from cleanupd.model.entry import ArchiveEntry, BranchEntry, DirectoryEntry, Entry, Removal, WorktreeEntry
from cleanupd.model.report import Item
from cleanupd.session import Session
from cleanupd.system.disk import is_real_directory, make_writable
from cleanupd.trash import directories, store


def restore(git: Git, entry: Entry) -> None:
    if isinstance(entry, DirectoryEntry):
        directories.check_annex_is_there(entry)
        drop_unfinished_copy(entry)
    if isinstance(entry, ArchiveEntry):
        _restore_folder(entry)
    else:
        _restore_work(git, entry)
        pins.unpin(git, entry)
    store.discard(entry)


def roll_back(session: Session, intent: journal.Intent, why: Item) -> Item:
    """Ends an action that was stopped, and returns its item. If that fails, the intent stays for the next sweep."""
    entry = intent.entry
    try:
        # What is on disk is the truth: the copy in memory may be ahead of it.
        if saved := store.load(entry.path):
            restore(session.git, store.mark_acting_again(saved) if saved.state == "done" else saved)
        else:
            store.discard(entry)
    except STEP_FAILURES as error:
        detail = f"{why.detail}; it is not back in place yet: {describe(error)}"
        return replace(why, outcome="failed", detail=detail, action=intent.id)
    result = why if why.outcome == "failed" else entry.item("rolled-back", why.detail)
    journal.finish(session.ledger, [(intent, result)], session.now())
    return why if why.outcome == "failed" else replace(why, action=None)


def moved_folder(entry: ArchiveEntry) -> Path | None:
    """Where a lineage folder is now, if it has left its place."""
    destination = Path(entry.destination)
    if entry.method != "rename":
        return entry.tree if os.path.lexists(entry.tree) else None
    if not is_real_directory(destination):
        return None
    # Before the action is done, a folder of that name may be somebody else's.
    return destination if entry.state != "acting" or os.lstat(destination).st_ino == entry.inode else None


def _restore_work(git: Git, entry: Removal) -> None:
    if isinstance(entry, WorktreeEntry):
        check_worktree_can_return(entry)
    taken = branches.branch_in_the_way(git, entry)
    if taken and isinstance(entry, BranchEntry) and branches.only_pin_keeps_commits(git, entry, taken):
        raise branches.NameReused(taken)
    branches.drop_draft(git, entry)
    # Nothing is touched before it is pinned. Whatever has gone without a pin, the user dropped.
    untouched = entry.state == "acting" and not os.path.lexists(entry.path / "admin") and not pins.is_pinned(git, entry)
    if entry.branch and not taken and not untouched:
        branches.restore_branch(git, entry, entry.branch)
    if isinstance(entry, WorktreeEntry):
        restore_worktree(git, entry, branch_is_taken=taken is not None)


def _restore_folder(entry: ArchiveEntry) -> None:
    if source := moved_folder(entry):
        directories.check_path_is_free(entry)
        if entry.method == "rename":
            make_writable(source)
            remove_summaries(entry, source)
        directories.move_home(entry, source)
    directories.restore_mode(entry, entry.home)
