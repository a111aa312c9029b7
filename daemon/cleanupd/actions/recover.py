"""Settles whatever an earlier run left unfinished, before anything new is planned.

A removal or archive is rolled back, unless its manifest says that it was done. An undo, a compaction or a trim is
carried through, and so is a purge that may have deleted something. Summaries that are still owed are written.
What cannot be settled is a warning, once, and is tried again each time.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cleanupd.actions import intents
from cleanupd.actions.custody import lock_repo
from cleanupd.actions.lineage.commit import note_moves, settle_cut_off_commit
from cleanupd.actions.lineage.propose import is_proposed
from cleanupd.actions.lineage.summaries import write_summaries
from cleanupd.actions.removal import branches, pins
from cleanupd.actions.removal.restore_worktree import locked_admin
from cleanupd.actions.restore import clear_away, drop_unbegun, put_back
from cleanupd.actions.stuck import note_stuck
from cleanupd.actions.tidying.chores import finish_chore, late_writers, refusal
from cleanupd.actions.tidying.trim import settle_trim
from cleanupd.actions.undo import finish_undo
from cleanupd.errors import LedgerError, StepError, describe
from cleanupd.git.blobs import Blobs
from cleanupd.git.lock_files import checkout_locks, clear_abandoned, locks_for
from cleanupd.git.objects import flush_new_objects
from cleanupd.ledger import journal
from cleanupd.ledger.journal import Intent, Verb
from cleanupd.model.entry import (
    DirectoryEntry,
    Entry,
    ProposalEntry,
    Removal,
    TrimEntry,
    WorktreeEntry,
    is_unfinished,
    saved_branches,
)
from cleanupd.model.report import Item
from cleanupd.observe.archive_branch import REF
from cleanupd.policy.chores import chore_item
from cleanupd.session import Session
from cleanupd.trash import store
from cleanupd.trash.notes import read_notes


def recover(session: Session, git_dirs: Iterable[Path]) -> None:
    recorded = journal.unfinished_intents(session.ledger)
    for git_dir in dict.fromkeys((*(intent.entry.git_dir for intent in recorded), *git_dirs)):
        unsettled = [intent for intent in recorded if intent.entry.git_dir == git_dir]
        if not os.path.isdir(git_dir):
            # Should the repo come back, its manifests say what is unfinished.
            gone = [(it, it.entry.item("failed", "its repo went away while this was unfinished")) for it in unsettled]
            journal.finish(session.ledger, gone, session.now())
        elif unsettled or any(map(is_unfinished, session.trash.entries(git_dir, []))) or _was_committing(git_dir):
            try:
                with lock_repo(session, git_dir):
                    _recover_repo(session, git_dir, unsettled)
            except LedgerError:
                raise
            except Exception as error:
                session.errors.append(f"cannot recover in {git_dir}: {describe(error)}")
            session.trash.forget(git_dir)


def _recover_repo(session: Session, git_dir: Path, unsettled: list[Intent]) -> None:
    entries = list(filter(is_unfinished, store.read_entries(git_dir, [])))  # afresh, now that the repo is ours
    for entry in entries:
        # The manifests also speak for a ledger that was lost.
        if entry.state != "done" and entry.path not in (intent.entry.path for intent in unsettled):
            unsettled += intents.begin_on(session, _verb_of(entry), [entry])
    for intent in unsettled:
        if intent.verb != "compact":
            _clear_locks(intent.entry, _first_noticed(session, intent))
    if _was_committing(git_dir):
        settle_cut_off_commit(session.git, git_dir)
    for entry in entries:
        if entry.state == "done":
            _pay_debts(session, entry)
    for intent in reversed(unsettled):
        try:
            _settle(session, intent)
        except LedgerError:
            raise
        except Exception as error:
            note_stuck(session, intent.entry, describe(error))


def _was_committing(git_dir: Path) -> bool:
    with suppress(StepError, OSError):  # observing reports notes that cannot be read
        return any(move.state == "committing" for move in read_notes(git_dir).moves.values())
    return False


def _verb_of(entry: Entry) -> Verb:
    if entry.state == "acting" and isinstance(entry, TrimEntry):
        return "trim"
    if entry.state == "acting":
        return "archive" if entry.kind == "lineage" else "remove"
    return "undo" if entry.state == "restoring" else "purge"


def _first_noticed(session: Session, intent: Intent) -> float:
    """An action can stay stuck for long, and a lock that is made meanwhile is not its own."""
    key = f"noticed {intent.id} {intent.entry.path}"
    moment = session.memos.get(key, float) or time.time()
    session.memos.put(key, moment)
    return moment


def _clear_locks(entry: Entry, cut_off_by: float) -> None:
    if isinstance(entry, Removal):
        locks = locks_for(
            entry.git_dir, [entry.pin, *(f"refs/heads/{branch.name}" for branch in saved_branches(entry))]
        )
        if isinstance(entry, WorktreeEntry) and (admin := locked_admin(entry)):
            locks += [lock for lock in checkout_locks(admin) if lock.name != "index.lock"]  # that one is the user's
        clear_abandoned(entry.git_dir, locks, cut_off_by)
    elif isinstance(entry, ProposalEntry):
        clear_abandoned(entry.git_dir, locks_for(entry.git_dir, [REF]), cut_off_by)


def _pay_debts(session: Session, entry: Entry) -> None:
    """Now, as an undo or a purge would end them. One that fails is tried again."""
    if isinstance(entry, DirectoryEntry):
        entry = write_summaries(session, entry, quietly=True)
    try:
        if isinstance(entry, Removal):
            pins.replace_keep_commit(session.git, entry)
        note_moves(entry.git_dir, [entry])
    except Exception as error:
        session.warnings.append(f"the record of action {entry.action} is not up to date yet: {describe(error)}")


def _settle(session: Session, intent: Intent) -> None:
    if intent.verb == "undo":
        finish_undo(session, intent)
        return
    result: Item | None
    if intent.verb == "trim":
        result = settle_trim(session, intent)
    elif intent.verb in ("compact", "purge"):
        result = _settle_chore(session, intent)
    else:
        result = _settle_action(session, intent)
    if result:
        journal.finish(session.ledger, [(intent, result)], session.now())


def _settle_action(session: Session, intent: Intent) -> Item:
    entry = store.load(intent.entry.path)
    if entry is None:
        drop_unbegun(intent.entry)
    elif entry.state != "acting":
        return entry.item("done")
    elif isinstance(entry, ProposalEntry) and is_proposed(session.git, entry):
        return store.mark_done(entry).item("done")  # the user may have pushed it since
    else:
        try:
            clear_away(session, put_back(session, entry))
        except branches.NameReused:
            # The branch was deleted, which is all there was to do. `undo` has it once the name is free.
            return store.mark_done(store.load(entry.path) or entry).item("done")
    return intent.entry.item("rolled-back", "it was cut off, and has been put back")


def _settle_chore(session: Session, intent: Intent) -> Item | None:
    entry = store.load(intent.entry.path)
    if intent.verb == "purge" and entry and entry.state != "purging":
        # The command that recovers may be the `undo` that is to save it.
        return replace(chore_item(entry, "purged"), outcome="rolled-back", detail="it was cut off before it began")
    if entry and late_writers([entry])[0]:
        return None
    if entry and (why := refusal(session, entry, "purged" if intent.verb == "purge" else "compacted")):
        raise StepError(why)
    if intent.verb == "compact":
        flush_new_objects(intent.entry.git_dir)
    result = finish_chore(session, Blobs(session.git, intent.entry.git_dir), intent)
    if result.outcome == "failed":
        raise StepError(result.detail)
    return result
