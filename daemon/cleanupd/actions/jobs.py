"""Begins actions, and takes a batch of them through their steps.

Every action begins by recording an intent in the ledger, from which recovery learns of it after a crash.
A job whose step fails drops out of its batch, and the others go on.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec import structs

from cleanupd.actions.lineage.summaries import write_summaries
from cleanupd.errors import ErrorBoundary
from cleanupd.ledger import journal
from cleanupd.ledger.journal import Intent, Verb
from cleanupd.model.entry import DirectoryEntry, Entry
from cleanupd.model.facts import Candidate, Folder
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item, Reason
from cleanupd.policy.plan import Decision, as_failed, as_kept
from cleanupd.policy.trims import OutputTrim, Trim
from cleanupd.session import Session
from cleanupd.system.concurrency import batches, map_parallel_io
from cleanupd.system.platforms import current as platform
from cleanupd.trash import store

BATCH_SIZE = 50

T = TypeVar("T")
E = TypeVar("E", bound=Entry)
D = TypeVar("D", bound=Decision[Any])
P = TypeVar("P", Decision[Candidate], Decision[Folder], Trim, OutputTrim)
S = TypeVar("S", int, int | None)  # a sweep's number; the `trash` commands have none
J = TypeVar("J", bound="Job[Any]")


@dataclass
class Job(Generic[E]):
    """Tracks one action while it is under way."""

    intent: Intent
    entry: E  # may have changes that its manifest on disk lacks
    stopped: Item | None = None  # why it dropped out of its batch


def draft_fields(session: Session, sweep: int | None, repo: Repo, item: Item) -> dict[str, Any]:
    """Returns the fields that every kind of entry has. `begin_actions` fills in the action's number and path later."""
    from_item = {name: getattr(item, name) for name in ("repo", "target", "reason", "detail", "pr", "issue")}
    when = {"sweep": sweep, "time": session.now(), "uptime": platform.read_uptime()}
    return from_item | when | {"path": store.new_path(repo.git_dir, 0), "action": 0}


def prepare_each(decisions: Iterable[D], prepare: Callable[[D], T | Item]) -> tuple[list[T], list[Item]]:
    """Prepares each planned action. Returns the prepared ones, and the items of those that stayed or failed."""
    prepared, left_out = [], []
    for decision in decisions:
        with ErrorBoundary() as boundary:
            result = prepare(decision)
        if boundary.error:
            left_out.append(as_failed(decision.item, boundary.error))
        elif isinstance(result, Item):
            left_out.append(result)
        else:
            prepared.append(result)
    return prepared, left_out


def begin_actions(session: Session, verb: Verb, repo: Repo, drafts: Sequence[E]) -> list[Job[E]]:
    """Numbers new actions and records their intents. The numbers exceed any in the trash, as a ledger can be lost."""
    first = max(journal.next_intent(session.ledger), store.highest_action(repo.git_dir) + 1)
    batch = []
    for number, draft in enumerate(drafts, first):
        entry = structs.replace(draft, action=number, path=store.new_path(repo.git_dir, number))
        batch.append(Job(Intent(number, entry.sweep, verb, entry), entry))
    journal.begin(session.ledger, [job.intent for job in batch], session.now())
    return batch


def begin_on_entries(session: Session, verb: Verb, entries: Sequence[Entry], sweep: int | None = None) -> list[Intent]:
    """Records the intents to undo, compact, purge or recover entries that are already in the trash."""
    first = journal.next_intent(session.ledger)
    intents = [Intent(number, sweep, verb, entry) for number, entry in enumerate(entries, first)]
    journal.begin(session.ledger, intents, session.now())
    return intents


def run_each(batch: Iterable[J], step: Callable[[J], object]) -> None:
    """Runs a step for each job that has not stopped, one after the other. A job whose step raises stops."""
    for job in batch:
        if not job.stopped:
            with ErrorBoundary() as boundary:
                step(job)
            if boundary.error:
                job.stopped = job.entry.item("failed", boundary.error)


def run_parallel(batch: Sequence[J], step: Callable[[J], object]) -> None:
    """Does the same as `run_each` in threads, for a step that mostly waits for the disk."""
    map_parallel_io(lambda job: run_each([job], step), batch)


def run_together(batch: Sequence[J], step: Callable[[list[J]], object]) -> None:
    """Runs a step once for the whole batch. If that fails it is run for each job alone, so it must be repeatable."""
    running = [job for job in batch if not job.stopped]
    if len(running) > 1:
        with ErrorBoundary():
            step(running)
            return
    run_each(running, lambda job: step([job]))


def record_done(session: Session, batch: Iterable[Job[E]]) -> list[Item]:
    """Records the jobs that have not stopped as done, and returns their items."""
    done = [(job.intent, job.entry.item("done")) for job in batch if not job.stopped]
    journal.finish(session.ledger, done, session.now())
    return [item for _, item in done]


def run_in_batches(
    session: Session,
    sweep: S,
    repo: Repo,
    decisions: Sequence[P],
    act: Callable[[Session, S, Repo, Sequence[P]], list[Item]],
    batch_size: int = BATCH_SIZE,
) -> list[Item]:
    """Carries out the decisions whose `goes` is true, a batch at a time, until all are done or a signal comes."""
    planned = [decision for decision in decisions if decision.goes]
    half_done = _half_done_targets(session, repo) if planned else set()
    items: list[Item] = []
    ready = []
    for decision in planned:
        if decision.item.target in half_done:
            items.append(as_kept(decision.item, Reason.STUCK, "an earlier action on it is half done"))
        else:
            ready.append(decision)
    for batch in batches(ready, batch_size):
        if session.should_stop:
            break
        session.setup.progress(f"Cleaning {repo.path.name}: {len(items)} of {len(planned)} done")
        with ErrorBoundary() as boundary:
            items += act(session, sweep, repo, batch)
        if boundary.error:
            items += [as_failed(decision.item, boundary.error) for decision in batch]
    return items


def _half_done_targets(session: Session, repo: Repo) -> set[str | None]:
    """Returns the targets and branches of half-done actions. Recovering those would wreck a new action on them."""
    intents = journal.unfinished_intents(session.ledger)
    entries = [intent.entry for intent in intents if intent.verb not in ("compact", "purge")]
    here = (entry for entry in entries if entry.git_dir == repo.git_dir)
    return {name for entry in here for name in (entry.target, entry.restore_to, entry.on_branch)}


def outcomes_in_plan_order(session: Session, plan: Iterable[Item], outcomes: list[Item]) -> Iterator[Item]:
    """Yields what became of each item of a plan. Items that a signal cuts off stay `planned`."""
    by_key = {item.key: item for item in outcomes}
    for planned in plan:
        if planned.kind == "trash":
            continue
        item = by_key.get(planned.key, planned)
        if item.outcome != "planned" or session.should_stop:
            yield item
        elif item.kind != "caches":  # a skipped trim is no failure: it was not needed, or its caches have gone
            yield as_failed(item, "an error in its repo stopped the work before this item")


def write_owed_summaries(session: Session, repo: Repo) -> Sequence[Entry]:
    """Writes the summaries that a repo's done actions lack. Returns the entries that are new or were unfinished."""
    finished = {entry.path for entry in session.trash.entries(repo.git_dir, []) if not entry.is_unfinished}
    others = store.read_entries(repo.git_dir, [], skip=finished)  # the cache lacks this sweep's entries
    done = [entry for entry in others if entry.state == "done" and isinstance(entry, DirectoryEntry)]
    owing = [entry for entry in done if entry.owed_summaries]
    entries = map_parallel_io(partial(write_summaries, session), owing)
    return entries + [entry for entry in done if not entry.owed_summaries]
