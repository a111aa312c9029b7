"""An entry that cannot be settled or tidied is said so once. `status`, `verify` and `doctor` go on showing it."""

from contextlib import suppress

from cleanupd.model.entry import BaseEntry, Entry
from cleanupd.observe.entries import describe_trouble, trouble_key
from cleanupd.session import Session
from cleanupd.trash import store


def note_stuck(session: Session, entry: Entry, cause: str, warn: bool = True) -> None:
    is_new = record_trouble(session, entry, cause)
    if is_new and warn:
        with suppress(Exception):
            entry = store.load(entry.path) or entry
        session.warnings.append(describe_trouble(entry, cause))


def record_trouble(session: Session, entry: BaseEntry, cause: str) -> bool:
    """Returns whether the cause is a new one."""
    known = session.memos.get(trouble_key(entry), str)
    session.memos.put(trouble_key(entry), cause)
    return known != cause
