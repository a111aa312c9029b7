"""Compacts and purges trash entries, with the intent before and the result after."""

from collections.abc import Sequence
from dataclasses import replace

from cleanupd.actions import intents
from cleanupd.actions.compact import compact
from cleanupd.actions.purge import purge
from cleanupd.errors import STEP_FAILURES, describe
from cleanupd.ledger import journal
from cleanupd.model.manifest import Entry
from cleanupd.model.report import Item
from cleanupd.policy.plan import Chore, chore_item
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
        users = find_users(entry.tree for entry in batch if entry.manifest.mode is not None)
        free = []
        for entry in batch:
            if late_writers := describe_users(users.get(entry.tree)):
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
        journal.finish(session.ledger, list(zip(begun, results, strict=True)), session.now())
        items += results
    return items


def finish_chore(session: Session, intent: journal.Intent) -> Item:
    """Both chores only go forward, so recovery calls this too."""
    item = chore_item(intent.entry, "purged" if intent.verb == "purge" else "compacted")
    try:
        entry = store.load(intent.entry.path)
        if entry is None:
            store.discard(intent.entry)
            return replace(item, outcome="done", bytes=0)
        return replace(item, outcome="done", bytes=(purge if intent.verb == "purge" else compact)(session.git, entry))
    except STEP_FAILURES as error:
        return replace(item, outcome="failed", detail=describe(error))
