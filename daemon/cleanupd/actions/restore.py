"""Puts back whatever an action has moved. Undo and rollback share this, and it is safe to repeat."""

import os
from dataclasses import replace
from pathlib import Path

from cleanupd.actions.lineage.commit import forget_move
from cleanupd.actions.lineage.copies import drop_unfinished_copy
from cleanupd.actions.lineage.propose import withdraw
from cleanupd.actions.lineage.summaries import remove_summaries
from cleanupd.actions.removal import branches, pins
from cleanupd.actions.removal.expand import expand
from cleanupd.actions.removal.restore_worktree import check_worktree_can_return, restore_worktree
from cleanupd.errors import StepError, describe
from cleanupd.git import lfs
from cleanupd.git.config import read_config
from cleanupd.git.ignores import remove_rules
from cleanupd.git.layout import find_checkout, own_git_dir
from cleanupd.git.objects import take_in
from cleanupd.git.run import Git
from cleanupd.git.worktrees import admin_of
from cleanupd.ledger import journal
from cleanupd.model.entry import (
    ArchiveEntry,
    BranchEntry,
    DirectoryEntry,
    Entry,
    ProposalEntry,
    Removal,
    TrimEntry,
    WorktreeEntry,
)
from cleanupd.model.report import Item
from cleanupd.observe.entries import check_history
from cleanupd.paths import real_path
from cleanupd.session import Session
from cleanupd.system import durable
from cleanupd.system.disk import is_real_directory, make_writable
from cleanupd.system.platforms import current as platform
from cleanupd.trash import directories, store


def put_back(session: Session, entry: Entry) -> Entry:
    assert not isinstance(entry, TrimEntry)
    if isinstance(entry, BranchEntry):
        return _restore_branch(session, entry)
    if isinstance(entry, ProposalEntry):
        withdraw(session.git, entry)
        return entry
    directories.claim(entry)
    drop_unfinished_copy(entry)
    if directories.has_lost_fallback_trash(entry) and not _is_in_place(entry):
        marker = entry.path / "branch-is-back"  # once only, or the user could never delete that branch
        if isinstance(entry, WorktreeEntry) and not marker.exists():
            bring_back_commits(session.git, entry)
            durable.make_empty_file(marker)
        raise StepError(directories.describe_loss(entry))
    if isinstance(entry, ArchiveEntry):
        return _restore_folder(entry)
    return _restore_worktree(session, entry)


def clear_away(session: Session, entry: Entry) -> None:
    """The last step, once all is back and on disk."""
    if isinstance(entry, Removal):
        pins.unpin(session.git, entry)
    if isinstance(entry, DirectoryEntry):
        directories.drop_fallback_trash(entry)
        directories.drop_original(entry)
    if isinstance(entry, WorktreeEntry) and os.path.isdir(entry.set_aside_directory):
        store.reduce_to_set_aside(entry, session.now(), platform.read_uptime())
    else:
        store.drop_empty(entry)


def roll_back(session: Session, intent: journal.Intent, why: Item) -> Item:
    """Ends an action that was stopped, and returns its item. If that fails, the intent stays for the next sweep."""
    try:
        # What is on disk is the truth: the copy in memory may be ahead of it.
        if saved := store.load(intent.entry.path):
            saved = store.mark_acting_again(saved) if saved.state == "done" else saved
            clear_away(session, put_back(session, saved))
        else:
            drop_unbegun(intent.entry)
    except Exception as error:
        detail = f"{why.detail}; it is not back in place yet: {describe(error)}"
        return replace(why, outcome="failed", detail=detail, action=intent.id)
    result = why if why.outcome == "failed" else intent.entry.item("rolled-back", why.detail)
    journal.finish(session.ledger, [(intent, result)], session.now())
    return why if why.outcome == "failed" else replace(why, action=None)


def drop_unbegun(entry: Entry) -> None:
    """For an action that never got as far as its manifest."""
    store.drop_empty(entry)
    if isinstance(entry, ArchiveEntry):
        _drop_ignore_rules(entry)


def _drop_ignore_rules(entry: ArchiveEntry) -> None:
    """Unless a copy has stayed in `done`."""
    destination = Path(entry.destination)
    if entry.ignore_rules and not os.path.lexists(destination):
        checkout = find_checkout(destination)
        remove_rules(checkout.git_dir if checkout else entry.git_dir, entry.ignore_rules)


def moved_folder(entry: ArchiveEntry) -> Path | None:
    """Where a lineage folder is now, if it has left its place."""
    destination = Path(entry.destination)
    if entry.method != "rename":
        return entry.tree if os.path.lexists(entry.tree) else None
    if not is_real_directory(destination):
        return None
    # Before the action is done, a folder of that name may be somebody else's.
    return destination if entry.state != "acting" or os.lstat(destination).st_ino == entry.inode else None


def bring_back_commits(git: Git, entry: Removal) -> None:
    """With its branch, unless that name is taken."""
    _take_in_objects(git, entry)
    _bring_back_branch(git, entry)


def _is_in_place(entry: DirectoryEntry) -> bool:
    """Not just anything at its path."""
    if not isinstance(entry, WorktreeEntry):
        return os.path.lexists(entry.home)
    admin = admin_of(entry.git_dir, entry.home)
    return admin is not None and own_git_dir(entry.home) == Path(real_path(admin)) and not os.path.lexists(entry.admin)


def _restore_branch(session: Session, entry: BranchEntry) -> BranchEntry:
    git = session.git
    entry = pins.replace_keep_commit(git, entry)
    bring_back_commits(git, entry)
    if not _is_untouched(git, entry) and (name := branches.would_lose_commits_to(git, entry)):
        raise branches.NameReused(name)
    _mend_reflogs(session, entry, None)
    return entry


def _restore_worktree(session: Session, entry: WorktreeEntry) -> WorktreeEntry:
    """What takes space, and so may fail, comes before what the user can see."""
    git = session.git
    check_worktree_can_return(session.registry, entry)
    entry = pins.replace_keep_commit(git, entry)
    _take_in_objects(git, entry)
    if os.path.lexists(entry.tree):
        make_writable(entry.tree)
        entry = expand(git, entry, session.warnings)
    had_gone = not (entry.branch_stayed or branches.is_there(git, entry))
    taken = _bring_back_branch(git, entry) or _is_checked_out_anew(session, entry, had_gone)
    entry = restore_worktree(git, entry, branch_is_taken=taken)
    if taken and entry.branch and entry.state == "restoring":
        session.warnings.append(f"{entry.target} is back detached, as {entry.branch.name} has moved on or is in use.")
    _mend_reflogs(session, entry, admin_of(entry.git_dir, entry.home))
    return entry


def _is_checked_out_anew(session: Session, entry: WorktreeEntry, had_gone: bool) -> bool:
    """A commit in either of two checkouts of one branch would look like a change that undoes it in the other."""
    if entry.branch is None or entry.branch_shared or not os.path.lexists(entry.admin):
        return False
    if entry.state != "restoring":
        return False
    return session.registry.is_in_use(session.git, entry.git_dir, entry.branch.name, had_gone)


def _mend_reflogs(session: Session, entry: Removal, admin: Path | None) -> None:
    if entry.state == "restoring" and pins.drop_broken_history(session.git, entry, admin):
        session.warnings.append(f"the reflogs of {entry.target} have lost the commits that were on a rewritten trunk.")


def _take_in_objects(git: Git, entry: Removal) -> None:
    if not _is_untouched(git, entry):
        check_history(git, entry)
        take_in(git, entry.git_dir, entry.objects)
        if os.path.isdir(entry.large_files):
            lfs.give_back(entry.large_files, entry.git_dir, read_config(git.at(entry.git_dir)))


def _bring_back_branch(git: Git, entry: Removal) -> bool:
    """Returns whether its name is taken."""
    taken = branches.branch_in_the_way(git, entry) is not None
    branches.drop_draft_branch(git, entry)
    if entry.branch and not taken and not _is_untouched(git, entry):
        branches.restore_branch(git, entry, entry.branch, entry.tip)
    if isinstance(entry, WorktreeEntry) and entry.unused_branch and not _is_untouched(git, entry):
        branches.restore_unused_branch(git, entry)
    return taken


def _is_untouched(git: Git, entry: Removal) -> bool:
    """Nothing is touched before it is pinned. Whatever has gone without a pin, the user dropped."""
    return entry.state == "acting" and not os.path.lexists(entry.path / "admin") and not pins.is_pinned(git, entry)


def _restore_folder(entry: ArchiveEntry) -> ArchiveEntry:
    if source := moved_folder(entry):
        entry = directories.move_home(entry, source)
    if entry.method == "rename" and entry.state == "restoring" and is_real_directory(entry.home):
        make_writable(entry.home)
        remove_summaries(entry, entry.home)
    directories.restore_mode(entry, entry.home)
    if entry.state == "restoring" and entry.method != "copy":
        forget_move(entry)
    _drop_ignore_rules(entry)
    return entry
