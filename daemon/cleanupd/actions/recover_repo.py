"""Finishes or rolls back whatever an earlier run left unfinished in one repo, before anything new is planned.

An intent is the ledger's record that an action began, and a manifest is a trash entry's record of its state.
A removal or archive is rolled back, unless its manifest says that it was done. An undo, a compaction or a trim is
finished, and so is a purge that may have deleted something. Missing summaries are written.
An action that cannot be recovered gives one warning, and each later run tries it again.
"""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from cleanupd.actions.jobs import begin_on_entries
from cleanupd.actions.kinds.lookup import handler_for
from cleanupd.actions.lineage.commit import recover_lineage_commit
from cleanupd.actions.maintenance import finish_maintenance, processes_in_entries, why_refused
from cleanupd.actions.undo import finish_undo
from cleanupd.errors import ErrorBoundary, StepError
from cleanupd.git.blobs import Blobs
from cleanupd.git.lock_files import delete_stale_locks
from cleanupd.git.objects import flush_new_objects
from cleanupd.ledger import journal
from cleanupd.ledger.journal import Intent, Verb
from cleanupd.model.entry import Entry
from cleanupd.model.report import Item
from cleanupd.observe.stuck_entries import note_stuck
from cleanupd.policy.maintenance import maintenance_item
from cleanupd.session import Session
from cleanupd.trash import store
from cleanupd.trash.notes import lineage_commit_was_cut_off


def recover_repo(session: Session, git_dir: Path, intents: list[Intent]) -> None:
    """Recovers the unfinished `intents`, and the entries that are half done or still lack a summary or the like."""
    entries = [it for it in store.read_entries(git_dir, []) if it.is_unfinished]  # read again, under the lock
    for entry in entries:
        # If the ledger was lost, make the intent again from the manifest.
        if entry.state != "done" and entry.path not in (intent.entry.path for intent in intents):
            intents += begin_on_entries(session, _verb_of(entry), [entry])
    for intent in intents:
        if intent.verb != "compact" and (lock_files := handler_for(intent.entry).lock_files(intent.entry)):
            delete_stale_locks(git_dir, lock_files, _first_noticed(session, intent))
    if lineage_commit_was_cut_off(git_dir):
        recover_lineage_commit(session.git, git_dir)
    for entry in entries:
        if entry.state == "done":
            # Do this first, as an undo or purge below would delete the entry. The next run retries a failure.
            with ErrorBoundary() as boundary:
                handler_for(entry).follow_up(session, entry)
            if boundary.error:
                session.warnings.append(f"the record of action {entry.action} is not up to date yet: {boundary.error}")
    for intent in reversed(intents):
        with ErrorBoundary(partial(note_stuck, session, intent.entry)):
            _recover_action(session, intent)


def _verb_of(entry: Entry) -> Verb:
    if entry.state == "acting":
        return handler_for(entry).verb
    return "undo" if entry.state == "restoring" else "purge"


def _first_noticed(session: Session, intent: Intent) -> float:
    """Returns when recovery first saw an intent. A lock file that is newer than that belongs to someone else."""
    key = f"noticed {intent.id} {intent.entry.path}"
    moment = session.memos.get(key, float) or time.time()
    session.memos.put(key, moment)
    return moment


def _recover_action(session: Session, intent: Intent) -> None:
    if intent.verb == "undo":
        finish_undo(session, intent)
        return
    result: Item | None
    if intent.verb in ("compact", "purge"):
        result = _recover_maintenance(session, intent)
    else:
        result = handler_for(intent.entry).recover(session, intent.entry)
    if result:
        journal.finish(session.ledger, [(intent, result)], session.now())


def _recover_maintenance(session: Session, intent: Intent) -> Item | None:
    """Finishes compacting or purging an entry. Returns None if that must wait for processes that use the entry."""
    entry = store.load(intent.entry.path)
    if intent.verb == "purge" and entry and entry.state != "purging":
        # Nothing is deleted yet, and the command that is recovering may be an `undo` of this very entry.
        return replace(
            maintenance_item(entry, "purged"), outcome="rolled-back", detail="it was cut off before it began"
        )
    if entry and processes_in_entries([entry])[0]:
        return None
    if entry and (why := why_refused(session, entry, "purged" if intent.verb == "purge" else "compacted")):
        raise StepError(why)
    if intent.verb == "compact":
        flush_new_objects(intent.entry.git_dir)
    return finish_maintenance(session, Blobs(session.git, intent.entry.git_dir), intent)
