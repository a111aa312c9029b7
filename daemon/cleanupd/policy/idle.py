"""When the `[idle]` policies come due for a worktree."""

from pathlib import Path

from cleanupd.model.facts import Candidate
from cleanupd.model.repo import matches
from cleanupd.model.report import Ground, Reason

_NEVER_IDLE = (Reason.PR_OPEN, Reason.FORGE_UNKNOWN, Reason.PROTECTED)


def due_times(it: Candidate) -> dict[Ground, float]:
    """For each policy that covers it, as far as is known. They can only get later, as more activity is found."""
    settings = it.repo.settings
    worktree = it.worktree
    proof = it.proof
    # One that is missing may only have been moved, and be in use there.
    if worktree is None or it.is_missing or it.repo.forge_is_unknown:
        return {}
    if proof and (proof.reason in _NEVER_IDLE or proof.under_review_in):
        return {}
    if _is_spared(it):
        return {}
    waits = {Ground.EMPTY: settings.idle.empty, Ground.IDLE: settings.idle.park}
    if proof and proof.work != "none":
        del waits[Ground.EMPTY]
    return {
        ground: it.last_active + max(wait, it.requested.grace) for ground, wait in waits.items() if wait < float("inf")
    }


def is_due(moment: float, it: Candidate, now: float) -> bool:
    """With no wait at all, a clock that is ahead does not matter."""
    return moment <= now or moment == it.last_active


def wait_before_trim(it: Candidate, on_full_disk: bool) -> float:
    """Infinite if no policy covers it."""
    if it.worktree is None or it.is_missing or _is_spared(it):
        return float("inf")
    return it.requested.grace if on_full_disk else max(it.repo.settings.idle.trim, it.requested.grace)


def has_been_idle(it: Candidate, wait: float, now: float) -> bool:
    return is_due(it.last_active + wait, it, now)


def _is_spared(it: Candidate) -> bool:
    path = Path(it.target)
    globs = it.repo.settings.idle.spare
    return bool(globs) and any(matches(name, globs) for name in (path.name, *map(str, (path, *path.parents))))
