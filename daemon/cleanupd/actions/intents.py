"""Every action begins with its intent in the ledger."""

from collections.abc import Sequence
from typing import Any

from msgspec import structs

from cleanupd.ledger import journal
from cleanupd.ledger.journal import Intent, Verb
from cleanupd.model.entry import Entry, branch_of
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item
from cleanupd.session import Session
from cleanupd.system.platforms import current as platform
from cleanupd.trash import store


def draft_fields(session: Session, sweep: int, repo: Repo, item: Item) -> dict[str, Any]:
    """What every kind of entry has. `begin_new` gives it its number and its path."""
    about = {name: getattr(item, name) for name in ("repo", "target", "reason", "detail", "pr", "issue")}
    when = {"sweep": sweep, "time": session.now(), "uptime": platform.read_uptime()}
    return about | when | {"path": store.new_path(repo.git_dir, 0), "action": 0}


def begin_new(session: Session, verb: Verb, repo: Repo, drafts: Sequence[Entry]) -> list[Intent]:
    """Numbers the actions, above any in the trash in case the ledger was once lost."""
    first = max(journal.next_intent(session.ledger), store.highest_action(repo.git_dir) + 1)
    intents = []
    for number, draft in enumerate(drafts, first):
        entry = structs.replace(draft, action=number, path=store.new_path(repo.git_dir, number))
        intents.append(Intent(number, entry.sweep, verb, entry))
    journal.begin(session.ledger, intents, session.now())
    return intents


def unsettled_targets(session: Session, repo: Repo) -> set[str | None]:
    """No new action may begin on these: settling the old one later would pull the ground from under it."""
    intents = journal.unfinished_intents(session.ledger)
    entries = [intent.entry for intent in intents if intent.verb not in ("compact", "purge")]
    return {name for entry in entries if entry.git_dir == repo.git_dir for name in (entry.target, branch_of(entry))}


def begin_on(session: Session, verb: Verb, entries: Sequence[Entry], sweep: int | None = None) -> list[Intent]:
    """For an action on entries that are already in the trash."""
    first = journal.next_intent(session.ledger)
    intents = [Intent(number, sweep, verb, entry) for number, entry in enumerate(entries, first)]
    journal.begin(session.ledger, intents, session.now())
    return intents
