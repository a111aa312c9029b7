"""Works out when the `[idle]` policies come due for a worktree."""

from pathlib import Path

from cleanupd.config.settings import IdleSettings, Wait
from cleanupd.model.facts import Candidate
from cleanupd.model.repo import matches
from cleanupd.model.report import Ground, Reason
from cleanupd.text import format_duration

_NEVER_IDLE = (Reason.PR_OPEN, Reason.FORGE_UNKNOWN, Reason.PROTECTED)


def due_times(candidate: Candidate) -> dict[Ground, float]:
    """Returns when each idle policy that covers the worktree comes due, keyed by its ground (basis for removal).

    The times can only get later, as more activity is found.
    """
    idle, proof, grace = candidate.repo.settings.idle, candidate.proof, candidate.requested.grace
    if candidate.worktree is None or candidate.listed.was_moved or candidate.repo.forge_is_unknown:
        return {}
    if (proof and (proof.reason in _NEVER_IDLE or proof.under_review_in)) or is_spared(candidate):
        return {}
    waits = {Ground.EMPTY: idle.empty, Ground.IDLE: idle.park}
    if candidate.listed.is_done:
        waits = dict.fromkeys(waits, Wait(0))
    if proof and proof.work != "none":
        del waits[Ground.EMPTY]
    if candidate.is_missing:  # it may have been moved further away, and its work be going on there
        del waits[Ground.IDLE]
    return {ground: candidate.last_active + max(wait, grace) for ground, wait in waits.items() if wait < float("inf")}


def is_due(moment: float, candidate: Candidate, now: float) -> bool:
    """Tells whether `moment` has come. A wait of zero is always over, even if the last activity is dated ahead."""
    return moment <= now or moment == candidate.last_active


def wait_before_trim(candidate: Candidate, on_full_disk: bool) -> float:
    """Returns how long a worktree must be idle before it is trimmed, or infinity if no policy covers it."""
    if candidate.worktree is None or candidate.is_missing or is_spared(candidate):
        return float("inf")
    grace = candidate.requested.grace
    return grace if on_full_disk and not candidate.is_primary else max(configured_trim_wait(candidate), grace)


def configured_trim_wait(candidate: Candidate) -> float:
    idle, proof = candidate.repo.settings.idle, candidate.proof
    if candidate.listed.is_done and proof and (proof.reason == Reason.PR_OPEN or proof.under_review_in):
        return 0
    return idle.trim_checkouts if candidate.is_primary else idle.trim


def is_due_for_stopping(candidate: Candidate, now: float) -> bool:
    """Tells whether nothing is known to have been written in a worktree for `[idle] stop`. Running is no write."""
    wait = candidate.repo.settings.idle.stop
    if candidate.worktree is None or candidate.requested.ground or wait == float("inf") or is_spared(candidate):
        return False
    written = max(candidate.inspected.last_written, candidate.listed.last_moved, candidate.worktree.born_ns / 1e9)
    return not wait or now - written >= wait


def has_been_idle(candidate: Candidate, wait: float, now: float) -> bool:
    return is_due(candidate.last_active + wait, candidate, now)


def describe_idleness(candidate: Candidate, now: float) -> str:
    return "marked as done" if candidate.listed.is_done else f"idle for {format_duration(now - candidate.last_active)}"


def is_spared(candidate: Candidate) -> bool:
    return matches_spare(Path(candidate.target), candidate.repo.settings.idle)


def matches_spare(path: Path, settings: IdleSettings) -> bool:
    globs = settings.spare
    return bool(globs) and any(matches(name, globs) for name in (path.name, *map(str, (path, *path.parents))))
