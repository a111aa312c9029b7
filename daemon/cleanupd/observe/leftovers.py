"""What an agent's tool has left in git around a worktree: a lock, a branch, or the worktree itself on a trunk."""

import os
import re
from collections.abc import Sequence

from cleanupd.git.refs import read_reflog
from cleanupd.git.run import Git
from cleanupd.model import agent_tools
from cleanupd.model.facts import Candidate, ReflogEntry
from cleanupd.model.repo import Repo, Worktree, matches
from cleanupd.system.processes import is_running

ABANDONED_AFTER = 86400

_SWITCH = re.compile(r"checkout: moving from (\S+) to (\S+)")
_SECONDS_TO_ADD = 120  # between the making of a branch and of its worktree


def dead_lock(worktree: Worktree, now: float) -> str | None:
    """Its lock, if a known tool wrote that over a day ago for a process that has ended."""
    pid = agent_tools.pid_of_lock(worktree.lock or "")
    if pid is None or is_running(pid):
        return None
    return worktree.lock if now - os.stat(worktree.admin / "locked").st_mtime > ABANDONED_AFTER else None


def was_left_on_a_trunk(repo: Repo, head_log: Sequence[ReflogEntry]) -> bool:
    """As `gh pr merge --delete-branch` leaves it. One that has only ever been on trunks is meant to be there."""
    return any(not repo.is_trunk(match[1]) for step in head_log if (match := _SWITCH.fullmatch(step.message)))


def unused_branch(git: Git, candidate: Candidate) -> tuple[str, tuple[ReflogEntry, ...]] | None:
    """The branch that a tool made with the worktree, and its reflog, if the agent left it without a commit."""
    repo = candidate.repo
    worktree = candidate.worktree
    head_log = read_reflog(git, worktree.admin, "HEAD") if worktree else ()
    name = next((match[1] for step in head_log if (match := _SWITCH.fullmatch(step.message))), None)
    if not (worktree and name and name in repo.branches and agent_tools.is_tools_branch(name)):
        return None
    if repo.is_trunk(name) or matches(name, repo.settings.protect) or name in repo.notes.held_branches:
        return None
    # One that was pushed may have a PR, or be the target of one.
    if name == candidate.branch or any(repo.name_on_its_remote(it) == name for it in repo.remote_branches):
        return None
    log = read_reflog(git, repo.git_dir, f"refs/heads/{name}")
    made_with_it = bool(log) and abs(log[0].time - head_log[0].time) <= _SECONDS_TO_ADD
    return (name, log) if made_with_it and {step.new for step in log} == {repo.branches[name]} else None
