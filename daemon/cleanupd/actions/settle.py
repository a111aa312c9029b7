"""Settles whatever an earlier run left unfinished, before anything new is planned.

A removal or archive is rolled back, unless its manifest says that it was done. An undo, a compaction or a trim is
carried through, and so is a purge that may have deleted something. Summaries that are still owed are written.
What cannot be settled is a warning, once, and is tried again each time.
"""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from cleanupd.actions.jobs import begin_on
from cleanupd.actions.kinds.lookup import handler_for
from cleanupd.actions.lineage.commit import settle_cut_off_commit
from cleanupd.actions.maintenance import finish_maintenance, late_writers, refusal
from cleanupd.actions.undo import finish_undo
from cleanupd.errors import ErrorBoundary, StepError
from cleanupd.git.blobs import Blobs
from cleanupd.git.lock_files import delete_stale_locks
from cleanupd.git.objects import flush_new_objects
from cleanupd.ledger import journal
from cleanupd.ledger.journal import Intent, Verb
from cleanupd.model.entry import Entry
from cleanupd.model.report import Item
from cleanupd.observe.stuck import note_stuck
from cleanupd.policy.maintenance import maintenance_item
from cleanupd.session import Session
from cleanupd.trash import store
from cleanupd.trash.notes import was_committing


def settle_repo(session: Session, git_dir: Path, unsettled: list[Intent]) -> None:
    entries = [it for it in store.read_entries(git_dir, []) if it.is_unfinished]  # read again, under the lock
    for entry in entries:
        # The manifests also speak for a ledger that was lost.
        if entry.state != "done" and entry.path not in (intent.entry.path for intent in unsettled):
            unsettled += begin_on(session, _verb_of(entry), [entry])
    for intent in unsettled:
        if intent.verb != "compact" and (lock_files := handler_for(intent.entry).lock_files(intent.entry)):
            delete_stale_locks(git_dir, lock_files, _first_noticed(session, intent))
    if was_committing(git_dir):
        settle_cut_off_commit(session.git, git_dir)
    for entry in entries:
        if entry.state == "done":
            # Now, as an undo or a purge below would end the entry. One that fails is tried again.
            with ErrorBoundary() as boundary:
                handler_for(entry).follow_up(session, entry)
            if boundary.error:
                session.warnings.append(f"the record of action {entry.action} is not up to date yet: {boundary.error}")
    for intent in reversed(unsettled):
        with ErrorBoundary(partial(note_stuck, session, intent.entry)):
            _settle(session, intent)


def _verb_of(entry: Entry) -> Verb:
    if entry.state == "acting":
        return handler_for(entry).verb
    return "undo" if entry.state == "restoring" else "purge"


def _first_noticed(session: Session, intent: Intent) -> float:
    """An action can stay stuck for long, and a lock that is made meanwhile is not its own."""
    key = f"noticed {intent.id} {intent.entry.path}"
    moment = session.memos.get(key, float) or time.time()
    session.memos.put(key, moment)
    return moment


def _settle(session: Session, intent: Intent) -> None:
    if intent.verb == "undo":
        finish_undo(session, intent)
        return
    result: Item | None
    if intent.verb in ("compact", "purge"):
        result = _settle_maintenance(session, intent)
    else:
        result = handler_for(intent.entry).recover(session, intent.entry)
    if result:
        journal.finish(session.ledger, [(intent, result)], session.now())


def _settle_maintenance(session: Session, intent: Intent) -> Item | None:
    entry = store.load(intent.entry.path)
    if intent.verb == "purge" and entry and entry.state != "purging":
        # The command that recovers may be the `undo` that is to save it.
        return replace(
            maintenance_item(entry, "purged"), outcome="rolled-back", detail="it was cut off before it began"
        )
    if entry and late_writers([entry])[0]:
        return None
    if entry and (why := refusal(session, entry, "purged" if intent.verb == "purge" else "compacted")):
        raise StepError(why)
    if intent.verb == "compact":
        flush_new_objects(intent.entry.git_dir)
    return finish_maintenance(session, Blobs(session.git, intent.entry.git_dir), intent)
