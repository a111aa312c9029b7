"""Restores snapshots: any one of them for `snapshot restore`, and the newest of a vanished worktree for `undo`.

Both make a trash entry of the snapshot, which the ordinary undo then puts in place.
"""

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from cleanupd.actions.kinds.vanished import make_entry, write_files
from cleanupd.actions.maintenance import run_maintenance
from cleanupd.actions.recover import recover
from cleanupd.actions.undo import undo
from cleanupd.errors import CleanupdError, ErrorBoundary, StepError, UsageError
from cleanupd.git.layout import is_git_dir
from cleanupd.git.objects import has_history, scratch_objects
from cleanupd.git.worktrees import admin_of
from cleanupd.model.repo import Repo, RepoLocation
from cleanupd.model.report import Reason
from cleanupd.model.snapshot import Snapshot
from cleanupd.observe.locate import RepoFinder, all_entries, locate_all_repos
from cleanupd.observe.repos import read_repos_offline
from cleanupd.observe.targets import best_matches, resolve_entry
from cleanupd.observe.vanished import is_in_trash, split_by_presence
from cleanupd.operations.snapshots import list_snapshots
from cleanupd.paths import new_path
from cleanupd.session import Session, lock_repo
from cleanupd.trash import store
from cleanupd.trash.snapshots import Series, SnapshotStore


def restore_snapshot(session: Session, snapshot_id: str, to: str, repos: Sequence[str]) -> Path:
    """Makes a new detached worktree of a snapshot, and returns its path. It never overwrites."""
    listed = list_snapshots(locate_all_repos(session.config, session.ledger, repos), None, session.warnings)
    chosen = next((it for it in listed if it.snapshot.id == snapshot_id), None)
    if chosen is None:
        raise UsageError(f"there is no snapshot {snapshot_id}. `cleanupd snapshot list` shows those that are left.")
    path = Path(new_path(to))
    git_dir = chosen.location.git_dir
    if os.path.lexists(path) or admin_of(git_dir, path):
        raise CleanupdError(f"{path} is taken, and is never overwritten. Choose another path.")
    is_beside_original = path.parent == Path(chosen.target).parent  # a bare repo may have its worktrees inside it
    if any(map(is_git_dir, path.parents)) and not is_beside_original:
        raise CleanupdError(f"{path} is among git's or cleanupd's own files. Choose another path.")

    recover(session, [git_dir])
    repo = _read_repo(session, chosen.location)
    with lock_repo(session, git_dir):
        if _has_its_history(session, repo, chosen.snapshot):
            _restore_as_worktree(session, repo, _as_new_worktree(chosen.snapshot, path))
        else:
            _restore_files_only(repo, chosen.snapshot, path)
            session.warnings.append(f"git has no commit to build on, so {path} has only the snapshot's own files.")
    return path


def _as_new_worktree(snapshot: Snapshot, path: Path) -> Snapshot:
    """Drops what ties a snapshot to its own checkout, which may still exist: its branch and any paused rebase."""
    identity = {"target": str(path), "admin_name": f"snapshot-{snapshot.id}", "born_ns": time.time_ns()}
    return structs.replace(snapshot, **identity, branch=None, git=structs.replace(snapshot.git, state_files={}))


def _has_its_history(session: Session, repo: Repo, snapshot: Snapshot) -> bool:
    if snapshot.tip is None:
        return False
    objects = (repo.git_dir / "objects", SnapshotStore(repo.git_dir).objects.directory)
    with scratch_objects(session.git, *objects) as (reader, _):
        return has_history(reader, repo.git_dir, [snapshot.tip])


def _restore_as_worktree(session: Session, repo: Repo, snapshot: Snapshot) -> None:
    entry = make_entry(session, None, repo, snapshot, Reason.SNAPSHOT)
    try:
        undo(session, entry)
    except StepError:
        if (left := store.load(entry.path)) and left.state == "done":
            run_maintenance(session, None, [left], "purged")
        raise


def _restore_files_only(repo: Repo, snapshot: Snapshot, path: Path) -> None:
    snapshots = SnapshotStore(repo.git_dir)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_files(snapshots, snapshots.files_of(snapshot), path)


def bring_to_trash(session: Session, finder: RepoFinder, name: str) -> None:
    """Makes a trash entry of the last snapshot of a vanished worktree of this name, if the trash has nothing newer."""
    vanished: list[tuple[Repo, Series, Snapshot]] = []
    for location in finder:
        if all_series := SnapshotStore(location.git_dir).all_series():
            with ErrorBoundary(session.warnings.append):
                repo = _read_repo(session, location)
                vanished += _vanished_in(session, repo, all_series)
    matches = best_matches(name, vanished, lambda it: ((it[2].target,), it[2].branch))
    entry = resolve_entry(name, all_entries(finder, [], session.trash)) if matches else None
    if entry and entry.holds_files:  # the name may have been used more than once
        matches = [it for it in matches if it[2].time > entry.time]

    newest = {it[2].target: it for it in sorted(matches, key=lambda it: it[2].time)}
    if len(newest) > 1:
        raise UsageError(f"{name} could mean {' or '.join(newest)}. Give its path, or the repo with --repo.")
    for repo, series, snapshot in newest.values():
        with lock_repo(session, repo.git_dir):
            make_entry(session, None, repo, snapshot, Reason.VANISHED)
            series.close(session.now())


def _vanished_in(session: Session, repo: Repo, all_series: list[Series]) -> Iterator[tuple[Repo, Series, Snapshot]]:
    entries = session.trash.entries(repo.git_dir, [])
    for series in split_by_presence(repo, all_series)[1]:
        with ErrorBoundary(session.warnings.append):
            if series.records and not is_in_trash(snapshot := series.records[-1].read(), entries):
                yield repo, series, snapshot


def _read_repo(session: Session, location: RepoLocation) -> Repo:
    repos, problems = read_repos_offline(session.git, [location], session.config)
    if not repos:
        raise StepError(problems[0])
    return repos[0]
