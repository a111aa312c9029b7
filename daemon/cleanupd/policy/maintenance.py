"""Decides which trash entries are due for compacting or purging."""

from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cleanupd.config.settings import TrashSettings
from cleanupd.model.entry import Entry
from cleanupd.model.report import Item
from cleanupd.model.sweep import Facts

Maintenance = Literal["compacted", "purged"]

_CLOCK_TOLERANCE = 86400  # seconds by which the clock may be off before it counts as wrong


class DueMaintenance(Struct, frozen=True):
    entry: Entry
    task: Maintenance
    item: Item


def maintenance_due(facts: Facts, settings: TrashSettings) -> Iterator[DueMaintenance]:
    may_go = {entry.path for entry in without_parked(facts.entries, also=facts.to_park)} - facts.unreported_work.keys()
    expired = may_go.intersection(entry.path for entry in past_retention(facts, settings))
    for entry in facts.entries:
        age = facts.now - actual_time(entry, facts.now, facts.uptime)
        wants_compacting = age >= settings.compact_after or entry.path in facts.on_full_disks
        if entry.path in expired:
            yield DueMaintenance(entry, "purged", maintenance_item(entry, "purged"))
        elif entry.can_compact and wants_compacting and entry.path not in facts.being_compacted:
            yield DueMaintenance(entry, "compacted", maintenance_item(entry, "compacted"))


def past_retention(facts: Facts, settings: TrashSettings) -> list[Entry]:
    """Returns the finished entries that are older than `retention`, except the parked ones."""
    finished = (entry for entry in facts.entries if entry.state == "done" and not entry.is_parked)
    return [it for it in finished if facts.now - retention_start(it, facts.now, facts.uptime) >= settings.retention]


def retention_start(entry: Entry, now: float, uptime: tuple[str, float] | None) -> float:
    return max(actual_time(entry, now, uptime), entry.renewed_at)


def without_parked(entries: Sequence[Entry], also: Container[Path] = ()) -> list[Entry]:
    """Leaves out the entries that are parked or in `also`, and those with set-aside files of the same worktrees."""
    parked = {entry.path: entry.target for entry in entries if entry.is_parked or entry.path in also}
    targets = set(parked.values())
    return [it for it in entries if it.path not in parked and not (it.set_aside and it.belongs_to in targets)]


def actual_time(entry: Entry, now: float, uptime: tuple[str, float] | None) -> float:
    """Returns when an entry was made by today's clock, which is later than `entry.time` if the clock was behind."""
    if uptime and entry.uptime and uptime[0] == entry.uptime[0]:  # the same boot, so the uptime gives the true age
        made = now - (uptime[1] - entry.uptime[1])
        if made < entry.time + _CLOCK_TOLERANCE:
            return entry.time
        known = entry.corrected_time or entry.time
        return known if abs(made - known) < _CLOCK_TOLERANCE else made
    if entry.corrected_time:
        return entry.corrected_time
    # After a reboot, the only sign of a wrong clock is an entry that is dated before its own worktree or branch.
    is_impossible = any(entry.time + _CLOCK_TOLERANCE < earlier <= now for earlier in entry.earlier_times)
    return now if is_impossible else entry.time


def maintenance_item(entry: Entry, task: Maintenance) -> Item:
    detail = f"the {entry.kind} of action {entry.action}"
    return Item(entry.repo, "trash", entry.target, "planned", task, detail, entry.pr, entry.issue)
