"""Builds the plan of a sweep from the observed facts. A dry run prints the plan, and a real sweep carries it out.

Start at `decide`. A worktree or branch goes on a `Ground`, the basis for its removal, such as being merged or idle.
"""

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
from cleanupd.policy.idle import describe_idleness, due_times
from cleanupd.policy.maintenance import DueMaintenance, maintenance_due
from cleanupd.policy.rules import STUCK, Judgement, Obstacle, Rule, Subject, apply_rules
from cleanupd.policy.trims import OutputTrim, Trim, decide_output, decide_trims
from cleanupd.policy.worktree_rules import in_use, judge_on, may_go, needed, open_grounds
from cleanupd.text import ago, count, format_list, to_iso

MOST_PATHS_REPORTED = 20


class Decision(Struct, Generic[Subject], frozen=True):
    subject: Subject
    item: Item  # its outcome is `planned`, `kept` or `failed`
    processes_to_stop: tuple[Process, ...] = ()  # the processes to end before the removal

    @property
    def goes(self) -> bool:
        return self.item.outcome == "planned"


class Plan(Struct, frozen=True):
    tasks: tuple[DueMaintenance, ...] = ()
    folders: tuple[Decision[Folder], ...] = ()
    removals: tuple[Decision[Candidate], ...] = ()
    trims: tuple[Trim, ...] = ()
    outputs: tuple[OutputTrim, ...] = ()

    def upcoming(self, repo: Repo, now: float) -> list[Upcoming]:
        """Returns the kept worktrees that an `[idle]` policy will take if they stay untouched."""
        kept = (it.subject for it in self.for_repo(repo).removals if not it.goes)
        return list(filter(None, (_upcoming(candidate, now) for candidate in kept)))

    @property
    def items(self) -> list[Item]:
        return [it.item for part in (self.tasks, self.outputs, self.trims, self.folders, self.removals) for it in part]

    def for_repo(self, repo: Repo) -> "Plan":
        return Plan(
            tuple(task for task in self.tasks if task.entry.git_dir == repo.git_dir),
            tuple(decision for decision in self.folders if decision.subject.repo is repo),
            tuple(decision for decision in self.removals if decision.subject.repo is repo),
            tuple(trim for trim in self.trims if trim.subject.repo is repo),
            tuple(trim for trim in self.outputs if trim.subject.repo is repo),
        )


def decide(facts: Facts, trash: TrashSettings, stop_processes: bool = False) -> Plan:
    now = facts.now
    return Plan(
        tuple(maintenance_due(facts, trash)),
        tuple(_decide_or_fail(folder, lambda it: decide_archive(it, now)) for folder in facts.folders),
        tuple(decide_removals(facts.candidates, now, stop_processes)),
        tuple(decide_trims(facts.to_trim, now)),
        tuple(trim for trim in map(decide_output, facts.outputs) if trim.goes),
    )


def decide_removals(
    candidates: Sequence[Candidate], now: float, stop_processes: bool = False
) -> list[Decision[Candidate]]:
    """Decides on all candidates together, since a worktree that stays keeps the worktrees that it depends on.

    Candidates that have dependents come last in the result.
    """

    def decide_on(candidate: Candidate) -> Decision[Candidate]:
        return _decide_or_fail(candidate, lambda it: decide_removal(it, now, stop_processes))

    def goes_unless_needed(candidate: Candidate) -> bool:
        stops = stop_processes and _processes_to_stop(candidate.inspected.processes)
        return may_go(candidate, now, ignoring=[needed, in_use] if stops else [needed])

    dependents_of = {
        it.worktree.path: it.inspected.dependents or () for it in candidates if it.worktree and goes_unless_needed(it)
    }
    going = removable_together(dependents_of)
    # A repo with no primary checkout keeps its oldest worktree, if all would go.
    all_checkouts = {candidate.repo.bare_worktrees for candidate in candidates}
    oldest = {checkouts[0] for checkouts in all_checkouts if checkouts and going.issuperset(checkouts)}
    going = removable_together({path: dependents_of[path] for path in going - oldest})

    decisions = []
    for candidate in sorted(candidates, key=lambda it: bool(it.inspected.dependents)):
        dependents = candidate.inspected.dependents or ()
        if candidate.worktree and (dependents or candidate.worktree.path in oldest):
            staying = tuple(dependent for dependent in dependents if dependent.owner not in going)
            candidate = candidate.with_inspected(dependents=staying, last_to_stay=candidate.worktree.path in oldest)
        decisions.append(decide_on(candidate))
    return decisions


def removable_together(dependents: Mapping[Path, Sequence[Dependent]]) -> set[Path]:
    """Returns the worktrees in `dependents` that nothing which stays depends on, directly or through another."""
    going = set(dependents)
    while kept := {path for path in going if any(it.owner not in going for it in dependents[path])}:
        going -= kept
    return going


def _decide_or_fail(subject: Subject, decide_on: Callable[[Subject], Decision[Subject]]) -> Decision[Subject]:
    with ErrorBoundary() as boundary:
        return decide_on(subject)
    return Decision(subject, _item(subject, "failed", Reason.UNREADABLE, boundary.error))


def decide_removal(candidate: Candidate, now: float, stop_processes: bool = False) -> Decision[Candidate]:
    """Lets a candidate go on the first ground whose rules it passes, or else says what keeps it."""
    to_stop = _processes_to_stop(candidate.inspected.processes) if stop_processes else ()
    obstacles = []
    for ground in open_grounds(candidate, now):
        # Processes are ended only if nothing else keeps the worktree. An unstoppable one may exit with the others.
        judgement = judge_on(ground, candidate, now, ignoring=[in_use] if to_stop else [])
        if judgement.obstacle:
            obstacles.append(judgement.obstacle)
            continue
        _check_is_complete(candidate, judgement)
        going = _prepare_for_recheck(ground, candidate)
        scan = candidate.inspected.processes
        to_stop = scan.processes if scan and scan.are_all_forgotten else to_stop
        ending = f"; first it ends {describe_programs(to_stop)}" if to_stop else ""
        return Decision(going, _item(going, "planned", ground.reason, _why_it_goes(going, now) + ending), to_stop)

    # The most lenient ground gives the reason. But `dirty` on an idle ground is skipped: it only means "not empty".
    lenient = [obstacle for obstacle in obstacles[1:] if obstacle.reason != Reason.DIRTY]
    return Decision(candidate, _kept(candidate, lenient[-1] if lenient else obstacles[0], now))


def _processes_to_stop(scan: ProcessScan | None) -> tuple[Process, ...]:
    if scan is None or scan.incomplete or any(process.ours for process in scan.processes):
        return ()
    return tuple(process for process in scan.processes if process.stoppable)


def describe_programs(processes: Sequence[Process]) -> str:
    return format_list([f"{process.program} (pid {process.pid})" for process in processes])


def decide_archive(folder: Folder, now: float) -> Decision[Folder]:
    judgement = apply_rules(lineage_rules.RULES, folder, now)
    if judgement.obstacle:
        return Decision(folder, _kept(folder, judgement.obstacle, now))
    _check_is_complete(folder, judgement)
    assert folder.proof
    return Decision(folder, _item(folder, "planned", folder.proof.reason, folder.proof.detail))


def as_failed(planned: Item, error: str) -> Item:
    return replace(planned, outcome="failed", detail=error, bytes=None)


def as_kept(planned: Item, reason: Reason, detail: str) -> Item:
    """Turns a planned item into a kept one, for an obstacle that shows up only while acting."""
    return replace(planned, outcome="kept", reason=str(reason), detail=detail, bytes=None)


def rule_for(kind: Kind, reason: str) -> Rule[Any] | None:
    rules = lineage_rules.RULES if kind == "lineage" else worktree_rules.RULES
    return next((rule for rule in (*rules, STUCK) if rule.reason == reason), None)


def needs_attention(item: Item) -> bool:
    """Tells whether an item belongs under "Needs you": it failed, or it stays until the user acts."""
    rule = rule_for(item.kind, item.reason)
    # Without a PR, commits that no trunk has are just work in progress.
    in_progress = item.reason == Reason.UNMERGED_COMMITS and item.pr is None
    return item.outcome == "failed" or (item.outcome == "kept" and bool(rule and rule.needs_person) and not in_progress)


def reason_and_advice(item: Item) -> tuple[str, str]:
    """Returns the word for why an item is still there, and what would let it go."""
    if item.outcome == "failed":
        return "failed", "Nothing was lost. Fix the cause, and the next sweep tries again."
    if (item.kind, item.reason) == ("caches", Reason.IN_USE):
        return item.reason, "Close those processes. `bazel shutdown` ends Bazel's server."
    rule = rule_for(item.kind, item.reason)
    return item.reason, rule.advice if rule else ""


def _check_is_complete(subject: Candidate | Folder, judgement: Judgement) -> None:
    """Raises if a rule still lacks a fact, so that a bug in observing never reads as "nothing keeps it"."""
    if judgement.needs:
        raise AssertionError(f"{subject.target} was not fully observed")


def _upcoming(candidate: Candidate, now: float) -> Upcoming | None:
    without_grace = candidate.with_requested(grace=0)
    times = due_times(candidate).items()
    due = [(at, str(ground.reason)) for ground, at in times if not judge_on(ground, without_grace, now).obstacle]
    if not (due and candidate.proof):
        return None
    moment, reason = min(due)
    return Upcoming(candidate.target, reason, moment)


def _prepare_for_recheck(ground: Ground, candidate: Candidate) -> Candidate:
    """Records the chosen ground for the second check, and the contents that this check must find unchanged."""
    contents = candidate.inspected.contents
    fingerprint = contents.fingerprint if contents and ground.takes_unfinished_work else ""
    return candidate.with_requested(ground=ground).with_inspected(first_fingerprint=fingerprint)


def _why_it_goes(candidate: Candidate, now: float) -> str:
    if candidate.requested.ground is Ground.MERGED and candidate.proof:
        return candidate.proof.detail
    idle = describe_idleness(candidate, now)
    if candidate.requested.ground is Ground.EMPTY:
        return f"it held no work, and was {idle}"
    contents = candidate.inspected.contents
    changes = len(contents.changed) + len(contents.untracked) if contents else 0
    parts = [] if candidate.requested.ground is Ground.IDLE else ["by hand"]
    if candidate.inspected.write_times_read:
        parts.append(idle)
    if changes:
        parts.append(f"with {count(changes, 'uncommitted change')}")
    return ", ".join(parts) + (f"; {candidate.proof.detail}" if candidate.proof else "")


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
    """Adds a removed worktree's ignored work to its item, with the day on which the purge deletes those files."""
    paths = removed.inspected.ignored_work
    if not paths:
        return item
    item = replace(item, ignored_work=paths[:MOST_PATHS_REPORTED])
    if item.reason == Reason.PARKED:
        return item
    return replace(item, detail=f"{item.detail}; {describe_ignored_work(paths, time, settings)}")


def describe_ignored_work(paths: Sequence[str], kept_from: float, settings: TrashSettings) -> str:
    forever = settings.retention == float("inf")
    fate = "stays in the trash" if forever else f"is purged on {to_iso(kept_from + settings.retention)[:10]}"
    return f"its ignored work ({format_list(paths)}) {fate}"


def with_set_aside(item: Item, paths: tuple[str, ...]) -> Item:
    """Adds the files that were saved from a worktree's caches to its item."""
    if not paths:
        return item
    return replace(item, set_aside=paths, detail=f"{item.detail}; set aside {format_list(paths)}")
