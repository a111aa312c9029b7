"""Taking charge of a repo for as long as it is being changed."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cleanupd.ledger.state import change_marks
from cleanupd.model.repo import Repo
from cleanupd.model.state import RepoMarks
from cleanupd.session import Session
from cleanupd.system import locks
from cleanupd.system.disk import disk_reserve, free_reserve
from cleanupd.trash import store
from cleanupd.trash.notes import set_hold

_RESERVE_BYTES = 256 << 10


@contextmanager
def lock_repo(session: Session, git_dir: Path) -> Iterator[None]:
    """Locks it. On another filesystem than the ledger, whose reserve is no help there, it has one of its own."""
    folder = git_dir / "cleanupd/reserve"
    with locks.exclusive_directory(git_dir, session.config.lock_timeout), ExitStack() as stack:
        if os.stat(git_dir).st_dev != os.stat(session.setup.state).st_dev and _has_space_to_free(git_dir):
            stack.enter_context(disk_reserve(folder, _RESERVE_BYTES))
        yield
        stack.close()
        if not _has_space_to_free(git_dir):
            free_reserve(folder)


def _has_space_to_free(git_dir: Path) -> bool:
    return any(git_dir.glob("worktrees/*")) or store.highest_action(git_dir) > 0


def adopt_holds(session: Session, repo: Repo, marks: RepoMarks) -> None:
    """Version 0.1 kept holds in the ledger. They count there until they have been moved into their repo."""
    with suppress(OSError):  # they stay in the ledger, and the next sweep tries again
        for target, mark in marks.holds:
            set_hold(repo.git_dir, mark.kind, target, True)
        change_marks(session.ledger, drop=[mark for _, mark in marks.holds])
