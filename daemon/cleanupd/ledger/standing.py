"""What is being kept, why and since when. A `kept` event is written only when the reason changes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cleanupd.ledger import journal
from cleanupd.ledger.database import Ledger
from cleanupd.model.report import Item

_KEY = ("repo", "kind", "target")
_FIELDS = (*_KEY, "outcome", "reason", "detail", "pr", "issue")


@dataclass(frozen=True, slots=True)
class Standing:
    item: Item
    since: float


def read_standing(ledger: Ledger) -> list[Standing]:
    from cleanupd.ledger.schema import standing

    with ledger.reading() as connection:
        return [Standing(Item(*row[:-1]), row.since) for row in connection.execute(standing.select())]


def update_standing(
    ledger: Ledger, sweep: int, items: Sequence[Item], whole_repos: Collection[str], now: float
) -> None:
    """Anything in `whole_repos` that is not among the items is gone."""
    from sqlalchemy import bindparam

    from cleanupd.ledger.schema import standing

    before = {old.item.key: old for old in read_standing(ledger)}
    gone = {key for key in before if key[0] in whole_repos} | ({item.key for item in items} & before.keys())
    rows, news = [], []
    for item in items:
        if item.outcome not in ("kept", "failed"):
            continue
        gone.discard(item.key)
        old = before.get(item.key)
        if old and (old.item.outcome, old.item.reason) != (item.outcome, item.reason):
            old = None
        if old is None and item.action is None:  # the journal has the result of an action already
            news.append((sweep, item))
        if old is None or old.item.detail != item.detail:
            rows.append({name: getattr(item, name) for name in _FIELDS} | {"since": old.since if old else now})
    if not (rows or gone):
        return
    with ledger.writing() as connection:
        journal.append(connection, news, now)
        if gone:
            match = standing.delete().where(*(standing.c[name] == bindparam(f"old_{name}") for name in _KEY))
            connection.execute(match, [{f"old_{n}": v for n, v in zip(_KEY, key, strict=True)} for key in gone])
        if rows:
            connection.execute(standing.insert().prefix_with("OR REPLACE"), rows)
