"""The append-only record: an intent before each action, and its result after."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cleanupd.ledger.database import Ledger
from cleanupd.model import manifest
from cleanupd.model.entry import Entry
from cleanupd.model.report import Item
from cleanupd.times import to_iso

if TYPE_CHECKING:
    from sqlalchemy import Connection

Verb = Literal["remove", "archive", "undo", "compact", "purge", "trim"]


@dataclass(frozen=True, slots=True)
class Intent:
    id: int
    sweep: int | None
    verb: Verb
    entry: Entry


def start_sweep(ledger: Ledger, now: float) -> int:
    from cleanupd.ledger.schema import sweeps

    with ledger.writing() as connection:
        return int(connection.execute(sweeps.insert().values(started=now)).lastrowid)


def finish_sweep(ledger: Ledger, sweep: int, duration_ms: int, errors: Sequence[str]) -> None:
    """Of the sweeps that recorded nothing, only the latest is kept, so idling does not grow the ledger."""
    from sqlalchemy import exists, select

    from cleanupd.ledger.schema import events, sweeps

    with ledger.writing() as connection:
        idle = not connection.scalar(select(exists().where(events.c.sweep == sweep)))
        connection.execute(sweeps.delete().where(sweeps.c.idle == True))  # noqa: E712
        result = {"duration_ms": duration_ms, "errors": json.dumps(list(errors)), "idle": idle}
        connection.execute(sweeps.update().where(sweeps.c.id == sweep).values(result))


def amend_errors(ledger: Ledger, sweep: int, errors: Sequence[str]) -> None:
    from cleanupd.ledger.schema import sweeps

    with ledger.writing() as connection:
        connection.execute(sweeps.update().where(sweeps.c.id == sweep).values(errors=json.dumps(list(errors))))


def next_intent(ledger: Ledger) -> int:
    [(last,)] = ledger.rows("SELECT max(id) FROM intents")
    return int(last or 0) + 1


def begin(ledger: Ledger, batch: Sequence[Intent], now: float) -> None:
    """Each takes the place of any unfinished one on its entry, as the purge of a stuck entry does."""
    from sqlalchemy import select

    from cleanupd.ledger.schema import intents, unfinished

    rows = [
        {
            "id": intent.id,
            "time": to_iso(now),
            "sweep": intent.sweep,
            "verb": intent.verb,
            "entry": str(intent.entry.path),
            "manifest": manifest.encode(intent.entry),
        }
        for intent in batch
    ]
    if rows:
        with ledger.writing() as connection:
            entry = select(intents.c.entry).where(intents.c.id == unfinished.c.intent).scalar_subquery()
            connection.execute(unfinished.delete().where(entry.in_([row["entry"] for row in rows])))
            connection.execute(intents.insert(), rows)
            connection.execute(unfinished.insert(), [{"intent": intent.id} for intent in batch])


def finish(ledger: Ledger, results: Sequence[tuple[Intent, Item]], now: float) -> None:
    from cleanupd.ledger.schema import unfinished

    if results:
        with ledger.writing() as connection:
            append(connection, [(intent.sweep, item) for intent, item in results], now)
            connection.execute(unfinished.delete().where(unfinished.c.intent.in_([i.id for i, _ in results])))


def record(ledger: Ledger, item: Item, now: float) -> None:
    """A result that ends no intent."""
    with ledger.writing() as connection:
        append(connection, [(None, item)], now)


def append(connection: "Connection", items: Sequence[tuple[int | None, Item]], now: float) -> None:
    from cleanupd.ledger.schema import AUDIT_COLUMNS, events

    if items:
        rows = (asdict(item) | {"sweep": n, "time": to_iso(now)} for n, item in items)
        connection.execute(events.insert(), [{name: row[name] for name in AUDIT_COLUMNS} for row in rows])


def unfinished_intents(ledger: Ledger) -> list[Intent]:
    """Each with its manifest as it was when the action began."""
    rows = ledger.rows("SELECT id, sweep, verb, entry, manifest FROM intents WHERE id IN unfinished ORDER BY id")
    return [
        Intent(number, sweep, verb, manifest.decode(text, Path(entry))) for number, sweep, verb, entry, text in rows
    ]


def entries_undone_or_purged(ledger: Ledger) -> set[str]:
    """Returns the name of each trash entry whose undo or purge was begun. It reads every intent."""
    return {Path(entry).name for (entry,) in ledger.rows("SELECT entry FROM intents WHERE verb IN ('undo', 'purge')")}
