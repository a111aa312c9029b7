"""Handles the entry of a deleted branch. A worktree's entry has commits and a branch too, and shares the functions."""

import os
from collections.abc import Container
from pathlib import Path

from cleanupd.actions.kinds.base import Handler
from cleanupd.actions.saved_refs import (
    NameReused,
    branch_in_the_way,
    delete_branches_again,
    drop_broken_history,
    drop_draft_branch,
    existing_branch_tips,
    is_pinned,
    replace_keep_commit,
    restore_branch,
    restore_unused_branch,
    unpin,
    would_lose_commits_to,
)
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
        check_commits_can_return(session.git, entry)
        if taken := branch_in_the_way(session.git, entry):
            raise NameReused(taken)

    def put_back(self, session: Session, entry: BranchEntry) -> BranchEntry:
        git = session.git
        entry = replace_keep_commit(git, entry)
        bring_back_commits(git, entry)
        if not _is_untouched(git, entry) and (name := would_lose_commits_to(git, entry)):
            raise NameReused(name)
        mend_reflogs(session, entry, None)
        return entry

    def drop(self, session: Session, entry: BranchEntry) -> None:
        unpin(session.git, entry)
        super().drop(session, entry)

    def existing_branches(self, git: Git, entry: BranchEntry) -> Container[str]:
        return existing_branch_tips(git, entry)

    def is_back(self, git: Git, entry: BranchEntry) -> bool:
        return bool(existing_branch_tips(git, entry))

    def revert_undo(self, git: Git, entry: BranchEntry, had_branches: Container[str]) -> None:
        delete_branches_again(git, entry, had_branches)

    def lock_files(self, entry: BranchEntry) -> list[Path]:
        return entry_ref_locks(entry)

    def recover(self, session: Session, begun: BranchEntry) -> Item:
        try:
            return super().recover(session, begun)
        except NameReused:
            # The branch was deleted, which is all there was to do. `undo` has it once the name is free.
            return store.mark_done(self.reload(begun) or begun).item("done")

    def follow_up(self, session: Session, entry: BranchEntry) -> None:
        replace_keep_commit(session.git, entry)

    def check_is_sound(self, git: Git, entry: BranchEntry) -> None:
        super().check_is_sound(git, entry)
        check_pin(git, entry)

    def delete_contents(self, session: Session, entry: BranchEntry) -> Deletion:
        deletion = super().delete_contents(session, entry)
        unpin(session.git, entry)
        return deletion


def check_commits_can_return(git: Git, entry: Removal) -> None:
    """Raises StepError if git has lost the entry's commits, or if a lock file blocks one of its branches."""
    check_history(git, entry)
    require_unlocked(ref_locks(entry.git_dir, [f"refs/heads/{branch.name}" for branch in entry.saved_branches]))


def check_pin(git: Git, entry: Removal) -> None:
    """Raises StepError unless the entry's pin still keeps its commits from git's garbage collection."""
    if not _pins_its_tip(git, entry):
        check_history(git, entry)
        raise StepError(
            f"{entry.pin} was deleted or rewritten, so git may drop its commits. `cleanupd undo` still works."
        )


def entry_ref_locks(entry: Removal) -> list[Path]:
    """Returns the lock files of the entry's pin and branches."""
    return ref_locks(entry.git_dir, [entry.pin, *(f"refs/heads/{branch.name}" for branch in entry.saved_branches)])


def bring_back_commits(git: Git, entry: Removal) -> None:
    """With its branch, unless that name is taken."""
    take_in_objects(git, entry)
    bring_back_branch(git, entry)


def mend_reflogs(session: Session, entry: Removal, admin: Path | None) -> None:
    if entry.state == "restoring" and drop_broken_history(session.git, entry, admin):
        session.warnings.append(f"the reflogs of {entry.target} have lost the commits that were on a rewritten trunk.")


def take_in_objects(git: Git, entry: Removal) -> None:
    if not _is_untouched(git, entry):
        check_history(git, entry)
        import_packs(git, entry.git_dir, entry.objects)
        if os.path.isdir(entry.large_files):
            lfs.link_into_store(entry.large_files, entry.git_dir, read_config(git.at(entry.git_dir)))


def bring_back_branch(git: Git, entry: Removal) -> bool:
    """Returns whether its name is taken."""
    taken = branch_in_the_way(git, entry) is not None
    drop_draft_branch(git, entry)
    if entry.branch and not taken and not _is_untouched(git, entry):
        restore_branch(git, entry, entry.branch, entry.tip)
    if isinstance(entry, WorktreeEntry) and entry.unused_branch and not _is_untouched(git, entry):
        restore_unused_branch(git, entry)
    return taken


def _is_untouched(git: Git, entry: Removal) -> bool:
    """Nothing is touched before it is pinned. Whatever has gone without a pin, the user dropped."""
    return entry.state == "acting" and not os.path.lexists(entry.path / "admin") and not is_pinned(git, entry)


def check_history(git: Git, entry: Removal) -> None:
    if has_history(git, entry.git_dir, [entry.tip], entry.objects):
        return
    message = f"git no longer has commit {entry.tip[:8]} whole; was the history rewritten?"
    pinned = read_parents(git, entry.git_dir, [entry.pin])
    if pinned and entry.tip not in pinned and not entry.pinned_instead:
        message += f" Its rewritten form is {entry.pin}."
    if entry.holds_files:
        message += (
            f" {'What git did not track is' if entry.condition == 'compacted' else 'Its files are'} in {entry.tree}."
        )
    raise StepError(message)


def _pins_its_tip(git: Git, entry: Removal) -> bool:
    """Rewriting a repo's history moves our pins too."""
    pinned = read_parents(git, entry.git_dir, [entry.pin])
    return (entry.pinned_instead or entry.tip) in pinned or (
        entry.keep_commit and any(entry.tip in parents for parents in pinned.values())
    )
