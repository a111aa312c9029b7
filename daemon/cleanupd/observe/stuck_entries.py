"""Finds, describes and remembers the trash entries that are half done or stuck.

A run warns of each cause once. `status`, `verify` and `doctor` go on showing it.
"""

import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct

from cleanupd.errors import ErrorBoundary, StepError
from cleanupd.ledger.database import Ledger
from cleanupd.ledger.journal import unfinished_intents
from cleanupd.ledger.state import load_memos
from cleanupd.model.entry import BaseEntry, Entry
from cleanupd.session import Session
from cleanupd.system.concurrency import map_parallel
from cleanupd.trash import store


class Troubles(Struct, frozen=True):
    half_done: list[str]
    stuck: list[str]  # entries that no sweep can fix without the user


def find_troubles(ledger: Ledger, entries: Sequence[Entry], check: Callable[[Entry], None] | None = None) -> Troubles:
    """Describes the entries that are half done or stuck. `check`, if given, examines each done entry too."""
    memos = load_memos(ledger)
    unfinished = {intent.entry.path: intent.entry for intent in unfinished_intents(ledger)}
    unfinished |= {e.path: e for e in entries if e.state != "done" or e.path in unfinished}
    troubles = Troubles([], [])
    for entry in unfinished.values():
        cause = memos.get(trouble_key(entry), str)
        if cause is None or entry.state != "done":
            troubles.half_done.append(describe_trouble(entry, cause))
        if cause:
            troubles.stuck.append(describe_trouble(entry, cause))

    def fault(entry: Entry) -> str | None:
        with ErrorBoundary() as boundary:
            if check:
                check(entry)
        return boundary.error or (memos.get(trouble_key(entry), str) if entry.owes_summaries else None)

    finished = [entry for entry in entries if entry.path not in unfinished]
    faults = map_parallel(fault, finished) if check else map(fault, finished)
    for entry, cause in zip(finished, faults, strict=True):
        if cause:
            troubles.stuck.append(describe_trouble(entry, cause))
    return troubles


def describe_trouble(entry: Entry, cause: str | None) -> str:
    action = f"action {entry.action} on {entry.target}"
    is_moving = entry.state in ("acting", "restoring")
    if is_moving and entry.moved_to and os.path.lexists(entry.moved_to) and os.path.lexists(entry.restore_path):
        cause = f"its path is taken; move that away to get it back from {entry.moved_to}"
    if cause is None:
        return f"{action} is half done: the next sweep finishes it or rolls it back."
    purge = shlex.join(["cleanupd", "trash", "purge", str(entry.action), "--repo", entry.repo])
    remedy = "" if entry.state == "purging" else f" To give it up for good: `{purge}`."
    return f"{action} is {'stuck' if entry.state == 'done' else 'half done'}: {cause.rstrip('.')}.{remedy}"


def note_stuck(session: Session, entry: Entry, cause: str, warn: bool = True) -> None:
    is_new = record_trouble(session, entry, cause)
    if is_new and warn:
        with suppress(StepError, OSError):
            entry = store.load(entry.path) or entry
        session.warnings.append(describe_trouble(entry, cause))


def record_trouble(session: Session, entry: BaseEntry, cause: str) -> bool:
    """Remembers why an attempt on an entry failed, and tells whether the cause is new."""
    known = session.memos.get(trouble_key(entry), str)
    session.memos.put(trouble_key(entry), cause)
    return known != cause


def trouble_key(entry: BaseEntry) -> str:
    """Returns the key of the memo that says why the last attempt on an entry failed."""
    return f"stuck {entry.path}"
