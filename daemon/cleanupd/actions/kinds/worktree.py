"""Handles the entry of a removed worktree.

A worktree is two directories: its files, and its admin directory in `.git/worktrees/`. Both come back, the second
under a new name if git has reused the old one.
"""

import itertools
import os
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from cleanupd.actions.compaction import compact, expand
from cleanupd.actions.kinds.base import DirectoryHandler
from cleanupd.actions.kinds.branch import (
    bring_back_branch,
    bring_back_commits,
    check_commits_can_return,
    check_pin,
    entry_ref_locks,
    mend_reflogs,
    take_in_objects,
)
from cleanupd.actions.lineage.copies import drop_unfinished_copy
from cleanupd.actions.lineage.summaries import write_summaries
from cleanupd.actions.saved_refs import (
    NameReused,
    branch_exists,
    branch_in_the_way,
    delete_branches_again,
    existing_branch_tips,
    replace_keep_commit,
    unpin,
)
from cleanupd.errors import StepError
from cleanupd.git import config
from cleanupd.git.blobs import Blobs
from cleanupd.git.files import reset_index
from cleanupd.git.layout import own_git_dir, pointer_target, read_small_file
from cleanupd.git.lock_files import checkout_locks
from cleanupd.git.objects import read_parents
from cleanupd.git.refs import attach_head, detach_head, read_reflog
from cleanupd.git.run import Git
from cleanupd.git.worktrees import (
    WorktreeIndex,
    add_locked,
    admin_of,
    born_at,
    drop_ref_copies,
    move_admin_back,
    move_admin_out,
    points_back_to,
)
from cleanupd.model.entry import WorktreeEntry
from cleanupd.model.report import Item
from cleanupd.paths import real_path
from cleanupd.session import Session
from cleanupd.system import durable
from cleanupd.system.disk import Deletion, delete, make_writable, writable
from cleanupd.trash import directories
from cleanupd.trash.compacted import read_deleted
from cleanupd.trash.notes import set_hold
from cleanupd.trash.store import TrashCache


class WorktreeHandler(DirectoryHandler[WorktreeEntry]):
    verb = "remove"

    def check_can_undo(self, session: Session, entry: WorktreeEntry) -> None:
        super().check_can_undo(session, entry)
        check_commits_can_return(session.git, entry)
        taken = branch_in_the_way(session.git, entry)
        if not _has_lost_its_files(entry):
            _check_can_return(session.registry, entry)
            _check_not_inside_a_trashed_one(session.trash, entry)
            read_deleted(entry)
            if entry.branch_stayed:  # and may well have moved on. The worktree then comes back detached.
                return
        elif entry.branch is None:
            raise StepError(f"{directories.describe_loss(entry)} Its commit is still there: {entry.tip}.")
        if taken:
            raise NameReused(taken)

    def undo(self, session: Session, entry: WorktreeEntry) -> Item:
        if entry.state == "done" and _has_lost_its_files(entry):
            return _bring_back_branch_alone(session, entry)
        return super().undo(session, entry)

    def put_back(self, session: Session, entry: WorktreeEntry) -> WorktreeEntry:
        directories.claim(entry)
        drop_unfinished_copy(entry)
        if directories.has_lost_fallback_trash(entry) and not _is_in_place(entry):
            marker = entry.path / "branch-is-back"  # once only, or the user could never delete that branch
            if not marker.exists():
                bring_back_commits(session.git, entry)
                durable.make_empty_file(marker)
            raise StepError(directories.describe_loss(entry))
        return _restore(session, entry)

    def drop(self, session: Session, entry: WorktreeEntry) -> None:
        unpin(session.git, entry)
        super().drop(session, entry)

    def existing_branches(self, git: Git, entry: WorktreeEntry) -> Container[str]:
        return existing_branch_tips(git, entry)

    def is_back(self, git: Git, entry: WorktreeEntry) -> bool:
        return not os.path.lexists(entry.admin if entry.was_missing else entry.tree)

    def revert_undo(self, git: Git, entry: WorktreeEntry, had_branches: Container[str]) -> None:
        if admin := _locked_admin(entry):
            move_admin_out(admin, entry.admin, entry.refs_scratch)
        if os.path.lexists(entry.tree):
            directories.cut_off_from_git(entry)
        super().revert_undo(git, entry, had_branches)
        delete_branches_again(git, entry, had_branches)

    def lock_files(self, entry: WorktreeEntry) -> list[Path]:
        admin = _locked_admin(entry)
        in_admin = checkout_locks(admin) if admin else []
        return entry_ref_locks(entry) + [
            lock for lock in in_admin if lock.name != "index.lock"
        ]  # that one is the user's

    def follow_up(self, session: Session, entry: WorktreeEntry) -> None:
        replace_keep_commit(session.git, write_summaries(session, entry, quietly=True))

    def check_is_sound(self, git: Git, entry: WorktreeEntry) -> None:
        super().check_is_sound(git, entry)
        read_deleted(entry)
        check_pin(git, entry)

    def compact(self, session: Session, blobs: Blobs, entry: WorktreeEntry) -> tuple[WorktreeEntry, Deletion]:
        return compact(session.git, blobs, entry)

    def delete_contents(self, session: Session, entry: WorktreeEntry) -> Deletion:
        may_be_half_done = not os.path.lexists(entry.admin)
        deletion = super().delete_contents(session, entry)
        if may_be_half_done:
            _unlock(entry)
        unpin(session.git, entry)
        return deletion


def _has_lost_its_files(entry: WorktreeEntry) -> bool:
    return entry.holds_files and not os.path.lexists(entry.tree)


def _bring_back_branch_alone(session: Session, entry: WorktreeEntry) -> Item:
    """The entry stays as it is, since its files may come back with their filesystem."""
    assert entry.branch
    bring_back_commits(session.git, entry)
    set_hold(entry.git_dir, "branch", entry.branch.name, True)
    return replace(
        entry.item("undone", "only its branch was put back, and held"), kind="branch", target=entry.branch.name
    )


def _check_not_inside_a_trashed_one(trash: TrashCache, entry: WorktreeEntry) -> None:
    """The directories made for it would take that one's place."""
    if os.path.lexists(entry.home.parent):
        return
    for outer in reversed(trash.entries(entry.git_dir, [])):
        if not (isinstance(outer, WorktreeEntry) and entry.target.startswith(f"{outer.target}/")):
            continue
        if not os.path.lexists(outer.home) and os.path.lexists(outer.tree):
            raise StepError(f"it lay inside {outer.target}. Bring that back first: `cleanupd undo {outer.action}`.")


def _is_in_place(entry: WorktreeEntry) -> bool:
    """Tells whether the directory at the old path is this very worktree, and not just anything."""
    admin = admin_of(entry.git_dir, entry.home)
    return admin is not None and own_git_dir(entry.home) == Path(real_path(admin)) and not os.path.lexists(entry.admin)


def _restore(session: Session, entry: WorktreeEntry) -> WorktreeEntry:
    """What takes space, and so may fail, comes before what the user can see."""
    git = session.git
    _check_can_return(session.registry, entry)
    entry = replace_keep_commit(git, entry)
    take_in_objects(git, entry)
    if os.path.lexists(entry.tree):
        make_writable(entry.tree)
        entry = expand(git, entry, session.warnings)
    had_gone = not (entry.branch_stayed or branch_exists(git, entry))
    taken = bring_back_branch(git, entry) or _is_checked_out_anew(session, entry, had_gone)
    entry = _move_directories_back(git, entry, branch_is_taken=taken)
    if taken and entry.branch and entry.state == "restoring":
        session.warnings.append(f"{entry.target} is back detached, as {entry.branch.name} has moved on or is in use.")
    mend_reflogs(session, entry, admin_of(entry.git_dir, entry.home))
    return entry


def _is_checked_out_anew(session: Session, entry: WorktreeEntry, had_gone: bool) -> bool:
    """A commit in either of two checkouts of one branch would look like a change that undoes it in the other."""
    if entry.branch is None or entry.branch_shared or not os.path.lexists(entry.admin):
        return False
    if entry.state != "restoring":
        return False
    return session.registry.is_in_use(session.git, entry.git_dir, entry.branch.name, had_gone)


def _check_can_return(registry: WorktreeIndex, entry: WorktreeEntry) -> None:
    if os.path.lexists(entry.tree):
        directories.check_path_is_free(entry)
        directories.check_movable(entry.home)
    admin = registry.admin_of(entry.git_dir, entry.home)
    if admin and (os.path.lexists(entry.admin) or (os.path.lexists(entry.tree) and not _is_its_own(entry, admin))):
        raise StepError(f"git has another worktree registered at {entry.home}. Move or remove that one first.")


def _move_directories_back(git: Git, entry: WorktreeEntry, branch_is_taken: bool) -> WorktreeEntry:
    away = os.path.lexists(entry.tree)
    detach = entry.path / "detach"
    if os.path.lexists(entry.admin):
        if branch_is_taken:  # the name now means other work, which this worktree must not seem to have undone
            durable.make_empty_file(detach)
        _renew_lock(entry, entry.admin)
        free = _free_admin(entry.git_dir, entry.admin_name)
        move_admin_back(git, entry.admin, free, entry.tip, entry.refs_scratch)  # still locked, so safe from prune
    admin = _locked_admin(entry)
    if away:
        admin = _repaired_admin(git, entry, admin, branch_is_taken)
    if admin is None:
        return entry
    drop_ref_copies(admin, entry.refs_scratch)
    if detach.exists():
        _detach(git, entry, admin)
        durable.remove(detach)

    if away:
        if not points_back_to(entry.git_dir, admin, entry.home):  # the repo was renamed
            durable.write_atomically(admin / "gitdir", os.fsencode(f"{entry.home}/.git\n"), entry.scratch)
        _point(entry, entry.tree, "", admin, entry.pointer)
        for module in entry.submodules:
            _point(entry, entry.tree, module.path, admin / module.git_dir, None)
            _point_back(git, admin / module.git_dir, entry.home / module.path)
        entry = directories.move_home(entry, entry.tree)
    elif pointer_target(read_small_file(entry.home / ".git"), entry.home) == admin.with_name(entry.admin_name):
        _point(entry, entry.home, "", admin, None)  # a missing directory has come back
    directories.restore_mode(entry, entry.home)
    _unlock(entry)
    return entry


def _locked_admin(entry: WorktreeEntry) -> Path | None:
    admins = itertools.chain([entry.git_dir / "worktrees" / entry.admin_name], entry.git_dir.glob("worktrees/*"))
    return next((admin for admin in admins if _is_locked_for(entry, admin)), None)


def _unlock(entry: WorktreeEntry) -> None:
    """A dead lock that ours took the place of is put back."""
    if (admin := _locked_admin(entry)) and entry.dead_lock:
        draft = entry.scratch
        (text, written_ns) = entry.dead_lock
        draft.write_bytes(os.fsencode(text))
        os.utime(draft, ns=(written_ns, written_ns))
        durable.flush([draft])
        durable.replace(draft, admin / "locked")
    elif admin:
        durable.remove(admin / "locked")


def _renew_lock(entry: WorktreeEntry, admin: Path) -> None:
    """Version 0.1 did not flush it, so a power cut may have emptied it."""
    if read_small_file(admin / "locked") == "":
        durable.write_atomically(admin / "locked", entry.signature.encode(), entry.scratch)


def _free_admin(git_dir: Path, name: str) -> Path:
    durable.make_directory(git_dir / "worktrees")
    paths = (git_dir / "worktrees" / f"{name}{suffix or ''}" for suffix in itertools.count())
    return next(path for path in paths if not os.path.lexists(path))


def _is_locked_for(entry: WorktreeEntry, admin: Path) -> bool:
    return (read_small_file(admin / "locked") or "").strip() == entry.signature


def _is_its_own(entry: WorktreeEntry, admin: Path) -> bool:
    return _is_locked_for(entry, admin) or entry.born_ns in (None, born_at(admin))


def _detach(git: Git, entry: WorktreeEntry, admin: Path) -> None:
    """At the tip, by way of each of its commits that HEAD's reflog lacks, since the reflog that had it is gone."""
    logged = {step.new for step in read_reflog(git, admin, "HEAD")}
    unlogged = [commit for commit in read_parents(git, entry.git_dir, entry.visited) if commit not in logged]
    detach_head(git, admin, (*unlogged, entry.tip), entry.signature)


def _repaired_admin(git: Git, entry: WorktreeEntry, admin: Path | None, branch_is_taken: bool) -> Path:
    """Between a crash and its recovery, the user may have unlocked the admin directory, or pruned it too."""
    admin = admin or admin_of(entry.git_dir, entry.home)
    scaffold = entry.path / "scaffold"
    tip = entry.tip
    if admin is None:
        delete(scaffold)
        admin = add_locked(git, entry.git_dir, scaffold, tip, entry.signature)
    if os.path.lexists(scaffold):
        reset_index(git, admin, entry.tree, tip)
        _detach(git, entry, admin)
        if entry.branch and not branch_is_taken:
            attach_head(git, admin, entry.branch.name)
        durable.write_atomically(admin / "gitdir", os.fsencode(f"{entry.home}/.git\n"), entry.scratch)
        durable.flush_tree(admin)
        durable.flush([admin.parent])
        delete(scaffold)
    _renew_lock(entry, admin)
    return admin


def _point(entry: WorktreeEntry, tree: Path, folder: str, git_dir: Path, original: str | None) -> None:
    """Makes the `.git` file in `folder` lead to `git_dir` once the tree is home, in its original words if they do."""
    file = tree / folder / ".git"
    home = entry.home / folder
    present = read_small_file(file)
    text = original or present
    if text is None:
        return
    if pointer_target(text, home) != Path(real_path(git_dir)):
        relative = not text.startswith("gitdir: /")
        text = f"gitdir: {os.path.relpath(git_dir, real_path(home)) if relative else git_dir}\n"
    if text != present:
        with writable(file.parent):
            durable.write_atomically(
                file, os.fsencode(text), entry.tree_scratch if tree == entry.tree else tree / entry.hidden_name
            )


def _point_back(git: Git, module_git_dir: Path, checkout: Path) -> None:
    """A submodule's repo names its checkout by a relative path, which is wrong once the repo has moved."""
    if not os.path.isdir(module_git_dir):
        return
    named = config.read_config_file(git, module_git_dir / "config").get("core.worktree")
    if named and real_path(module_git_dir / named[-1]) != real_path(checkout):
        path = os.path.relpath(real_path(checkout), module_git_dir)
        config.replace_setting(git, module_git_dir, "core.worktree", path)
