"""Undoes an action, and holds what it restores so that the next sweep leaves that alone.

An undo either succeeds or changes nothing: every foreseeable obstacle is checked first, and an undo that still fails is
reverted. If it is cut off or cannot be reverted, it stays half done, and recovery finishes it.
"""

from collections.abc import Container

from msgspec import structs

from cleanupd.actions.jobs import begin_on_entries
from cleanupd.actions.kinds.base import hold_target, undone_item
from cleanupd.actions.kinds.lookup import handler_for
from cleanupd.actions.saved_refs import existing_branch_tips
from cleanupd.errors import ErrorBoundary, StepError, describe
from cleanupd.git.run import Git
from cleanupd.ledger import journal
from cleanupd.ledger.journal import Intent
from cleanupd.ledger.state import forget_kept_item
from cleanupd.model.entry import Entry
from cleanupd.model.report import Item
from cleanupd.observe.stuck_entries import describe_trouble, trouble_key
from cleanupd.session import Session
from cleanupd.trash import store
from cleanupd.trash.notes import read_notes


def undo(session: Session, entry: Entry) -> Item:
    """Takes back the action of an entry that was read under the repo's lock.

    It raises StepError, with nothing changed, if something is in the way.
    """
    if entry.state != "done":
        raise StepError(describe_trouble(entry, session.memos.get(trouble_key(entry), str)))
    _check_can_undo(session, entry)
    prior_branches = existing_branch_tips(session.git, entry)  # an undo that fails must not delete these
    (intent,) = begin_on_entries(session, "undo", [entry])
    with ErrorBoundary() as boundary:
        return _undo_and_record(session, intent, entry)
    if not _revert(session.git, entry, prior_branches):
        raise StepError(f"it is half done, and the next sweep carries on: {boundary.error}")
    _record_failure(session, intent, boundary.error)
    raise StepError(boundary.error)


def finish_undo(session: Session, intent: Intent) -> None:
    """Finishes an undo that was cut off. If this raises, the intent stays for the next recovery."""
    entry = store.load(intent.entry.path)
    if entry and entry.state == "done" and entry.can_undo:
        entry = structs.replace(entry, restore_to=intent.entry.restore_to)
        try:
            _check_can_undo(session, entry)
        except StepError as error:
            _record_failure(session, intent, describe(error))
            session.warnings.append(f"the undo of action {entry.action} was cut off, and now {describe(error)}")
            return
    _undo_and_record(session, intent, entry)


def _check_can_undo(session: Session, entry: Entry) -> None:
    read_notes(entry.git_dir)  # raises if the notes, where the hold may go, cannot be read
    handler_for(entry).check_can_undo(session, entry)


def _undo_and_record(session: Session, intent: Intent, entry: Entry | None) -> Item:
    if entry and entry.can_undo:
        item = handler_for(entry).undo(session, entry)
    else:  # the target is back, and at most the entry's set-aside files are left
        item = undone_item(intent.entry)
        hold_target(intent.entry)
        if entry is None:
            store.drop_empty(intent.entry)
    # Whatever a sweep last kept at this path is no longer there.
    forget_kept_item(session.ledger, (item.repo, item.kind, item.destination or item.target))
    journal.finish(session.ledger, [(intent, item)], session.now())
    return item


def _revert(git: Git, original: Entry, prior_branches: Container[str]) -> bool:
    """Makes the entry as it was before a failed undo. Returns False if it is too late for that, or that fails too."""
    with ErrorBoundary():
        entry = store.load(original.path)
        if entry is None or not entry.can_undo:
            return False
        handler = handler_for(entry)
        if entry.state != "done" and handler.is_back(git, entry):
            return False
        handler.revert_undo(git, entry, prior_branches)
        if entry.state == "restoring":
            store.mark_done(entry)
        return True
    return False


def _record_failure(session: Session, intent: Intent, error: str) -> None:
    journal.finish(session.ledger, [(intent, intent.entry.item("failed", f"undo: {error}"))], session.now())
