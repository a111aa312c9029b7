"""Looks for actions that were cut off. Most runs find none, so the work on them is in `recover_repo.py`."""

import os
from collections.abc import Iterable
from pathlib import Path

from cleanupd.ledger import journal
from cleanupd.session import Session, lock_repo
from cleanupd.trash.notes import lineage_commit_was_cut_off


def recover(session: Session, git_dirs: Iterable[Path]) -> None:
    """Finishes or rolls back the actions that were cut off, in these repos and in any that an intent names."""
    recorded = journal.unfinished_intents(session.ledger)
    for git_dir in dict.fromkeys((*(intent.entry.git_dir for intent in recorded), *git_dirs)):
        intents = [intent for intent in recorded if intent.entry.git_dir == git_dir]
        if not os.path.isdir(git_dir):
            # Should the repo come back, its manifests say what is unfinished.
            failed = [(it, it.entry.item("failed", "its repo went away while this was unfinished")) for it in intents]
            journal.finish(session.ledger, failed, session.now())
            continue
        has_unfinished_entry = any(it.is_unfinished for it in session.trash.entries(git_dir, []))
        if intents or has_unfinished_entry or lineage_commit_was_cut_off(git_dir):
            from cleanupd.actions.recover_repo import recover_repo  # slow, as it imports every handler

            reporting_errors = session.reporting_errors(f"cannot recover in {git_dir}")
            with reporting_errors, lock_repo(session, git_dir), session.setup.interrupts.deferred():
                recover_repo(session, git_dir, intents)
            session.trash.forget(git_dir)
