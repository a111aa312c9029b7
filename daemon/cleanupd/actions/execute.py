"""Carries out a plan, repo by repo. One failing item or repo never stops the others.

Most sweeps have nothing to do, so each action is imported only when it is needed.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cleanupd.actions.jobs import outcomes_in_plan_order, run_in_batches, write_owed_summaries
from cleanupd.actions.lineage.commit import auto_commit_moves, note_moves
from cleanupd.actions.retention import protect_entries, warn_of_lost_parked
from cleanupd.ledger.state import change_marks
from cleanupd.model.entry import Entry
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item
from cleanupd.model.state import RepoMarks
from cleanupd.model.sweep import Facts
from cleanupd.observe.lineage_moves import commit_command, moves_not_yet_noted
from cleanupd.observe.low_disk import compactable_on_low_disk
from cleanupd.policy.maintenance import Maintenance
from cleanupd.policy.plan import Plan
from cleanupd.session import Session, lock_repo
from cleanupd.system.filesystems import has_less_free
from cleanupd.trash import store
from cleanupd.trash.notes import set_hold


@dataclass
class Results:
    items: list[Item] = field(default_factory=list)
    to_commit: list[str] = field(default_factory=list)


def execute_plan(session: Session, sweep: int, facts: Facts, plan: Plan) -> Results:
    """Carries out a plan, and returns what became of each item. Items that a signal cuts off stay `planned`."""
    results = Results()
    # Tidy every repo's trash first: on a full disk, that makes room for the other actions.
    for repo in facts.repos:
        if tasks := plan.for_repo(repo).tasks:
            results.items += _tidy_trash(session, sweep, repo, [(it.entry, it.task) for it in tasks])

    outcomes: list[Item] = []
    if plan.outputs:
        from cleanupd.actions.kinds.external import delete_outputs

        outcomes += delete_outputs(session, sweep, plan.outputs)
    for repo in facts.repos:
        with session.reporting_errors(str(repo.path)), lock_repo(session, repo.git_dir):
            migrate_ledger_holds(session, repo, facts.marks[repo.path])
            protect_entries(session, repo, facts)
            outcomes += _clean_repo(session, sweep, repo, plan.for_repo(repo))
            results.to_commit += _summarize_and_commit(session, repo)

    results.items += _compact_for_min_free(session, sweep, facts)
    outcomes += _trim_for_min_free(session, sweep, plan)
    results.items += outcomes_in_plan_order(session, plan.items, outcomes)
    if not facts.is_partial:
        warn_of_lost_parked(session, facts)
    return results


def _tidy_trash(session: Session, sweep: int, repo: Repo, due: Sequence[tuple[Entry, Maintenance]]) -> list[Item]:
    """Purges and then compacts trash entries of one repo."""
    from cleanupd.actions.maintenance import run_maintenance

    items: list[Item] = []
    with session.reporting_errors(str(repo.path)), lock_repo(session, repo.git_dir):
        for step in ("purged", "compacted"):
            items += run_maintenance(session, sweep, [entry for entry, task in due if task == step], step)
    return items


def _clean_repo(session: Session, sweep: int, repo: Repo, plan: Plan) -> Iterator[Item]:
    """Trims, archives and removes in one repo. It yields as it goes, so an error cannot hide finished work."""
    if not any(item.outcome == "planned" for item in plan.items):
        return
    from cleanupd.actions.kinds.archive import archive
    from cleanupd.actions.kinds.trim import trim_all
    from cleanupd.actions.remove import remove_all

    trims = [it for it in plan.trims if not it.for_low_disk]
    yield from trim_all(session, sweep, repo, trims)
    # Lineage first, so that a folder in the primary checkout gets its plain name before a rescued one.
    for by_branch in (False, True):
        folders = [decision for decision in plan.folders if decision.subject.uses_archive_branch == by_branch]
        yield from run_in_batches(session, sweep, repo, folders, archive)
    yield from remove_all(session, sweep, repo, plan.removals)


def _compact_for_min_free(session: Session, sweep: int, facts: Facts) -> list[Item]:
    """Compacts the entries that this sweep has made on filesystems with less than `min_free`."""
    items: list[Item] = []
    earlier = {entry.path for entry in facts.entries}
    for repo in facts.repos:
        if facts.is_partial or not repo.settings.idle.min_free:
            continue
        if entries := compactable_on_low_disk(repo, store.read_entries(repo.git_dir, [], skip=earlier)):
            items += _tidy_trash(session, sweep, repo, [(entry, "compacted") for entry in entries])
    return items


def _trim_for_min_free(session: Session, sweep: int, plan: Plan) -> list[Item]:
    """Trims worktrees one at a time, across all repos, until their filesystems have `min_free` again."""
    items: list[Item] = []
    for planned in plan.trims:
        repo = planned.subject.repo
        if planned.for_low_disk and has_less_free(Path(planned.item.target), planned.min_free):
            from cleanupd.actions.kinds.trim import trim_all

            with session.reporting_errors(str(repo.path)), lock_repo(session, repo.git_dir):
                items += trim_all(session, sweep, repo, [planned])
    return items


def _summarize_and_commit(session: Session, repo: Repo) -> list[str]:
    """Writes missing summaries and commits moved lineage. Returns the command to run if the user has to commit."""
    entries = write_owed_summaries(session, repo)
    new_moves = moves_not_yet_noted(entries)
    with session.reporting_errors(f"the lineage that moved in {repo.path} is not committed yet"):
        note_moves(repo.git_dir, entries)
        waiting = auto_commit_moves(session.git, repo)
        return [commit_command(repo.git_dir)] if any(move.destination in new_moves for move in waiting) else []
    return []


def migrate_ledger_holds(session: Session, repo: Repo, marks: RepoMarks) -> None:
    """Moves holds from the ledger, where version 0.1 kept them, into their repo. They stay in force meanwhile."""
    with suppress(OSError):  # they stay in the ledger, and the next sweep tries again
        for target, mark in marks.holds:
            set_hold(repo.git_dir, mark.kind, target, True)
        change_marks(session.ledger, drop=[mark for _, mark in marks.holds])
