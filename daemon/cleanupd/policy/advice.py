"""Words the advice for a kept worktree: what state it is in, and which command would remove it or free its disk."""

import shlex

from cleanupd.model.facts import Candidate
from cleanupd.model.report import Ground, Reason
from cleanupd.model.usage import Usage
from cleanupd.policy.trims import trim_obstacle
from cleanupd.policy.worktree_rules import judge_on
from cleanupd.text import ago, count, format_duration, format_list

_LIVE_SECONDS = 86400  # a worktree that was used this recently is described as live

_REMEDIES = {
    Reason.HELD: "; `cleanupd release` ends the hold",
    Reason.LOCKED: "; `git worktree unlock` removes the lock",
}
_GIVEN_UP = (Reason.PR_CLOSED, Reason.MISSING)
_UNFINISHED = (Reason.UNMERGED_COMMITS, Reason.NOT_ON_TRUNK, Reason.DIRTY)


def with_advice(candidate: Candidate, reason: Reason, detail: str, now: float) -> str:
    """Returns a kept item's `detail`, followed by the `park` or `discard` command that would work on the item."""
    if candidate.tip is None and not candidate.is_missing:
        return detail
    park, discard, undo = (f"`cleanupd {it} {shlex.quote(candidate.target)}`" for it in ("park", "discard", "undo"))
    if candidate.listed.has_snapshot:
        detail += f" (if its directory was deleted, {undo} brings it back from a snapshot)"
    keeping_work = f"{park} puts it away" if candidate.worktree else f"{discard} deletes it"
    contents = candidate.inspected.contents
    if reason in (Reason.NO_PR, *_GIVEN_UP, *_UNFINISHED) and contents and contents.immovable:
        return detail if reason == Reason.DIRTY else f"{detail}, and {'; '.join(contents.immovable)}"
    if reason in (Reason.NO_PR, Reason.PR_CLOSED, *_UNFINISHED) and candidate.is_missing:
        moved = "If it was moved, run `git worktree repair` there"
        return f"{detail}; its directory is missing. {moved}. If not, {discard} removes it"
    if reason == Reason.NO_PR:
        state, holds_work = _describe_state(candidate, now)
        command = keeping_work if holds_work else f"{discard} removes it"
        return f"{detail}; {state}. {command}"
    if reason in _GIVEN_UP:
        return f"{detail}. {discard} removes it"
    if reason in _UNFINISHED:
        return f"{detail}. {keeping_work}"
    return detail


def _describe_state(candidate: Candidate, now: float) -> tuple[str, bool]:
    """Returns the state of a worktree with no PR in words, and whether it may hold work that exists nowhere else."""
    contents, ignored_work = candidate.inspected.contents, candidate.inspected.ignored_work
    work = candidate.proof.work if candidate.proof else "own"
    uncommitted = len(contents.changed) + len(contents.untracked) + len(contents.faults) if contents else 0
    if candidate.inspected.processes and candidate.inspected.processes.processes:
        names = format_list([str(process) for process in candidate.inspected.processes.processes])
        return f"it is live, used by {names}, so close that first", True
    if candidate.proof and candidate.proof.under_review_in:
        return f"it is a checkout of the open PR #{candidate.proof.under_review_in}", True
    if not uncommitted and work != "own" and (ignored_work or candidate.listed.agent_session):
        unseen = f"ignored work: {format_list(ignored_work)}" if ignored_work else candidate.listed.agent_session
        return f"git sees no work of its own, but it has {unseen}", True
    if not uncommitted and contents and contents.is_checkout:
        if work == "none":
            return "it is empty", False
        if work == "landed":
            would_help = candidate.repo.settings.proof == "forge" and not candidate.repo.forge_is_unknown
            hint = ' (`proof = "any"` would take it)' if would_help else ""
            return f"it is already merged, as git finds its changes in a trunk{hint}", False
    files = f", with {count(uncommitted, 'uncommitted change')}" if uncommitted else ""
    last = max(candidate.last_active, contents.newest[0] if contents and contents.newest else 0)
    if now - last < _LIVE_SECONDS:
        return f"it is live, last worked on {ago(last, now)}{files}", True
    if not last:
        return "its age is unknown", True
    return f"it looks abandoned, idle for {format_duration(now - last)}{files}", True


def command_to_free_disk(
    candidate: Candidate, last_reason: str | None, usage: Usage, now: float
) -> tuple[str | None, str | None]:
    """Returns the least disruptive command that frees a worktree's disk and None, or else None and why none works."""
    if candidate.is_missing:
        return None, "its directory is missing; see `cleanupd why`"
    may_trim = bool(usage.cache_bytes) and not trim_obstacle(candidate, now, by_hand=True)
    if obstacle := judge_on(Ground.PARKED, candidate, now).obstacle:
        if may_trim:
            return "trim", None
        return None, obstacle.detail + _REMEDIES.get(obstacle.reason, "")
    if last_reason == Reason.PR_CLOSED:
        return "discard", None
    is_live = now - candidate.last_active < _LIVE_SECONDS
    is_wanted = last_reason in (Reason.PR_OPEN, Reason.PROTECTED) or candidate.on_trunk or is_live
    return "trim" if is_wanted and may_trim else "park", None
