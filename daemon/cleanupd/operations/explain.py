"""The live evidence for one target, rule by rule."""

from collections.abc import Sequence
from dataclasses import dataclass

from cleanupd.errors import CleanupdError
from cleanupd.ledger.audit import last_event
from cleanupd.ledger.standing import read_standing
from cleanupd.locations import spellings
from cleanupd.model.facts import Candidate
from cleanupd.model.report import Item
from cleanupd.model.request import Request
from cleanupd.observe.facts import find_sites, observe
from cleanupd.observe.targets import UnknownTarget
from cleanupd.policy import lineage_rules, worktree_rules
from cleanupd.policy.plan import decide
from cleanupd.policy.rules import Rule, Subject
from cleanupd.session import Session


@dataclass(frozen=True, slots=True)
class Check:
    passed: bool
    name: str
    finding: str
    advice: str = ""


@dataclass(frozen=True, slots=True)
class Explanation:
    item: Item
    about: str
    checks: list[Check]


def explain(session: Session, text: str, repos: tuple[str, ...]) -> Explanation:
    request = Request(targets=(text,), repos=repos, dry_run=True, thorough=True)
    try:
        facts = observe(session, find_sites(session, request), request)
    except UnknownTarget:
        if last := last_event(
            session.ledger, {"target": [text, *spellings(text)], "kind": ["worktree", "branch", "lineage"]}
        ):
            fields = {name: value for name, value in last.items() if name not in ("time", "sweep")}
            return Explanation(
                Item(**fields), f"It is not there now. This is its last record, from {last['time']}.", []
            )
        raise
    now = facts.now
    items = decide(facts, session.config.trash).items
    if not items:
        raise CleanupdError(session.errors[0] if session.errors else f"{text} is in use by a paused rebase or bisect.")
    if facts.folders:
        about = f"lineage in {facts.folders[0].repo.path}"
        return Explanation(items[0], about, _checks(lineage_rules.RULES, facts.folders[0], now))
    candidate = facts.candidates[0]
    checks = _checks(worktree_rules.RULES, candidate, now)
    return Explanation(items[0], _describe(candidate), [*checks, *_unchecked(session, items[0])])


def _checks(rules: Sequence[Rule[Subject]], subject: Subject, now: float) -> list[Check]:
    checks = []
    for rule in rules:
        if detail := rule.check(subject, now):
            checks.append(Check(False, rule.reason, detail, rule.advice))
        elif rule.reason == "forge-unknown" and subject.proof and subject.proof.finished:
            checks.append(Check(True, "proof", subject.proof.detail))
        elif rule.passes and (rule.reason != "recent" or (subject.proof and subject.proof.finished)):
            checks.append(Check(True, rule.reason, rule.passes))
    return checks


def _describe(candidate: Candidate) -> str:
    at = f"at {candidate.tip[:8]}" if candidate.tip else "with no commits"
    on = f"on {candidate.branch}" if candidate.branch else "detached"
    return (
        f"{candidate.kind} of {candidate.repo.path}, {on} {at}"
        if candidate.worktree
        else f"branch of {candidate.repo.path}, {at}"
    )


def _unchecked(session: Session, item: Item) -> list[Check]:
    """What only a real sweep finds out."""
    last = next((kept.item for kept in read_standing(session.ledger) if kept.item.key == item.key), None)
    if last and (last.outcome == "failed" or last.reason == "hook-failed"):
        name = "failed" if last.outcome == "failed" else last.reason
        return [Check(False, name, f"at the last sweep, {last.detail}", "The next sweep tries again.")]
    return []
