"""Checks a planned removal or trim again, with fresh facts, and without the grace that it has already passed.

The check keeps the plan's `Ground`, which is the basis for the removal, such as merged or parked. If that ground allows
unfinished work, the check asks instead whether the work has changed since the first check. Holds are read again too,
as a cleanupd with another ledger does not share our lock, and can set one at any time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from cleanupd.git.layout import paused_operation
from cleanupd.git.refs import read_refs, worktree_ref_targets
from cleanupd.git.run import Git
from cleanupd.git.worktrees import list_worktrees
from cleanupd.model.entry import Removal, WorktreeEntry
from cleanupd.model.facts import Caches, Candidate, ProcessScan, TreeScan
from cleanupd.model.repo import Repo, Worktree
from cleanupd.observe.candidates import ABANDONED_AFTER, read_reflogs, with_holds
from cleanupd.observe.dependents import find_dependents
from cleanupd.observe.forgotten import with_forgotten
from cleanupd.observe.inspection import Inspector
from cleanupd.observe.trimming import add_trim_checks
from cleanupd.policy.plan import Decision, decide_removal
from cleanupd.policy.trims import Trim, trim_item
from cleanupd.session import Session
from cleanupd.system.concurrency import map_parallel
from cleanupd.system.disk import is_gone, parents_of
from cleanupd.system.processes import find_processes
from cleanupd.trash.notes import read_notes

_MOVED = "it has new commits, or another branch or place, since the check"


def check_in_place(session: Session, candidate: Candidate, stop_processes: bool = False) -> Decision[Candidate]:
    """Decides on a removal again before the worktree is moved, as a hook or a stopped process may have changed it."""
    worktree = _if_unchanged(candidate.worktree, _read_worktrees(session.git, candidate.repo))
    inspector = Inspector(session, [candidate.repo], session.now(), thorough=stop_processes)
    if worktree is None:
        return decide_removal(candidate.with_inspected(moved_since=_MOVED), inspector.now)
    processes = find_processes([worktree.path])[worktree.path]
    if stop_processes and candidate.inspected.processes and candidate.inspected.processes.are_all_forgotten:
        processes = with_forgotten(processes, candidate, inspector.now)
        stop_processes = False  # the policy may end no others
    candidate = with_holds(session.git, candidate, read_notes(candidate.repo.git_dir))
    return decide_removal(_refreshed(session, inspector, candidate, worktree, processes), inspector.now, stop_processes)


def check_in_trash(
    session: Session, repo: Repo, batch: Sequence[tuple[Candidate, Removal]]
) -> list[Decision[Candidate]]:
    """Decides on each removal for the last time, once its directory is in the trash and no new work can arrive."""
    git = session.git
    old_paths = {entry.tree: entry.original_path for _, entry in batch if isinstance(entry, WorktreeEntry)}
    processes = find_processes(old_paths, former_paths=old_paths)
    linked = _read_worktrees(git, repo)
    tips, _ = read_refs(git.at(repo.git_dir), "refs/heads")
    inspector = Inspector(session, [replace(repo, linked=tuple(linked.values()))], session.now())
    notes = read_notes(repo.git_dir)

    def refresh(pair: tuple[Candidate, Removal]) -> Candidate:
        planned, entry = pair
        candidate = with_holds(git, planned, notes)
        worktree = candidate.worktree
        if worktree:
            unmoved = _if_unchanged(worktree, linked) is not None
        else:
            unmoved = tips.get(f"refs/heads/{candidate.branch}") == candidate.tip
        if not (unmoved and commits_visited(git, candidate) <= set(entry.visited)):
            return candidate.with_inspected(moved_since=_MOVED)
        if worktree is None or not isinstance(entry, WorktreeEntry):
            return candidate
        if candidate.is_missing and not is_gone(worktree.path):
            return candidate.with_inspected(moved_since="its directory has just come back")
        return _refreshed(session, inspector, candidate, worktree, processes.get(entry.tree, ProcessScan()), entry.tree)

    return [decide_removal(candidate, inspector.now) for candidate in map_parallel(refresh, batch)]


def check_trims(session: Session, repo: Repo, planned: Sequence[Trim]) -> list[Trim]:
    """Decides on each trim again, with fresh facts. The caches are only searched later, once they have been moved."""
    primary, others = list_worktrees(session.git, repo.git_dir)
    repo = replace(repo, linked=tuple(others))
    checkouts = {tree.admin: tree for tree in others}
    if primary and repo.primary:  # git may list it under the path of its git directory
        checkouts[primary.admin] = structs.replace(primary, path=repo.primary.path)
    inspector = Inspector(session, [repo], session.now(), thorough=True, for_trim=True)
    dependents = find_dependents(repo)
    scans = find_processes(Path(trim.item.target) for trim in planned)
    notes = read_notes(repo.git_dir)

    def refresh(trim: Trim) -> Candidate:
        worktree = _if_unchanged(trim.subject.worktree, checkouts)
        if worktree is None:
            return trim.subject.with_inspected(moved_since=_MOVED)
        old = trim.subject.inspected
        candidate = with_holds(session.git, trim.subject, notes)
        candidate = candidate.with_inspected(dependents=dependents.get(worktree.path, ()))
        candidate = _refreshed(session, inspector, candidate, worktree, scans[worktree.path], known_scan=old.tree_scan)
        new = candidate.inspected
        if not (old.caches and old.contents and new.caches and new.contents):
            return candidate
        if not trim.by_hand and new.contents.fingerprint != old.contents.fingerprint:
            return candidate.with_inspected(moved_since="its files have changed since the first check")
        paths = _still_planned(old.caches, new.caches)
        return candidate.with_inspected(caches=structs.replace(new.caches, paths=paths, spared=()))

    trims = []
    for trim, candidate in zip(planned, add_trim_checks(map_parallel(refresh, planned)), strict=True):
        if item := trim_item(candidate, trim.cause, trim.by_hand, session.now()):
            trims.append(structs.replace(trim, subject=candidate, item=item))
    return trims


def commits_visited(git: Git, candidate: Candidate) -> set[str]:
    """Returns the commits that the reflogs and private refs of a worktree or branch name, which may be nowhere else."""
    head_log, branch_log = read_reflogs(git, candidate)
    commits = {commit for entry in (*head_log, *branch_log) for commit in (entry.old, entry.new) if commit.strip("0")}
    if candidate.worktree:
        commits |= worktree_ref_targets(git, candidate.worktree.admin)
    return commits


def _still_planned(planned: Caches, found: Caches) -> tuple[str, ...]:
    """Returns the planned caches that are still there, or their parts if the user has since added a file to one."""
    before = set(planned.paths)
    return tuple(path for path in found.paths if not before.isdisjoint((path, *parents_of([path]))))


def _read_worktrees(git: Git, repo: Repo) -> dict[Path, Worktree]:
    """Returns the repo's linked worktrees as they are now, by admin directory."""
    _, linked = list_worktrees(git, repo.git_dir)
    return {tree.admin: tree for tree in linked}


def _if_unchanged(before: Worktree | None, linked: Mapping[Path, Worktree]) -> Worktree | None:
    """Returns the worktree as it is now, or None if anything but its lock has changed."""
    if before is None or before.admin not in linked:
        return None
    current = linked[before.admin]
    return current if structs.replace(current, lock=before.lock) == before else None


def _refreshed(
    session: Session,
    inspector: Inspector,
    old: Candidate,
    worktree: Worktree,
    processes: ProcessScan,
    moved_to: Path | None = None,
    known_scan: TreeScan | None = None,
) -> Candidate:
    operation = paused_operation(session.git, worktree.admin, inspector.now - ABANDONED_AFTER)
    old = inspector.agent_records.add_to(old, moved_to or worktree.path)
    fresh = structs.replace(old, worktree=worktree).with_requested(grace=0).with_listed(operation=operation)
    return inspector.inspect(fresh.with_inspected(processes=processes), moved_to, assumed=known_scan)
