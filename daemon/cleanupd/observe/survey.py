"""Looks inside worktrees and lineage folders, and stops for each as soon as something keeps it."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from cleanupd.errors import describe
from cleanupd.model.facts import Candidate, Dependent, Folder, ProcessScan
from cleanupd.model.report import Ground, Reason
from cleanupd.observe.activity import with_newest_write, with_remembered_write
from cleanupd.observe.dependents import find_dependents
from cleanupd.observe.inspection import Inspector
from cleanupd.observe.lineage import newest_write
from cleanupd.observe.tracking import add_tracking
from cleanupd.paths import real_path
from cleanupd.policy import lineage_rules, worktree_rules
from cleanupd.policy.grounds import grounds_for, may_go, obstacle_on
from cleanupd.policy.plan import free_to_go
from cleanupd.policy.rules import Subject, first_obstacle
from cleanupd.session import Session
from cleanupd.system.parallel import map_parallel
from cleanupd.system.processes import find_processes


@dataclass(frozen=True, slots=True)
class Subjects:
    candidates: list[Candidate]
    folders: list[Folder]


def look_inside(session: Session, subjects: Subjects, inspector: Inspector, idle: float | None = None) -> Subjects:
    """With `idle`, the worktrees and branches that have been active since are left out."""
    now = inspector.now
    thorough = inspector.thorough
    complete = {f.path for f in subjects.folders if thorough or not first_obstacle(lineage_rules.RULES, f, now)}
    # Before any git of ours is at work in them.
    trees = [it.worktree.path for it in subjects.candidates if it.worktree]
    any_may_go = any(may_go(with_remembered_write(it, session.memos), now) for it in subjects.candidates)
    users = find_processes([*trees, *complete], quickly=not (thorough or complete or any_may_go))
    candidates = [with_users(session, it, users, now) for it in subjects.candidates]
    if idle is not None:
        candidates = _idle_for(session, candidates, idle, now)
    going = {id(it) for it in candidates if it.worktree and may_go(replace(it, users=None), now)}
    blindness = max((found.incomplete for found in users.values()), default="")
    if blindness and (going or complete):
        session.warnings.append(f"{blindness}, so nothing is known to be unused.")

    def inside_worktree(candidate: Candidate) -> Candidate:
        # The advice for one without a PR depends on what it holds.
        for_advice = candidate.proof and candidate.proof.reason == Reason.NO_PR and candidate.tip
        if candidate.worktree is None or not (thorough or for_advice or id(candidate) in going):
            return candidate
        session.setup.progress(f"Checking {candidate.worktree.path.name}")
        return inspector.inspect(candidate, only_advice=not (thorough or id(candidate) in going))

    def inside_folder(folder: Folder) -> Folder:
        if folder.path not in complete:
            return folder
        return replace(
            folder,
            users=users[folder.path],
            interior=inspector.known_inside(Path(real_path(folder.path)), folder.path),
            newest=newest_write(folder.path),
        )

    candidates = map_parallel(inside_worktree, candidates)
    candidates = each_readable(session, partial(_with_dependents, {}, now, thorough), candidates)
    unneeded = free_to_go({it.worktree.path: it.dependents for it in candidates if it.worktree and _could_go(it, now)})
    return Subjects(
        each_readable(session, partial(_dated_if_idle, session, now, unneeded), candidates),
        _with_tracking(session, each_readable(session, inside_folder, subjects.folders), complete),
    )


def with_users(session: Session, candidate: Candidate, users: Mapping[Path, ProcessScan], now: float) -> Candidate:
    if candidate.worktree is None:
        return candidate
    found = users[candidate.worktree.path]
    last_active = max(candidate.last_active, now) if found.processes else candidate.last_active
    return with_remembered_write(replace(candidate, users=found, last_active=last_active), session.memos)


def _idle_for(session: Session, candidates: list[Candidate], idle: float, now: float) -> list[Candidate]:
    def still_idle(some: list[Candidate]) -> list[Candidate]:
        return [it for it in some if not idle or now - it.last_active >= idle]

    return still_idle(each_readable(session, lambda it: with_newest_write(it, session.memos), still_idle(candidates)))


def _could_go(candidate: Candidate, now: float) -> bool:
    return may_go(replace(candidate, users=None, dependents=()), now)


def _dated_if_idle(session: Session, now: float, unneeded: Container[Path], candidate: Candidate) -> Candidate:
    """Last of all, so that one which something else keeps is not walked at every sweep."""
    if candidate.worktree is None or candidate.worktree.path not in unneeded:
        return candidate
    unused = replace(candidate, users=None, dependents=())
    ground = next((it for it in grounds_for(unused, now) if not obstacle_on(it, unused, now)), None)
    return with_newest_write(candidate, session.memos) if ground in (Ground.EMPTY, Ground.IDLE) else candidate


def _with_dependents(
    found: dict[Path, dict[Path, tuple[Dependent, ...]]], now: float, thorough: bool, candidate: Candidate
) -> Candidate:
    """After the look inside, which must not stop for them: they keep it only if they stay. `found` is by repo."""
    repo = candidate.repo
    worktree = candidate.worktree
    if worktree is None:
        return candidate
    if not (thorough or may_go(replace(candidate, users=None), now, worktree_rules.BEFORE_CONTENTS)):
        return candidate
    if repo.path not in found:
        found[repo.path] = find_dependents(repo)
    return replace(candidate, dependents=found[repo.path].get(worktree.path, ()))


def _with_tracking(session: Session, folders: list[Folder], complete: Container[Path]) -> list[Folder]:
    by_directory: dict[Path, list[Folder]] = {}
    for folder in folders:
        if folder.path in complete:
            by_directory.setdefault(folder.path.parent, []).append(folder)
    found: dict[Path, Folder] = {}
    for directory, group in by_directory.items():
        try:
            found |= {folder.path: folder for folder in add_tracking(session.git, group, session.warnings)}
        except Exception as error:
            session.errors.append(f"cannot read {directory}: {describe(error)}")
            found |= {folder.path: replace(folder, unreadable=describe(error)) for folder in group}
    return [found.get(folder.path, folder) for folder in folders]


def each_readable(session: Session, read: Callable[[Subject], Subject], subjects: Sequence[Subject]) -> list[Subject]:
    """One that cannot be read is reported, and does not stop the others."""
    results = []
    for subject in subjects:
        try:
            results.append(read(subject))
        except Exception as error:
            session.errors.append(f"cannot read {subject.target}: {describe(error)}")
            results.append(replace(subject, unreadable=describe(error)))
    return results
