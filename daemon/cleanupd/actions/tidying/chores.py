"""Compacts and purges trash entries, with the intent before and the result after."""

from collections.abc import Sequence
from dataclasses import replace

from cleanupd.actions import intents
from cleanupd.actions.tidying.compact import compact
from cleanupd.actions.tidying.purge import purge
from cleanupd.errors import STEP_FAILURES, StepError
from cleanupd.ledger import journal
from cleanupd.model.entry import DirectoryEntry, Entry, WorktreeEntry
from cleanupd.model.report import Item
from cleanupd.policy.plan import Chore, chore_item, failure
from cleanupd.policy.rules import describe_users
from cleanupd.session import Session
from cleanupd.system.parallel import batches, in_parallel
from cleanupd.system.processes import find_users
from cleanupd.trash import store


def do_chores(session: Session, sweep: int | None, entries: Sequence[Entry], chore: Chore) -> list[Item]:
    items: list[Item] = []
    for batch in batches(entries, 32):
        if session.should_stop:
            break
        session.setup.progress(f"Tidying the trash: {len(items)} of {len(entries)}")
        users = find_users(entry.tree for entry in batch if isinstance(entry, DirectoryEntry))
        free = []
        for entry in batch:
            if isinstance(entry, DirectoryEntry) and (late_writers := describe_users(users[entry.tree])):
                items.append(replace(chore_item(entry, chore), outcome="kept", reason="in-use", detail=late_writers))
            else:
                free.append(entry)
        begun = intents.begin_on(session, "purge" if chore == "purged" else "compact", free, sweep)
        # Purges delete refs, for which git takes one lock.
        results = (
            [finish_chore(session, i) for i in begun]
            if chore == "purged"
            else in_parallel(lambda i: finish_chore(session, i), begun)
        )
        _record(session, list(zip(begun, results, strict=True)))
        items += results
    return items


def is_half_purged(entry: Entry) -> bool:
    """Then its intent stays open for recovery, which could not know an entry that has lost its manifest."""
    try:
        saved = store.load(entry.path)
    except STEP_FAILURES:
        return False
    return saved.state == "purging" if saved else True


def _record(session: Session, results: Sequence[tuple[journal.Intent, Item]]) -> None:
    stuck = {intent.id for intent, item in results if item.outcome == "failed" and is_half_purged(intent.entry)}
    journal.finish(
        session.ledger, [(intent, item) for intent, item in results if intent.id not in stuck], session.now()
    )
    if stuck:
        with session.ledger.writing() as connection:
            journal.append(connection, [(i.sweep, item) for i, item in results if i.id in stuck], session.now())


def finish_chore(session: Session, intent: journal.Intent) -> Item:
    """Once begun, both chores only go forward, so recovery calls this too."""
    item = chore_item(intent.entry, "purged" if intent.verb == "purge" else "compacted")
    try:
        entry = store.load(intent.entry.path)
        if entry is None:
            store.discard(intent.entry)
            return replace(item, outcome="done", bytes=0)
        if entry.state in ("acting", "restoring"):
            raise StepError("it is on its way back to its place, so it is left whole")
        if intent.verb == "compact" and isinstance(entry, WorktreeEntry):
            return replace(item, outcome="done", bytes=compact(session.git, entry))
        return replace(item, outcome="done", bytes=purge(session.git, entry))
    except STEP_FAILURES as error:
        return failure(item, error)
