"""Handles the entry of a deleted branch. The handler of worktrees uses the functions here for its branch too."""

import os
from collections.abc import Container
from pathlib import Path

from cleanupd.actions import saved_refs
from cleanupd.actions.kinds.base import Handler
from cleanupd.errors import StepError
from cleanupd.git import lfs
from cleanupd.git.config import read_config
from cleanupd.git.lock_files import ref_locks, require_unlocked
from cleanupd.git.objects import has_history, import_packs, read_parents
from cleanupd.git.run import Git
from cleanupd.model.entry import BranchEntry, Removal, WorktreeEntry
from cleanupd.model.report import Item
from cleanupd.session import Session
from cleanupd.system.disk import Deletion
from cleanupd.trash import store


class BranchHandler(Handler[BranchEntry]):
    verb = "remove"

    def check_can_undo(self, session: Session, entry: BranchEntry) -> None:
        check_can_restore_commits(session.git, entry)
        if taken := saved_refs.branch_in_the_way(session.git, entry):
            raise saved_refs.NameReused(taken)

    def put_back(self, session: Session, entry: BranchEntry) -> BranchEntry:
        git = session.git
        entry = saved_refs.upgrade_old_pin(git, entry)
        restore_objects_and_branches(git, entry)
        if not _stopped_before_pin(git, entry) and (name := saved_refs.branch_with_other_work(git, entry)):
            raise saved_refs.NameReused(name)
        repair_reflogs(session, entry, None)
        return entry

    def drop(self, session: Session, entry: BranchEntry) -> None:
        saved_refs.unpin(session.git, entry)
        super().drop(session, entry)

    def is_back(self, git: Git, entry: BranchEntry) -> bool:
        return bool(saved_refs.existing_branch_tips(git, entry))

    def revert_undo(self, git: Git, entry: BranchEntry, prior_branches: Container[str]) -> None:
        saved_refs.delete_restored_branches(git, entry, prior_branches)

    def lock_files(self, entry: BranchEntry) -> list[Path]:
        return entry_ref_locks(entry)

    def recover(self, session: Session, begun: BranchEntry) -> Item:
        try:
            return super().recover(session, begun)
        except saved_refs.NameReused:
            # The branch was deleted, so the removal is complete. `undo` can restore it once the name is free.
            return store.mark_done(self.reload(begun) or begun).item("done")

    def follow_up(self, session: Session, entry: BranchEntry) -> None:
        saved_refs.upgrade_old_pin(session.git, entry)

    def check_is_intact(self, git: Git, entry: BranchEntry) -> None:
        super().check_is_intact(git, entry)
        check_pin(git, entry)

    def delete_contents(self, session: Session, entry: BranchEntry) -> Deletion:
        deletion = super().delete_contents(session, entry)
        saved_refs.unpin(session.git, entry)
        return deletion


def check_can_restore_commits(git: Git, entry: Removal) -> None:
    """Raises StepError if git has lost the entry's commits, or if a lock file blocks one of its branches."""
    _check_history(git, entry)
    require_unlocked(ref_locks(entry.git_dir, [f"refs/heads/{branch.name}" for branch in entry.saved_branches]))


def _check_history(git: Git, entry: Removal) -> None:
    """Raises StepError if git no longer has the entry's tip with all its history."""
    if has_history(git, entry.git_dir, [entry.tip], entry.objects):
        return
    message = f"git no longer has commit {entry.tip[:8]} whole; was the history rewritten?"
    pinned = read_parents(git, entry.git_dir, [entry.pin])
    if pinned and entry.tip not in pinned and not entry.pinned_instead:
        message += f" Its rewritten form is {entry.pin}."
    if isinstance(entry, WorktreeEntry) and entry.holds_files:
        subject = "What git did not track is" if entry.compacted else "Its files are"
        message += f" {subject} in {entry.tree}."
    raise StepError(message)


def check_pin(git: Git, entry: Removal) -> None:
    """Raises StepError unless the entry's pin still keeps its commits from git's garbage collection."""
    if not _pin_is_unchanged(git, entry):
        _check_history(git, entry)
        raise StepError(
            f"{entry.pin} was deleted or rewritten, so git may drop its commits. `cleanupd undo` still works."
        )


def entry_ref_locks(entry: Removal) -> list[Path]:
    """Returns the lock files of the entry's pin and branches."""
    return ref_locks(entry.git_dir, [entry.pin, *(f"refs/heads/{branch.name}" for branch in entry.saved_branches)])


def restore_objects_and_branches(git: Git, entry: Removal) -> None:
    """Restores the entry's git objects, and its branch unless that name is taken."""
    restore_objects(git, entry)
    restore_branches(git, entry)


def restore_objects(git: Git, entry: Removal) -> None:
    if not _stopped_before_pin(git, entry):
        _check_history(git, entry)
        import_packs(git, entry.git_dir, entry.objects)
        if os.path.isdir(entry.large_files):
            lfs.link_into_store(entry.large_files, entry.git_dir, read_config(git.at(entry.git_dir)))


def restore_branches(git: Git, entry: Removal) -> bool:
    """Restores the entry's branches where their names are free. Returns True if its own branch's name is taken."""
    taken = saved_refs.branch_in_the_way(git, entry) is not None
    saved_refs.delete_temporary_branch(git, entry)
    if entry.branch and not taken and not _stopped_before_pin(git, entry):
        saved_refs.restore_branch(git, entry, entry.branch, entry.tip)
    if isinstance(entry, WorktreeEntry) and entry.unused_branch and not _stopped_before_pin(git, entry):
        saved_refs.restore_unused_branch(git, entry)
    return taken


def repair_reflogs(session: Session, entry: Removal, admin: Path | None) -> None:
    """Drops reflog lines that a rewritten trunk has broken, and warns of that. A rollback skips this."""
    if entry.state == "restoring" and saved_refs.drop_broken_history(session.git, entry, admin):
        session.warnings.append(f"the reflogs of {entry.target} have lost the commits that were on a rewritten trunk.")


def _stopped_before_pin(git: Git, entry: Removal) -> bool:
    """Tells whether the removal stopped before making its pin.

    If so, cleanupd has deleted nothing yet. A missing branch was then deleted by the user, and must not be restored.
    """
    return (
        entry.state == "acting" and not os.path.lexists(entry.path / "admin") and not saved_refs.is_pinned(git, entry)
    )


def _pin_is_unchanged(git: Git, entry: Removal) -> bool:
    """Tells whether the pin is still where it was put. A tool that rewrites a repo's history moves pins too."""
    pinned = read_parents(git, entry.git_dir, [entry.pin])
    return (entry.pinned_instead or entry.tip) in pinned or (
        entry.has_format_1_pin and any(entry.tip in parents for parents in pinned.values())
    )
