"""Explains for `why` what each rule says of one target now, or what became of a target that is gone."""

import math
from collections.abc import Sequence

from msgspec import Struct

from cleanupd.errors import CleanupdError
from cleanupd.ledger.audit import last_event
from cleanupd.ledger.state import read_kept_items
from cleanupd.model.entry import Entry, parked_on
from cleanupd.model.facts import Candidate
from cleanupd.model.report import Item, Reason
from cleanupd.model.sweep import Request
from cleanupd.observe.gather import observe
from cleanupd.observe.locate import locate_repos
from cleanupd.observe.targets import AmbiguousEntry, UnknownTarget, recorded_targets
from cleanupd.operations.lookups import find_entry
from cleanupd.policy import lineage_rules, worktree_rules
from cleanupd.policy.maintenance import retention_start
from cleanupd.policy.plan import Plan, decide
from cleanupd.policy.rules import FORGE_UNKNOWN, Rule, Subject
from cleanupd.policy.worktree_rules import rules_for
from cleanupd.session import Session
from cleanupd.system.platforms import current as platform
from cleanupd.text import ago, format_duration, to_iso


class RuleResult(Struct, frozen=True):
    passed: bool
    name: str
    finding: str
    advice: str = ""


class Explanation(Struct, frozen=True):
    item: Item
    description: str
    checks: list[RuleResult]
    next_steps: str = ""


def explain(session: Session, text: str, repos: tuple[str, ...]) -> Explanation:
    """Makes a dry run for the target that `text` names, and runs every rule, even after one keeps the target."""
    request = Request(targets=(text,), repos=repos, dry_run=True, thorough=True)
    try:
        facts = observe(session, locate_repos(session, request.targets, repos), request)
    except UnknownTarget:
        return _explain_gone(session, text, repos)
    now = facts.now
    plan = decide(facts, session.config.trash)
    items = [item for item in plan.items if item.kind != "caches"]
    if not items:
        raise CleanupdError(session.errors[0] if session.errors else f"{text} is in use by a paused rebase or bisect.")
    if facts.folders:
        description = f"lineage in {facts.folders[0].repo.path}"
        return Explanation(items[0], description, _run_rules(lineage_rules.RULES, facts.folders[0], now))
    candidate = facts.candidates[0]
    if candidate.worktree is None:
        entries = session.trash.entries(candidate.repo.git_dir, [])
        if parked := parked_on(entries, candidate.target):
            return _explain_trashed(session, parked[-1])
    decision = plan.removals[0]
    # The ground is the basis for a removal, such as merged or idle. It decides which rules apply.
    ground = decision.subject.requested.ground if decision.goes else None
    rules = rules_for(ground, candidate) if ground else worktree_rules.RULES
    checks = [*_run_rules(rules, candidate, now), *_last_failure(session, items[0])]
    return Explanation(items[0], _describe(candidate), checks, _next_steps(plan, now))


def _next_steps(plan: Plan, now: float) -> str:
    candidate = plan.removals[0].subject
    item = plan.removals[0].item
    if item.outcome == "planned":
        return "" if item.reason == Reason.MERGED else f"The reason is {item.reason}: {item.detail}."
    sentences = [f"{item.detail[0].upper()}{item.detail[1:]}."] if "`cleanupd" in item.detail else []
    sentences += [f"The next sweep trims its caches: {trim.item.detail}." for trim in plan.trims]
    for upcoming in plan.upcoming(candidate.repo, now):
        sentences.append(f"If it stays idle, it is {upcoming.action_phrase} in {format_duration(upcoming.time - now)}.")
    return " ".join(sentences)


def _explain_trashed(session: Session, entry: Entry) -> Explanation:
    retention = session.config.trash.retention
    end = retention_start(entry, session.now(), platform.read_uptime()) + retention
    until = "" if entry.is_parked or retention == math.inf else f", until {to_iso(end)}"
    description = f"It was removed {ago(entry.time, session.now())}, at {to_iso(entry.time)}."
    how_to_restore = f"`cleanupd undo {entry.action}` takes it back"
    if entry.kind == "caches":
        description = "It is not there now, and cleanupd only trimmed it."
        how_to_restore = f"`cleanupd trash get {entry.action} PATH` gives the files that were set aside"
    return Explanation(entry.item("done"), description, [], f"{how_to_restore}{until}.")


def _explain_gone(session: Session, text: str, repos: tuple[str, ...]) -> Explanation:
    """Explains a target that no longer exists, from its trash entry or else from the ledger."""
    try:
        return _explain_trashed(session, find_entry(session.config, session.ledger, text, repos, []))
    except AmbiguousEntry:
        raise
    except CleanupdError:
        return _explain_from_ledger(session, text)


def _explain_from_ledger(session: Session, text: str) -> Explanation:
    known = recorded_targets(session.ledger, text)
    last = last_event(session.ledger, {"target": known, "kind": ["worktree", "branch", "lineage"]})
    if last is None:
        raise UnknownTarget(text)
    item = Item(**{name: value for name, value in last.items() if name not in ("time", "sweep")})
    if item.outcome == "done":
        fate = "It is no longer in the trash, so it cannot be taken back."
    else:
        fate = "cleanupd did not remove it."
    return Explanation(item, f"It is not there now. This is its last record, from {last['time']}.", [], fate)


def _run_rules(rules: Sequence[Rule[Subject]], subject: Subject, now: float) -> list[RuleResult]:
    checks = []
    for rule in rules:
        verdict = rule.check(subject, now)
        if verdict and isinstance(verdict, str):
            checks.append(RuleResult(False, rule.reason, verdict, rule.advice))
        elif rule is FORGE_UNKNOWN and subject.proof and subject.proof.finished:
            checks.append(RuleResult(True, "proof", subject.proof.detail))
        elif rule.passes and (rule.reason != Reason.RECENT or (subject.proof and subject.proof.finished)):
            checks.append(RuleResult(True, rule.reason, rule.passes))
    failed = {check.name for check in checks if not check.passed}  # several rules may share a reason
    return [check for check in checks if not (check.passed and check.name in failed)]


def _describe(candidate: Candidate) -> str:
    at = f"at {candidate.tip[:8]}" if candidate.tip else "with no commits"
    if not candidate.worktree:
        return f"branch of {candidate.repo.path}, {at}"
    on = f"on {candidate.branch}" if candidate.branch else "detached"
    return f"worktree of {candidate.repo.path}, {on} {at}"


def _last_failure(session: Session, item: Item) -> list[RuleResult]:
    """Returns the item's failure or hook refusal from the last sweep, which a dry run cannot find by itself."""
    last = next((kept.item for kept in read_kept_items(session.ledger) if kept.item.key == item.key), None)
    if last and (last.outcome == "failed" or last.reason == Reason.HOOK_FAILED):
        name = "failed" if last.outcome == "failed" else last.reason
        return [RuleResult(False, name, f"at the last sweep, {last.detail}", "The next sweep tries again.")]
    return []
