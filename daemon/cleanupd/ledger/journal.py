"""Writes the ledger's history: each sweep, an intent before each action, and the action's result after it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cleanupd.ledger.database import Ledger, placeholders
from cleanupd.model.entry import Entry
from cleanupd.model.manifest import decode_manifest, encode_manifest
from cleanupd.model.report import Item
from cleanupd.text import to_iso

Verb = Literal["remove", "archive", "undo", "compact", "purge", "trim"]

KEPT_COLUMNS = ("repo", "kind", "target", "outcome", "reason", "detail", "pr", "issue")
_ITEM_COLUMNS = (*KEPT_COLUMNS, "action", "bytes", "destination")
AUDIT_COLUMNS = ("time", "sweep", *_ITEM_COLUMNS)


class Intent(Struct, frozen=True):
    """Records that an action is about to begin, so that recovery finds it after a crash."""

    id: int
    sweep: int | None
    verb: Verb
    entry: Entry


def start_sweep(ledger: Ledger, now: float) -> int:
    """Records the start of a sweep and returns its number."""
    with ledger.transaction():
        ledger.insert("sweeps", [{"started": now, "idle": False}])
        [(number,)] = ledger.execute("SELECT last_insert_rowid()")
    return int(number)


def take_sweep_number(ledger: Ledger) -> int:
    """Returns a number for `park`, `discard` or `trim`. It keeps no row, so the last real sweep stays the last."""
    with ledger.transaction():
        ledger.insert("sweeps", [{"started": 0, "idle": False}])
        [(number,)] = ledger.execute("SELECT last_insert_rowid()")
        ledger.execute("DELETE FROM sweeps WHERE id = ?", number)  # AUTOINCREMENT never gives it out again
    return int(number)


def finish_sweep(ledger: Ledger, sweep: int, duration_ms: int, errors: Sequence[str]) -> None:
    """Records the end of a sweep. Of the sweeps without events only the latest is kept, so idling adds no rows."""
    with ledger.transaction():
        is_idle = not ledger.execute("SELECT 1 FROM events WHERE sweep = ? LIMIT 1", sweep)
        ledger.execute("DELETE FROM sweeps WHERE idle = 1")
        ledger.execute("UPDATE sweeps SET duration_ms = ?, idle = ? WHERE id = ?", duration_ms, is_idle, sweep)
        set_errors(ledger, sweep, errors)


def set_errors(ledger: Ledger, sweep: int, errors: Sequence[str]) -> None:
    ledger.execute("UPDATE sweeps SET errors = ? WHERE id = ?", json.dumps(list(errors)), sweep)


def next_intent(ledger: Ledger) -> int:
    """Returns the number that the next intent gets."""
    [(last,)] = ledger.execute("SELECT max(id) FROM intents")
    return int(last or 0) + 1


def begin(ledger: Ledger, batch: Sequence[Intent], now: float) -> None:
    """Records intents. Each replaces any unfinished intent on the same entry, as when a stuck entry is purged."""
    rows = [
        {
            "id": intent.id,
            "time": to_iso(now),
            "sweep": intent.sweep,
            "verb": intent.verb,
            "entry": str(intent.entry.path),
            "manifest": encode_manifest(intent.entry),
        }
        for intent in batch
    ]
    if rows:
        with ledger.transaction():
            entry = "SELECT entry FROM intents WHERE id = unfinished.intent"
            paths = [row["entry"] for row in rows]
            ledger.execute(f"DELETE FROM unfinished WHERE ({entry}) IN ({placeholders(paths)})", *paths)
            ledger.insert("intents", rows)
            ledger.insert("unfinished", [{"intent": intent.id} for intent in batch])


def finish(ledger: Ledger, results: Sequence[tuple[Intent, Item]], now: float) -> None:
    """Ends each intent, and records its result."""
    if results:
        with ledger.transaction():
            for intent, item in results:
                record(ledger, item, now, intent.sweep)
                ledger.execute("DELETE FROM unfinished WHERE intent = ?", intent.id)


def record(ledger: Ledger, item: Item, now: float, sweep: int | None = None) -> None:
    """Adds an item to the history as one event."""
    fields = {name: getattr(item, name) for name in _ITEM_COLUMNS}
    ledger.insert("events", [{"time": to_iso(now), "sweep": sweep} | fields])


def unfinished_intents(ledger: Ledger) -> list[Intent]:
    """Returns the intents that have no result, each with its entry as it was when the action began."""
    rows = ledger.execute("SELECT id, sweep, verb, entry, manifest FROM intents WHERE id IN unfinished ORDER BY id")
    return [
        Intent(number, sweep, verb, decode_manifest(text, Path(entry))) for number, sweep, verb, entry, text in rows
    ]


def entries_undone_or_purged(ledger: Ledger) -> set[str]:
    """Returns the name of each trash entry whose undo or purge was begun. It reads every intent."""
    rows = ledger.execute("SELECT entry FROM intents WHERE verb IN ('undo', 'purge')")
    return {Path(entry).name for (entry,) in rows}
