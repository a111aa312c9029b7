"""The shape of a reason to keep something, and the rules that worktrees and lineage share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from cleanupd.model.facts import Candidate, Folder, ProcessScan, TreeScan
from cleanupd.model.report import Reason
from cleanupd.text import ago, some, span

Subject = TypeVar("Subject", Candidate, Folder)
Check = Callable[[Subject, float], str | None]  # takes the time too; returns the detail if it keeps


@dataclass(frozen=True, eq=False)
class Rule(Generic[Subject]):
    reason: Reason
    passes: str  # what `why` says when the rule does not apply
    advice: str  # what would unblock it
    needs_person: bool  # waiting will not help
    check: Check[Subject]


@dataclass(frozen=True, slots=True)
class Obstacle:
    reason: Reason
    detail: str


def rule(
    reason: Reason, passes: str, advice: str, *, needs_person: bool = False
) -> Callable[[Check[Subject]], Rule[Subject]]:
    return lambda check: Rule(reason, passes, advice, needs_person, check)


def unproved(reason: Reason, advice: str, *, needs_person: bool = False) -> Rule[Any]:
    """For one way in which the proof can fail."""

    def check(it: Candidate | Folder, now: float) -> str | None:
        return it.proof.detail if it.proof and it.proof.reason == reason else None

    return Rule[Any](reason, "", advice, needs_person, check)


def first_obstacle(rules: Iterable[Rule[Subject]], subject: Subject, now: float) -> Obstacle | None:
    """The first rule that keeps it. None may only mean that a fact has not been gathered yet."""
    return next((Obstacle(it.reason, detail) for it in rules if (detail := it.check(subject, now))), None)


def _held(it: Candidate | Folder, now: float) -> str | None:
    return "held by `hold` or `undo`" if it.held else None


HELD = Rule[Any](Reason.HELD, "not held", "`cleanupd release TARGET` ends a hold.", False, _held)
UNREADABLE = Rule[Any](
    Reason.UNREADABLE, "", "Mend the cause; the next sweep tries again.", True, lambda it, now: it.unreadable
)
FORGE_UNKNOWN = unproved(Reason.FORGE_UNKNOWN, "The next sweep asks again; `cleanupd doctor` checks the forge.")
# Only acting finds this one out.
STUCK = Rule[Any](Reason.STUCK, "", "`cleanupd verify` gives the remedy.", True, lambda it, now: None)


def within_grace(events: list[tuple[float, str]], grace: float, now: float) -> str | None:
    moment, what = max(events, default=(0, ""))
    if grace and now - moment < grace:
        return f"{what} {ago(moment, now)}; the grace is {span(grace)}"
    return None


def describe_processes(users: ProcessScan | None) -> str | None:
    if users and users.processes:
        return f"it is used by {some([str(process) for process in users.processes])}"
    if users and users.incomplete:
        return f"it may be in use, as the process check is blind: {users.incomplete}"
    return None


def describe_repos(interior: TreeScan | None) -> str | None:
    return f"another repo lies inside: {some(interior.repos)}" if interior and interior.repos else None


def describe_mounts(interior: TreeScan | None) -> str | None:
    return some(interior.mounts) if interior and interior.mounts else None
