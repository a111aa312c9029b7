"""The plan of a sweep. A dry run prints it, and a real one carries it out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic

from cleanupd.config.schema import TrashSettings
from cleanupd.errors import describe
from cleanupd.model.facts import Candidate, Dependent, Folder, Process, ProcessScan
from cleanupd.model.observed import Facts
from cleanupd.model.repo import Repo
from cleanupd.model.report import Ground, Item, Kind, Outcome, Reason, Upcoming
from cleanupd.policy import lineage_rules, worktree_rules
from cleanupd.policy.advice import with_way_out
from cleanupd.policy.chores import DueChore, chores_due
from cleanupd.policy.grounds import grounds_for, obstacle_on
from cleanupd.policy.idle import due_times
from cleanupd.policy.rules import STUCK, Obstacle, Rule, Subject, first_obstacle
from cleanupd.policy.trims import Trim, decide_trims
from cleanupd.text import ago, count, span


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
    chores: tuple[DueChore, ...]
    folders: tuple[Decision[Folder], ...]
    removals: tuple[Decision[Candidate], ...]
    trims: tuple[Trim, ...]

    def upcoming(self, repo: Repo, now: float) -> list[Upcoming]:
        """What the `[idle]` policies will take next, if nothing happens in it meanwhile."""
        kept = (it.subject for it in self.for_repo(repo).removals if not it.goes)
        return list(filter(None, (_upcoming(candidate, now) for candidate in kept)))

    @property
    def items(self) -> list[Item]:
        return [it.item for part in (self.chores, self.trims, self.folders, self.removals) for it in part]

    def for_repo(self, repo: Repo) -> "Plan":
        return Plan(
            tuple(chore for chore in self.chores if chore.entry.git_dir == repo.git_dir),
            tuple(decision for decision in self.folders if decision.subject.repo is repo),
            tuple(decision for decision in self.removals if decision.subject.repo is repo),
            tuple(trim for trim in self.trims if trim.subject.repo is repo),
        )


def decide(facts: Facts, trash: TrashSettings, stop_processes: bool = False) -> Plan:
    now = facts.now
    return Plan(
        tuple(chores_due(facts, trash)),
        tuple(_or_failed(folder, lambda it: decide_archive(it, now)) for folder in facts.folders),
        tuple(_decide_removals(facts.candidates, now, stop_processes)),
        tuple(decide_trims(facts.to_trim, now)),
    )


def _decide_removals(candidates: Sequence[Candidate], now: float, stop_processes: bool) -> list[Decision[Candidate]]:
    """Whether one goes can depend on whether others do. Those that others need come last."""

    def decide_on(candidate: Candidate, **facts: Any) -> Decision[Candidate]:
        return _or_failed(replace(candidate, **facts), lambda it: decide_removal(it, now, stop_processes))

    alone = [decide_on(candidate, dependents=()) for candidate in candidates]
    judged = list(zip(candidates, alone, strict=True))
    needs = {it.worktree.path: it.dependents for it, decision in judged if it.worktree and decision.goes}
    going = free_to_go(needs)
    # A repo with no primary checkout keeps its oldest worktree, if all would go.
    last = set()
    for checkouts in {it.repo.only_checkouts for it in candidates}:
        if checkouts and going.issuperset(checkouts):
            last.add(checkouts[0])
    going = free_to_go({path: needs[path] for path in going - last})
    decisions = []
    for candidate, decision in sorted(judged, key=lambda pair: bool(pair[0].dependents)):
        if candidate.worktree and (candidate.dependents or candidate.worktree.path in last):
            staying = tuple(it for it in candidate.dependents if it.owner not in going)
            decision = decide_on(candidate, dependents=staying, last_to_stay=candidate.worktree.path in last)
        decisions.append(decision)
    return decisions


def free_to_go(dependents: Mapping[Path, Sequence[Dependent]]) -> set[Path]:
    """Of worktrees that would all go, those that no checkout which stays needs, not even through another."""
    going = set(dependents)
    while needed := {path for path in going if any(it.owner not in going for it in dependents[path])}:
        going -= needed
    return going


def _or_failed(subject: Subject, decide_on: Callable[[Subject], Decision[Subject]]) -> Decision[Subject]:
    try:
        return decide_on(subject)
    except Exception as error:
        return Decision(subject, _item(subject, "failed", Reason.UNREADABLE, describe(error)))


def decide_removal(candidate: Candidate, now: float, stop_processes: bool = False) -> Decision[Candidate]:
    users = candidate.users or ProcessScan()
    may_stop = stop_processes and not users.incomplete and not any(process.ours for process in users.processes)
    to_stop = tuple(process for process in users.processes if may_stop and process.stoppable)
    # Processes are ended only if they alone keep it. One that is spared may end with them, as a parent shell does.
    judged = replace(candidate, users=ProcessScan()) if to_stop else candidate
    obstacles = []
    for ground in grounds_for(candidate, now):
        if obstacle := obstacle_on(ground, judged, now):
            obstacles.append(obstacle)
            continue
        _insist_on_evidence(candidate, ground)
        going = _going_on(ground, candidate)
        return Decision(going, _item(going, "planned", ground.reason, _why_it_goes(going, now)), to_stop)
    # What stops the most lenient ground is what keeps it.
    reported = obstacles[0]
    for obstacle in obstacles[1:]:
        if obstacle.reason != Reason.DIRTY:  # which there only says that it is not empty
            reported = obstacle
    return Decision(candidate, _kept(candidate, reported, now))


def decide_archive(folder: Folder, now: float) -> Decision[Folder]:
    if obstacle := first_obstacle(lineage_rules.RULES, folder, now):
        return Decision(folder, _kept(folder, obstacle, now))
    if not (folder.proof and folder.proof.finished and folder.users and folder.interior):
        raise AssertionError(f"{folder.target} was not fully observed")
    return Decision(folder, _item(folder, "planned", folder.proof.reason, folder.proof.detail))


def failure(planned: Item, error: str) -> Item:
    return replace(planned, outcome="failed", detail=error, bytes=None)


def kept_for(planned: Item, reason: Reason, detail: str) -> Item:
    """For what only acting finds out."""
    return replace(planned, outcome="kept", reason=str(reason), detail=detail, bytes=None)


def rule_for(kind: Kind, reason: str) -> Rule[Any] | None:
    rules = lineage_rules.RULES if kind == "lineage" else worktree_rules.RULES
    return next((rule for rule in (*rules, STUCK) if rule.reason == reason), None)


def _insist_on_evidence(it: Candidate, ground: Ground) -> None:
    """Rules pass over facts that were not gathered, so a slip in observing must not read as "nothing keeps it"."""
    looked_inside = it.worktree is None or bool(it.users and it.interior and it.contents)
    proved = ground.by_hand or bool(it.proof and (it.proof.finished or ground is not Ground.MERGED))
    dated = it.files_dated or ground not in (Ground.EMPTY, Ground.IDLE)
    searched = it.ignored_work is not None or ground is not Ground.EMPTY
    if not (looked_inside and proved and dated and searched):
        raise AssertionError(f"{it.target} was not fully observed")


def _upcoming(it: Candidate, now: float) -> Upcoming | None:
    past_its_grace = replace(it, grace=0)
    due = []
    for ground, moment in due_times(it).items():
        if not obstacle_on(ground, past_its_grace, now):
            due.append((moment, str(ground.reason)))
    if not (due and it.proof):
        return None
    moment, reason = min(due)
    return Upcoming(it.target, reason, moment)


def _going_on(ground: Ground, it: Candidate) -> Candidate:
    fingerprint = it.contents.fingerprint if it.contents and ground.takes_unfinished_work else None
    return replace(it, ground=ground, first_fingerprint=fingerprint)


def _why_it_goes(it: Candidate, now: float) -> str:
    if it.ground is Ground.MERGED and it.proof:
        return it.proof.detail
    idle = f"idle for {span(now - it.last_active)}"
    if it.ground is Ground.EMPTY:
        return f"it held no work, and was {idle}"
    changes = len(it.contents.changed) + len(it.contents.untracked) if it.contents else 0
    parts = [] if it.ground is Ground.IDLE else ["by hand"]
    if it.files_dated:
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
    if isinstance(subject, Candidate) and not (subject.moved_since or subject.first_fingerprint):
        detail = with_way_out(subject, obstacle.reason, detail, now)
    return _item(subject, "kept", obstacle.reason, detail)


def _item(subject: Candidate | Folder, outcome: Outcome, reason: Reason, detail: str) -> Item:
    pr = subject.proof.pr if subject.proof else None
    issue = subject.issue if isinstance(subject, Folder) else None
    return Item(str(subject.repo.path), subject.kind, subject.target, outcome, str(reason), detail, pr, issue)
