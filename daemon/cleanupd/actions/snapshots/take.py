"""Takes a snapshot of one checkout. It needs neither the ledger nor a sweep's lock, and writes only to the store.

1. List the checkout's own work, and choose the files that fit the limits.
2. List the objects of its commits and index that a gc could drop.
3. Check that the disk has room, and copy whatever the store lacks.
4. Write the record, unless the newest snapshot has the same work.
"""

import hashlib
import os
from contextlib import suppress

from msgspec import Struct

from cleanupd.actions.snapshots.files import FileCopier
from cleanupd.actions.snapshots.git_state import GitStateCopier
from cleanupd.config.settings import Config
from cleanupd.errors import StepError
from cleanupd.git.config import branch_of_key
from cleanupd.git.layout import is_checkout_of
from cleanupd.git.run import Git
from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.snapshot import SavedFile, Snapshot
from cleanupd.observe.own_work import list_own_work
from cleanupd.system.concurrency import Deadline
from cleanupd.system.disk import mode_of
from cleanupd.system.filesystems import disk_of, mount_point
from cleanupd.text import format_list, format_size
from cleanupd.trash.snapshots import Series, SnapshotStore, add_file_lists

_MAX_PATHS_NAMED = 1000
_ONLY_IN_THE_REPO = "too much to copy, so only the repo has that"


class Taken(Struct, frozen=True):
    snapshot: Snapshot | None  # the newest; None if there was no work to save
    is_new: bool = False
    hides_changes: bool = False  # see `FileListing.hides_changes`

    @property
    def warnings(self) -> list[str]:
        saved = self.snapshot
        return [f"the snapshot of {saved.target} leaves out {saved.omitted}."] if saved and saved.omitted else []


class NoRoom(StepError):
    """Is raised when a snapshot would take its filesystem below `min_free`."""


def take_snapshot(
    git: Git,
    config: Config,
    repo: Repo,
    worktree: Worktree,
    now: float,
    even_if_clean: bool = False,
    deadline: Deadline = Deadline(),  # noqa: B008
) -> Taken:
    """Takes a snapshot if the checkout's work has changed. Past the deadline, the remaining files are left out."""
    _require_in_place(worktree)
    store = SnapshotStore(repo.git_dir)
    work = list_own_work(git, repo, worktree, config.trash, deadline)
    worktree = work.worktree
    series = store.series_of(worktree.admin.name, worktree.born_ns)
    state = GitStateCopier(git, repo, work)
    if not (even_if_clean or series.records or work.paths or state.has_own_commits()):
        return Taken(None, hides_changes=work.listing.hides_changes)

    with store.writing(repo.setting("extensions.objectformat") or "sha1", config.lock_timeout) as writer:
        previous, known_files = _read_newest(store, series)
        copier = FileCopier(writer, work, known_files, repo.settings.snapshots.max_file)
        state.choose(writer, previous.git if previous else None)
        _require_room(repo, copier.bytes_to_read + state.bytes_to_read)
        files = copier.copy(deadline)
        git_state = state.copy(writer, deadline)
        _require_in_place(worktree)  # or the snapshot may be of a directory that was half deleted

        omissions = {cause: _name_briefly(paths) for cause, paths in copier.left_out.items()}
        omissions |= {_ONLY_IN_THE_REPO: " and ".join(git_state.lacks)} if git_state.lacks else {}
        contents = sorted((path, file.mode, file.blob) for path, file in files.items())
        in_git = (worktree.branch, git_state.heads, git_state.index_digest, git_state.state_files)
        digest = hashlib.sha256(ascii((str(worktree.path), contents, in_git, omissions)).encode()).hexdigest()
        series.reopen()
        if previous and previous.digest == digest:
            writer.flush()  # which mends the store, if it had lost an object
            return Taken(previous, hides_changes=work.listing.hides_changes)

        snapshot = Snapshot(
            id=os.urandom(4).hex(),
            time=now,
            digest=digest,
            target=str(worktree.path),
            mode=mode_of(worktree.path),
            admin_name=worktree.admin.name,
            born_ns=worktree.born_ns,
            tip=worktree.tip,
            branch=worktree.branch,
            branch_config=_config_of_branch(repo, worktree.branch),
            files=sum(bool(file.blob) for file in files.values()),
            bytes=sum(file.size for file in files.values()),
            file_lists=add_file_lists(writer, files),
            git=git_state,
            left_out=tuple(path for paths in copier.left_out.values() for path in paths)[:_MAX_PATHS_NAMED],
            omissions=omissions,
        )
        store.add(writer, series, snapshot)
    return Taken(snapshot, True, work.listing.hides_changes)


def _name_briefly(paths: list[str]) -> str:
    """Lists paths, with one name for each top directory that has several of them."""
    by_top: dict[str, list[str]] = {}
    for path in paths:
        by_top.setdefault(path.partition("/")[0], []).append(path)
    return format_list([f"{len(it)} files in {top}/" if it[1:] else it[0] for top, it in by_top.items()])


def _require_in_place(worktree: Worktree) -> None:
    if not is_checkout_of(worktree.path, worktree.admin):
        raise StepError("it is missing, or is no longer the checkout that git knows")


def _read_newest(store: SnapshotStore, series: Series) -> tuple[Snapshot | None, dict[str, SavedFile]]:
    """Returns the newest snapshot and its files. A damaged one is no reason to go without a new one."""
    with suppress(StepError, OSError):
        if series.records:
            snapshot = series.records[-1].read()
            return snapshot, store.files_of(snapshot)
    return None, {}


def _config_of_branch(repo: Repo, branch: str | None) -> dict[str, tuple[str, ...]]:
    return {key: values for key, values in repo.git_config.items() if branch and branch_of_key(key) == branch}


def _require_room(repo: Repo, size: int) -> None:
    min_free = repo.settings.idle.min_free
    disk = disk_of(repo.git_dir) if min_free else None
    if disk and disk.free - size < min_free <= disk.size:
        raise NoRoom(
            f"{mount_point(repo.git_dir)} would have less than `min_free` ({format_size(min_free)}) left. "
            "`cleanupd du` shows what would free some"
        )
