"""Settles whatever an earlier run left unfinished, before anything new is planned.

A removal or archive is rolled back, unless its manifest says that it was done. An undo or a compaction is
carried through, and so is a purge that may have deleted something. Summaries that are still owed are written.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cleanupd.actions import intents
from cleanupd.actions.lineage.summaries import write_summaries
from cleanupd.actions.removal.branches import NameReused
from cleanupd.actions.restore import restore
from cleanupd.actions.tidying.chores import finish_chore, is_half_purged
from cleanupd.actions.undo import finish_undo
from cleanupd.errors import STEP_FAILURES, StepError, describe
from cleanupd.git.lock_files import clear_abandoned, locks_for
from cleanupd.ledger import journal
from cleanupd.ledger.journal import Intent, Verb
from cleanupd.model.entry import DirectoryEntry, Entry, Removal, branch_of
from cleanupd.model.report import Item
from cleanupd.policy.plan import chore_item
from cleanupd.session import Session
from cleanupd.system import locks
from cleanupd.trash import store


def recover(session: Session, git_dirs: Iterable[Path]) -> None:
    recorded = journal.unfinished_intents(session.ledger)
    for git_dir in dict.fromkeys((*(intent.entry.git_dir for intent in recorded), *git_dirs)):
        unsettled = [intent for intent in recorded if intent.entry.git_dir == git_dir]
        if not os.path.isdir(git_dir):
            # Should the repo come back, its manifests say what is unfinished.
            gone = [(i, i.entry.item("failed", "its repo went away while this was unfinished")) for i in unsettled]
            journal.finish(session.ledger, gone, session.now())
        elif unsettled or _unfinished(git_dir):
            try:
                _recover_repo(session, git_dir, unsettled)
            except STEP_FAILURES as error:
                session.errors.append(f"cannot recover in {git_dir}: {describe(error)}")


def _recover_repo(session: Session, git_dir: Path, unsettled: list[Intent]) -> None:
    with locks.exclusive_directory(git_dir, session.config.lock_timeout):
        _clear_locks(git_dir, [*(intent.entry for intent in unsettled), *_unfinished(git_dir)])
        # The manifests also speak for a ledger that was lost.
        for entry in _unfinished(git_dir):
            if entry.state == "done" and isinstance(entry, DirectoryEntry):
                # Now, as an undo or a purge would end the debt. The sweep reports one that fails again.
                write_summaries(replace(session, errors=[]), entry)
            elif entry.path not in (intent.entry.path for intent in unsettled):
                unsettled += intents.begin_on(session, _verb_of(entry), [entry])
        for intent in reversed(unsettled):
            _settle(session, intent)


def _clear_locks(git_dir: Path, entries: list[Entry]) -> None:
    if removals := [entry for entry in entries if isinstance(entry, Removal)]:
        refs = [ref for entry in removals for ref in (entry.pin, f"refs/heads/{branch_of(entry)}")]
        clear_abandoned(git_dir, locks_for(git_dir, refs))


def _unfinished(git_dir: Path) -> list[Entry]:
    return [
        e
        for e in store.read_entries(git_dir, [])
        if e.state != "done" or (isinstance(e, DirectoryEntry) and e.owed_summaries)
    ]


def _verb_of(entry: Entry) -> Verb:
    if entry.state == "acting":
        return "archive" if entry.kind == "lineage" else "remove"
    return "undo" if entry.state == "restoring" else "purge"


def _settle(session: Session, intent: Intent) -> None:
    entry = intent.entry
    try:
        if intent.verb == "undo":
            finish_undo(session, intent)
            return
        result = (_settle_chore if intent.verb in ("compact", "purge") else _settle_action)(session, intent)
    except STEP_FAILURES as error:
        session.errors.append(f"action {entry.action} on {entry.target} is half done: {describe(error)}")
        return
    journal.finish(session.ledger, [(intent, result)], session.now())


def _settle_action(session: Session, intent: Intent) -> Item:
    entry = store.load(intent.entry.path)
    if entry is None:
        store.discard(intent.entry)
    elif entry.state == "done":
        return entry.item("done")
    else:
        try:
            restore(session.git, entry)
        except NameReused:
            # The branch was deleted, which is all there was to do. `undo` has it once the name is free.
            return store.mark_done(entry).item("done")
    return intent.entry.item("rolled-back", "it was cut off, and has been put back")


def _settle_chore(session: Session, intent: Intent) -> Item:
    entry = store.load(intent.entry.path)
    if intent.verb == "purge" and entry and entry.state == "done":
        # The command that recovers may be the `undo` that is to save it.
        return replace(chore_item(entry, "purged"), outcome="rolled-back", detail="it was cut off before it began")
    result = finish_chore(session, intent)
    if result.outcome == "failed":
        if is_half_purged(intent.entry):
            raise StepError(result.detail)
        session.errors.append(f"{result.target}: {result.detail}")
    return result
