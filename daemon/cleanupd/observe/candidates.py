"""The cheap facts about worktrees and branches: all that can be had without the forge or a look at their files."""

from collections.abc import Iterator
from dataclasses import replace

from cleanupd.git.layout import paused_operation
from cleanupd.git.refs import read_reflog
from cleanupd.git.run import Git
from cleanupd.git.worktrees import branches_in_use
from cleanupd.model.facts import Candidate, ReflogEntry
from cleanupd.model.repo import Repo
from cleanupd.model.state import RepoMarks
from cleanupd.observe.leftovers import ABANDONED_AFTER, dead_lock, was_left_on_a_trunk
from cleanupd.system.disk import is_gone
from cleanupd.trash.notes import worktree_is_held


def list_candidates(repo: Repo, missing_grace: float, with_branches: bool) -> Iterator[Candidate]:
    grace = repo.settings.grace
    for worktree in repo.linked:
        yield Candidate(repo, worktree, worktree.branch, worktree.tip, grace, missing_grace)
    if with_branches:
        used = branches_in_use(repo.git_dir, repo.checkouts)
        for name, tip in repo.branches.items():
            if name not in used:
                yield Candidate(repo, None, name, tip, grace, missing_grace)


def read_candidate(git: Git, candidate: Candidate, marks: RepoMarks, now: float) -> Candidate:
    kind = candidate.kind
    target = candidate.target
    worktree = candidate.worktree
    registration = marks.on("registration", kind, target)
    missed = marks.on("missing", kind, target)
    head_log, branch_log = read_reflogs(git, candidate)
    held = candidate.branch in candidate.repo.notes.held_branches or bool(worktree and worktree_is_held(worktree.admin))
    last_moved = max((entry.time for entry in (*head_log, *branch_log)), default=0)
    seen = marks.on("seen", kind, target)
    missing_since = None
    if worktree and is_gone(worktree.path):
        missing_since = missed.time if missed else now
    return replace(
        candidate,
        held=held or marks.on("hold", kind, target) is not None,
        registered=registration.pull if registration else None,
        operation=paused_operation(git, worktree.admin, now - ABANDONED_AFTER) if worktree else None,
        missing_since=missing_since,
        reflog=branch_log if candidate.branch else head_log,
        last_moved=last_moved,
        last_active=max(last_moved, worktree.born_ns / 1e9 if worktree else 0, seen.time if seen else 0),
        dead_lock=dead_lock(worktree, now) if worktree else None,
        left_on_trunk=candidate.on_trunk and was_left_on_a_trunk(candidate.repo, head_log),
    )


def read_reflogs(git: Git, candidate: Candidate) -> tuple[tuple[ReflogEntry, ...], tuple[ReflogEntry, ...]]:
    """HEAD's and the branch's."""
    repo = candidate.repo
    worktree = candidate.worktree
    branch = candidate.branch
    return (
        read_reflog(git, worktree.admin, "HEAD") if worktree else (),
        read_reflog(git, repo.git_dir, f"refs/heads/{branch}") if branch else (),
    )
