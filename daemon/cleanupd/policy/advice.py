"""What a kept worktree is, where its reason alone does not tell, and the command that ends it."""

import shlex

from cleanupd.model.facts import Candidate
from cleanupd.model.report import Ground, Reason
from cleanupd.model.usage import Usage
from cleanupd.policy.trims import trim_obstacle
from cleanupd.policy.worktree_rules import judge_on
from cleanupd.text import ago, count, format_duration, format_list

_LIVE_FOR = 86400

_REMEDIES = {Reason.HELD: "; `cleanupd release` ends that", Reason.LOCKED: "; `git worktree unlock` ends that"}
_GIVEN_UP = (Reason.PR_CLOSED, Reason.MISSING)
_UNFINISHED = (Reason.UNMERGED_COMMITS, Reason.NOT_ON_TRUNK, Reason.DIRTY)


def with_advice(it: Candidate, reason: Reason, detail: str, now: float) -> str:
    if it.tip is None:
        return detail
    park, discard = (f"`cleanupd {verb} {shlex.quote(it.target)}`" for verb in ("park", "discard"))
    keep_or_not = f"{park} puts it away" if it.worktree else f"{discard} drops it"
    if reason in (Reason.NO_PR, *_GIVEN_UP, *_UNFINISHED) and it.inspected.contents and it.inspected.contents.immovable:
        return detail if reason == Reason.DIRTY else f"{detail}, and {'; '.join(it.inspected.contents.immovable)}"
    if reason in (Reason.NO_PR, Reason.PR_CLOSED, *_UNFINISHED) and it.is_missing:
        moved = "If it was moved, run `git worktree repair` there"
        return f"{detail}; its directory is missing. {moved}. If not, {discard} ends it"
    if reason == Reason.NO_PR:
        state, holds_work = _state(it, now)
        way_out = keep_or_not if holds_work else f"{discard} ends it"
        return f"{detail}; {state}. {way_out}"
    if reason in _GIVEN_UP:
        return f"{detail}. {discard} ends it"
    if reason in _UNFINISHED:
        return f"{detail}. {keep_or_not}"
    return detail


def _state(it: Candidate, now: float) -> tuple[str, bool]:
    """In words, and whether it may hold work that exists nowhere else."""
    contents = it.inspected.contents
    work = it.proof.work if it.proof else "own"
    uncommitted = len(contents.changed) + len(contents.untracked) + len(contents.faults) if contents else 0
    if it.inspected.processes and it.inspected.processes.processes:
        names = format_list([str(process) for process in it.inspected.processes.processes])
        return f"it is live, used by {names}, so close that first", True
    if it.proof and it.proof.under_review_in:
        return f"it is a checkout of the open PR #{it.proof.under_review_in}", True
    if not uncommitted and work != "own" and (it.inspected.ignored_work or it.listed.agent_session):
        unseen = (
            f"ignored work: {format_list(it.inspected.ignored_work)}"
            if it.inspected.ignored_work
            else it.listed.agent_session
        )
        return f"git sees no work of its own, but it has {unseen}", True
    if not uncommitted and contents and contents.is_checkout:
        if work == "none":
            return "it is empty", False
        if work == "landed":
            would_help = it.repo.settings.proof == "forge" and not it.repo.forge_is_unknown
            hint = ' (`proof = "any"` would take it)' if would_help else ""
            return f"it is already merged, as git finds its changes in a trunk{hint}", False
    files = f", with {count(uncommitted, 'uncommitted change')}" if uncommitted else ""
    last = max(it.last_active, contents.newest[0] if contents and contents.newest else 0)
    if now - last < _LIVE_FOR:
        return f"it is live, last worked on {ago(last, now)}{files}", True
    if not last:
        return "its age is unknown", True
    return f"it looks abandoned, idle for {format_duration(now - last)}{files}", True


def way_to_free(it: Candidate, last_reason: str | None, usage: Usage, now: float) -> tuple[str | None, str | None]:
    """The command that frees a worktree's disk and is least in its user's way; or, if none would work, why not."""
    if it.is_missing:
        return None, "its directory is missing; see `cleanupd why`"
    may_trim = bool(usage.cache_bytes) and not trim_obstacle(it, now)
    if obstacle := judge_on(Ground.PARKED, it, now).obstacle:
        if may_trim:
            return "trim", None
        return None, obstacle.detail + _REMEDIES.get(obstacle.reason, "")
    if last_reason == Reason.PR_CLOSED:
        return "discard", None
    is_wanted = last_reason in (Reason.PR_OPEN, Reason.PROTECTED) or it.on_trunk or now - it.last_active < _LIVE_FOR
    if is_wanted and may_trim:
        return "trim", None
    return "park", None
