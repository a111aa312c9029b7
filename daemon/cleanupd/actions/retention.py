"""Keeps trash entries from being purged too early."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from cleanupd.ledger import journal
from cleanupd.model.entry import DirectoryEntry, Entry, TrimEntry
from cleanupd.model.repo import Repo
from cleanupd.model.report import Reason
from cleanupd.model.sweep import Facts
from cleanupd.policy.maintenance import actual_time, maintenance_item
from cleanupd.session import Session
from cleanupd.trash import store
from cleanupd.trash.directories import guard_fallback_trash


def protect_entries(session: Session, repo: Repo, facts: Facts) -> None:
    """Keeps a repo's finished entries from an early purge, and a fallback trash inside a checkout from `git clean`.

    It corrects times from a wrong clock, and parks entries that turn out to hold the only copy of some work. An entry
    with ignored work that no report has named to the user begins its retention anew.
    """
    for seen in (entry for entry in facts.entries if entry.git_dir == repo.git_dir and entry.state == "done"):
        time = actual_time(seen, facts.now, facts.uptime)
        with suppress(OSError):  # such as a full disk. Nothing is purged meanwhile, and the next sweep tries again.
            if isinstance(seen, DirectoryEntry) and seen.aside:
                guard_fallback_trash(seen)
            if time != (seen.corrected_time or seen.time) and (entry := store.load(seen.path)):
                store.amend(entry, corrected_time=time)
            if seen.path in facts.unreported_work and (entry := store.load(seen.path)):
                store.amend(entry, ignored_work=facts.unreported_work[entry.path], renewed_at=facts.now)
            if seen.path in facts.to_park and (entry := store.load(seen.path)):
                _park(session, entry, facts.to_park[entry.path])


def renew_set_aside(session: Session, parked: Entry, others: Iterable[Entry]) -> list[str]:
    """Restarts the retention of the files that trims set aside from a parked worktree, and returns their paths.

    The files were kept only because the worktree was parked, so the first sweep after its undo would purge them.
    """
    paths: list[str] = []
    for seen in others:
        if seen.target == parked.target and isinstance(entry := store.load(seen.path), TrimEntry):
            paths += store.amend(entry, renewed_at=session.now()).set_aside
    return paths


def _park(session: Session, entry: Entry, why: str) -> None:
    store.amend(entry, reason=str(Reason.PARKED), detail=why)
    item = replace(maintenance_item(entry, "purged"), outcome="kept", reason=str(Reason.PARKED), detail=why)
    journal.record(session.ledger, item, session.now())
