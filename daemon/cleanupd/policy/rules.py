"""The shape of a reason to keep something."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Generic, TypeVar

from cleanupd.model.facts import Candidate, Folder, Interior, Users
from cleanupd.text import ago, some, span

Subject = TypeVar("Subject", Candidate, Folder)


@dataclass(frozen=True)
class Rule(Generic[Subject]):
    reason: str
    passes: str  # what `why` says when the rule does not apply
    advice: str  # what would unblock it
    needs_person: bool  # waiting will not help
    check: Callable[[Subject, float], str | None]  # takes the time too; returns the detail if it keeps


@dataclass(frozen=True, slots=True)
class Obstacle:
    reason: str
    detail: str


class Rules(Generic[Subject]):
    """Rules in the order of their definition. The first that applies is the one reported."""

    def __init__(self) -> None:
        self.in_order: list[Rule[Subject]] = []

    def add(
        self, reason: str, passes: str, advice: str, *, needs_person: bool = False
    ) -> Callable[[Callable[[Subject, float], str | None]], None]:
        return lambda check: self.in_order.append(Rule(reason, passes, advice, needs_person, check))

    def add_unproved(self, reason: str, advice: str, *, needs_person: bool = False) -> None:
        """A rule for one way in which the proof can fail."""

        def check(subject: Subject, now: float) -> str | None:
            return subject.proof.detail if subject.proof and subject.proof.reason == reason else None

        self.add(reason, "", advice, needs_person=needs_person)(check)

    def add_held(self) -> None:
        @self.add("held", "not held", "`cleanupd release TARGET` ends a hold.")
        def _held(it: Subject, now: float) -> str | None:
            return "held by `hold` or `undo`" if it.held else None

    def add_unknowns(self) -> None:
        """`unreadable`, then `forge-unknown`: the two ways in which facts can be lacking."""

        @self.add("unreadable", "", "Mend the cause; the next sweep tries again.", needs_person=True)
        def _unreadable(it: Subject, now: float) -> str | None:
            return it.unreadable

        self.add_unproved("forge-unknown", "The next sweep asks again; `cleanupd doctor` checks the forge.")

    def obstacles(self, subject: Subject, now: float) -> Iterator[Obstacle]:
        """Judged on the facts gathered so far, so none does not yet mean that it may go."""
        return (Obstacle(rule.reason, detail) for rule in self.in_order if (detail := rule.check(subject, now)))

    def first(self, subject: Subject, now: float) -> Obstacle | None:
        return next(self.obstacles(subject, now), None)

    def applies_before(self, reason: str, subject: Subject, now: float) -> bool:
        """If so, the facts for `reason` and all after it need not be gathered."""
        earlier = takewhile(lambda rule: rule.reason != reason, self.in_order)
        return any(rule.check(subject, now) for rule in earlier)


def within_grace(events: list[tuple[float, str]], grace: float, now: float) -> str | None:
    moment, what = max(events, default=(0, ""))
    if grace and now - moment < grace:
        return f"{what} {ago(moment, now)}; the grace is {span(grace)}"
    return None


def describe_users(users: Users | None) -> str | None:
    if users and users.processes:
        return f"it is used by {some([str(process) for process in users.processes])}"
    if users and users.blind:
        return "the process check is blind here (a sandbox?), so it may be in use"
    return None


def describe_repos(interior: Interior | None) -> str | None:
    return f"another repo lies inside: {some(interior.repos)}" if interior and interior.repos else None


def describe_mounts(interior: Interior | None) -> str | None:
    return some(interior.mounts) if interior and interior.mounts else None
