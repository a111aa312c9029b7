"""Settles whatever an earlier run left unfinished, before anything new is planned.

A removal or archive is rolled back, unless its manifest says that it was done. An undo, compaction or purge is
carried through.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from cleanupd.actions import intents
from cleanupd.actions.chores import finish_chore
from cleanupd.actions.restore import restore
from cleanupd.actions.undo import finish_undo
from cleanupd.errors import STEP_FAILURES, describe
from cleanupd.ledger import journal
from cleanupd.ledger.journal import Intent, Verb
from cleanupd.model.manifest import Entry
from cleanupd.session import Session
from cleanupd.system import locks
from cleanupd.trash import store


def recover(session: Session, git_dirs: Iterable[Path]) -> None:
    recorded = journal.unfinished_intents(session.ledger)
    for git_dir in dict.fromkeys((*(intent.entry.git_dir for intent in recorded), *git_dirs)):
        unsettled = [intent for intent in recorded if intent.entry.git_dir == git_dir]
        if not os.path.isdir(git_dir):
            # Should the repo come back, its manifests say what is unfinished.
            gone = [
                (i, i.entry.manifest.item("failed", "its repo went away while this was unfinished")) for i in unsettled
            ]
            journal.finish(session.ledger, gone, session.now())
        elif unsettled or _unfinished(git_dir):
            with locks.exclusive_directory(git_dir, session.config.lock_timeout):
                # The manifests also speak for a ledger that was lost.
                for entry in _unfinished(git_dir):
                    if entry.path not in (intent.entry.path for intent in unsettled):
                        unsettled += intents.begin_on(session, _verb_of(entry), [entry])
                for intent in reversed(unsettled):
                    _settle(session, intent)


def _unfinished(git_dir: Path) -> list[Entry]:
    return [entry for entry in store.read_entries(git_dir, []) if entry.manifest.state != "done"]


def _verb_of(entry: Entry) -> Verb:
    if entry.manifest.state == "acting":
        return "archive" if entry.manifest.kind == "lineage" else "remove"
    return "undo" if entry.manifest.state == "restoring" else "purge"


def _settle(session: Session, intent: Intent) -> None:
    manifest = intent.entry.manifest
    try:
        if intent.verb == "undo":
            finish_undo(session, intent)
            return
        if intent.verb in ("compact", "purge"):
            result = finish_chore(session, intent)
            session.errors += [f"{result.target}: {result.detail}"] if result.outcome == "failed" else []
        elif (entry := store.load(intent.entry.path)) and entry.manifest.state == "done":
            result = entry.manifest.item("done")
        else:
            restore(session.git, entry) if entry else store.discard(intent.entry)
            result = manifest.item("rolled-back", "it was cut off, and has been put back")
    except STEP_FAILURES as error:
        session.errors.append(f"action {manifest.action} on {manifest.target} is half done: {describe(error)}")
        return
    journal.finish(session.ledger, [(intent, result)], session.now())
