"""When a trash entry is compacted or purged."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from cleanupd.config.schema import TrashSettings
from cleanupd.model.entry import Entry, WorktreeEntry
from cleanupd.model.observed import Facts
from cleanupd.model.report import Item

Chore = Literal["compacted", "purged"]


@dataclass(frozen=True, slots=True)
class DueChore:
    entry: Entry
    chore: Chore
    item: Item


def chores_due(facts: Facts, settings: TrashSettings) -> Iterator[DueChore]:
    for entry in facts.entries:
        age = facts.now - entry.time
        is_time = age >= settings.compact_after or entry.path in facts.on_full_disks
        if entry.state == "done" and age >= settings.retention and not entry.is_parked:
            yield DueChore(entry, "purged", chore_item(entry, "purged"))
        elif can_compact(entry) and is_time and entry.path not in facts.being_compacted:
            yield DueChore(entry, "compacted", chore_item(entry, "compacted"))


def can_compact(entry: Entry) -> bool:
    return isinstance(entry, WorktreeEntry) and entry.state == "done" and not (entry.was_missing or entry.compacted)


def chore_item(entry: Entry, chore: Chore) -> Item:
    detail = f"the {entry.kind} of action {entry.action}"
    return Item(entry.repo, "trash", entry.target, "planned", chore, detail, entry.pr, entry.issue)
