"""Compacts and purges trash entries, with the intent before and the result after.

A chore that fails part-way keeps its intent, and so is tried again by each recovery.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cleanupd.actions import intents
from cleanupd.actions.stuck import note_stuck
from cleanupd.actions.tidying.compact import compact
from cleanupd.actions.tidying.purge import purge
from cleanupd.errors import StepError, describe
from cleanupd.git.blobs import Blobs
from cleanupd.git.objects import flush_new_objects
from cleanupd.ledger import journal
from cleanupd.model.entry import DirectoryEntry, Entry, WorktreeEntry
from cleanupd.model.report import Item, Reason
from cleanupd.observe.entries import check_can_be_deleted, check_is_sound
from cleanupd.policy.chores import Chore, chore_item, with_set_aside
from cleanupd.policy.plan import failure, kept_for
from cleanupd.policy.rules import describe_processes
from cleanupd.session import Session
from cleanupd.system.parallel import batches, map_parallel, map_parallel_io
from cleanupd.system.processes import find_processes
from cleanupd.trash import store

_AT_ONCE = 64


def do_chores(session: Session, sweep: int | None, entries: Sequence[Entry], chore: Chore) -> list[Item]:
    """For entries of one repo. In a sweep, one that fails is `stuck`, which is a warning and no error."""
    items: list[Item] = []
    if entries and chore == "compacted":
        flush_new_objects(entries[0].git_dir)
    for batch in batches(entries, _AT_ONCE):
        if session.should_stop:
            break
        session.setup.progress(f"Tidying the trash: {len(items)} of {len(entries)}")
        free = []
        refusals = map_parallel(lambda entry: refusal(session, entry, chore), batch)
        for entry, users, why in zip(batch, late_writers(batch), refusals, strict=True):
            if why:
                items.append(_left_stuck(session, sweep, entry, why, chore))
            elif users:
                items.append(kept_for(chore_item(entry, chore), Reason.IN_USE, users))
            else:
                free.append(entry)
        begun = intents.begin_on(session, "purge" if chore == "purged" else "compact", free, sweep)
        finish = partial(finish_chore, session, Blobs(session.git, batch[0].git_dir))
        if chore == "purged":  # which deletes refs, for which git takes one lock
            results = [(intent, finish(intent)) for intent in begun]
        else:
            results = list(zip(begun, map_parallel_io(finish, begun), strict=True))
        journal.finish(session.ledger, [(it, item) for it, item in results if item.outcome == "done"], session.now())
        for intent, item in results:
            if item.outcome != "done":
                item = _left_stuck(session, sweep, intent.entry, item.detail, chore)
            items.append(item)
    return items


def refusal(session: Session, entry: Entry, chore: Chore) -> str | None:
    try:
        if chore == "compacted":
            check_is_sound(session.git, entry)
        else:
            check_can_be_deleted(entry)
    except Exception as error:
        return describe(error)
    return None


def late_writers(entries: Sequence[Entry]) -> list[str | None]:
    """For each entry, the processes that are still at work in it."""
    users = find_processes(entry.tree for entry in entries if isinstance(entry, DirectoryEntry) and entry.holds_files)
    return [
        describe_processes(users.get(entry.tree)) if isinstance(entry, DirectoryEntry) else None for entry in entries
    ]


def finish_chore(session: Session, blobs: Blobs, intent: journal.Intent) -> Item:
    """Once begun, both chores only go forward, so recovery calls this too."""
    item = replace(chore_item(intent.entry, "purged" if intent.verb == "purge" else "compacted"), outcome="done")
    try:
        entry = store.load(intent.entry.path)
        if entry is None:
            store.drop_empty(intent.entry)
            return replace(item, bytes=0)
        if entry.state not in (intent.entry.state, "purging" if intent.verb == "purge" else "done"):
            raise StepError("another action on it has begun")
        if intent.verb == "purge":
            _warn_if_out_of_reach(session, entry)
            return replace(item, bytes=purge(session.git, entry).freed)
        assert isinstance(entry, WorktreeEntry)
        entry, deletion = compact(session.git, blobs, entry)
    except Exception as error:
        return failure(item, error)
    if left := deletion.describe_rest():
        session.warnings.append(f"in the trash of {entry.target}, {left}")
        item = replace(item, detail=f"{item.detail}; {left}")
    return with_set_aside(replace(item, bytes=deletion.freed), entry.set_aside)


def _warn_if_out_of_reach(session: Session, entry: Entry) -> None:
    if (
        isinstance(entry, DirectoryEntry)
        and entry.aside
        and entry.state == "done"
        and not os.path.lexists(entry.fallback_trash)
    ):
        session.warnings.append(f"{entry.fallback_trash} is out of reach. If it is only unmounted, delete it yourself.")


def _left_stuck(session: Session, sweep: int | None, entry: Entry, why: str, chore: Chore) -> Item:
    note_stuck(session, entry, why, warn=sweep is not None)
    if sweep is not None:
        return kept_for(chore_item(entry, chore), Reason.STUCK, why)
    failed = replace(chore_item(entry, chore), outcome="failed", detail=why)
    journal.record(session.ledger, failed, session.now())
    return failed
