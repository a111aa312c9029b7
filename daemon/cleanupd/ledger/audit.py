"""Queries on what has happened."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, func, literal, select

from cleanupd.ledger.database import Ledger
from cleanupd.ledger.schema import AUDIT_COLUMNS, Name, events, intents, sweeps
from cleanupd.times import to_iso


@dataclass(frozen=True, slots=True)
class PastSweep:
    id: int
    started: float
    duration_ms: int | None  # None while it runs, or if it was cut off
    errors: tuple[str, ...]


def read_events(
    ledger: Ledger,
    among: Mapping[str, Sequence[object]],
    since: float | None = None,
    until: float | None = None,
    limit: int | None = None,
) -> Iterator[dict[str, Any]]:
    """Newest first. `among` gives the values that a column may have."""
    query: Select[Any] = select(*(events.c[name] for name in AUDIT_COLUMNS))
    query = query.where(*(events.c[name].in_(values) for name, values in among.items() if values))
    if since is not None:
        query = query.where(events.c.time >= to_iso(since))
    if until is not None:
        query = query.where(events.c.time <= to_iso(until))
    with ledger.reading() as connection:
        for row in connection.execute(query.order_by(events.c.time.desc(), events.c.id.desc()).limit(limit)):
            yield row._asdict()


def last_event(ledger: Ledger, among: Mapping[str, Sequence[object]]) -> dict[str, Any] | None:
    return next(iter(list(read_events(ledger, among, limit=1))), None)


def names_like(ledger: Ledger, text: str, paths: Sequence[str]) -> list[tuple[str, str | None]]:
    """The targets that `text` could mean, each with its branch if that is known."""
    with ledger.reading() as connection:
        exact = connection.scalars(select(events.c.target).where(events.c.target.in_([text, *paths])).distinct()).all()
        found: list[tuple[str, str | None]] = [(it, None if it.startswith("/") else it) for it in exact]
        if text.startswith("/") or any(target in paths for target in exact):
            return found
        branch = func.json_extract(intents.c.manifest, "$.branch.name")
        end = f"/{text.rstrip('/')}"
        on_branch = select(func.json_extract(intents.c.manifest, "$.target")).where(branch == literal(text, Name))
        ending_so = select(events.c.target).where(func.substr(events.c.target, -len(end)) == literal(end, Name))
        found += [(target, text) for target in connection.scalars(on_branch.distinct())]
        return found + [(target, None) for target in connection.scalars(ending_so.distinct())]


def bytes_freed(ledger: Ledger) -> int:
    query = select(func.sum(events.c.bytes)).where(events.c.kind.in_(["trash", "caches"]))
    with ledger.reading() as connection:
        return connection.scalar(query) or 0


def last_sweep(ledger: Ledger) -> PastSweep | None:
    with ledger.reading() as connection:
        row = connection.execute(select(sweeps).order_by(sweeps.c.id.desc()).limit(1)).first()
    return PastSweep(row.id, row.started, row.duration_ms, tuple(json.loads(row.errors or "[]"))) if row else None
