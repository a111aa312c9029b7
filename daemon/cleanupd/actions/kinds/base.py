"""Defines what can be done with a trash entry, and the steps that most kinds of entry share."""

import os
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Generic, TypeVar, cast

from cleanupd.actions.jobs import Job
from cleanupd.errors import ErrorBoundary, StepError
from cleanupd.git.blobs import Blobs
from cleanupd.git.run import Git
from cleanupd.ledger import journal
from cleanupd.ledger.journal import Verb
from cleanupd.model.entry import ArchiveEntry, Entry, WorktreeEntry
from cleanupd.model.report import Item
from cleanupd.session import Session
from cleanupd.system import disk
from cleanupd.system.disk import Deletion, is_real_directory
from cleanupd.system.filesystems import refuse_mounts
from cleanupd.system.platforms import current as platform
from cleanupd.trash import directories, store
from cleanupd.trash.notes import hold_until_next_commit

E = TypeVar("E", bound=Entry)
D = TypeVar("D", bound=WorktreeEntry | ArchiveEntry)


class Handler(Generic[E]):
    """Undoes, recovers, compacts and purges the entries of one kind. Every step can be cut off and run again."""

    verb: ClassVar[Verb]  # the ledger's name for the action that makes such an entry

    # Undo and rollback

    def check_can_undo(self, session: Session, entry: E) -> None:
        """Raises StepError if a foreseeable obstacle is in the way of an undo."""

    def undo(self, session: Session, entry: E) -> Item:
        """Puts the target back, holds it so that the next sweep leaves it alone, and drops the entry."""
        restored = self.put_back(session, store.mark_restoring(entry) if entry.state == "done" else entry)
        hold_target(restored)
        self.drop(session, restored)
        return undone_item(entry)

    def put_back(self, session: Session, entry: E) -> E:
        """Puts back whatever the action has moved. Undo and rollback share this."""
        raise NotImplementedError

    def drop(self, session: Session, entry: E) -> None:
        """Deletes the entry, once all that it held is back in place and flushed to disk."""
        store.drop_empty(entry)

    def drop_without_manifest(self, entry: E) -> None:
        """Cleans up after an action that did not get as far as writing its manifest."""
        store.drop_empty(entry)

    def is_back(self, git: Git, entry: E) -> bool:
        """Tells whether an undo has got so far that the user can see the target again."""
        raise NotImplementedError

    def revert_undo(self, git: Git, entry: E, prior_branches: Container[str]) -> None:
        """Takes back the steps of an undo that failed before the target was back."""

    def roll_back(self, session: Session, job: Job[E]) -> Item:
        """Rolls back a stopped job, and returns its item. If that fails, the intent stays for the next sweep."""
        stopped = job.stopped
        assert stopped
        with ErrorBoundary() as boundary:
            if saved := self.reload(job.entry):
                saved = store.mark_acting_again(saved) if saved.state == "done" else saved
                self.drop(session, self.put_back(session, saved))
            else:
                self.drop_without_manifest(job.entry)
        if boundary.error:
            detail = f"{stopped.detail}; it is not back in place yet: {boundary.error}"
            return replace(stopped, outcome="failed", detail=detail, action=job.intent.id)
        result = stopped if stopped.outcome == "failed" else job.intent.entry.item("rolled-back", stopped.detail)
        journal.finish(session.ledger, [(job.intent, result)], session.now())
        return stopped if stopped.outcome == "failed" else replace(stopped, action=None)

    # Recovery

    def lock_files(self, entry: E) -> list[Path]:
        """Returns the lock files that git may have left if it was killed during this action."""
        return []

    def recover(self, session: Session, begun: E) -> Item:
        """Recovers an action that was cut off, by default by rolling it back. `begun` is the entry from its intent."""
        entry = self.reload(begun)
        if entry is None:
            self.drop_without_manifest(begun)
        elif entry.state != "acting":
            return entry.item("done")
        else:
            self.drop(session, self.put_back(session, entry))
        return begun.item("rolled-back", "it was cut off, and has been put back")

    def follow_up(self, session: Session, entry: E) -> None:
        """Does what a done action still has to do, such as writing its summaries."""

    # Compacting and purging

    def check_is_intact(self, git: Git, entry: E) -> None:
        """Raises StepError if a part of a done entry has gone, or is no longer safe."""
        self.check_can_delete(entry)

    def check_can_delete(self, entry: E) -> None:
        """Raises StepError if deleting the entry could delete something else."""
        refuse_mounts(entry.path)

    def compact(self, session: Session, blobs: Blobs, entry: E) -> tuple[E, Deletion]:
        """Deletes all that an undo can do without. It is called only if the entry's `can_compact` was true."""
        raise NotImplementedError

    def purge(self, session: Session, entry: E) -> Deletion:
        """Deletes the entry for good. If some files may not be deleted, it deletes all the others and then raises."""
        deletion = self.delete_contents(session, store.mark_purging(entry))
        deletion.raise_if_incomplete()
        self.drop_purged(entry)
        return deletion

    def delete_contents(self, session: Session, entry: E) -> Deletion:
        """Deletes the user's data in an entry that is already marked as being purged."""
        parts = [entry.path / "tree", entry.path / "admin", entry.objects, entry.large_files, entry.set_aside_directory]
        return sum(map(disk.delete, parts), Deletion())

    def drop_purged(self, entry: E) -> None:
        store.drop_empty(entry)

    def reload(self, entry: E) -> E | None:
        """Reads the entry from its manifest. The copy in memory may have changes that never reached the disk."""
        return cast("E | None", store.load(entry.path))


class DirectoryHandler(Handler[D]):
    """Adds what worktrees and lineage folders share: a moved directory, which may lie in a fallback trash."""

    def check_can_undo(self, session: Session, entry: D) -> None:
        directories.check_owns_fallback_trash(entry)

    def drop(self, session: Session, entry: D) -> None:
        directories.drop_fallback_trash(entry)
        directories.drop_copied_tree(entry)
        if os.path.isdir(entry.set_aside_directory):
            store.reduce_to_set_aside(entry, session.now(), platform.read_uptime())
        else:
            store.drop_empty(entry)

    def revert_undo(self, git: Git, entry: D, prior_branches: Container[str]) -> None:
        if not entry.aside:
            directories.drop_fallback_trash(entry)

    def check_is_intact(self, git: Git, entry: D) -> None:
        if entry.holds_files:
            directories.check_owns_fallback_trash(entry)
            if not is_real_directory(entry.tree):
                raise StepError(directories.describe_loss(entry))
        self.check_can_delete(entry)

    def check_can_delete(self, entry: D) -> None:
        fallback = entry.fallback_trash
        if entry.aside and os.path.lexists(entry.tree):
            if os.path.islink(fallback) or not os.path.isfile(fallback / store.MANIFEST):
                raise StepError(f"{fallback} is not as cleanupd made it, so it is left alone. Delete it yourself.")
            refuse_mounts(fallback)
        refuse_mounts(entry.path)

    def purge(self, session: Session, entry: D) -> Deletion:
        fallback = entry.fallback_trash
        if entry.aside and entry.state == "done" and not os.path.lexists(fallback):
            session.warnings.append(f"{fallback} cannot be found. If it is only unmounted, delete it yourself.")
        return super().purge(session, entry)

    def delete_contents(self, session: Session, entry: D) -> Deletion:
        owns_fallback = entry.aside and not directories.other_owner(entry)
        deletion = super().delete_contents(session, entry)
        return deletion + disk.delete(entry.tree) if owns_fallback else deletion

    def drop_purged(self, entry: D) -> None:
        directories.drop_fallback_trash(entry)
        store.drop_empty(entry)


def hold_target(entry: Entry) -> None:
    """Holds an entry's target, so that sweeps leave it alone until work there goes on."""
    hold_until_next_commit(entry.git_dir, entry.kind, entry.restore_to or entry.target, entry.commits)


def undone_item(entry: Entry) -> Item:
    detail = f"put back at {entry.restore_to}, and held" if entry.restore_to else "put back, and held"
    return replace(entry.item("undone", detail), set_aside=entry.set_aside, destination=entry.restore_to)
