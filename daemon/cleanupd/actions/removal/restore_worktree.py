"""Brings a worktree's two directories back, under a new admin id if its old one has been reused."""

import itertools
import os
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.git import config
from cleanupd.git.files import reset_index
from cleanupd.git.layout import pointer_target, read_small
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
from cleanupd.paths import real_path
from cleanupd.system import durable
from cleanupd.system.disk import delete, writable
from cleanupd.trash import directories

# With no `.git` file at all, a late git command in the trash would climb up and act on the primary checkout.
_DEAD_POINTER = b"gitdir: /dev/null/removed-by-cleanupd\n"


def cut_off_from_git(entry: WorktreeEntry) -> None:
    durable.write_whole(entry.tree / ".git", _DEAD_POINTER, entry.tree_scratch)


def check_worktree_can_return(registry: WorktreeIndex, entry: WorktreeEntry) -> None:
    if os.path.lexists(entry.tree):
        directories.check_path_is_free(entry)
        directories.check_movable(entry.home)
    admin = registry.admin_of(entry.git_dir, entry.home)
    if admin and (os.path.lexists(entry.admin) or (os.path.lexists(entry.tree) and not _is_its_own(entry, admin))):
        raise StepError(f"git has another worktree registered at {entry.home}. Move or remove that one first.")


def restore_worktree(git: Git, entry: WorktreeEntry, branch_is_taken: bool) -> WorktreeEntry:
    away = os.path.lexists(entry.tree)
    detach = entry.path / "detach"
    if os.path.lexists(entry.admin):
        if branch_is_taken:  # the name now means other work, which this worktree must not seem to have undone
            durable.make_empty_file(detach)
        _renew_lock(entry, entry.admin)
        free = _free_admin(entry.git_dir, entry.admin_name)
        move_admin_back(git, entry.admin, free, entry.tip, entry.refs_scratch)  # still locked, so safe from prune
    admin = locked_admin(entry)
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
            durable.write_whole(admin / "gitdir", os.fsencode(f"{entry.home}/.git\n"), entry.scratch)
        _point(entry, entry.tree, "", admin, entry.pointer)
        for module in entry.submodules:
            _point(entry, entry.tree, module.path, admin / module.git_dir, None)
            _point_back(git, admin / module.git_dir, entry.home / module.path)
        entry = directories.move_home(entry, entry.tree)
    elif pointer_target(read_small(entry.home / ".git"), entry.home) == admin.with_name(entry.admin_name):
        _point(entry, entry.home, "", admin, None)  # a missing directory has come back
    directories.restore_mode(entry, entry.home)
    unlock(entry)
    return entry


def put_admin_in_trash(entry: WorktreeEntry) -> None:
    """Takes back what a `restore_worktree` did that never got the tree home."""
    if admin := locked_admin(entry):
        move_admin_out(admin, entry.admin, entry.refs_scratch)
    if os.path.lexists(entry.tree):
        cut_off_from_git(entry)


def locked_admin(entry: WorktreeEntry) -> Path | None:
    admins = itertools.chain([entry.git_dir / "worktrees" / entry.admin_name], entry.git_dir.glob("worktrees/*"))
    return next((admin for admin in admins if _is_locked_for(entry, admin)), None)


def unlock(entry: WorktreeEntry) -> None:
    """A dead lock that ours took the place of is put back."""
    if (admin := locked_admin(entry)) and entry.dead_lock:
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
    if read_small(admin / "locked") == "":
        durable.write_whole(admin / "locked", entry.signature.encode(), entry.scratch)


def _free_admin(git_dir: Path, name: str) -> Path:
    durable.make_directory(git_dir / "worktrees")
    paths = (git_dir / "worktrees" / f"{name}{suffix or ''}" for suffix in itertools.count())
    return next(path for path in paths if not os.path.lexists(path))


def _is_locked_for(entry: WorktreeEntry, admin: Path) -> bool:
    return (read_small(admin / "locked") or "").strip() == entry.signature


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
        durable.write_whole(admin / "gitdir", os.fsencode(f"{entry.home}/.git\n"), entry.scratch)
        durable.flush_tree(admin)
        durable.flush([admin.parent])
        delete(scaffold)
    _renew_lock(entry, admin)
    return admin


def _point(entry: WorktreeEntry, tree: Path, folder: str, git_dir: Path, original: str | None) -> None:
    """Makes the `.git` file in `folder` lead to `git_dir` once the tree is home, in its original words if they do."""
    file = tree / folder / ".git"
    home = entry.home / folder
    present = read_small(file)
    text = original or present
    if text is None:
        return
    if pointer_target(text, home) != Path(real_path(git_dir)):
        relative = not text.startswith("gitdir: /")
        text = f"gitdir: {os.path.relpath(git_dir, real_path(home)) if relative else git_dir}\n"
    if text != present:
        with writable(file.parent):
            durable.write_whole(
                file, os.fsencode(text), entry.tree_scratch if tree == entry.tree else tree / entry.hidden_name
            )


def _point_back(git: Git, module_git_dir: Path, checkout: Path) -> None:
    """A submodule's repo names its checkout by a relative path, which is wrong once the repo has moved."""
    if not os.path.isdir(module_git_dir):
        return
    named = config.read_file(git, module_git_dir / "config").get("core.worktree")
    if named and real_path(module_git_dir / named[-1]) != real_path(checkout):
        path = os.path.relpath(real_path(checkout), module_git_dir)
        config.replace_setting(git, module_git_dir, "core.worktree", path)
