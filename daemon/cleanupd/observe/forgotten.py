"""Finds the forgotten processes, such as dev servers, that `[idle] stop` may end in merged worktrees."""

import math
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from cleanupd.model.facts import Candidate, ProcessScan
from cleanupd.model.report import Ground
from cleanupd.observe.candidates import read_each
from cleanupd.observe.inspection import Inspector, inspect_worktrees, with_newest_write
from cleanupd.policy.idle import is_due_for_stopping
from cleanupd.policy.worktree_rules import in_use, judge_on
from cleanupd.session import Session


def inspect_with_forgotten_processes(
    session: Session, inspector: Inspector, candidates: Sequence[Candidate]
) -> list[Candidate]:
    """Inspects worktrees as if their forgotten processes were gone. A recent write then takes that mark back."""
    now = inspector.now

    def marked(candidate: Candidate) -> Candidate:
        scan = candidate.inspected.processes
        if not (scan and scan.processes and is_due_for_stopping(candidate, now)):
            return candidate
        if judge_on(Ground.MERGED, candidate, now, ignoring=[in_use]).obstacle:
            return candidate
        return candidate.with_inspected(processes=with_forgotten(scan, candidate, now))

    def dated(candidate: Candidate) -> Candidate:
        scan = candidate.inspected.processes
        if not (scan and scan.are_all_forgotten):
            return candidate
        # The walk comes last, as it is only worth it if nothing else keeps the worktree.
        if not judge_on(Ground.MERGED, candidate.with_inspected(dependents=()), now).obstacle:
            candidate = with_newest_write(candidate, session.memos)
            if is_due_for_stopping(candidate, now):
                return candidate
        unmarked = tuple(structs.replace(process, forgotten=False) for process in scan.processes)
        return candidate.with_inspected(processes=structs.replace(scan, processes=unmarked))

    return read_each(session, dated, inspect_worktrees(session, inspector, list(map(marked, candidates))))


def with_forgotten(scan: ProcessScan, candidate: Candidate, now: float) -> ProcessScan:
    """Marks those of a worktree's processes that look forgotten. One that was started within `grace` does not."""
    from cleanupd.system.stopping import looks_forgotten  # psutil is slow to import

    tree, grace = Path(candidate.target), candidate.repo.settings.grace
    started_by = now - grace if grace else math.inf
    processes = tuple(structs.replace(it, forgotten=looks_forgotten(it, tree, started_by)) for it in scan.processes)
    return structs.replace(scan, processes=processes)
