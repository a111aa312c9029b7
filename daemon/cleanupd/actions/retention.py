"""Keeps trash entries from being purged too early, and warns if a parked one is lost in some other way."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cleanupd.ledger import journal
from cleanupd.model.entry import DirectoryEntry, Entry, TrimEntry
from cleanupd.model.repo import Repo
from cleanupd.model.report import Reason
from cleanupd.model.state import PARKED_KEY, remember_parked
from cleanupd.model.sweep import Facts
from cleanupd.policy.maintenance import actual_time, maintenance_item
from cleanupd.session import Session
from cleanupd.system.disk import is_gone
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
        if seen.belongs_to == parked.target and isinstance(entry := store.load(seen.path), TrimEntry):
            paths += store.amend(entry, renewed_at=session.now()).set_aside
    return paths


def _park(session: Session, entry: Entry, why: str) -> None:
    store.amend(entry, reason=str(Reason.PARKED), detail=why)
    item = replace(maintenance_item(entry, "purged"), outcome="kept", reason=str(Reason.PARKED), detail=why)
    journal.record(session.ledger, item, session.now())


def warn_of_lost_parked(session: Session, facts: Facts) -> None:
    """Warns once of each parked entry that is gone, though nobody undid or purged it."""
    known = remember_parked(session.memos, facts.entries)
    seen = {entry.path.name for entry in facts.entries}
    gone = {name: it for name, it in known.items() if name not in seen and is_gone(Path(it.path))}
    if not gone:
        return
    session.memos.put(PARKED_KEY, {name: it for name, it in known.items() if name not in gone})
    for name in sorted(gone.keys() - journal.entries_undone_or_purged(session.ledger)):
        lost = gone[name]
        has_files = lost.files and os.path.isdir(lost.files)
        hint = f" Its files that git did not have are in {lost.files}." if has_files else ""
        session.warnings.append(
            f"the parked work of {lost.target} is gone from {lost.repo}, as when a repo is deleted or cloned anew. If "
            f"the repo was only moved or unmounted, the work is still in it.{hint}"
        )
