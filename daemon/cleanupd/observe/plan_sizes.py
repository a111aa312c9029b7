"""Measures the bytes that a plan would move or free. A real sweep skips this, and counts as it moves and deletes."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from cleanupd.errors import CleanupdError
from cleanupd.git.blobs import Blobs
from cleanupd.model.entry import WorktreeEntry
from cleanupd.model.facts import Candidate
from cleanupd.model.report import Item
from cleanupd.observe.compactable import find_compactable, with_caches_searched
from cleanupd.observe.hand_edits import find_hand_edits
from cleanupd.policy.maintenance import DueMaintenance
from cleanupd.policy.plan import Decision, Plan, with_ignored_work, with_set_aside
from cleanupd.session import Session
from cleanupd.system.disk import DeletionForecast, disk_of, measure
from cleanupd.trash.store import entry_directories


def with_sizes(session: Session, plan: Plan) -> Plan:
    """Returns the plan with sizes, and without the trims that are not needed once `min_free` is reached."""
    session.setup.progress("Measuring")
    forecast = DeletionForecast()
    tasks = tuple(_sized_maintenance(session, forecast, due) for due in plan.tasks)
    removals = tuple(_sized_removal(session, decision) for decision in plan.removals)
    freed_by_device = Counter[int]()

    def count_freed(path_on_disk: Path, item: Item) -> None:
        if item.bytes and (disk := disk_of(path_on_disk)):
            freed_by_device[disk.device] += item.bytes

    for due in tasks:
        count_freed(due.entry.bulk_location, due.item)
    for removal in removals:  # on a full disk, a removed worktree is compacted at once
        count_freed(Path(removal.item.target), removal.item)
    trims = []
    for trim in sorted(plan.trims, key=lambda trim: trim.for_low_disk):
        tree = Path(trim.subject.target)
        caches = trim.subject.inspected.caches
        if trim.for_low_disk and (disk := disk_of(tree)) and disk.free + freed_by_device[disk.device] >= trim.min_free:
            continue
        if trim.goes and caches:
            item = replace(trim.item, bytes=forecast.freed_by(tree / it for it in caches.paths))
            with suppress(OSError):  # a running build is changing the files
                item = with_set_aside(item, find_hand_edits({path: tree / path for path in caches.paths}))
            trim = structs.replace(trim, item=item)
            count_freed(tree, trim.item)
        trims.append(trim)
    return structs.replace(plan, tasks=tasks, removals=removals, trims=tuple(trims))


def _sized_maintenance(session: Session, forecast: DeletionForecast, due: DueMaintenance) -> DueMaintenance:
    if not (due.task == "compacted" and isinstance(due.entry, WorktreeEntry)):
        return structs.replace(due, item=replace(due.item, bytes=forecast.freed_by(entry_directories(due.entry))))
    with suppress(CleanupdError, OSError):  # the entry is stuck, which a real sweep reports
        entry = with_caches_searched(due.entry)
        compactable = find_compactable(session.git, Blobs(session.git, entry.git_dir), entry)
        paths = (*compactable.caches, *compactable.files, *compactable.large_files)
        freed = forecast.freed_by(due.entry.tree / path for path in paths)
        return structs.replace(due, item=with_set_aside(replace(due.item, bytes=freed), entry.set_aside))
    return due


def _sized_removal(session: Session, decision: Decision[Candidate]) -> Decision[Candidate]:
    worktree = decision.subject.worktree
    if not (decision.goes and worktree):
        return decision
    item = with_ignored_work(decision.item, decision.subject, session.now(), session.config.trash)
    usage = measure(worktree.path, also_deleted=[worktree.admin])
    return structs.replace(decision, item=replace(item, bytes=usage.bytes))
