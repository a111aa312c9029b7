"""Version 0.1 kept holds in the ledger. They count there until they have been moved into their repo."""

from contextlib import suppress

from cleanupd.ledger.marks import change_marks
from cleanupd.model.marks import RepoMarks
from cleanupd.model.repo import Repo
from cleanupd.session import Session
from cleanupd.trash.holds import set_hold


def adopt_holds(session: Session, repo: Repo, marks: RepoMarks) -> None:
    with suppress(OSError):  # they stay in the ledger, and the next sweep tries again
        for target, mark in marks.holds:
            set_hold(repo.git_dir, mark.kind, target, True)
        change_marks(session.ledger, drop=[mark for _, mark in marks.holds])
