"""Stores holds, registrations and missing directories."""

import json
from collections.abc import Sequence
from dataclasses import asdict, astuple

from sqlalchemy import delete, insert, select

from cleanupd.ledger.database import Ledger
from cleanupd.ledger.schema import marks
from cleanupd.model.facts import PullRef
from cleanupd.model.marks import Mark
from cleanupd.model.questions import RepoName


def read_marks(ledger: Ledger) -> list[Mark]:
    with ledger.reading() as connection:
        rows = connection.execute(select(marks).order_by(marks.c.time)).all()
    return [Mark(r.type, r.repo, r.kind, r.target, r.born_ns, r.time, _decode(r.pull), r.issue) for r in rows]


def change_marks(ledger: Ledger, add: Sequence[Mark] = (), drop: Sequence[Mark] = ()) -> None:
    if not (add or drop):
        return
    with ledger.writing() as connection:
        for mark in drop:
            connection.execute(delete(marks).where(*(key == getattr(mark, key.name) for key in marks.primary_key)))
        for mark in add:
            pull = mark.pull and json.dumps([*astuple(mark.pull.repo), mark.pull.number])
            connection.execute(insert(marks).prefix_with("OR REPLACE"), asdict(mark) | {"pull": pull})


def _decode(text: str | None) -> PullRef | None:
    if text is None:
        return None
    host, owner, name, number = json.loads(text)
    return PullRef(RepoName(host, owner, name), number)
