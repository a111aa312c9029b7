"""Tells whether a worktree that git no longer lists is really gone. Its path may only be on an unmounted disk."""

import os
from pathlib import Path

from cleanupd.git.worktrees import admin_directories
from cleanupd.ledger.state import read_marks
from cleanupd.model.entry import WorktreeEntry
from cleanupd.model.repo import Repo
from cleanupd.observe.agent_tools import has_private_parent
from cleanupd.observe.husks import is_husk
from cleanupd.session import Session
from cleanupd.system.disk import is_gone
from cleanupd.trash.store import read_entries


class FormerWorktrees:
    """Answers for the worktrees that one repo once had, from the state of its admin directories and trash now."""

    def __init__(self, session: Session, repo: Repo) -> None:
        self._settings = session.config.trash
        self.registered = admin_directories(repo.git_dir)
        entries = [entry for entry in read_entries(repo.git_dir, []) if isinstance(entry, WorktreeEntry)]
        self.entries = {entry.original_path: entry for entry in entries}  # the newest of each
        self._on_their_way = {it.original_path for it in entries if it.state in ("acting", "restoring")}
        marks = (it for it in read_marks(session.ledger) if (it.type, it.repo) == ("filesystem", str(repo.path)))
        self._unmounted = [mark.target for mark in marks if not os.path.ismount(mark.target)]

    def is_taken(self, path: Path) -> bool:
        """Tells whether anything but a husk is at a path."""
        return not (is_gone(path) or is_husk(path, self._settings))

    def why_not_gone(self, path: Path) -> str | None:
        """Returns why the worktree that was at a path may not be gone, or the path be in use again, or else None."""
        return f"something is at {path} again" if self.is_taken(path) else self.why_not_removed(path)

    def why_not_removed(self, path: Path) -> str | None:
        """Returns why a worktree whose `.git` file is missing may still exist, or None if it was removed."""
        if path in self.registered:
            return f"git still lists {path}, which may only have moved or be unmounted"
        if path in self._on_their_way:
            return f"an action on {path} is half done"
        if path in self.entries and self.entries[path].holds_files:
            return None
        if mount := next((it for it in self._unmounted if path.is_relative_to(it)), None):
            return f"it was on {mount}, which is not mounted"
        parent = path.parent.parent if has_private_parent(path) else path.parent
        return None if os.path.isdir(parent) else f"{parent} is missing too, and may only be unmounted"
