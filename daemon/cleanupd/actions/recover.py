"""Looks for what has gone wrong since the last run: actions that were cut off, and parked work that has vanished."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cleanupd.ledger import journal
from cleanupd.model.entry import Entry
from cleanupd.model.sweep import Facts
from cleanupd.session import Session, lock_repo
from cleanupd.system.disk import is_gone
from cleanupd.trash.notes import lineage_commit_was_cut_off

_PARKED_MEMO = "parked entries"


class _Parked(NamedTuple):
    path: str
    repo: str
    target: str
    files: str | None  # the path of its files, if they are outside the repo


def recover(session: Session, git_dirs: Iterable[Path]) -> None:
    """Finishes or rolls back the actions that were cut off, in these repos and in any that an intent names."""
    recorded = journal.unfinished_intents(session.ledger)
    for git_dir in dict.fromkeys((*(intent.entry.git_dir for intent in recorded), *git_dirs)):
        intents = [intent for intent in recorded if intent.entry.git_dir == git_dir]
        if not os.path.isdir(git_dir):
            # Should the repo come back, its manifests say what is unfinished.
            failed = [(it, it.entry.item("failed", "its repo went away while this was unfinished")) for it in intents]
            journal.finish(session.ledger, failed, session.now())
        elif (
            intents
            or any(it.is_unfinished for it in session.trash.entries(git_dir, []))
            or lineage_commit_was_cut_off(git_dir)
        ):
            from cleanupd.actions.recover_repo import recover_repo  # slow, as it imports every handler

            with session.reporting_errors(f"cannot recover in {git_dir}"), lock_repo(session, git_dir):
                recover_repo(session, git_dir, intents)
            session.trash.forget(git_dir)


def remember_parked(session: Session, entries: Iterable[Entry]) -> None:
    """Lists parked entries in the ledger's memos, so that their loss is noticed even if their repo is deleted."""
    if parked := [entry for entry in entries if entry.is_parked]:
        known = _known_parked(session)
        for entry in parked:
            files = str(entry.tree) if entry.is_outside_repo else None
            known[entry.path.name] = _Parked(str(entry.path), entry.repo, entry.target, files)
        session.memos.put(_PARKED_MEMO, known)


def warn_of_lost_parked(session: Session, facts: Facts) -> None:
    """Warns once of each parked entry that is gone, though nobody undid or purged it."""
    remember_parked(session, facts.entries)
    known = _known_parked(session)
    seen = {entry.path.name for entry in facts.entries}
    gone = {name: it for name, it in known.items() if name not in seen and is_gone(Path(it.path))}
    if not gone:
        return
    session.memos.put(_PARKED_MEMO, {name: it for name, it in known.items() if name not in gone})
    for name in sorted(gone.keys() - journal.entries_undone_or_purged(session.ledger)):
        lost = gone[name]
        has_files = lost.files and os.path.isdir(lost.files)
        hint = f" Its files that git did not have are in {lost.files}." if has_files else ""
        session.warnings.append(
            f"the parked work of {lost.target} is gone from {lost.repo}, as when a repo is deleted or cloned anew. If "
            f"the repo was only moved or unmounted, the work is still in it.{hint}"
        )


def _known_parked(session: Session) -> dict[str, _Parked]:
    return session.memos.get(_PARKED_MEMO, dict[str, _Parked]) or {}
