"""Takes an action back, and holds what it restores so that the next sweep leaves it."""

import os

from cleanupd.actions import intents
from cleanupd.actions.removal import branches
from cleanupd.actions.removal.restore_worktree import check_worktree_can_return
from cleanupd.actions.restore import moved_folder, restore
from cleanupd.errors import STEP_FAILURES, StepError, describe
from cleanupd.git.layout import admin_directories, born_at
from cleanupd.git.run import Git
from cleanupd.ledger import journal
from cleanupd.ledger.marks import change_marks
from cleanupd.model.entry import ArchiveEntry, Entry, WorktreeEntry
from cleanupd.model.marks import Mark
from cleanupd.model.report import Item
from cleanupd.session import Session
from cleanupd.system import locks
from cleanupd.trash import directories, store


def undo(session: Session, entry: Entry) -> Item:
    """Raises StepError, with nothing changed, if something is in the way."""
    with locks.exclusive_directory(entry.git_dir, session.config.lock_timeout):
        _check_can_undo(session.git, entry)
        (intent,) = intents.begin_on(session, "undo", [entry])
        return finish_undo(session, intent)


def finish_undo(session: Session, intent: journal.Intent) -> Item:
    """An undo only goes forward, so recovery calls this too. If it raises, the intent stays."""
    entry = store.load(intent.entry.path)
    if entry and entry.state == "done":
        try:
            _check_can_undo(session.git, entry)
            entry = store.mark_restoring(entry)
        except STEP_FAILURES as error:
            journal.finish(
                session.ledger, [(intent, intent.entry.item("failed", f"undo: {describe(error)}"))], session.now()
            )
            raise
    if entry:
        restore(session.git, entry)
    else:
        store.discard(intent.entry)
    hold(session, intent.entry)
    item = intent.entry.item("undone", "put back, and held")
    journal.finish(session.ledger, [(intent, item)], session.now())
    return item


def hold(session: Session, entry: Entry) -> None:
    admin = admin_directories(entry.git_dir).get(entry.home) if isinstance(entry, WorktreeEntry) else None
    born_ns = (born_at(admin) if admin else None) or 0
    change_marks(session.ledger, add=[Mark("hold", entry.repo, entry.kind, entry.target, born_ns, session.now())])


def _check_can_undo(git: Git, entry: Entry) -> None:
    if entry.state != "done":
        raise StepError(f"action {entry.action} is half done. `cleanupd verify` says what it waits for.")
    if isinstance(entry, ArchiveEntry):
        if entry.method != "copy":
            directories.check_path_is_free(entry)
            if not moved_folder(entry):
                raise _gone(entry.destination if entry.method == "rename" else entry.tree)
        return
    if isinstance(entry, WorktreeEntry):
        if not entry.was_missing:
            directories.check_path_is_free(entry)
            if not os.path.lexists(entry.tree):
                raise _gone(entry.tree)
        check_worktree_can_return(entry)
        if entry.branch_stayed:  # and may well have moved on. The worktree then comes back detached.
            return
    if name := branches.branch_in_the_way(git, entry):
        raise branches.NameReused(name)


def _gone(place: object) -> StepError:
    return StepError(f"{place} is no longer there. Put it back, or mount its filesystem.")
