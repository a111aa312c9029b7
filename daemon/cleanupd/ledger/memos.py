"""Stores memos, and drops those that no sweep has used for a week."""

from cleanupd.ledger.database import Ledger
from cleanupd.model.memos import Memos

_DAY = 86400


def load_memos(ledger: Ledger) -> Memos:
    return Memos(dict(ledger.rows("SELECT key, value FROM memos")))


def save_memos(ledger: Ledger, kept: Memos, now: float) -> None:
    from sqlalchemy import select

    from cleanupd.ledger.schema import memos

    with ledger.writing() as connection:
        ageing = set(connection.scalars(select(memos.c.key).where(memos.c.used < now - _DAY)))
        if keys := kept.written | (kept.read & ageing):
            rows = [{"key": key, "value": kept.stored[key], "used": now} for key in keys]
            connection.execute(memos.insert().prefix_with("OR REPLACE"), rows)
        if ageing - keys:
            connection.execute(memos.delete().where(memos.c.used < now - 7 * _DAY))
