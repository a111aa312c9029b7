"""Stores registrations, when a directory was missing or in use, and the holds of version 0.1."""

import json
from collections.abc import Sequence
from dataclasses import asdict, astuple

from cleanupd.ledger.database import Ledger
from cleanupd.model.facts import PullRef
from cleanupd.model.marks import Mark
from cleanupd.model.questions import RepoName


def read_marks(ledger: Ledger) -> list[Mark]:
    rows = ledger.rows("SELECT type, repo, kind, target, born_ns, time, pull, issue FROM marks ORDER BY time")
    return [
        Mark(type_, repo, kind, target, born_ns, time, _decode(pull), issue)
        for type_, repo, kind, target, born_ns, time, pull, issue in rows
    ]


def change_marks(ledger: Ledger, add: Sequence[Mark] = (), drop: Sequence[Mark] = ()) -> None:
    from cleanupd.ledger.schema import marks

    if not (add or drop):
        return
    with ledger.writing() as connection:
        for mark in drop:
            connection.execute(marks.delete().where(*(key == getattr(mark, key.name) for key in marks.primary_key)))
        for mark in add:
            pull = mark.pull and json.dumps([*astuple(mark.pull.repo), mark.pull.number])
            connection.execute(marks.insert().prefix_with("OR REPLACE"), asdict(mark) | {"pull": pull})


def _decode(text: str | None) -> PullRef | None:
    if text is None:
        return None
    host, owner, name, number = json.loads(text)
    return PullRef(RepoName(host, owner, name), number)
