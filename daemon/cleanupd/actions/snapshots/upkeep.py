"""Does a sweep's part in the safety net: it takes snapshots, saves vanished worktrees, and deletes old snapshots.

Nothing here fails a sweep. Each problem is a warning, and the next sweep tries again.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from cleanupd.actions.snapshots.take import NoRoom, take_snapshot
from cleanupd.errors import ErrorBoundary
from cleanupd.git.layout import is_checkout_of
from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.report import Reason
from cleanupd.model.state import RepoMarks
from cleanupd.observe.own_work import quick_fingerprint
from cleanupd.observe.repos import read_repos_offline
from cleanupd.observe.vanished import has_lost_work, is_in_trash, split_by_presence
from cleanupd.session import Session, lock_repo
from cleanupd.system.concurrency import map_parallel
from cleanupd.text import ago, shell_quote, to_iso
from cleanupd.trash.snapshots import Series, SnapshotStore
from cleanupd.trash.store import read_entries


def snapshot_changed(session: Session, repo: Repo, worktrees: Sequence[Worktree]) -> None:
    """Takes a snapshot of each of these worktrees that is still there and whose work has changed."""
    session.setup.progress(f"Taking snapshots in {repo.path.name}")

    def attempt(worktree: Worktree) -> None:
        if not session.should_stop and is_checkout_of(worktree.path, worktree.admin):
            with _warning(session, f"{worktree.path} has no new snapshot"):
                _snapshot_if_changed(session, repo, worktree)

    map_parallel(attempt, worktrees)


def _snapshot_if_changed(session: Session, repo: Repo, worktree: Worktree) -> None:
    series = SnapshotStore(repo.git_dir).series_of(worktree.admin.name, worktree.born_ns)
    memo = f"snapshot {repo.git_dir} {series.key}"
    newest = [record.id for record in series.records[-1:]]
    fingerprint = quick_fingerprint(session.git, repo, worktree, session.config.trash)
    if fingerprint and session.memos.get(memo, list[str]) == [fingerprint, *newest]:
        return
    try:
        taken = take_snapshot(session.git, session.config, repo, worktree, session.now())
    except NoRoom as error:
        session.warnings.append(f"snapshots in {repo.path} are skipped, as {error}.")  # the same text for each worktree
        return
    causes = sorted(taken.snapshot.omissions) if taken.snapshot else []
    warned_of = session.memos.get(f"{memo} warned", list[str]) or []
    if causes != warned_of:
        session.warnings += taken.warnings if set(causes) - set(warned_of) else []
        session.memos.put(f"{memo} warned", causes)
    if fingerprint and not taken.hides_changes:
        session.memos.put(memo, [fingerprint, *([taken.snapshot.id] if taken.snapshot else [])])


def look_after_snapshots(session: Session, sweep: int, repo: Repo, marks: RepoMarks) -> None:
    """Deals with the snapshots of worktrees that are gone, and deletes all snapshots that have expired."""
    store = SnapshotStore(repo.git_dir)
    with _warning(session, f"old snapshots in {repo.path} have to stay"):
        present, gone = split_by_presence(repo, store.all_series())
        for series in present:
            series.reopen()
        if unsettled := [series for series in gone if series.closed_at is None]:
            with lock_repo(session, repo.git_dir):
                _settle_all(session, sweep, repo, marks, unsettled)
        for series in store.all_series():
            store.expire(series, repo.settings.snapshots.keep, session.now())
        store.collect_garbage()


def _settle_all(session: Session, sweep: int, old: Repo, marks: RepoMarks, unsettled: Sequence[Series]) -> None:
    """Closes each series, once any work that only its newest snapshot has is in the trash."""
    repos, _ = read_repos_offline(session.git, [old], session.config)  # the sweep has deleted branches since
    entries = read_entries(old.git_dir, [])
    unmounted = [mark.target for mark in marks.filesystems if not os.path.ismount(mark.target)]
    for series in unsettled if repos else ():
        with _warning(session, f"the last snapshot of a worktree of {old.path} is not in the trash yet"):
            snapshot = series.records[-1].read() if series.records else None
            if session.should_stop or (snapshot and any(map(Path(snapshot.target).is_relative_to, unmounted))):
                continue
            if snapshot and not is_in_trash(snapshot, entries) and has_lost_work(session, repos[0], snapshot):
                from cleanupd.actions.kinds.vanished import make_entry

                make_entry(session, sweep, repos[0], snapshot, Reason.VANISHED)
                retention, now = session.config.trash.retention, session.now()
                until = "" if retention == float("inf") else f", until {to_iso(now + retention)[:10]}"
                session.warnings.append(
                    f"{snapshot.target} has vanished, with work that is nowhere else. Its last snapshot was taken "
                    f"{ago(snapshot.time, now)}. `cleanupd undo {shell_quote(snapshot.target)}` brings it back{until}."
                )
            series.close(session.now())


def _warning(session: Session, consequence: str) -> ErrorBoundary:
    return ErrorBoundary(lambda error: session.warnings.append(f"{consequence}: {error}"))
