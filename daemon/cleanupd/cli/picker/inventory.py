"""Holds what the picker knows of each row, and puts that into words."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cleanupd.cli.output import with_short_name
from cleanupd.model.entry import Entry
from cleanupd.model.report import Item, Reason
from cleanupd.operations.browse import Row
from cleanupd.policy.plan import reason_and_advice
from cleanupd.text import ago, format_duration, format_size, with_tilde

if TYPE_CHECKING:
    from cleanupd.operations.disk_use import DiskItem
    from cleanupd.operations.trash_contents import EntryContents

SORT_ORDERS = ("size", "idle time", "name", "state")
_MAX_FILES = 100


@dataclass
class Inventory:
    """Holds the rows, and the facts about them that arrive later. All are keyed by a row's path."""

    rows: list[Row]
    measured: "dict[Path, DiskItem | None]" = field(default_factory=dict)  # None if it had gone by then
    verdicts: dict[Path, Item] = field(default_factory=dict)  # newer than those in the rows
    contents: "dict[Path, EntryContents | str]" = field(default_factory=dict)  # of entries, or why they are unreadable

    def forget(self, rows: Iterable[Row]) -> None:
        """Drops the facts about rows that an action may have changed."""
        for row in rows:
            for facts in (self.measured, self.verdicts, self.contents):
                facts.pop(row.path, None)

    def select(self, words: str, order: str) -> list[Row]:
        """Returns the rows whose path or state has all the words, sorted in one of `SORT_ORDERS`."""
        wanted = words.casefold().split()
        # A primary checkout is listed only once it is known to have caches, as nothing else can be done with it.
        listed = (row for row in self.rows if not row.is_primary or any(self.size(row) or ()))
        searchable = (
            (row, f"{row.target} {self.state(row)} {'trash' if row.entry else ''}".casefold()) for row in listed
        )
        rows = sorted(
            (row for row, text in searchable if all(word in text for word in wanted)), key=lambda row: row.name
        )
        keys: dict[str, Callable[[Row], Any]] = {
            "size": lambda row: -(self.size(row) or (0, 0))[0],
            "idle time": lambda row: self.last_active(row) or math.inf,
            "name": lambda row: row.name.casefold(),
            "state": lambda row: (row.entry is not None, self.state(row)),
        }
        return sorted(rows, key=keys[order])

    def size(self, row: Row) -> tuple[int, int] | None:
        """Returns a row's bytes and the part of them in caches, or None if it has never been measured."""
        known = item.usage if (item := self.measured.get(row.path)) else row.known_size
        return (known.bytes, known.cache_bytes) if known else None

    def last_active(self, row: Row) -> float | None:
        item = self.measured.get(row.path)
        return row.entry.time if row.entry else item.last_active if item else None

    def verdict(self, row: Row) -> Item | None:
        return self.verdicts.get(row.path, row.verdict)

    def state(self, row: Row) -> str:
        """Returns one word on why a worktree stays, or on what a trash entry is."""
        if row.entry:
            return "parked" if row.entry.is_parked else "in trash"
        if row.is_primary:
            return "primary"
        verdict = self.verdict(row)
        return "held" if row.is_held else verdict.reason if verdict else ""

    def details(self, row: Row, now: float) -> Iterator[tuple[str, list[str]]]:
        """Yields the titled paragraphs that are shown beside the list."""
        facts = [with_tilde(row.target)]
        if size := self.size(row):
            facts.append(format_size(size[0]) + (f", with {format_size(size[1])} of caches" if size[1] else ""))
        if last_active := self.last_active(row):
            facts.append(
                f"Removed {ago(last_active, now)}" if row.entry else f"Idle for {format_duration(now - last_active)}"
            )
        yield row.name, facts
        if row.entry:
            yield from self._entry_details(row.entry)
        elif row.is_primary:
            yield from self._checkout_details(row)
        else:
            yield from self._worktree_details(row)

    def _checkout_details(self, row: Row) -> Iterator[tuple[str, list[str]]]:
        item = self.measured.get(row.path)
        advice = f"It cannot be trimmed now: {item.obstacle}" if item and item.obstacle else "Press t to trim it."
        yield "A primary checkout", ["It is never removed, so only its caches are counted.", advice]
        if item:
            yield "Caches", _listed([f"{path} ({format_size(size)})" for size, path in item.usage.largest_caches])

    def _worktree_details(self, row: Row) -> Iterator[tuple[str, list[str]]]:
        verdict = self.verdict(row)
        if row.is_held and not (verdict and verdict.reason == Reason.HELD):
            yield "Why it stays", ["It is held. Press r to release it."]
        elif verdict is None:
            yield "Why it stays", ["Not checked yet."]
        elif verdict.outcome == "planned":
            yield "Nothing keeps it", [f"A sweep would take it as {verdict.reason}: {verdict.detail}"]
        else:
            reason, advice = reason_and_advice(verdict)
            yield "Why it stays", [f"{reason}: {with_short_name(verdict.detail, row.target, row.name)}", advice]

        if item := self.measured.get(row.path):
            yield "Only here", [item.work or "Nothing.", *_listed(item.own_files)]
        else:
            yield "Only here", ["It could not be read." if row.path in self.measured else "Not measured yet."]

    def _entry_details(self, entry: Entry) -> Iterator[tuple[str, list[str]]]:
        yield f"In the trash, as action {entry.action}", [f"{entry.reason}: {entry.detail}"]
        contents = self.contents.get(entry.path, "Reading...")
        if isinstance(contents, str):
            yield "Only here", [contents]
        elif sections := contents.sections():
            yield from ((title, _listed(lines)) for title, lines in sections.items())
        else:
            yield "Only here", ["Nothing."]


def _listed(lines: Sequence[str]) -> list[str]:
    rest = [f"and {len(lines) - _MAX_FILES} more"] if len(lines) > _MAX_FILES else []
    return [f"  {line}" for line in (*lines[:_MAX_FILES], *rest)]
