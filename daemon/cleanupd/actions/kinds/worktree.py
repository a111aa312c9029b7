"""Handles the entry of a removed worktree.

A worktree is two directories: its files, and its admin directory in `.git/worktrees/`. Both come back, the second
under a new name if git has reused the old one.
"""

import itertools
import os
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from cleanupd.actions import husks, saved_refs
from cleanupd.actions.compaction import compact, expand
from cleanupd.actions.kinds import branch
from cleanupd.actions.kinds.base import DirectoryHandler
from cleanupd.actions.lineage.copies import drop_unfinished_copy
from cleanupd.actions.lineage.summaries import write_summaries
from cleanupd.errors import StepError
from cleanupd.git import config, worktrees
from cleanupd.git.blobs import Blobs
from cleanupd.git.files import reset_index
from cleanupd.git.layout import is_git_dir, own_git_dir, pointer_target, read_small_file
from cleanupd.git.lock_files import checkout_locks
from cleanupd.git.objects import read_parents
from cleanupd.git.refs import attach_head, detach_head, head_ref, read_reflog
from cleanupd.git.run import Git
from cleanupd.model.entry import VanishedEntry, WorktreeEntry
from cleanupd.model.report import Item
from cleanupd.paths import real_path
from cleanupd.session import Session
from cleanupd.system import durable
from cleanupd.system.disk import Deletion, delete, make_writable, writable
from cleanupd.system.filesystems import mount_point
from cleanupd.trash import directories
from cleanupd.trash.compacted import read_deleted
from cleanupd.trash.done_marks import end_done_mark
from cleanupd.trash.notes import hold_until_next_commit
from cleanupd.trash.snapshots import SnapshotStore, registered_worktrees
from cleanupd.trash.store import TrashCache


class WorktreeHandler(DirectoryHandler[WorktreeEntry]):
    verb = "remove"

    def check_can_undo(self, session: Session, entry: WorktreeEntry) -> None:
        super().check_can_undo(session, entry)
        branch.check_can_restore_commits(session.git, entry)
        taken = saved_refs.branch_in_the_way(session.git, entry)
        if entry.restore_to:
            _check_can_restore_elsewhere(entry)
        if not _has_lost_its_files(entry):
            _check_can_move_back(session, entry)
            _check_parent_not_in_trash(session.trash, entry)
            read_deleted(entry)
            if entry.branch_stayed or entry.restore_to:  # if the branch holds other work, it comes back detached
                return
        elif entry.branch is None:
            raise StepError(f"{directories.describe_loss(entry)} Its commit is still there: {entry.tip}.")
        if taken:
            raise saved_refs.NameReused(taken)

    def undo(self, session: Session, entry: WorktreeEntry) -> Item:
        if entry.state == "done" and _has_lost_its_files(entry):
            return _restore_branch_only(session, entry)
        return super().undo(session, entry)

    def put_back(self, session: Session, entry: WorktreeEntry) -> WorktreeEntry:
        directories.claim(entry)
        drop_unfinished_copy(entry)
        if directories.has_lost_fallback_trash(entry) and not _is_in_place(entry):
            marker = entry.path / "branch-is-back"  # restore it only once, or the user could never delete the branch
            if not marker.exists():
                branch.restore_objects_and_branches(session.git, entry)
                durable.make_empty_file(marker)
            raise StepError(directories.describe_loss(entry))
        return _restore(session, entry)

    def drop(self, session: Session, entry: WorktreeEntry) -> None:
        saved_refs.unpin(session.git, entry)
        super().drop(session, entry)

    def is_back(self, git: Git, entry: WorktreeEntry) -> bool:
        return not os.path.lexists(entry.admin if entry.was_missing else entry.tree)

    def revert_undo(self, git: Git, entry: WorktreeEntry, prior_branches: Container[str]) -> None:
        if admin := _locked_admin(entry):
            worktrees.move_admin_out(admin, entry.admin, entry.refs_scratch)
        if os.path.lexists(entry.tree):
            directories.cut_off_from_git(entry)
        husks.tidy_up(entry)
        super().revert_undo(git, entry, prior_branches)
        saved_refs.delete_restored_branches(git, entry, prior_branches)

    def lock_files(self, entry: WorktreeEntry) -> list[Path]:
        admin = _locked_admin(entry)
        in_admin = checkout_locks(admin) if admin else []
        ours = [lock for lock in in_admin if lock.name != "index.lock"]  # an index.lock is the user's
        return branch.entry_ref_locks(entry) + ours

    def follow_up(self, session: Session, entry: WorktreeEntry) -> None:
        saved_refs.upgrade_old_pin(session.git, write_summaries(session, entry, quietly=True))

    def check_is_intact(self, git: Git, entry: WorktreeEntry) -> None:
        super().check_is_intact(git, entry)
        read_deleted(entry)
        branch.check_pin(git, entry)

    def compact(self, session: Session, blobs: Blobs, entry: WorktreeEntry) -> tuple[WorktreeEntry, Deletion]:
        return compact(session.git, blobs, entry)

    def delete_contents(self, session: Session, entry: WorktreeEntry) -> Deletion:
        may_be_half_done = not os.path.lexists(entry.admin)
        deletion = super().delete_contents(session, entry)
        if may_be_half_done:
            _unlock(entry)
        husks.tidy_up(entry)
        saved_refs.unpin(session.git, entry)
        _forget_snapshots(entry)
        return deletion


def _forget_snapshots(entry: WorktreeEntry) -> None:
    """Deletes the snapshots of a purged worktree too, unless it is back, or they alone ever had its files."""
    snapshots = SnapshotStore(entry.git_dir)
    series = snapshots.series_of(entry.admin_name, entry.born_ns)
    if entry.holds_files and entry.born_ns and series.records:
        place = registered_worktrees(entry.git_dir).get(series.key)
        if not (place and os.path.lexists(place[0] / ".git")):
            snapshots.forget(series)


def _has_lost_its_files(entry: WorktreeEntry) -> bool:
    return entry.holds_files and not os.path.lexists(entry.tree)


def _restore_branch_only(session: Session, entry: WorktreeEntry) -> Item:
    """Restores only the branch. The entry stays, since its files may come back when their filesystem is mounted."""
    assert entry.branch
    branch.restore_objects_and_branches(session.git, entry)
    hold_until_next_commit(entry.git_dir, "branch", entry.branch.name, entry.commits)
    return replace(
        entry.item("undone", "only its branch was put back, and held"), kind="branch", target=entry.branch.name
    )


def _check_parent_not_in_trash(trash: TrashCache, entry: WorktreeEntry) -> None:
    """Raises StepError if the worktree lay inside one that is still in the trash, whose path an undo would occupy."""
    if os.path.lexists(entry.restore_path.parent):
        return
    for outer in reversed(trash.entries(entry.git_dir, [])):
        if not (isinstance(outer, WorktreeEntry) and outer.original_path in entry.restore_path.parents):
            continue
        if not os.path.lexists(outer.original_path) and os.path.lexists(outer.tree):
            raise StepError(f"it lay inside {outer.target}. Bring that back first: `cleanupd undo {outer.action}`.")


def _check_can_restore_elsewhere(entry: WorktreeEntry) -> None:
    """Raises StepError unless one rename can take the worktree's files to the path from `undo --to`."""
    path = entry.restore_path
    if not os.path.lexists(entry.tree):
        raise StepError("the trash does not have its files, so there is nothing to put there. Leave out --to.")
    is_beside_old_path = path.parent == entry.original_path.parent  # a bare repo may have its worktrees inside it
    if entry.fallback_trash in path.parents or (any(map(is_git_dir, path.parents)) and not is_beside_old_path):
        raise StepError(f"{path} is among git's or cleanupd's own files. Choose another path.")
    parent = next(folder for folder in path.parents if os.path.exists(folder))
    if os.stat(parent).st_dev != os.stat(entry.tree).st_dev:
        raise StepError(f"{path} is on another filesystem than its files. Choose a path on {mount_point(entry.tree)}.")


def _is_in_place(entry: WorktreeEntry) -> bool:
    """Tells whether the directory at the restore path is this worktree, and not something else of the same name."""
    admin = worktrees.admin_of(entry.git_dir, entry.restore_path)
    return (
        admin is not None
        and own_git_dir(entry.restore_path) == Path(real_path(admin))
        and not os.path.lexists(entry.admin)
    )


def _restore(session: Session, entry: WorktreeEntry) -> WorktreeEntry:
    """Restores a worktree. The steps that need disk space, and so may fail, come before any that the user can see."""
    git = session.git
    _check_can_move_back(session, entry)
    entry = saved_refs.upgrade_old_pin(git, entry)
    branch.restore_objects(git, entry)
    if os.path.lexists(entry.tree):
        make_writable(entry.tree)
        admin = entry.admin if os.path.isdir(entry.admin) else worktrees.admin_of(entry.git_dir, entry.restore_path)
        entry = expand(git, entry, admin, session.warnings)
    branch_was_gone = not (entry.branch_stayed or saved_refs.branch_exists(git, entry))
    taken = branch.restore_branches(git, entry) or _is_branch_in_use(session, entry, branch_was_gone)
    husks.delete_husk(entry, session.config.trash, session.warnings)
    entry = _move_directories_back(git, entry, branch_is_taken=taken)
    admin = worktrees.admin_of(entry.git_dir, entry.restore_path)
    if taken and entry.branch and entry.state == "restoring" and not (admin and head_ref(git, admin)):
        session.warnings.append(
            f"{entry.restore_path} is back detached, as {entry.branch.name} has moved on or is in use."
        )
    branch.repair_reflogs(session, entry, admin)
    if admin and entry.state == "restoring":
        end_done_mark(admin)
        SnapshotStore(entry.git_dir).series_of(admin.name, entry.born_ns).reopen()  # it may vanish before a sweep
    return entry


def _is_branch_in_use(session: Session, entry: WorktreeEntry, branch_was_gone: bool) -> bool:
    """Tells whether an undo finds the branch in use by another checkout. A commit in one would make the other dirty."""
    if entry.branch is None or entry.branch_shared or not os.path.lexists(entry.admin) or entry.state != "restoring":
        return False
    return session.worktree_index.is_in_use(session.git, entry.git_dir, entry.branch.name, branch_was_gone)


def _check_can_move_back(session: Session, entry: WorktreeEntry) -> None:
    """Raises StepError if the path to restore to is taken, is not writable, or is registered to another worktree."""
    remedy = "Move that away first."
    if entry.state == "done":  # the undo has not begun, so it can still go elsewhere
        remedy = "Choose another path." if entry.restore_to else "Move that away first, or add `--to PATH`."
    if os.path.lexists(entry.tree):
        if not husks.is_in_the_way(entry, session.config.trash):
            directories.check_path_is_free(entry, remedy)
        directories.check_movable(entry.restore_path)
    admin = session.worktree_index.admin_of(entry.git_dir, entry.restore_path)
    has_own_admin = os.path.lexists(entry.admin) and not isinstance(entry, VanishedEntry)  # that one is only a spare
    if admin and (has_own_admin or (os.path.lexists(entry.tree) and not _is_same_admin(entry, admin))):
        raise StepError(f"git has another worktree registered at {entry.restore_path}. {remedy}")


def _move_directories_back(git: Git, entry: WorktreeEntry, branch_is_taken: bool) -> WorktreeEntry:
    """Moves the admin directory and then the files back, links the two, and unlocks the worktree."""
    path = entry.restore_path
    is_in_trash = os.path.lexists(entry.tree)
    detach_marker = entry.path / "detach"
    if os.path.lexists(entry.admin):
        if branch_is_taken:  # on a branch with other commits, this worktree would seem to revert them
            durable.make_empty_file(detach_marker)
        _rewrite_empty_lock(entry, entry.admin)
        new_admin = _free_admin_path(entry.git_dir, entry.admin_name)
        worktrees.move_admin_back(git, entry.admin, new_admin, entry.tip, entry.refs_scratch)  # locked against a prune
    admin = _locked_admin(entry)
    if is_in_trash:
        admin = _find_or_rebuild_admin(git, entry, admin, branch_is_taken)
    if admin is None:
        return entry
    worktrees.drop_ref_copies(admin, entry.refs_scratch)
    if detach_marker.exists():
        _detach(git, entry, admin)
        durable.remove(detach_marker)

    if is_in_trash:
        if not worktrees.points_back_to(entry.git_dir, admin, path):  # after `--to`, or a rename of the repo
            durable.write_atomically(admin / "gitdir", os.fsencode(f"{entry.restore_path}/.git\n"), entry.scratch)
        _fix_git_file(entry, entry.tree, "", admin, entry.pointer)
        for module in entry.submodules:
            _fix_git_file(entry, entry.tree, module.path, admin / module.git_dir, None)
            _fix_core_worktree(git, admin / module.git_dir, path / module.path)
        entry = directories.move_to_restore_path(entry, entry.tree)
    elif pointer_target(read_small_file(path / ".git"), path) == admin.with_name(entry.admin_name):
        _fix_git_file(entry, path, "", admin, None)  # a missing directory has come back
    directories.restore_mode(entry, path)
    _unlock(entry)
    return entry


def _free_admin_path(git_dir: Path, name: str) -> Path:
    durable.make_directory(git_dir / "worktrees")
    paths = (git_dir / "worktrees" / f"{name}{suffix or ''}" for suffix in itertools.count())
    return next(path for path in paths if not os.path.lexists(path))


def _find_or_rebuild_admin(git: Git, entry: WorktreeEntry, admin: Path | None, branch_is_taken: bool) -> Path:
    """Returns the admin directory, which the user may have unlocked after a crash. If it was pruned, it is rebuilt."""
    admin = admin or worktrees.admin_of(entry.git_dir, entry.restore_path)
    scaffold = entry.path / "scaffold"
    tip = entry.tip
    if admin is None:
        delete(scaffold)
        admin = worktrees.add_locked(git, entry.git_dir, scaffold, tip, entry.action_label)
    if os.path.lexists(scaffold):
        reset_index(git, admin, entry.tree, tip)
        _detach(git, entry, admin)
        if entry.branch and not branch_is_taken:
            attach_head(git, admin, entry.branch.name)
        durable.write_atomically(admin / "gitdir", os.fsencode(f"{entry.restore_path}/.git\n"), entry.scratch)
        durable.flush_tree(admin)
        durable.flush([admin.parent])
        delete(scaffold)
    _rewrite_empty_lock(entry, admin)
    return admin


def _detach(git: Git, entry: WorktreeEntry, admin: Path) -> None:
    """Detaches HEAD at the tip, via each visited commit that HEAD's reflog lacks, so that the reflog has them all."""
    logged = {step.new for step in read_reflog(git, admin, "HEAD")}
    unlogged = [commit for commit in read_parents(git, entry.git_dir, entry.visited) if commit not in logged]
    detach_head(git, admin, (*unlogged, entry.tip), entry.action_label)


def _fix_git_file(entry: WorktreeEntry, tree: Path, folder: str, git_dir: Path, original: str | None) -> None:
    """Points the `.git` file in `folder` at `git_dir`, as seen from the restore path. Keeps `original` if it works."""
    file = tree / folder / ".git"
    final_folder = entry.restore_path / folder
    current = read_small_file(file)
    text = original or current
    if text is None:
        return
    if pointer_target(text, final_folder) != Path(real_path(git_dir)):
        relative = not text.startswith("gitdir: /")
        text = f"gitdir: {os.path.relpath(git_dir, real_path(final_folder)) if relative else git_dir}\n"
    if text != current:
        with writable(file.parent):
            durable.write_atomically(
                file, os.fsencode(text), entry.tree_scratch if tree == entry.tree else tree / entry.hidden_name
            )


def _fix_core_worktree(git: Git, module_git_dir: Path, checkout: Path) -> None:
    """Corrects a submodule's `core.worktree`, a relative path that is wrong once the repo has moved."""
    if not os.path.isdir(module_git_dir):
        return
    configured = config.read_config_file(git, module_git_dir / "config").get("core.worktree")
    if configured and real_path(module_git_dir / configured[-1]) != real_path(checkout):
        path = os.path.relpath(real_path(checkout), module_git_dir)
        config.replace_setting(git, module_git_dir, "core.worktree", path)


def _locked_admin(entry: WorktreeEntry) -> Path | None:
    """Returns the admin directory in the repo that has this entry's lock, if there is one."""
    admins = itertools.chain([entry.git_dir / "worktrees" / entry.admin_name], entry.git_dir.glob("worktrees/*"))
    return next((admin for admin in admins if _is_locked_for(entry, admin)), None)


def _unlock(entry: WorktreeEntry) -> None:
    """Removes the entry's lock from the worktree, and puts back a dead process's lock if it had replaced one."""
    if (admin := _locked_admin(entry)) and entry.dead_lock:
        scratch = entry.scratch
        text, written_ns = entry.dead_lock
        scratch.write_bytes(os.fsencode(text))
        os.utime(scratch, ns=(written_ns, written_ns))
        durable.flush([scratch])
        durable.replace(scratch, admin / "locked")
    elif admin:
        durable.remove(admin / "locked")


def _rewrite_empty_lock(entry: WorktreeEntry, admin: Path) -> None:
    """Writes the lock again if it is empty, as after a power cut: version 0.1 did not flush it."""
    if read_small_file(admin / "locked") == "" and not isinstance(entry, VanishedEntry):  # else it is the user's
        durable.write_atomically(admin / "locked", entry.action_label.encode(), entry.scratch)


def _is_locked_for(entry: WorktreeEntry, admin: Path) -> bool:
    return (read_small_file(admin / "locked") or "").strip() == entry.action_label


def _is_same_admin(entry: WorktreeEntry, admin: Path) -> bool:
    return _is_locked_for(entry, admin) or entry.born_ns in (None, worktrees.born_at(admin))
