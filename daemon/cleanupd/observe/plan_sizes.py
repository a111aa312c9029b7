"""Measures the bytes that a plan would move or free. A real sweep skips this, and counts as it moves and deletes."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from cleanupd.errors import CleanupdError
from cleanupd.git.blobs import Blobs
from cleanupd.git.objects import has_alternates
from cleanupd.model.entry import WorktreeEntry
from cleanupd.model.facts import Candidate
from cleanupd.model.report import Item
from cleanupd.observe.compactable import find_compactable, with_caches_searched
from cleanupd.observe.hand_edits import find_hand_edits
from cleanupd.policy.maintenance import DueMaintenance
from cleanupd.policy.plan import Decision, Plan, with_ignored_work, with_set_aside
from cleanupd.policy.trims import OutputTrim, Trim
from cleanupd.session import Session
from cleanupd.system.filesystems import disk_of
from cleanupd.system.usage import DeletionForecast, measure
from cleanupd.trash.store import entry_directories


def with_sizes(session: Session, plan: Plan) -> Plan:
    """Returns the plan with sizes, and without the trims that are not needed once `min_free` is reached."""
    session.setup.progress("Measuring")
    forecast = DeletionForecast()
    tasks = tuple(sized_maintenance(session, forecast, due) for due in plan.tasks)
    removals = tuple(sized_removal(session, decision) for decision in plan.removals)
    freed_by_device = Counter[int]()

    def count_freed(path_on_disk: Path, item: Item) -> None:
        if item.bytes and (disk := disk_of(path_on_disk)):
            freed_by_device[disk.device] += item.bytes

    for due in tasks:
        count_freed(due.entry.bulk_location, due.item)
    for removal in removals:  # on a full disk, a removed worktree is compacted at once
        count_freed(Path(removal.item.target), removal.item)
    outputs = tuple(sized_output(forecast, trim) for trim in plan.outputs)
    for output in outputs:
        count_freed(output.subject.path, output.item)
    trims = []
    for trim in sorted(plan.trims, key=lambda trim: trim.for_low_disk):
        tree = Path(trim.subject.target)
        if trim.for_low_disk and (disk := disk_of(tree)) and disk.free + freed_by_device[disk.device] >= trim.min_free:
            continue
        trims.append(sized_trim(forecast, trim))
        count_freed(tree, trims[-1].item)
    return structs.replace(plan, tasks=tasks, removals=removals, trims=tuple(trims), outputs=outputs)


def sized_trim(forecast: DeletionForecast, trim: Trim) -> Trim:
    caches = trim.subject.inspected.caches
    if not (trim.goes and caches):
        return trim
    return structs.replace(trim, item=_with_caches(forecast, trim.item, Path(trim.subject.target), caches.paths))


def sized_output(forecast: DeletionForecast, trim: OutputTrim) -> OutputTrim:
    contents = trim.subject.contents
    if not (trim.goes and contents):
        return trim
    return structs.replace(trim, item=_with_caches(forecast, trim.item, trim.subject.path.parent, contents.parts))


def _with_caches(forecast: DeletionForecast, item: Item, top: Path, caches: Sequence[str]) -> Item:
    """Adds the size of the caches below `top` to an item, and the files that would be set aside from them."""
    item = replace(item, bytes=forecast.freed_by(top / path for path in caches))
    with suppress(OSError):  # a running build is changing the files
        return with_set_aside(item, find_hand_edits({path: top / path for path in caches}))
    return item


def sized_maintenance(session: Session, forecast: DeletionForecast, due: DueMaintenance) -> DueMaintenance:
    if not (due.task == "compacted" and isinstance(due.entry, WorktreeEntry)):
        return structs.replace(due, item=replace(due.item, bytes=forecast.freed_by(entry_directories(due.entry))))
    with suppress(CleanupdError, OSError):  # the entry is stuck, which a real sweep reports
        entry = with_caches_searched(due.entry)
        compactable = find_compactable(session.git, Blobs(session.git, entry.git_dir), entry)
        paths = (*compactable.caches, *compactable.files, *compactable.large_files)
        freed = forecast.freed_by(due.entry.tree / path for path in paths)
        return structs.replace(due, item=with_set_aside(replace(due.item, bytes=freed), entry.set_aside))
    return due


def sized_removal(session: Session, decision: Decision[Candidate]) -> Decision[Candidate]:
    worktree = decision.subject.worktree
    if not (decision.goes and worktree):
        return decision
    item = with_ignored_work(decision.item, decision.subject, session.now(), session.config.trash)
    usage = measure(worktree.path, also_deleted=[worktree.admin])
    return structs.replace(decision, item=replace(item, bytes=usage.bytes))


def freed_once_compacted(session: Session, forecast: DeletionForecast, clean: Candidate) -> int:
    """Forecasts what compacting frees once a clean worktree is removed: its caches, and the files that git has."""
    if clean.tip is None or clean.inspected.caches is None:
        return 0
    in_git = () if has_alternates(clean.repo.git_dir) else Blobs(session.git, clean.repo.git_dir).of(clean.tip)
    return forecast.freed_by(Path(clean.target, path) for path in (*clean.inspected.caches.paths, *in_git))
