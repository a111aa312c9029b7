"""Takes an action back, and holds what it restores so that the next sweep leaves it.

It restores, or refuses and changes nothing: all that can be foreseen is checked first, and an undo that fails even so
retreats into the trash. Only one that was cut off stays half done, for recovery to carry through.
"""

import os
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace

from cleanupd.actions import intents
from cleanupd.actions.lineage.propose import check_can_withdraw, is_proposed
from cleanupd.actions.removal import branches
from cleanupd.actions.removal.restore_worktree import check_worktree_can_return, put_admin_in_trash
from cleanupd.actions.restore import bring_back_commits, clear_away, moved_folder, put_back
from cleanupd.errors import LedgerError, StepError, describe
from cleanupd.git.lock_files import locks_for, refuse_locks
from cleanupd.git.run import Git
from cleanupd.ledger import journal
from cleanupd.ledger.journal import Intent
from cleanupd.model.entry import (
    ArchiveEntry,
    BranchEntry,
    DirectoryEntry,
    Entry,
    ProposalEntry,
    Removal,
    TrimEntry,
    WorktreeEntry,
    saved_branches,
)
from cleanupd.model.report import Item
from cleanupd.observe.archive_branch import REF
from cleanupd.observe.entries import check_history, describe_trouble, trouble_key
from cleanupd.session import Session
from cleanupd.trash import directories, store
from cleanupd.trash.compacted import read_deleted
from cleanupd.trash.notes import read_notes, set_hold
from cleanupd.trash.store import TrashCache


def undo(session: Session, entry: Entry) -> Item:
    """Takes back the action of an entry that was read under the repo's lock.

    It raises StepError, with nothing changed, if something is in the way.
    """
    if entry.state != "done":
        raise StepError(describe_trouble(entry, session.memos.get(trouble_key(entry), str)))
    _check_can_undo(session, entry)
    had = branches.existing(session.git, entry) if isinstance(entry, Removal) else {}
    (intent,) = intents.begin_on(session, "undo", [entry])
    try:
        return _carry_through(session, intent, entry)
    except LedgerError:
        raise
    except Exception as error:
        if not _retreat(session.git, entry, had):
            raise StepError(f"it is half done, and the next sweep carries on: {describe(error)}") from None
        _record_failure(session, intent, error)
        raise


def finish_undo(session: Session, intent: Intent) -> None:
    """For one that was cut off. If this raises, the intent stays."""
    entry = store.load(intent.entry.path)
    if entry and entry.state == "done" and not isinstance(entry, TrimEntry):
        try:
            _check_can_undo(session, entry)
        except StepError as error:
            _record_failure(session, intent, error)
            session.warnings.append(f"the undo of action {entry.action} was cut off, and now {describe(error)}")
            return
    _carry_through(session, intent, entry)


def hold(entry: Entry) -> None:
    set_hold(entry.git_dir, entry.kind, entry.target, True)


def _carry_through(session: Session, intent: Intent, entry: Entry | None) -> Item:
    item = replace(intent.entry.item("undone", "put back, and held"), set_aside=intent.entry.set_aside)
    if entry is None:
        hold(intent.entry)
        store.drop_empty(intent.entry)
    elif isinstance(entry, TrimEntry):  # it is back, and only its set-aside files are left
        hold(intent.entry)
    elif entry.state == "done" and isinstance(entry, WorktreeEntry) and _has_lost_its_files(entry):
        item = _bring_back_branch_alone(session, entry)
    else:
        entry = put_back(session, store.mark_restoring(entry) if entry.state == "done" else entry)
        hold(entry)
        clear_away(session, entry)
    journal.finish(session.ledger, [(intent, item)], session.now())
    return item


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


def _check_can_undo(session: Session, entry: Entry) -> None:
    assert not isinstance(entry, TrimEntry)
    git = session.git
    read_notes(entry.git_dir)  # where the hold may have to go
    if isinstance(entry, DirectoryEntry):
        directories.check_is_ours(entry)
    if isinstance(entry, ArchiveEntry):
        _check_folder(entry)
        return
    if isinstance(entry, ProposalEntry):
        refuse_locks(locks_for(entry.git_dir, [REF]))
        check_can_withdraw(git, entry)
        return
    check_history(git, entry)
    refuse_locks(locks_for(entry.git_dir, [f"refs/heads/{branch.name}" for branch in saved_branches(entry)]))
    taken = branches.branch_in_the_way(git, entry)
    if isinstance(entry, WorktreeEntry) and _has_lost_its_files(entry):
        if entry.branch is None:
            raise StepError(f"{directories.describe_loss(entry)} Its commit is still there: {entry.tip}.")
    elif isinstance(entry, WorktreeEntry):
        check_worktree_can_return(session.registry, entry)
        _check_not_inside_a_trashed_one(session.trash, entry)
        read_deleted(entry)
        if entry.branch_stayed:  # and may well have moved on. The worktree then comes back detached.
            return
    if taken:
        raise branches.NameReused(taken)


def _check_not_inside_a_trashed_one(trash: TrashCache, entry: WorktreeEntry) -> None:
    """The directories made for it would take that one's place."""
    if os.path.lexists(entry.home.parent):
        return
    for outer in reversed(trash.entries(entry.git_dir, [])):
        if not (isinstance(outer, WorktreeEntry) and entry.target.startswith(f"{outer.target}/")):
            continue
        if not os.path.lexists(outer.home) and os.path.lexists(outer.tree):
            raise StepError(f"it lay inside {outer.target}. Bring that back first: `cleanupd undo {outer.action}`.")


def _check_folder(entry: ArchiveEntry) -> None:
    if entry.method == "copy":
        return
    directories.check_path_is_free(entry)
    directories.check_movable(entry.home)
    if moved_folder(entry) is None:
        place = entry.destination if entry.method == "rename" else entry.tree
        raise StepError(f"{place} is no longer there. Put it back, or mount its filesystem.")


def _retreat(git: Git, begun: Entry, had: Container[str]) -> bool:
    """Makes the entry as it was before the undo. False if it is too late for that, or that fails too."""
    with suppress(Exception):
        entry = store.load(begun.path)
        if entry is None or isinstance(entry, TrimEntry) or _is_home(git, entry):
            return False
        if isinstance(entry, WorktreeEntry):
            put_admin_in_trash(entry)
        if isinstance(entry, DirectoryEntry) and not entry.aside:
            directories.drop_fallback_trash(entry)
        if isinstance(entry, Removal):
            branches.delete_again(git, entry, had)
        if entry.state == "restoring":
            store.mark_done(entry)
        return True
    return False


def _is_home(git: Git, entry: Entry) -> bool:
    if entry.state == "done":
        return False
    if isinstance(entry, ArchiveEntry):
        return moved_folder(entry) is None
    if isinstance(entry, ProposalEntry):
        return not is_proposed(git, entry)
    if isinstance(entry, BranchEntry):
        return bool(branches.existing(git, entry))
    return isinstance(entry, WorktreeEntry) and not os.path.lexists(entry.admin if entry.was_missing else entry.tree)


def _record_failure(session: Session, intent: Intent, error: Exception) -> None:
    journal.finish(session.ledger, [(intent, intent.entry.item("failed", f"undo: {describe(error)}"))], session.now())
