"""Defines the ledger's tables. `intents` and `events` are append-only, and the others hold present state.

`schema.sql` has the statements that this module makes, so that no run has to import SQLAlchemy, which takes longer than
a small sweep. After a change here, write that file again with `python -m cleanupd.ledger.schema`.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Boolean, Column, Float, Index, Integer, MetaData, Table, Text
from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateIndex, CreateTable


def _target_columns(primary_key: bool = False) -> list[Column[str]]:
    return [Column(name, Text, nullable=False, primary_key=primary_key) for name in ("repo", "kind", "target")]


def _result_columns() -> list[Column[Any]]:
    words = [Column(name, Text, nullable=False) for name in ("outcome", "reason", "detail")]
    return [*words, Column("pr", Integer), Column("issue", Integer)]


metadata = MetaData()

sweeps = Table(
    "sweeps",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("started", Float, nullable=False),
    Column("duration_ms", Integer),
    Column("errors", Text),
    Column("idle", Boolean, nullable=False, index=True),
    sqlite_autoincrement=True,
)

intents = Table(
    "intents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", Text, nullable=False),
    Column("sweep", Integer),
    Column("verb", Text, nullable=False),
    Column("entry", Text, nullable=False),
    Column("manifest", Text, nullable=False),
)

unfinished = Table("unfinished", metadata, Column("intent", Integer, primary_key=True))

events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", Text, nullable=False, index=True),
    Column("sweep", Integer, index=True),
    *_target_columns(),
    *_result_columns(),
    Column("action", Integer, index=True),
    Column("bytes", Integer),
    Column("destination", Text),
    *(Index(f"events_by_{name}", name, "time") for name in ("repo", "kind", "outcome", "target", "pr", "issue")),
)

# This table has what the last sweep left in place.
kept_items = Table(
    "standing", metadata, *_target_columns(True), *_result_columns(), Column("since", Float, nullable=False)
)

marks = Table(
    "marks",
    metadata,
    Column("type", Text, primary_key=True),
    *_target_columns(True),
    Column("born_ns", Integer, primary_key=True),
    Column("time", Float, nullable=False),
    Column("pull", Text),
    Column("issue", Integer),
)

repos = Table(
    "repos",
    metadata,
    Column("path", Text, primary_key=True),
    Column("git_dir", Text, nullable=False),
    Column("joined", Boolean, nullable=False),
    Column("unknown_hosts", Text, nullable=False),
)

memos = Table(
    "memos",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Column("used", Float, nullable=False),
)


def create_statements() -> Iterator[str]:
    """Yields the SQL that creates the tables, their indexes and the public `audit` view."""
    dialect = sqlite.dialect()
    for table in metadata.sorted_tables:
        yield str(CreateTable(table).compile(dialect=dialect))
        yield from (str(CreateIndex(index).compile(dialect=dialect)) for index in sorted(table.indexes, key=str))
    public = ", ".join(column.name for column in events.columns if column.name != "id")
    yield f"CREATE VIEW audit AS SELECT {public} FROM events"


def as_script() -> str:
    lines = "".join(f"{statement.strip()};\n" for statement in create_statements()).splitlines()
    return "".join(f"{line.rstrip()}\n" for line in ("-- Written by `python -m cleanupd.ledger.schema`.", *lines))


if __name__ == "__main__":
    Path(__file__).with_suffix(".sql").write_text(as_script())
