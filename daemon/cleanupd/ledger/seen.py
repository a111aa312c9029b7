"""Records what a sweep saw, apart from what it did."""

from cleanupd.ledger.database import Ledger
from cleanupd.ledger.marks import change_marks
from cleanupd.ledger.repos import remember_repos
from cleanupd.model.marks import Mark
from cleanupd.model.observed import Facts


def record_seen(ledger: Ledger, facts: Facts) -> None:
    """Which repos there are, which directories are missing or in use, and which marks ended with their worktree."""
    remember_repos(ledger, facts.repos)
    # A registration also ties a PR to its issue, and that outlives the worktree.
    drop = [mark for marks in facts.marks.values() for mark in marks.orphans if mark.issue is None]
    add = []
    for it in facts.candidates:
        missed = facts.marks[it.repo.path].on("missing", it.kind, it.target)
        if it.worktree and it.missing_since is not None and missed is None:
            add.append(Mark("missing", str(it.repo.path), it.kind, it.target, it.worktree.born_ns, it.missing_since))
        elif missed and it.missing_since is None:
            drop.append(missed)
        if it.worktree and it.users and it.users.processes and not (it.ground and it.ground.by_hand):
            add.append(Mark("seen", str(it.repo.path), it.kind, it.target, it.worktree.born_ns, facts.now))
    change_marks(ledger, add, drop)
