"""The plan of a sweep. A dry run prints it, and a real one carries it out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic

from msgspec import Struct

from cleanupd.config.settings import TrashSettings
from cleanupd.errors import ErrorBoundary
from cleanupd.model.facts import Candidate, Dependent, Folder, Process, ProcessScan
from cleanupd.model.repo import Repo
from cleanupd.model.report import Ground, Item, Kind, Outcome, Reason, Upcoming
from cleanupd.model.sweep import Facts
from cleanupd.policy import lineage_rules, worktree_rules
from cleanupd.policy.advice import with_advice
from cleanupd.policy.idle import due_times
from cleanupd.policy.maintenance import DueMaintenance, maintenance_due
from cleanupd.policy.rules import STUCK, Judgement, Obstacle, Rule, Subject, apply_rules
from cleanupd.policy.trims import Trim, decide_trims
from cleanupd.policy.worktree_rules import judge_on, open_grounds, rules_for
from cleanupd.text import ago, count, format_duration, format_list, to_iso

MOST_PATHS_REPORTED = 20


class Decision(Struct, Generic[Subject], frozen=True):
    subject: Subject
    item: Item  # `planned`, `kept` or `failed`
    stops: tuple[Process, ...] = ()  # to be ended first

    @property
    def goes(self) -> bool:
        return self.item.outcome == "planned"


class Plan(Struct, frozen=True):
    tasks: tuple[DueMaintenance, ...] = ()
    folders: tuple[Decision[Folder], ...] = ()
    removals: tuple[Decision[Candidate], ...] = ()
    trims: tuple[Trim, ...] = ()

    def upcoming(self, repo: Repo, now: float) -> list[Upcoming]:
        """What the `[idle]` policies will take next, if nothing happens in it meanwhile."""
        kept = (it.subject for it in self.for_repo(repo).removals if not it.goes)
        return list(filter(None, (_upcoming(candidate, now) for candidate in kept)))

    @property
    def items(self) -> list[Item]:
        return [it.item for part in (self.tasks, self.trims, self.folders, self.removals) for it in part]

    def for_repo(self, repo: Repo) -> "Plan":
        return Plan(
            tuple(task for task in self.tasks if task.entry.git_dir == repo.git_dir),
            tuple(decision for decision in self.folders if decision.subject.repo is repo),
            tuple(decision for decision in self.removals if decision.subject.repo is repo),
            tuple(trim for trim in self.trims if trim.subject.repo is repo),
        )


def decide(facts: Facts, trash: TrashSettings, stop_processes: bool = False) -> Plan:
    now = facts.now
    return Plan(
        tuple(maintenance_due(facts, trash)),
        tuple(_or_failed(folder, lambda it: decide_archive(it, now)) for folder in facts.folders),
        tuple(decide_removals(facts.candidates, now, stop_processes)),
        tuple(decide_trims(facts.to_trim, now)),
    )


def decide_removals(
    candidates: Sequence[Candidate], now: float, stop_processes: bool = False
) -> list[Decision[Candidate]]:
    """Decides on candidates together, as one that stays can keep another. Those that others need come last."""

    def decide_on(candidate: Candidate) -> Decision[Candidate]:
        return _or_failed(candidate, lambda it: decide_removal(it, now, stop_processes))

    alone = [(candidate, decide_on(without_dependents(candidate))) for candidate in candidates]
    needs = {it.worktree.path: it.inspected.dependents or () for it, decision in alone if it.worktree and decision.goes}
    going = free_to_go(needs)
    # A repo with no primary checkout keeps its oldest worktree, if all would go.
    last = set()
    for checkouts in {candidate.repo.only_checkouts for candidate in candidates}:
        if checkouts and going.issuperset(checkouts):
            last.add(checkouts[0])
    going = free_to_go({path: needs[path] for path in going - last})

    decisions = []
    for candidate, decision in sorted(alone, key=lambda pair: bool(pair[0].inspected.dependents)):
        dependents = candidate.inspected.dependents or ()
        if candidate.worktree and (dependents or candidate.worktree.path in last):
            staying = tuple(dependent for dependent in dependents if dependent.owner not in going)
            decision = decide_on(
                candidate.with_inspected(dependents=staying, last_to_stay=candidate.worktree.path in last)
            )
        decisions.append(decision)
    return decisions


def without_dependents(candidate: Candidate) -> Candidate:
    return candidate.with_inspected(dependents=()) if candidate.inspected.dependents else candidate


def free_to_go(dependents: Mapping[Path, Sequence[Dependent]]) -> set[Path]:
    """Of worktrees that would all go, those that no checkout which stays needs, not even through another."""
    going = set(dependents)
    while needed := {path for path in going if any(it.owner not in going for it in dependents[path])}:
        going -= needed
    return going


def _or_failed(subject: Subject, decide_on: Callable[[Subject], Decision[Subject]]) -> Decision[Subject]:
    with ErrorBoundary() as boundary:
        return decide_on(subject)
    return Decision(subject, _item(subject, "failed", Reason.UNREADABLE, boundary.error))


def decide_removal(candidate: Candidate, now: float, stop_processes: bool = False) -> Decision[Candidate]:
    """Lets a candidate go on the first ground whose rules it passes, or else says what keeps it."""
    to_stop = _processes_to_stop(candidate.inspected.processes) if stop_processes else ()
    obstacles = []
    for ground in open_grounds(candidate, now):
        # Processes are ended only if they alone keep it. One that is spared may end with them, as a parent shell does.
        rules = [each for each in rules_for(ground, candidate) if not (to_stop and each is worktree_rules.in_use)]
        judgement = apply_rules(rules, candidate, now)
        if judgement.obstacle:
            obstacles.append(judgement.obstacle)
            continue
        _check_is_complete(candidate, judgement)
        going = _going_on(ground, candidate)
        return Decision(going, _item(going, "planned", ground.reason, _why_it_goes(going, now)), to_stop)

    # The most lenient ground gives the reason, unless that is `dirty`, which there only says that it is not empty.
    lenient = [obstacle for obstacle in obstacles[1:] if obstacle.reason != Reason.DIRTY]
    return Decision(candidate, _kept(candidate, lenient[-1] if lenient else obstacles[0], now))


def _processes_to_stop(scan: ProcessScan | None) -> tuple[Process, ...]:
    if scan is None or scan.incomplete or any(process.ours for process in scan.processes):
        return ()
    return tuple(process for process in scan.processes if process.stoppable)


def decide_archive(folder: Folder, now: float) -> Decision[Folder]:
    judgement = apply_rules(lineage_rules.RULES, folder, now)
    if judgement.obstacle:
        return Decision(folder, _kept(folder, judgement.obstacle, now))
    _check_is_complete(folder, judgement)
    assert folder.proof
    return Decision(folder, _item(folder, "planned", folder.proof.reason, folder.proof.detail))


def failure(planned: Item, error: str) -> Item:
    return replace(planned, outcome="failed", detail=error, bytes=None)


def kept_for(planned: Item, reason: Reason, detail: str) -> Item:
    """For what only acting finds out."""
    return replace(planned, outcome="kept", reason=str(reason), detail=detail, bytes=None)


def rule_for(kind: Kind, reason: str) -> Rule[Any] | None:
    rules = lineage_rules.RULES if kind == "lineage" else worktree_rules.RULES
    return next((rule for rule in (*rules, STUCK) if rule.reason == reason), None)


def _check_is_complete(subject: Candidate | Folder, judgement: Judgement) -> None:
    """Raises if a rule still lacks a fact, so that a bug in observing never reads as "nothing keeps it"."""
    if judgement.needs:
        raise AssertionError(f"{subject.target} was not fully observed")


def _upcoming(it: Candidate, now: float) -> Upcoming | None:
    past_its_grace = it.with_requested(grace=0)
    due = []
    for ground, moment in due_times(it).items():
        if not judge_on(ground, past_its_grace, now).obstacle:
            due.append((moment, str(ground.reason)))
    if not (due and it.proof):
        return None
    moment, reason = min(due)
    return Upcoming(it.target, reason, moment)


def _going_on(ground: Ground, candidate: Candidate) -> Candidate:
    """Fixes the ground for the second check, and notes the contents that it must find unchanged."""
    contents = candidate.inspected.contents
    fingerprint = contents.fingerprint if contents and ground.takes_unfinished_work else ""
    return candidate.with_requested(ground=ground).with_inspected(first_fingerprint=fingerprint)


def _why_it_goes(it: Candidate, now: float) -> str:
    if it.requested.ground is Ground.MERGED and it.proof:
        return it.proof.detail
    idle = f"idle for {format_duration(now - it.last_active)}"
    if it.requested.ground is Ground.EMPTY:
        return f"it held no work, and was {idle}"
    changes = len(it.inspected.contents.changed) + len(it.inspected.contents.untracked) if it.inspected.contents else 0
    parts = [] if it.requested.ground is Ground.IDLE else ["by hand"]
    if it.inspected.files_dated:
        parts.append(idle)
    if changes:
        parts.append(f"with {count(changes, 'uncommitted change')}")
    return ", ".join(parts) + (f"; {it.proof.detail}" if it.proof else "")


def _kept(subject: Candidate | Folder, obstacle: Obstacle, now: float) -> Item:
    proof = subject.proof
    detail = obstacle.detail
    if proof and proof.finished and proof.at and obstacle.reason not in (Reason.RECENT, Reason.UNMERGED_COMMITS):
        merged = f"PR #{proof.pr} merged" if proof.pr else "merged"
        finished = "completed" if subject.kind == "lineage" else merged
        detail = f"{finished} {ago(proof.at, now)}, but {detail}"
    if isinstance(subject, Candidate) and not (subject.inspected.moved_since or subject.inspected.first_fingerprint):
        detail = with_advice(subject, obstacle.reason, detail, now)
    return _item(subject, "kept", obstacle.reason, detail)


def _item(subject: Candidate | Folder, outcome: Outcome, reason: Reason, detail: str) -> Item:
    pr = subject.proof.pr if subject.proof else None
    issue = subject.issue if isinstance(subject, Folder) else None
    return Item(str(subject.repo.path), subject.kind, subject.target, outcome, str(reason), detail, pr, issue)


def with_ignored_work(item: Item, removed: Candidate, time: float, settings: TrashSettings) -> Item:
    """Adds a removed worktree's ignored work to its item, with the day on which the purge takes that."""
    if not removed.inspected.ignored_work:
        return item
    item = replace(item, ignored_work=removed.inspected.ignored_work[:MOST_PATHS_REPORTED])
    if item.reason == Reason.PARKED:
        return item
    return replace(
        item, detail=f"{item.detail}; {describe_ignored_work(removed.inspected.ignored_work, time, settings)}"
    )


def describe_ignored_work(paths: Sequence[str], kept_from: float, settings: TrashSettings) -> str:
    forever = settings.retention == float("inf")
    fate = "stays in the trash" if forever else f"is purged on {to_iso(kept_from + settings.retention)[:10]}"
    return f"its ignored work ({format_list(paths)}) {fate}"


def with_set_aside(item: Item, paths: tuple[str, ...]) -> Item:
    """Adds the files that were saved from a worktree's caches to its item."""
    if not paths:
        return item
    return replace(item, set_aside=paths, detail=f"{item.detail}; set aside {format_list(paths)}")
