"""Every action begins with its intent in the ledger."""

from collections.abc import Sequence
from typing import Any

from cleanupd.ledger import journal
from cleanupd.ledger.journal import Intent, Verb
from cleanupd.model.manifest import Entry, Manifest
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item
from cleanupd.session import Session
from cleanupd.trash import store


def draft(session: Session, sweep: int, item: Item, **details: Any) -> Manifest:
    assert item.kind != "trash"
    return Manifest(
        action=0,
        sweep=sweep,
        time=session.now(),
        repo=item.repo,
        kind=item.kind,
        target=item.target,
        reason=item.reason,
        detail=item.detail,
        pr=item.pr,
        issue=item.issue,
        **details,
    )


def begin_new(session: Session, verb: Verb, repo: Repo, drafts: Sequence[Manifest]) -> list[Intent]:
    """Numbers the actions, above any in the trash in case the ledger was once lost.

    One whose target has an unfinished action is left out: settling that one later would pull the ground from under it.
    """
    unsettled = _unsettled_targets(session, repo)
    drafts = [manifest for manifest in drafts if manifest.target not in unsettled]
    first = max(journal.next_intent(session.ledger), store.highest_action(repo.git_dir) + 1)
    for number, manifest in enumerate(drafts, first):
        manifest.action = number
    intents = [Intent(m.action, m.sweep, verb, store.new_entry(repo.git_dir, m)) for m in drafts]
    journal.begin(session.ledger, intents, session.now())
    return intents


def _unsettled_targets(session: Session, repo: Repo) -> set[str]:
    entries = [intent.entry for intent in journal.unfinished_intents(session.ledger) if intent.verb != "purge"]
    manifests = [entry.manifest for entry in entries if entry.git_dir == repo.git_dir]
    return {manifest.target for manifest in manifests} | {m.branch.name for m in manifests if m.branch}


def begin_on(session: Session, verb: Verb, entries: Sequence[Entry], sweep: int | None = None) -> list[Intent]:
    """For an action on entries that are already in the trash."""
    first = journal.next_intent(session.ledger)
    intents = [Intent(number, sweep, verb, entry) for number, entry in enumerate(entries, first)]
    journal.begin(session.ledger, intents, session.now())
    return intents
