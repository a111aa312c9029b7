"""Turns a snapshot into a trash entry, and handles such entries. Undo then restores it like any removed worktree.

The entry has the snapshot's files in `tree`, a new admin directory, and a pack of its commits. The other tracked files
come from git at the undo. The entry needs the snapshot no longer, and making it changes nothing outside the trash.
"""

import os
import stat
from collections.abc import Container, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from msgspec import structs

from cleanupd.actions import jobs
from cleanupd.actions.kinds.worktree import WorktreeHandler
from cleanupd.errors import StepError
from cleanupd.git import refs, worktrees
from cleanupd.git.admin_files import branch_being_rebased, write_admin, write_index_of
from cleanupd.git.objects import export_pack, has_history, scratch_objects
from cleanupd.git.run import Git, lines_of
from cleanupd.model.entry import MAX_OWN_FILES, SavedBranch, VanishedEntry, WorktreeEntry
from cleanupd.model.facts import ReflogEntry
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item, Reason
from cleanupd.model.snapshot import SavedFile, Snapshot
from cleanupd.session import Session
from cleanupd.system import durable
from cleanupd.system.disk import delete_or_raise
from cleanupd.text import to_iso
from cleanupd.trash import store
from cleanupd.trash.directories import cut_off_from_git
from cleanupd.trash.snapshots import SnapshotStore


def make_entry(session: Session, sweep: int | None, repo: Repo, snapshot: Snapshot, reason: Reason) -> VanishedEntry:
    """Makes a trash entry of a snapshot, or raises and leaves none. The caller holds the lock on the repo."""
    snapshots = SnapshotStore(repo.git_dir)
    files = snapshots.files_of(snapshot)
    blobs = snapshot.git.index_files | snapshot.git.state_files
    admin_files = {name: snapshots.objects.read(blob) for name, blob in blobs.items()}
    draft = _draft(session, sweep, repo, snapshot, files, reason)
    if rebased := branch_being_rebased(admin_files):  # HEAD is detached meanwhile, but the rebase needs its branch
        name, tip = rebased
        step = ReflogEntry("0" * len(tip), tip, "cleanupd <>", int(snapshot.time), "+0000", "restored from a snapshot")
        draft = structs.replace(draft, unused_branch=SavedBranch(name, {}, (step,)), visited=(tip,))
    job: jobs.Job[Any] = jobs.begin_actions(session, "remove", repo, [draft])[0]

    def build(job: jobs.Job[VanishedEntry]) -> None:
        entry = job.entry
        store.create(entry)
        write_files(snapshots, files, entry.tree)
        cut_off_from_git(entry)
        _write_git_state(session.git, snapshots, snapshot, entry, admin_files)
        durable.flush_tree(entry.path)
        pin = refs.RefChange("update", entry.pin, entry.pinned_instead)
        refs.update_refs(session.git, repo.git_dir, [pin])
        job.entry = store.mark_done(structs.replace(entry, bytes=store.usage_of(entry).bytes))

    jobs.run_each([job], build)
    session.trash.forget(repo.git_dir)
    if job.stopped:
        raise StepError(VanishedHandler().roll_back(session, job).detail)
    jobs.record_done(session, [job])
    return cast(VanishedEntry, job.entry)


def _draft(
    session: Session, sweep: int | None, repo: Repo, snapshot: Snapshot, files: Mapping[str, SavedFile], reason: Reason
) -> VanishedEntry:
    # The tip itself may be gone from the repo. The entry's pack has it, with all its history that no trunk has.
    pinned = next(iter((*repo.lasting_tips, *repo.refs.values())), None)
    if pinned is None:
        raise StepError("the repo has no branch with a commit, and the trash needs one")
    detail = f"from the snapshot {snapshot.id} of {to_iso(snapshot.time)}"
    item = Item(str(repo.path), "worktree", snapshot.target, "planned", str(reason), detail)
    own_files = tuple(path for path, file in files.items() if not file.is_directory)
    return VanishedEntry(
        **jobs.draft_fields(session, sweep, repo, item),
        snapshot=snapshot.id,
        omitted=snapshot.omitted,
        tip=snapshot.tip or pinned,
        unborn=snapshot.tip is None,
        pinned_instead=pinned,
        branch=SavedBranch(snapshot.branch, snapshot.branch_config, ()) if snapshot.branch and snapshot.tip else None,
        branch_stayed=True,  # so that it comes back detached if the branch has moved on
        admin_name=snapshot.admin_name,
        born_ns=snapshot.born_ns,
        mode=snapshot.mode,
        deleted=tuple(path for path, file in files.items() if not file.mode),
        own_files=own_files if len(own_files) <= MAX_OWN_FILES else None,
    )


def write_files(snapshots: SnapshotStore, files: Mapping[str, SavedFile], tree: Path) -> None:
    """Writes a snapshot's files into the new directory `tree`."""
    tree.mkdir()
    # Symlinks come last, so that nothing is ever written through one.
    for path, file in sorted(files.items(), key=lambda it: (stat.S_ISLNK(it[1].mode), it[0])):
        if not file.mode:
            continue
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        if file.is_directory:
            (tree / path).mkdir(exist_ok=True)
            os.chmod(tree / path, stat.S_IMODE(file.mode) | stat.S_IRWXU)
        elif stat.S_ISLNK(file.mode):
            os.symlink(snapshots.objects.read(file.blob), tree / path)
        else:
            (tree / path).write_bytes(snapshots.objects.read(file.blob))
            os.chmod(tree / path, stat.S_IMODE(file.mode))
            os.utime(tree / path, ns=(file.mtime_ns, file.mtime_ns))


def _write_git_state(
    git: Git, snapshots: SnapshotStore, snapshot: Snapshot, entry: VanishedEntry, admin_files: Mapping[str, bytes]
) -> None:
    files = {**admin_files, "locked": entry.action_label.encode()}
    head = f"refs/heads/{snapshot.branch}" if snapshot.branch else entry.tip
    write_admin(entry.admin, entry.original_path, head, files, snapshot.born_ns)

    objects = snapshots.read_object_list(snapshot.git.commit_objects)
    objects |= snapshots.read_object_list(snapshot.git.index_objects)
    with scratch_objects(git, entry.git_dir / "objects", snapshots.objects.directory) as (reader, scratch):
        with_store = git.with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES=scratch)
        export_pack(with_store, entry.git_dir, entry.objects, lines_of(objects))
        # If git has lost the history, the entry still has the files, and an undo says where.
        if "index" not in files and snapshot.tip and has_history(reader, entry.git_dir, [snapshot.tip]):
            write_index_of(reader, entry.git_dir, snapshot.tip, entry.admin / "index")


class VanishedHandler(WorktreeHandler):
    """Handles an entry whose action took nothing away, and whose worktree git may still list."""

    def put_back(self, session: Session, entry: WorktreeEntry) -> WorktreeEntry:
        assert isinstance(entry, VanishedEntry)
        if entry.state == "acting":  # a rollback, and all that the entry has is a copy
            delete_or_raise(entry.tree)
            delete_or_raise(entry.admin)
            return entry
        # After an `rm -rf`, git still has the admin directory. It is at least as new as the snapshot's, so it stays.
        left_behind = worktrees.admin_of(entry.git_dir, entry.restore_path)
        if left_behind and worktrees.born_at(left_behind) == entry.born_ns:
            _move_if_present(entry.admin, entry.spare_admin)
        else:
            _move_if_present(entry.spare_admin, entry.admin)
        restored = super().put_back(session, entry)

        if left_behind and not entry.unborn and refs.read_commit(session.git.at(left_behind)) != entry.tip:
            session.warnings.append(
                f"{entry.restore_path} has commits that are newer than its snapshot, so `git diff` may show older "
                "versions of their files. `git restore PATH` gives the committed one."
            )
        if entry.omitted:
            session.warnings.append(f"the snapshot of {entry.restore_path} had left out {entry.omitted}.")
        if fuller := _earlier_with_more_files(entry):
            session.warnings.append(
                f"an earlier snapshot of {entry.restore_path} has more files. If you miss any, run "
                f"`cleanupd snapshot restore {fuller.id} --to PATH`."
            )
        return restored

    def revert_undo(self, git: Git, entry: WorktreeEntry, prior_branches: Container[str]) -> None:
        assert isinstance(entry, VanishedEntry)
        _move_if_present(entry.spare_admin, entry.admin)
        super().revert_undo(git, entry, prior_branches)


def _earlier_with_more_files(entry: VanishedEntry) -> Snapshot | None:
    """Finds the snapshot from before a `git clean` or the like, with which a tool emptied the worktree first."""
    records = SnapshotStore(entry.git_dir).series_of(entry.admin_name, entry.born_ns).records
    with suppress(StepError, OSError):
        newest_first = (record.read() for record in reversed(records))
        restored = next((it for it in newest_first if it.id == entry.snapshot), None)
        return next((it for it in newest_first if restored and it.files > restored.files), None)
    return None


def _move_if_present(source: Path, destination: Path) -> None:
    if os.path.lexists(source):
        durable.move(source, destination)
