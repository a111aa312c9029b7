"""Defines what a rule is, and applies a list of rules.

A rule looks at a worktree, branch or lineage folder and gives a verdict, which is one of three things:

- a text: keep it, and this is why
- None: this rule does not keep it
- a `Fact`: the rule cannot tell until that fact is gathered
"""

from collections.abc import Callable, Iterable, Set
from typing import Any, Generic, TypeVar

from msgspec import Struct

from cleanupd.model.facts import Candidate, Fact, Folder, ProcessScan, TreeScan
from cleanupd.model.report import Reason
from cleanupd.text import ago, format_duration, format_list

Subject = TypeVar("Subject", Candidate, Folder)
Verdict = str | Fact | None
Check = Callable[[Subject, float], Verdict]  # the float is the present time


class Rule(Struct, Generic[Subject], frozen=True, eq=False):
    reason: Reason
    passes: str  # what `why` says when the rule does not apply
    advice: str  # tells the user how to get past the rule
    needs_person: bool  # waiting will not help
    check: Check[Subject]


class Obstacle(Struct, frozen=True):
    reason: Reason
    detail: str


class Judgement(Struct, frozen=True):
    """Holds the verdicts of a list of rules. The subject may go only if there is no obstacle and nothing is needed."""

    obstacle: Obstacle | None  # from the first rule that keeps the subject
    needs: Set[Fact]  # the facts that the earlier rules asked for


def rule(
    reason: Reason, passes: str, advice: str, *, needs_person: bool = False
) -> Callable[[Check[Subject]], Rule[Subject]]:
    """Returns a decorator that turns a check function into a `Rule`. With "" for `passes`, `why` lists no `ok` line."""
    return lambda check: Rule(reason, passes, advice, needs_person, check)


def unproved(reason: Reason, advice: str, *, needs_person: bool = False) -> Rule[Any]:
    """Returns a rule that keeps a subject whose proof has failed with `reason`."""

    def check(subject: Candidate | Folder, now: float) -> str | None:
        return subject.proof.detail if subject.proof and subject.proof.reason == reason else None

    return Rule[Any](reason, "", advice, needs_person, check)


def apply_rules(rules: Iterable[Rule[Subject]], subject: Subject, now: float) -> Judgement:
    """Applies the rules in order, until one keeps the subject."""
    needs = set()
    for each in rules:
        verdict = each.check(subject, now)
        if isinstance(verdict, Fact):
            needs.add(verdict)
        elif verdict:
            return Judgement(Obstacle(each.reason, verdict), needs)
    return Judgement(None, needs)


def _needs_finished_proof(subject: Candidate | Folder, now: float) -> Verdict:
    """Backs up the `unproved` rules, so that a proof which fails in a new way never counts as passed."""
    return None if subject.proof and subject.proof.finished else Fact.PROOF


HOLD_ADVICE = "`cleanupd release TARGET` ends a hold."
UNREADABLE_ADVICE = "Fix the cause; the next sweep tries again."

FORGE_UNKNOWN = unproved(Reason.FORGE_UNKNOWN, "The next sweep asks again; `cleanupd doctor` checks the forge.")
HAS_PROOF = Rule[Any](Reason.FORGE_UNKNOWN, "", "", False, lambda subject, now: None if subject.proof else Fact.PROOF)
IS_FINISHED = Rule[Any](Reason.FORGE_UNKNOWN, "", "", False, _needs_finished_proof)
# This rule only supplies the advice, because a stuck action shows up while acting.
STUCK = Rule[Any](Reason.STUCK, "", "`cleanupd verify` gives the remedy.", True, lambda subject, now: None)


def within_grace(events: list[tuple[float, str]], grace: float, now: float) -> str | None:
    """Describes the newest of `events`, each a time and what happened, if it is more recent than the grace allows."""
    moment, what = max(events, default=(0, ""))
    if grace and now - moment < grace:
        return f"{what} {ago(moment, now)}; the grace is {format_duration(grace)}"
    return None


def describe_processes(scan: ProcessScan | None) -> str | None:
    if scan and scan.processes:
        return f"it is used by {format_list([str(process) for process in scan.processes])}"
    if scan and scan.incomplete:
        return f"it may be in use, as other processes cannot be checked: {scan.incomplete}"
    return None


def check_processes(scan: ProcessScan | None) -> Verdict:
    return describe_processes(scan) if scan else Fact.PROCESSES


def check_nested_repos(scan: TreeScan | None) -> Verdict:
    if scan is None:
        return Fact.TREE_SCAN
    return f"another repo lies inside: {format_list(scan.repos)}" if scan.repos else None


def check_mounts(scan: TreeScan | None) -> Verdict:
    if scan is None:
        return Fact.TREE_SCAN
    return format_list(scan.mounts) if scan.mounts else None
