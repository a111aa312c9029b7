"""Answers queries on the ledger's history, for `log`, `status` and `why`."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from cleanupd.ledger.database import Ledger, placeholders
from cleanupd.ledger.journal import AUDIT_COLUMNS
from cleanupd.model.entry import TrimEntry
from cleanupd.model.manifest import decode_manifest
from cleanupd.text import to_iso


class PastSweep(Struct, frozen=True):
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
    with_compactions: bool = True,
) -> Iterator[dict[str, Any]]:
    """Yields the matching events, newest first. `among` maps a column to the values that it may have."""
    conditions = {f"{column} IN ({placeholders(values)})": values for column, values in among.items() if values}
    if since is not None:
        conditions["time >= ?"] = [to_iso(since)]
    if until is not None:
        conditions["time <= ?"] = [to_iso(until)]
    if not with_compactions:
        conditions["(kind, outcome, reason) != (?, ?, ?)"] = ["trash", "done", "compacted"]
    where = " AND ".join(conditions) or "TRUE"
    sql = f"SELECT {', '.join(AUDIT_COLUMNS)} FROM events WHERE {where} ORDER BY time DESC, id DESC LIMIT ?"
    for row in ledger.stream(sql, *itertools.chain(*conditions.values()), -1 if limit is None else limit):
        yield dict(zip(AUDIT_COLUMNS, row, strict=True))


def last_event(ledger: Ledger, among: Mapping[str, Sequence[object]]) -> dict[str, Any] | None:
    return next(iter(list(read_events(ledger, among, limit=1))), None)


def recorded_targets_matching(ledger: Ledger, text: str, paths: Sequence[str]) -> list[tuple[str, str | None]]:
    """Returns the recorded targets that `text` could mean, each with its branch if that is known."""
    names = [text, *paths]
    exact = ledger.execute(f"SELECT DISTINCT target FROM events WHERE target IN ({placeholders(names)})", *names)
    found: list[tuple[str, str | None]] = [(name, None if name.startswith("/") else name) for (name,) in exact]
    if text.startswith("/") or any(name in paths for (name,) in exact):
        return found
    on_branch = ledger.execute(
        "SELECT DISTINCT json_extract(manifest, '$.target') FROM intents "
        "WHERE json_extract(manifest, '$.branch.name') = ?",
        text,
    )
    suffix = f"/{text.rstrip('/')}"
    by_suffix = ledger.execute("SELECT DISTINCT target FROM events WHERE substr(target, ?) = ?", -len(suffix), suffix)
    return [*found, *((name, text) for (name,) in on_branch), *((name, None) for (name,) in by_suffix)]


def bytes_freed(ledger: Ledger) -> int:
    [(total,)] = ledger.execute("SELECT sum(bytes) FROM events WHERE kind IN ('trash', 'caches')")
    return int(total or 0)


def last_sweep(ledger: Ledger) -> PastSweep | None:
    rows = ledger.execute("SELECT id, started, duration_ms, errors FROM sweeps ORDER BY id DESC LIMIT 1")
    for number, started, duration_ms, errors in rows:
        return PastSweep(number, started, duration_ms, tuple(json.loads(errors or "[]")))
    return None


def past_trims(ledger: Ledger) -> dict[str, list[TrimEntry]]:
    """Returns every trim that was begun, by the path of its worktree."""
    trims: dict[str, list[TrimEntry]] = {}
    for path, manifest in ledger.stream("SELECT entry, manifest FROM intents WHERE verb = 'trim'"):
        with suppress(ValueError):  # a newer version may have written it
            if isinstance(entry := decode_manifest(manifest, Path(path)), TrimEntry):
                trims.setdefault(entry.target, []).append(entry)
    return trims


class Total(Struct, frozen=True):
    """Counts the done events of one kind and reason."""

    kind: str
    reason: str
    number: int
    bytes: int


def totals_done(ledger: Ledger, since: float) -> list[Total]:
    sql = "SELECT kind, reason, count(*), total(bytes) FROM events WHERE outcome = 'done' AND time >= ? GROUP BY 1, 2"
    return [Total(kind, reason, number, int(size)) for kind, reason, number, size in ledger.execute(sql, to_iso(since))]


def recorded_worktrees(ledger: Ledger) -> dict[str, str]:
    """Returns every path at which a worktree was ever recorded, with the repo that had one there last."""
    sql = "SELECT target, repo, max(id) FROM events WHERE kind = 'worktree' GROUP BY target"
    return {target: repo for target, repo, _ in ledger.stream(sql)}
