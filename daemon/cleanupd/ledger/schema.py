"""The tables. `intents` and `events` are append-only; the others hold present state."""

import os
from typing import Any

from sqlalchemy import Boolean, Column, Dialect, Float, Index, Integer, MetaData, Table, Text, TypeDecorator

from cleanupd.text import is_utf8


class Name(TypeDecorator[str]):
    """Text, or the raw bytes of a file name that is not UTF-8."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> Any:
        return value if value is None or is_utf8(value) else os.fsencode(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else os.fsdecode(value)


def _about(primary_key: bool = False) -> list[Column[str]]:
    return [Column(name, Name, nullable=False, primary_key=primary_key) for name in ("repo", "kind", "target")]


def _result() -> list[Column[Any]]:
    words = [Column(name, Name, nullable=False) for name in ("outcome", "reason", "detail")]
    return [*words, Column("pr", Integer), Column("issue", Integer)]


metadata = MetaData()

sweeps = Table(
    "sweeps",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("started", Float, nullable=False),
    Column("duration_ms", Integer),
    Column("errors", Text),
    Column("idle", Boolean, nullable=False, default=False, index=True),
    sqlite_autoincrement=True,
)

intents = Table(
    "intents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", Text, nullable=False),
    Column("sweep", Integer),
    Column("verb", Text, nullable=False),
    Column("entry", Name, nullable=False),
    Column("manifest", Text, nullable=False),
)

unfinished = Table("unfinished", metadata, Column("intent", Integer, primary_key=True))

events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", Text, nullable=False, index=True),
    Column("sweep", Integer, index=True),
    *_about(),
    *_result(),
    Column("action", Integer, index=True),
    Column("bytes", Integer),
    Column("destination", Name),
    *(Index(f"events_by_{name}", name, "time") for name in ("repo", "kind", "outcome", "target", "pr", "issue")),
)

# What the last sweep left in place.
standing = Table("standing", metadata, *_about(True), *_result(), Column("since", Float, nullable=False))

marks = Table(
    "marks",
    metadata,
    Column("type", Text, primary_key=True),
    *_about(True),
    Column("born_ns", Integer, primary_key=True),
    Column("time", Float, nullable=False),
    Column("pull", Text),
    Column("issue", Integer),
)

repos = Table(
    "repos",
    metadata,
    Column("path", Name, primary_key=True),
    Column("git_dir", Name, nullable=False),
    Column("joined", Boolean, nullable=False),
    Column("unknown_hosts", Text, nullable=False),
)

memos = Table(
    "memos",
    metadata,
    Column("key", Name, primary_key=True),
    Column("value", Text, nullable=False),
    Column("used", Float, nullable=False),
)

AUDIT_COLUMNS = tuple(column.name for column in events.columns if column.name != "id")
AUDIT_VIEW = f"CREATE VIEW audit AS SELECT {', '.join(AUDIT_COLUMNS)} FROM events"
