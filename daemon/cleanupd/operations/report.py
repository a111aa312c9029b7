"""Gathers the digest that `report` prints, from the ledger and the trash. It takes no lock and asks no forge."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from cleanupd.config.settings import Config
from cleanupd.ledger.audit import Total, read_events, totals_done
from cleanupd.ledger.database import read_ledger
from cleanupd.model.repo import ARCHIVE_BRANCH
from cleanupd.model.report import Reason
from cleanupd.operations.status import Status, read_status
from cleanupd.policy.maintenance import retention_start, without_parked
from cleanupd.policy.plan import needs_attention, reason_and_advice
from cleanupd.system.platforms import current as platform
from cleanupd.text import count

SOON = 7 * 86400


class Concern(Struct, frozen=True):
    """Describes something that stays as it is until the user acts."""

    target: str | None  # None if it is not about one worktree, branch or folder
    reason: str
    detail: str


class Forecast(Struct, frozen=True):
    target: str
    reason: str  # `parked`, `empty` or `purged`
    time: float  # at the earliest
    loses_work: bool = False  # the purge deletes work that is nowhere else


class PeriodReport(Struct, frozen=True):
    since: float
    now: float
    totals: list[Total]
    done: list[dict[str, Any]]  # events, newest first, without compactions. Each also says if it was `undone` since.
    needs_you: list[Concern]
    upcoming: list[Forecast]  # purges that lose work first, and then the soonest
    last_sweep: float | None
    problems: list[str]

    @property
    def freed_bytes(self) -> int:
        return sum(total.bytes for total in self.totals if total.kind in ("trash", "caches"))


def read_report(config: Config, since: float, now: float, limit: int | None) -> PeriodReport:
    """Reads what was done since a time, and what is waiting now. `limit` caps the events in `done`."""
    status = read_status(config)
    with read_ledger() as ledger:
        totals = totals_done(ledger, since)
        done = list(read_events(ledger, {"outcome": ["done"]}, since, limit=limit, with_compactions=False))
        undone = {(row["action"], row["target"]) for row in read_events(ledger, {"outcome": ["undone"]}, since)}
    return PeriodReport(
        since,
        now,
        totals,
        [row | {"undone": (row["action"], row["target"]) in undone} for row in done],
        list(_concerns(status)),
        sorted(_forecasts(config, status, now), key=lambda it: (not it.loses_work, it.time, it.target)),
        status.last_sweep.started if status.last_sweep else None,
        status.problems,
    )


def _concerns(status: Status) -> Iterator[Concern]:
    yield from (Concern(None, "low-disk", str(disk)) for disk in status.low_disks)
    yield from (Concern(None, "stuck", text) for text in status.stuck)
    for entry in (it for it in status.entries if it.reason == Reason.VANISHED):
        yield Concern(
            entry.target, entry.reason, f"something else deleted it; `cleanupd undo {entry.action}` restores it"
        )
    items = [kept.item for kept in status.kept if needs_attention(kept.item)]
    reported = {f"{item.target}: {item.detail}" for item in items}
    errors = status.last_sweep.errors if status.last_sweep else ()
    yield from (Concern(None, "error", f"at the last sweep, {error}") for error in errors if error not in reported)
    yield from (Concern(item.target, reason_and_advice(item)[0], item.detail) for item in items)
    for move in status.awaiting_commit:
        yield Concern(None, "to-commit", f"{count(len(move.targets), 'lineage folder')} moved: `{move.command}`")
    if waiting := sum(kept.item.reason == Reason.AWAITING_MERGE for kept in status.kept):
        yield Concern(None, Reason.AWAITING_MERGE, f"merge {ARCHIVE_BRANCH}, which archives {count(waiting, 'folder')}")


def _forecasts(config: Config, status: Status, now: float) -> Iterator[Forecast]:
    yield from (Forecast(it.target, it.reason, max(it.time, now)) for it in status.upcoming if it.time <= now + SOON)
    uptime = platform.read_uptime()
    for entry in without_parked(status.entries):
        time = retention_start(entry, now, uptime) + config.trash.retention
        if entry.state == "done" and time <= now + SOON:
            loses_work = entry.may_hold_unfinished_work or bool(entry.ignored_work or entry.set_aside)
            yield Forecast(entry.target, "purged", max(time, now), loses_work)
