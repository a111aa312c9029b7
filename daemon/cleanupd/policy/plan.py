"""The plan of a sweep. A dry run prints it, and a real one carries it out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, Literal

from cleanupd.config.schema import TrashSettings
from cleanupd.errors import describe
from cleanupd.model.entry import Entry, WorktreeEntry
from cleanupd.model.facts import Candidate, Dependent, Folder, Process, Users
from cleanupd.model.observed import Facts
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item, Kind
from cleanupd.policy import lineage_rules, worktree_rules
from cleanupd.policy.rules import Obstacle, Rule, Subject
from cleanupd.text import ago

Chore = Literal["compacted", "purged"]

# Only acting finds this out.
_STUCK = Rule[Candidate]("stuck", "", "`cleanupd verify` gives the remedy.", True, lambda it, now: None)


@dataclass(frozen=True)
class Decision(Generic[Subject]):
    subject: Subject
    item: Item  # `planned`, `kept` or `failed`
    stops: tuple[Process, ...] = ()  # to be ended first

    @property
    def goes(self) -> bool:
        return self.item.outcome == "planned"


@dataclass(frozen=True, slots=True)
class Plan:
    chores: tuple[tuple[Entry, Chore], ...]
    folders: tuple[Decision[Folder], ...]
    removals: tuple[Decision[Candidate], ...]

    @property
    def items(self) -> list[Item]:
        chores = [chore_item(entry, chore) for entry, chore in self.chores]
        return [*chores, *(d.item for d in self.folders), *(d.item for d in self.removals)]

    def for_repo(self, repo: Repo) -> "Plan":
        return Plan(
            tuple(chore for chore in self.chores if chore[0].git_dir == repo.git_dir),
            tuple(decision for decision in self.folders if decision.subject.repo is repo),
            tuple(decision for decision in self.removals if decision.subject.repo is repo),
        )


def decide(facts: Facts, trash: TrashSettings, stop_processes: bool = False) -> Plan:
    now, chores = facts.now, []
    for entry in facts.entries:
        chore = chore_due(entry, trash, now)
        if chore and not (chore == "compacted" and entry.path in facts.being_compacted):
            chores.append((entry, chore))
    return Plan(
        tuple(chores),
        tuple(_or_failed(folder, lambda it: decide_archive(it, now)) for folder in facts.folders),
        tuple(_decide_removals(facts.candidates, now, stop_processes)),
    )


def _decide_removals(candidates: Sequence[Candidate], now: float, stop_processes: bool) -> list[Decision[Candidate]]:
    """Whether one goes can depend on whether others do. Those that others need come last."""

    def decide_on(candidate: Candidate, **facts: Any) -> Decision[Candidate]:
        return _or_failed(replace(candidate, **facts), lambda it: decide_removal(it, now, stop_processes))

    alone = [decide_on(candidate, dependents=()) for candidate in candidates]
    needs = {it.worktree.path: it.dependents for it, d in zip(candidates, alone, strict=True) if it.worktree and d.goes}
    going = free_to_go(needs)
    last = {only[0] for only in {it.repo.only_checkouts for it in candidates} if only and going.issuperset(only)}
    going = free_to_go({path: needs[path] for path in going - last})
    decisions = []
    for candidate, decision in sorted(zip(candidates, alone, strict=True), key=lambda pair: bool(pair[0].dependents)):
        if candidate.worktree and (candidate.dependents or candidate.worktree.path in last):
            staying = tuple(it for it in candidate.dependents if it.checkout not in going)
            decision = decide_on(candidate, dependents=staying, last_to_stay=candidate.worktree.path in last)
        decisions.append(decision)
    return decisions


def free_to_go(dependents: Mapping[Path, Sequence[Dependent]]) -> set[Path]:
    """Of worktrees that would all go, those that no checkout which stays needs, not even through another."""
    going = set(dependents)
    while needed := {path for path in going if any(it.checkout not in going for it in dependents[path])}:
        going -= needed
    return going


def _or_failed(subject: Subject, decide_on: Callable[[Subject], Decision[Subject]]) -> Decision[Subject]:
    try:
        return decide_on(subject)
    except Exception as error:
        about = (str(subject.repo.path), subject.kind, subject.target)
        return Decision(subject, Item(*about, "failed", "unreadable", describe(error)))


def decide_removal(candidate: Candidate, now: float, stop_processes: bool = False) -> Decision[Candidate]:
    users = candidate.users or Users()
    stoppable = stop_processes and not users.blind and not any(process.ours for process in users.processes)
    # Processes are ended only if they alone keep it.
    obstacle = worktree_rules.RULES.first(replace(candidate, users=Users()) if stoppable else candidate, now)
    if obstacle is None:
        _insist_on_evidence(candidate, inspected=candidate.worktree is None or candidate.contents is not None)
    return Decision(candidate, _item(candidate, obstacle, now), users.processes if stoppable and not obstacle else ())


def decide_archive(folder: Folder, now: float) -> Decision[Folder]:
    obstacle = lineage_rules.RULES.first(folder, now)
    if obstacle is None:
        _insist_on_evidence(folder, inspected=True)
    return Decision(folder, _item(folder, obstacle, now))


def chore_due(entry: Entry, settings: TrashSettings, now: float) -> Chore | None:
    if entry.state != "done":
        return None
    if now - entry.time >= settings.retention:
        return "purged"
    return "compacted" if can_compact(entry) and now - entry.time >= settings.compact_after else None


def can_compact(entry: Entry) -> bool:
    return isinstance(entry, WorktreeEntry) and entry.state == "done" and not (entry.was_missing or entry.compacted)


def chore_item(entry: Entry, chore: Chore) -> Item:
    detail = f"the {entry.kind} of action {entry.action}"
    return Item(entry.repo, "trash", entry.target, "planned", chore, detail, entry.pr, entry.issue)


def failure(planned: Item, error: Exception) -> Item:
    return replace(planned, outcome="failed", detail=describe(error), bytes=None)


def rule_for(kind: Kind, reason: str) -> Rule[Candidate] | Rule[Folder] | None:
    if reason == _STUCK.reason:
        return _STUCK
    rules = lineage_rules.RULES.in_order if kind == "lineage" else worktree_rules.RULES.in_order
    return next((rule for rule in rules if rule.reason == reason), None)


def _insist_on_evidence(subject: Candidate | Folder, inspected: bool) -> None:
    """Rules pass over facts that were not gathered, so a slip in observing must not read as "nothing keeps it"."""
    looked_inside = subject.kind == "branch" or (subject.users is not None and subject.interior is not None)
    if not (subject.proof and subject.proof.finished and looked_inside and inspected):
        raise AssertionError(f"{subject.target} was not fully observed")


def _item(subject: Candidate | Folder, obstacle: Obstacle | None, now: float) -> Item:
    proof = subject.proof
    pr, issue = proof.pr if proof else None, subject.issue if isinstance(subject, Folder) else None
    about = (str(subject.repo.path), subject.kind, subject.target)
    if obstacle is None:
        assert proof
        size = subject.interior.bytes if subject.kind == "worktree" and subject.interior else None
        return Item(*about, "planned", proof.reason, proof.detail, pr, issue, bytes=size)
    detail = obstacle.detail
    if proof and proof.finished and proof.at and obstacle.reason != "recent":
        finished = "completed" if subject.kind == "lineage" else f"PR #{pr} merged" if pr else "merged"
        detail = f"{finished} {ago(proof.at, now)}, but {detail}"
    return Item(*about, "kept", obstacle.reason, detail, pr, issue)
