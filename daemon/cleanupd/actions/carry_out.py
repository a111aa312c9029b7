"""Carries out a plan, repo by repo. One failing item or repo never stops the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from cleanupd.actions.custody import adopt_holds, lock_repo
from cleanupd.actions.jobs import unsettled_targets
from cleanupd.actions.kinds.archive import archive
from cleanupd.actions.kinds.trim import trim
from cleanupd.actions.lineage.commit import note_moves, settle_moves
from cleanupd.actions.lineage.summaries import write_summaries
from cleanupd.actions.maintenance import do_chores
from cleanupd.actions.removal.remove import remove
from cleanupd.actions.retention import protect_entries, warn_of_lost_parked
from cleanupd.errors import ErrorBoundary
from cleanupd.model.entry import DirectoryEntry
from cleanupd.model.facts import Candidate, Folder
from cleanupd.model.observed import Facts
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item, Reason
from cleanupd.observe.moves import commit_command, moves_not_yet_noted
from cleanupd.observe.room import compactable_for_room
from cleanupd.policy.plan import Decision, Plan, failure, kept_for
from cleanupd.policy.trims import Trim
from cleanupd.session import Session
from cleanupd.system.parallel import batches, map_parallel_io
from cleanupd.system.usage import has_less_free
from cleanupd.trash import store

BATCH_SIZE = 50
# Each batch of removals looks at all checkouts again, so the time stays linear only if their number is bounded.
_MOST_BATCHES = 8
_TRIMS_AT_ONCE = 16  # a signal waits for the whole batch

D = TypeVar("D", Decision[Candidate], Decision[Folder], Trim)


@dataclass
class Results:
    items: list[Item] = field(default_factory=list)
    to_commit: list[str] = field(default_factory=list)


def carry_out(session: Session, sweep: int, facts: Facts, plan: Plan) -> Results:
    """What a signal leaves no time for stays `planned`."""
    results = Results()
    # The trash of every repo first: on a full disk, that makes room for the rest.
    for repo in facts.repos:
        if chores := plan.for_repo(repo).chores:
            with session.reporting_errors(str(repo.path)), lock_repo(session, repo.git_dir):
                for chore in ("purged", "compacted"):
                    results.items += do_chores(session, sweep, [it.entry for it in chores if it.chore == chore], chore)

    outcomes: list[Item] = []
    for repo in facts.repos:
        with session.reporting_errors(str(repo.path)), lock_repo(session, repo.git_dir):
            adopt_holds(session, repo, facts.marks[repo.path])
            protect_entries(session, repo, facts)
            outcomes += _clean(session, sweep, repo, plan.for_repo(repo))
            results.to_commit += _follow_up(session, sweep, repo)

    results.items += _compact_for_room(session, sweep, facts)
    outcomes += _trim_for_room(session, sweep, plan)
    results.items += _in_planned_order(session, plan, outcomes)
    if not facts.is_partial:
        warn_of_lost_parked(session, facts)
    session.errors += [f"{item.target}: {item.detail}" for item in results.items if item.outcome == "failed"]
    return results


def _clean(session: Session, sweep: int, repo: Repo, plan: Plan) -> Iterator[Item]:
    """It yields as it goes, so that what is done is reported even if a later part raises."""
    trims = [it for it in plan.trims if not it.for_room]
    yield from _in_batches(session, sweep, repo, trims, trim, _TRIMS_AT_ONCE)
    # Lineage first, so that a folder in the primary checkout gets its plain name before a rescued one.
    for by_branch in (False, True):
        folders = [decision for decision in plan.folders if decision.subject.goes_by_branch == by_branch]
        yield from _in_batches(session, sweep, repo, folders, archive)
    at_once = max(BATCH_SIZE, len(plan.removals) // _MOST_BATCHES)
    yield from _in_batches(session, sweep, repo, plan.removals, remove, at_once)


def _in_planned_order(session: Session, plan: Plan, outcomes: list[Item]) -> Iterator[Item]:
    by_key = {item.key: item for item in outcomes}
    for planned in plan.items:
        if planned.kind == "trash":
            continue
        item = by_key.get(planned.key, planned)
        if item.outcome != "planned" or session.should_stop:
            yield item
        elif item.kind != "caches":  # for a trim, there was room enough without it, or its caches have gone
            yield failure(item, "the work on its repo could not go on")


def _in_batches(
    session: Session,
    sweep: int,
    repo: Repo,
    decisions: Sequence[D],
    act: Callable[[Session, int, Repo, Sequence[D]], list[Item]],
    batch_size: int = BATCH_SIZE,
) -> list[Item]:
    planned = [decision for decision in decisions if decision.goes]
    unsettled = unsettled_targets(session, repo) if planned else set()
    items: list[Item] = []
    free = []
    for decision in planned:
        if decision.item.target in unsettled:
            items.append(kept_for(decision.item, Reason.STUCK, "an earlier action on it is half done"))
        else:
            free.append(decision)
    for batch in batches(free, batch_size):
        if session.should_stop:
            break
        session.setup.progress(f"Cleaning {repo.path.name}: {len(items)} of {len(planned)} done")
        with ErrorBoundary() as boundary:
            items += act(session, sweep, repo, batch)
        if boundary.error:
            items += [failure(decision.item, boundary.error) for decision in batch]
    return items


def _compact_for_room(session: Session, sweep: int, facts: Facts) -> list[Item]:
    """What this sweep has put in the trash of a full disk."""
    items: list[Item] = []
    earlier = {entry.path for entry in facts.entries}
    for repo in facts.repos:
        if facts.is_partial or not repo.settings.idle.min_free:
            continue
        if entries := compactable_for_room(repo, store.read_entries(repo.git_dir, [], skip=earlier)):
            with session.reporting_errors(str(repo.path)), lock_repo(session, repo.git_dir):
                items += do_chores(session, sweep, entries, "compacted")
    return items


def _trim_for_room(session: Session, sweep: int, plan: Plan) -> list[Item]:
    """One at a time, across all repos, and no more than it takes."""
    items: list[Item] = []
    for planned in plan.trims:
        repo = planned.subject.repo
        if planned.for_room and has_less_free(Path(planned.item.target), planned.min_free):
            with session.reporting_errors(str(repo.path)), lock_repo(session, repo.git_dir):
                items += _in_batches(session, sweep, repo, [planned], trim)
    return items


def _follow_up(session: Session, sweep: int, repo: Repo) -> list[str]:
    """What finished actions still owe: summaries, and commits. Returns the command for a commit that is the user's."""
    settled = {entry.path for entry in session.trash.entries(repo.git_dir, []) if not entry.is_unfinished}
    others = store.read_entries(repo.git_dir, [], skip=settled)  # this sweep's are not in the snapshot
    done = [entry for entry in others if entry.state == "done" and isinstance(entry, DirectoryEntry)]
    owing = [entry for entry in done if entry.owed_summaries]
    entries = map_parallel_io(partial(write_summaries, session), owing)
    entries += [entry for entry in done if not entry.owed_summaries]
    new = moves_not_yet_noted(entries)
    with session.reporting_errors(f"the lineage that moved in {repo.path} is not committed yet"):
        note_moves(repo.git_dir, entries)
        waiting = settle_moves(session.git, repo)
        return [commit_command(repo.git_dir)] if any(move.destination in new for move in waiting) else []
    return []
