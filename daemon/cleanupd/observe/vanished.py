"""Finds the snapshots whose worktree is gone, and tells whether they have work that is nowhere else."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cleanupd.git.blobs import read_sizes
from cleanupd.git.files import file_matches_blob
from cleanupd.git.objects import has_commits_not_in, objects_not_in, read_parents
from cleanupd.git.worktrees import admin_directories, born_at
from cleanupd.model.entry import Entry, VanishedEntry, WorktreeEntry
from cleanupd.model.questions import Landing
from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.snapshot import SavedFile, Snapshot
from cleanupd.model.state import merged_key
from cleanupd.observe.contents import is_dispensable
from cleanupd.observe.orphans import find_moved_worktrees
from cleanupd.session import Session
from cleanupd.system.disk import is_gone
from cleanupd.trash.snapshots import Series, SnapshotStore, series_key


def split_by_presence(repo: Repo, all_series: Iterable[Series]) -> tuple[list[Series], list[Series]]:
    """Returns the series whose checkout still exists, if only at a place nearby, and those whose checkout is gone.

    It reads the disk afresh, as a worktree may have been added and snapshotted since the repo was read.
    """
    admins = admin_directories(repo.git_dir)
    missing = {admin for tree, admin in admins.items() if is_gone(tree / ".git")}
    present = {*admins.values()} - (missing - find_moved_worktrees(repo) if missing else set())
    keys = {series_key("", 0), *(series_key(admin.name, born_at(admin) or 0) for admin in present)}
    parts: tuple[list[Series], list[Series]] = [], []
    for series in all_series:
        parts[series.path.name not in keys].append(series)
    return parts


def is_in_trash(snapshot: Snapshot, entries: Iterable[Entry]) -> bool:
    """Tells whether an entry has the files of the snapshot's worktree, as of that snapshot or later."""
    return any(_has_files_of(entry, snapshot) for entry in entries)


def _has_files_of(entry: Entry, snapshot: Snapshot) -> bool:
    if not (isinstance(entry, WorktreeEntry) and entry.holds_files):
        return False
    if isinstance(entry, VanishedEntry) and (entry.snapshot != snapshot.id or entry.state == "acting"):
        return False
    return (entry.admin_name, entry.born_ns) == (snapshot.admin_name, snapshot.born_ns)


def has_lost_work(session: Session, repo: Repo, snapshot: Snapshot) -> bool:
    """Tells whether the snapshot has a file, a staged version or a commit that no checkout and no branch has."""
    store = SnapshotStore(repo.git_dir)
    checkouts = [it for it in repo.checkouts if not is_gone(it.path / ".git")]
    kept = {*repo.refs.values(), *(it.tip for it in checkouts if it.tip)}
    if snapshot.tip and snapshot.commit_objects and not _commits_are_safe(session, repo, snapshot, kept):
        return True

    trees = [Path(snapshot.target), *(it.path for it in checkouts)]
    blobs = {name for name, kind in store.read_object_list(snapshot.index_objects).items() if kind == "blob"}
    on_disk = set()
    for path, file in store.files_of(snapshot).items():
        if not (file.size and stat.S_ISREG(file.mode)):  # as for ignored work, symlinks and empty files do not count
            continue
        if not is_dispensable(trees[0], path, repo.settings, session.config.trash.caches):
            blobs.add(file.blob)
            on_disk.update([file.blob] if any(_is_copy(tree / path, file) for tree in trees) else [])
    if not (blobs := blobs - on_disk):
        return False
    git = session.git.at(repo.git_dir)
    if read_sizes(git, blobs).keys() != blobs:
        return True
    added_since = objects_not_in(git, repo.git_dir, (*kept, "refs/stash"), snapshot.heads[:1])
    return not blobs <= {line.partition(" ")[0] for line in added_since.split("\n")}


def _commits_are_safe(session: Session, repo: Repo, snapshot: Snapshot, kept: Iterable[str]) -> bool:
    """Tells whether a branch or checkout still has the snapshot's tip, or its changes were merged."""
    from cleanupd.forges.landings import Landings

    tip = snapshot.tip
    assert tip
    admin = repo.git_dir / "worktrees" / snapshot.admin_name
    if (
        session.memos.get(merged_key(Worktree(Path(snapshot.target), admin, tip, None, None, snapshot.born_ns)), str)
        == tip
    ):
        return True
    git = session.git.at(repo.git_dir)
    if not read_parents(git, repo.git_dir, [tip]):
        return False
    if not has_commits_not_in(git, tip, kept):
        return True
    return isinstance(Landings(git, repo.git_dir, session.memos, repo.all_trunks).of([tip])[tip], Landing)


def _is_copy(path: Path, file: SavedFile) -> bool:
    with suppress(OSError):
        info = os.lstat(path)
        return (
            stat.S_ISREG(info.st_mode) and info.st_size == file.size and file_matches_blob(path, file.blob, file.size)
        )
    return False
