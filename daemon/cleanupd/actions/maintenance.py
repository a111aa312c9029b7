"""Compacts and purges trash entries, recording the intent before and the result after.

If compacting or purging fails part-way, its intent stays in the ledger, so each recovery tries it again.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cleanupd.actions.jobs import begin_on_entries
from cleanupd.actions.kinds.lookup import handler_for
from cleanupd.errors import ErrorBoundary, StepError
from cleanupd.git.blobs import Blobs
from cleanupd.git.objects import flush_new_objects
from cleanupd.ledger import journal
from cleanupd.model.entry import Entry
from cleanupd.model.report import Item, Reason
from cleanupd.observe.stuck_entries import note_stuck
from cleanupd.policy.maintenance import Maintenance, maintenance_item
from cleanupd.policy.plan import as_kept, with_set_aside
from cleanupd.policy.rules import describe_processes
from cleanupd.session import Session
from cleanupd.system.concurrency import batches, map_parallel, map_parallel_io
from cleanupd.system.processes import find_processes
from cleanupd.trash import store
from cleanupd.trash.snapshots import SnapshotStore

_BATCH_SIZE = 64


def run_maintenance(session: Session, sweep: int | None, entries: Sequence[Entry], task: Maintenance) -> list[Item]:
    """Compacts or purges entries of one repo. In a sweep, a failure is reported as `stuck`, which is only a warning."""
    items: list[Item] = []
    if entries and task == "compacted":
        flush_new_objects(entries[0].git_dir)
    for batch in batches(entries, _BATCH_SIZE):
        if session.should_stop:
            break
        session.setup.progress(f"Tidying the trash: {len(items)} of {len(entries)}")
        ready = []
        refusals = map_parallel(lambda entry: why_refused(session, entry, task), batch)
        for entry, processes, why in zip(batch, processes_in_entries(batch), refusals, strict=True):
            if why:
                items.append(_report_stuck(session, sweep, entry, why, task))
            elif processes:
                items.append(as_kept(maintenance_item(entry, task), Reason.IN_USE, processes))
            else:
                ready.append(entry)
        intents = begin_on_entries(session, "purge" if task == "purged" else "compact", ready, sweep)
        finish = partial(_finish_or_fail, session, Blobs(session.git, batch[0].git_dir))
        if task == "purged":  # not in parallel: purging deletes refs, and git has one lock for that
            results = [(intent, finish(intent)) for intent in intents]
        else:
            results = list(zip(intents, map_parallel_io(finish, intents), strict=True))
        done = [(intent, item) for intent, item in results if item.outcome == "done"]
        journal.finish(session.ledger, done, session.now())
        for intent, item in results:
            if item.outcome != "done":
                item = _report_stuck(session, sweep, intent.entry, item.detail, task)
            items.append(item)
    if entries and task == "purged":
        with ErrorBoundary(session.warnings.append):
            SnapshotStore(entries[0].git_dir).collect_garbage()
    return items


def why_refused(session: Session, entry: Entry, task: Maintenance) -> str | None:
    """Returns why an entry must not be compacted or purged now, if there is a reason."""
    with ErrorBoundary() as boundary:
        if task == "compacted":
            handler_for(entry).check_is_intact(session.git, entry)
        else:
            handler_for(entry).check_can_delete(entry)
    return boundary.error or None


def processes_in_entries(entries: Sequence[Entry]) -> list[str | None]:
    """Describes, for each entry, the processes that still use its files, or gives None if there are none."""
    scans = find_processes(entry.tree for entry in entries if entry.holds_files)
    return [describe_processes(scans.get(entry.tree)) for entry in entries]


def finish_maintenance(session: Session, blobs: Blobs, intent: journal.Intent) -> Item:
    """Compacts or purges an entry whose intent is recorded. Recovery calls this too, as neither is rolled back."""
    item = replace(maintenance_item(intent.entry, "purged" if intent.verb == "purge" else "compacted"), outcome="done")
    entry = store.load(intent.entry.path)
    if entry is None:
        store.drop_empty(intent.entry)
        return replace(item, bytes=0)
    if entry.state not in (intent.entry.state, "purging" if intent.verb == "purge" else "done"):
        raise StepError("another action on it has begun")
    if intent.verb == "purge":
        return replace(item, bytes=handler_for(entry).purge(session, entry).freed)
    entry, deletion = handler_for(entry).compact(session, blobs, entry)
    if undeleted := deletion.describe_undeleted():
        session.warnings.append(f"in the trash of {entry.target}, {undeleted}")
        item = replace(item, detail=f"{item.detail}; {undeleted}")
    return with_set_aside(replace(item, bytes=deletion.freed), entry.set_aside)


def _finish_or_fail(session: Session, blobs: Blobs, intent: journal.Intent) -> Item:
    with ErrorBoundary() as boundary:
        return finish_maintenance(session, blobs, intent)
    return intent.entry.item("failed", boundary.error)


def _report_stuck(session: Session, sweep: int | None, entry: Entry, why: str, task: Maintenance) -> Item:
    """Remembers why an entry is stuck, and returns its item: `kept` in a sweep, and `failed` in a trash command."""
    note_stuck(session, entry, why, warn=sweep is not None)
    if sweep is not None:
        return as_kept(maintenance_item(entry, task), Reason.STUCK, why)
    failed = replace(maintenance_item(entry, task), outcome="failed", detail=why)
    journal.record(session.ledger, failed, session.now())
    return failed
