"""Finds the snapshots whose worktree is gone, and tells whether they have work that is nowhere else."""

import os
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from cleanupd.git.blobs import read_sizes
from cleanupd.git.files import file_matches_blob
from cleanupd.git.objects import has_commits_not_in, objects_not_in, paths_changed_between, read_parents
from cleanupd.git.refs import read_reflog
from cleanupd.git.run import Git
from cleanupd.model.entry import Entry, VanishedEntry, WorktreeEntry
from cleanupd.model.history_questions import Landing
from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.snapshot import PRIMARY_SERIES, SavedFile, Snapshot
from cleanupd.model.state import merged_key
from cleanupd.observe.contents import is_dispensable
from cleanupd.observe.orphans import find_moved_worktrees, has_moved_with_repo
from cleanupd.session import Session
from cleanupd.system.disk import is_gone
from cleanupd.trash.snapshots import Series, SnapshotStore, registered_worktrees


def split_by_presence(repo: Repo, all_series: Collection[Series]) -> tuple[list[Series], list[Series]]:
    """Returns the series whose checkout still exists, if only at a place nearby, and those whose checkout is gone.

    It reads the disk afresh, as a worktree may have been added and snapshotted since the repo was read.
    """
    registered = registered_worktrees(repo.git_dir)
    missing = {key: place for key, place in registered.items() if is_gone(place[0] / ".git")}
    moved = find_moved_worktrees(repo) if missing else set()
    gone = {
        key for key, (tree, admin) in missing.items() if not (admin in moved or has_moved_with_repo(repo, tree, admin))
    }
    present = {PRIMARY_SERIES, *registered} - gone
    return [it for it in all_series if it.key in present], [it for it in all_series if it.key not in present]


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
    """Tells whether the snapshot has a commit, a file or a staged version that no checkout and no branch has.

    Work usually goes on after the last snapshot. What its branch has replaced since was only a draft, and is no loss.
    """
    git = session.git.at(repo.git_dir)
    checkouts = [it for it in repo.checkouts if not is_gone(it.path / ".git")]
    kept = {*repo.refs.values(), *(it.tip for it in checkouts if it.tip)}
    successor = _later_tip_of_branch(git, repo, snapshot)
    if snapshot.git.commit_objects and not (successor or _commits_are_safe(session, repo, snapshot, kept)):
        return True

    store = SnapshotStore(repo.git_dir)
    trees = [Path(snapshot.target), *(it.path for it in checkouts)]
    replaced = paths_changed_between(git, snapshot.tip, successor) if snapshot.tip and successor else ()
    staged = {} if successor else store.read_object_list(snapshot.git.index_objects)
    blobs = {name for name, kind in staged.items() if kind == "blob"}
    on_disk = set()
    for path, file in store.files_of(snapshot).items():
        is_content = file.size and stat.S_ISREG(file.mode)  # as for ignored work, symlinks and empty files do not count
        if not is_content or path in replaced or is_dispensable(trees[0], path, repo.settings, ()):
            continue
        blobs.add(file.blob)
        if any(_is_copy(tree / path, file) for tree in trees):
            on_disk.add(file.blob)
    return not _are_committed_since(git, repo, blobs - on_disk, kept, snapshot.git.heads[:1])


def _later_tip_of_branch(git: Git, repo: Repo, snapshot: Snapshot) -> str | None:
    """Returns the tip of the snapshot's branch, or of its remote one, if that has moved on from the snapshot's tip."""
    if not (snapshot.branch and snapshot.tip and read_parents(git, repo.git_dir, [snapshot.tip])):
        return None
    remote = (f"refs/remotes/{it}" for it in repo.remote_branches if repo.name_on_its_remote(it) == snapshot.branch)
    for ref in (f"refs/heads/{snapshot.branch}", *remote):
        tip = repo.refs.get(ref)
        if tip == snapshot.tip:
            return None
        # After an amend or a rebase, only the reflog tells the branch from a new one of the same name.
        is_rewritten = ref.startswith("refs/heads/") and snapshot.tip in (
            it.new for it in read_reflog(git, repo.git_dir, ref)
        )
        if tip and (is_rewritten or not has_commits_not_in(git, snapshot.tip, [tip])):
            return tip
    return None


def _commits_are_safe(session: Session, repo: Repo, snapshot: Snapshot, kept: Collection[str]) -> bool:
    """Tells whether a branch or checkout still has the snapshot's tip, or its changes were merged."""
    from cleanupd.forges.landings import Landings

    tip = snapshot.git.heads[0]
    admin = repo.git_dir / "worktrees" / snapshot.admin_name
    worktree = Worktree(Path(snapshot.target), admin, tip, snapshot.branch, None, snapshot.born_ns)
    if session.memos.get(merged_key(worktree), str) == tip:
        return True
    git = session.git.at(repo.git_dir)
    if not read_parents(git, repo.git_dir, [tip]):
        return False
    if not has_commits_not_in(git, tip, kept):
        return True
    return isinstance(Landings(git, repo.git_dir, session.memos, repo.all_trunks).of([tip])[tip], Landing)


def _are_committed_since(git: Git, repo: Repo, blobs: set[str], kept: Iterable[str], since: Iterable[str]) -> bool:
    if not blobs:
        return True
    if read_sizes(git, blobs).keys() != blobs:  # this spares the walk below for most lost work
        return False
    listing = objects_not_in(git, repo.git_dir, (*kept, "refs/stash"), since)
    return blobs <= {line.partition(" ")[0] for line in listing.split("\n")}


def _is_copy(path: Path, file: SavedFile) -> bool:
    with suppress(OSError):
        info = os.lstat(path)
        is_alike = stat.S_ISREG(info.st_mode) and info.st_size == file.size
        return is_alike and file_matches_blob(path, file.blob, file.size)
    return False
