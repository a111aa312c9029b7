"""Stores memos, and drops those that no sweep has used for a week."""

from sqlalchemy import delete, insert, select

from cleanupd.ledger.database import Ledger
from cleanupd.ledger.schema import memos
from cleanupd.model.memos import Memos

_DAY = 86400


def load_memos(ledger: Ledger) -> Memos:
    with ledger.reading() as connection:
        return Memos({row.key: row.value for row in connection.execute(select(memos.c.key, memos.c.value))})


def save_memos(ledger: Ledger, kept: Memos, now: float) -> None:
    with ledger.writing() as connection:
        ageing = set(connection.scalars(select(memos.c.key).where(memos.c.used < now - _DAY)))
        if keys := kept.written | (kept.read & ageing):
            rows = [{"key": key, "value": kept.stored[key], "used": now} for key in keys]
            connection.execute(insert(memos).prefix_with("OR REPLACE"), rows)
        if ageing - keys:
            connection.execute(delete(memos).where(memos.c.used < now - 7 * _DAY))
