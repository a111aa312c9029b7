"""Keeps trash entries from going too early, and notices when parked ones have gone behind cleanupd's back."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cleanupd.ledger import journal
from cleanupd.model.entry import DirectoryEntry, Entry, TrimEntry
from cleanupd.model.repo import Repo
from cleanupd.model.report import Reason
from cleanupd.model.sweep import Facts
from cleanupd.policy.chores import chore_item, true_time
from cleanupd.session import Session
from cleanupd.system.disk import is_gone
from cleanupd.trash import store
from cleanupd.trash.directories import guard_fallback_trash

_PARKED_MEMO = "parked entries"


class _Parked(NamedTuple):
    path: str
    repo: str
    target: str
    files: str | None  # where they lie, if that is outside the repo


def protect_entries(session: Session, repo: Repo, facts: Facts) -> None:
    """Parks a repo's entries that failed their last check, corrects wrong times, and guards those beside a worktree."""
    for seen in (entry for entry in facts.entries if entry.git_dir == repo.git_dir and entry.state == "done"):
        time = true_time(seen, facts.now, facts.uptime)
        with suppress(OSError):  # as on a full disk. Nothing is purged meanwhile, and the next sweep tries again.
            if isinstance(seen, DirectoryEntry) and seen.aside:
                guard_fallback_trash(seen)
            if time != (seen.corrected_time or seen.time) and (entry := store.load(seen.path)):
                store.amend(entry, corrected_time=time)
            if seen.path in facts.unannounced and (entry := store.load(seen.path)):
                store.amend(entry, ignored_work=facts.unannounced[entry.path], renewed_at=facts.now)
            if seen.path in facts.to_park and (entry := store.load(seen.path)):
                _park(session, entry, facts.to_park[entry.path])


def _park(session: Session, entry: Entry, why: str) -> None:
    store.amend(entry, reason=str(Reason.PARKED), detail=why)
    item = replace(chore_item(entry, "purged"), outcome="kept", reason=str(Reason.PARKED), detail=why)
    journal.record(session.ledger, item, session.now())


def renew_set_aside(session: Session, parked: Entry, others: Iterable[Entry]) -> list[str]:
    """Starts the retention anew for what trims set aside from a parked worktree, and returns those files.

    They were kept only because it was parked, and would go at the first sweep after its undo.
    """
    paths: list[str] = []
    for seen in others:
        if seen.target == parked.target and isinstance(entry := store.load(seen.path), TrimEntry):
            paths += store.amend(entry, renewed_at=session.now()).set_aside
    return paths


def remember_parked(session: Session, entries: Iterable[Entry]) -> None:
    """Notes the parked ones outside their repo, which is all that is left of them if the repo is deleted."""
    if parked := [entry for entry in entries if entry.is_parked]:
        known = _known_parked(session)
        for entry in parked:
            files = str(entry.tree) if entry.is_outside_repo else None
            known[entry.path.name] = _Parked(str(entry.path), entry.repo, entry.target, files)
        session.memos.put(_PARKED_MEMO, known)


def warn_of_lost_parked(session: Session, facts: Facts) -> None:
    """Warns once of each parked entry that is gone, though nobody undid or purged it."""
    remember_parked(session, facts.entries)
    known = _known_parked(session)
    seen = {entry.path.name for entry in facts.entries}
    gone = {name: it for name, it in known.items() if name not in seen and is_gone(Path(it.path))}
    if not gone:
        return
    session.memos.put(_PARKED_MEMO, {name: it for name, it in known.items() if name not in gone})
    for name in sorted(gone.keys() - journal.entries_undone_or_purged(session.ledger)):
        lost = gone[name]
        rest = (
            f" Its files that git did not have are in {lost.files}." if lost.files and os.path.isdir(lost.files) else ""
        )
        session.warnings.append(
            f"the parked work of {lost.target} is gone from {lost.repo}, as when a repo is deleted or cloned anew. If "
            f"the repo was only moved or unmounted, the work is still in it.{rest}"
        )


def _known_parked(session: Session) -> dict[str, _Parked]:
    return session.memos.get(_PARKED_MEMO, dict[str, _Parked]) or {}
