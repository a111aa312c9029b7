"""Gives a plan its bytes. A real sweep does without: it counts what it moves and deletes."""

from contextlib import suppress
from dataclasses import replace

from cleanupd.errors import CleanupdError
from cleanupd.model.entry import WorktreeEntry
from cleanupd.model.facts import Candidate
from cleanupd.observe.surplus import find_surplus
from cleanupd.policy.chores import DueChore
from cleanupd.policy.plan import Decision, Plan
from cleanupd.session import Session
from cleanupd.system.usage import measure
from cleanupd.trash.store import usage_of


def with_sizes(session: Session, plan: Plan) -> Plan:
    session.setup.progress("Measuring")
    return replace(
        plan,
        chores=tuple(_sized_chore(session, due) for due in plan.chores),
        removals=tuple(map(_sized_removal, plan.removals)),
    )


def _sized_chore(session: Session, due: DueChore) -> DueChore:
    if not (due.chore == "compacted" and isinstance(due.entry, WorktreeEntry)):
        return replace(due, item=replace(due.item, bytes=usage_of(due.entry).bytes))
    with suppress(CleanupdError, OSError):  # it is stuck, which a real sweep reports
        surplus = find_surplus(session.git, due.entry)
        freed = usage_of(due.entry, [*surplus.caches, *surplus.files, *surplus.large_files]).cache_bytes
        return replace(due, item=replace(due.item, bytes=freed))
    return due


def _sized_removal(decision: Decision[Candidate]) -> Decision[Candidate]:
    worktree = decision.subject.worktree
    if not (decision.goes and worktree):
        return decision
    return replace(decision, item=replace(decision.item, bytes=measure(worktree.path, beside=[worktree.admin]).bytes))
