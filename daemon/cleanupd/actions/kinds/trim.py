"""Deletes the caches of worktrees that stay. A trim cannot be undone.

Each of these steps is done for a whole batch, and is on disk before the next begins:

1. Check everything again, and find the caches anew.
2. Commit the intent to the ledger, and write the manifest.
3. Rename each cache away, so that neither a crash nor a late build leaves a part of it in place.
4. Put the caches back if a process now uses the worktree, or if a repo or a user's own file is inside them.
5. Record the cached files that the user has edited, and copy those into the entry.
6. Delete the caches, and the entry unless it holds such files. Record `done`.

Recovery resumes at step 4, with whatever was moved.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from cleanupd.actions.jobs import Job, begin_actions, draft_fields, run_each, run_in_batches, run_parallel
from cleanupd.actions.kinds.base import Handler
from cleanupd.actions.recheck import check_trims
from cleanupd.errors import ErrorBoundary, StepError, describe
from cleanupd.ledger import journal
from cleanupd.model.entry import ExternalEntry, TrimEntry
from cleanupd.model.facts import Candidate
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item, Outcome, Reason
from cleanupd.model.usage import KnownSize, size_key
from cleanupd.observe.cache_parts import parts_made_by_tool
from cleanupd.observe.clones import repos_with_work
from cleanupd.observe.hand_edits import find_hand_edits
from cleanupd.observe.inspection import scan_output, scan_tree
from cleanupd.observe.stuck_entries import note_stuck
from cleanupd.observe.trimming import remember_trim_check
from cleanupd.policy.plan import as_failed, as_kept, with_set_aside
from cleanupd.policy.rules import Obstacle, describe_processes
from cleanupd.policy.trims import Trim
from cleanupd.session import Session
from cleanupd.system import durable
from cleanupd.system.disk import Deletion, delete, is_real_directory
from cleanupd.system.filesystems import paths_within, read_mounts, refuse_mounts
from cleanupd.system.processes import find_processes
from cleanupd.trash import store
from cleanupd.trash.caches import caches_beside_worktree, delete_caches, flush_moves, move_away, move_back, moved_caches

_BATCH_SIZE = 16  # a signal waits for the whole batch
_NOT_BEGUN = "it was cut off before it began"


def trim_all(session: Session, sweep: int, repo: Repo, planned: Sequence[Trim]) -> list[Item]:
    """Carries out those of a repo's trims that are to be done, and returns what became of each."""
    return run_in_batches(session, sweep, repo, planned, trim, _BATCH_SIZE)


def trim(session: Session, sweep: int, repo: Repo, planned: Sequence[Trim]) -> list[Item]:
    fresh = check_trims(session, repo, planned)
    going = {plan.item.target: plan for plan in fresh if plan.goes}
    drafts = [
        TrimEntry(
            **draft_fields(session, sweep, repo, plan.item),
            caches=plan.subject.inspected.caches.paths,
            clones=plan.subject.inspected.tree_scan.clones,
            in_parts=bool(plan.subject.inspected.caches.in_parts),
            branch_name=plan.subject.branch,
            last_active=plan.subject.last_active,
        )
        for plan in going.values()
        if plan.subject.inspected.caches and plan.subject.inspected.tree_scan
    ]
    items = move_and_delete(session, repo, drafts)
    for item in items:
        if item.outcome != "kept":
            _update_memos(session, going[item.target].subject, item)
        if item.outcome == "done":
            _warn_of_outer_packages(session, repo, Path(item.target))
    return [*(decision.item for decision in fresh if not decision.goes), *items]


def move_and_delete(session: Session, repo: Repo, drafts: Sequence[TrimEntry]) -> list[Item]:
    """Takes a batch of trims from step 2 to the end, and returns what became of each."""
    batch = begin_actions(session, "trim", repo, drafts)
    results: dict[int, Item] = {}

    def roll_back_stopped() -> None:
        """Puts caches back at once, before a build misses them and takes their place."""
        for job in batch:
            if job.stopped and job.intent.id not in results:
                results[job.intent.id] = TrimHandler().roll_back(session, job)

    run_each(batch, _move_caches)
    roll_back_stopped()
    moved = [job for job in batch if not job.stopped]
    for job, obstacle in zip(moved, _find_obstacles([job.entry for job in moved], whole_worktree=True), strict=True):
        if obstacle:
            job.stopped = as_kept(job.entry.item("kept"), obstacle.reason, obstacle.detail)
    roll_back_stopped()
    run_each(batch, _record_hand_edits)  # not in threads, which make this search three times as slow
    roll_back_stopped()

    def delete_for_good(job: Job[TrimEntry]) -> None:
        results[job.intent.id] = _delete(session, job.entry)

    run_parallel(batch, delete_for_good)
    done = [(job.intent, results[job.intent.id]) for job in batch if not job.stopped]
    journal.finish(session.ledger, done, session.now())

    outcomes = (results.get(job.intent.id) or job.stopped for job in batch)
    return [replace(item, action=None) for item in outcomes if item]


class TrimHandler(Handler[TrimEntry]):
    """Handles an entry that is in the middle of a trim, or that only holds set-aside files. Neither can be undone."""

    verb = "trim"

    def roll_back(self, session: Session, job: Job[TrimEntry]) -> Item:
        assert job.stopped
        stopped = replace(job.stopped, action=None)
        with ErrorBoundary() as boundary:
            rolled_back = _put_back(job.entry, stopped.detail)
        if boundary.error:
            return as_failed(stopped, boundary.error)
        journal.finish(
            session.ledger, [(job.intent, stopped if stopped.outcome == "failed" else rolled_back)], session.now()
        )
        return stopped

    def recover(self, session: Session, begun: TrimEntry) -> Item:
        """Finishes a trim with whatever caches it had moved, unless one of them must go back."""
        entry = self.reload(begun)
        if entry is None:
            store.drop_empty(begun)
            has_all_caches = all(os.path.lexists(begun.original_path / path) for path in begun.caches)
            return _item(begun, "rolled-back", _NOT_BEGUN) if has_all_caches else _item(begun, "done")
        if entry.state == "done":
            return _item(entry, "done")
        if entry.state == "purging" or entry.set_aside:
            self.check_can_delete(entry)
            return _delete(session, entry)
        moved = moved_caches(entry)
        if not moved or (entry.in_parts and len(moved) < len(entry.caches)):
            return _put_back(entry, _NOT_BEGUN)
        (obstacle,) = _find_obstacles([entry], whole_worktree=False)
        flush_moves(entry)
        return _put_back(entry, obstacle.detail) if obstacle else _delete(session, _with_hand_edits(entry))

    def check_can_delete(self, entry: TrimEntry) -> None:
        for place in caches_beside_worktree(entry):
            refuse_mounts(place)
        super().check_can_delete(entry)

    def delete_contents(self, session: Session, entry: TrimEntry) -> Deletion:
        beside_worktree = caches_beside_worktree(entry)
        deletion = sum(map(delete, beside_worktree), super().delete_contents(session, entry))
        _finish_deleting(entry)
        return deletion


def _move_caches(job: Job[TrimEntry]) -> None:
    store.create(job.entry)
    move_away(job.entry)


def _record_hand_edits(job: Job[TrimEntry]) -> None:
    job.entry = _with_hand_edits(job.entry)


def _find_obstacles(entries: Sequence[TrimEntry], whole_worktree: bool) -> list[Obstacle | None]:
    """Returns, for each entry, why its moved caches must go back, or None if they may be deleted."""
    moved = [moved_caches(entry) for entry in entries]
    # A part may be a symlink, such as `bin/python`, and it does not matter who uses the file that it leads to.
    watched = [[place for place in caches.values() if not os.path.islink(place)] for caches in moved]
    if whole_worktree:
        for entry, places in zip(entries, watched, strict=True):
            places += {Path(entry.target), *filter(os.path.exists, [Path(entry.belongs_to)])}
    processes = find_processes(place for places in watched for place in places)
    obstacles = []
    mounts = read_mounts()
    for entry, caches, places in zip(entries, moved, watched, strict=True):
        in_use = next(filter(None, (describe_processes(processes[place]) for place in places)), None)
        obstacles.append(Obstacle(Reason.IN_USE, in_use) if in_use else _find_obstacle_inside(entry, caches, mounts))
    return obstacles


def _find_obstacle_inside(entry: TrimEntry, caches: Mapping[str, Path], mounts: Sequence[str]) -> Obstacle | None:
    for path, place in caches.items():
        if not is_real_directory(place):
            continue
        if paths_within(place, mounts):
            return Obstacle(Reason.MOUNT, f"a mount has appeared in {path}")
        try:
            scan = scan_output(place) if isinstance(entry, ExternalEntry) else scan_tree(place, tracked=(), skip=())[0]
            is_all_generated = parts_made_by_tool(path, place, entry.original_path / path) == [path]
        except OSError as error:
            return Obstacle(Reason.UNREADABLE, f"{path} cannot be read: {describe(error)}")
        if scan.repos and repos_with_work(path, place, scan.repos, entry.clones):
            return Obstacle(Reason.NESTED_REPO, f"a repo has appeared or changed in {path}")
        if scan.unreadable:
            return Obstacle(Reason.UNREADABLE, f"a part of {path} cannot be read")
        if not is_all_generated:
            return Obstacle(Reason.RECENT, f"a file that its tool did not make has appeared in {path}")
    return None


def _put_back(entry: TrimEntry, why: str) -> Item:
    if left := move_back(entry):
        path, place = left.popitem()
        raise StepError(f"{why}, and {path} cannot go back from {place}, as its place is taken or gone")
    store.drop_empty(entry)
    return _item(entry, "rolled-back", why)


def _with_hand_edits(entry: TrimEntry) -> TrimEntry:
    edits = find_hand_edits(moved_caches(entry))
    return store.amend(entry, set_aside=edits) if edits else entry


def _delete(session: Session, entry: TrimEntry) -> Item:
    """Deletes the moved caches. If another user's files remain, the entry stays as an unfinished purge."""
    if entry.state == "acting" and entry.set_aside:
        return _delete_and_set_aside(session, entry)
    entry = store.mark_purging(entry)
    deletion = TrimHandler().delete_contents(session, entry)
    if undeleted := deletion.describe_undeleted():
        note_stuck(session, entry, undeleted)
    else:
        store.drop_empty(entry)
    return replace(_item(entry, "done"), bytes=deletion.freed)


def _delete_and_set_aside(session: Session, entry: TrimEntry) -> Item:
    deletion = delete_caches(entry, moved_caches(entry))
    if undeleted := deletion.describe_undeleted():
        session.warnings.append(f"of the caches of {entry.target}, {undeleted}")
    else:
        delete(entry.path / "tree")
    _finish_deleting(entry)
    entry = store.mark_done(structs.replace(entry, bytes=store.usage_of(entry).bytes))
    return replace(_item(entry, "done"), bytes=max(deletion.freed - entry.bytes, 0))


def _finish_deleting(entry: TrimEntry) -> None:
    """Flushes the deletions beside the target, or a power cut could bring back caches that no entry lists."""
    if isinstance(entry, ExternalEntry) and is_real_directory(Path(entry.target)) and not os.listdir(entry.target):
        os.rmdir(entry.target)  # it went in parts, and none had to stay
    durable.flush([Path(entry.target).parent])


def _warn_of_outer_packages(session: Session, repo: Repo, tree: Path) -> None:
    """Warns if a trimmed worktree would now run on the packages of the primary checkout, as Node looks upward."""
    if repo.primary is None or repo.primary.path not in tree.parents or os.path.lexists(tree / "node_modules"):
        return
    if os.path.isdir(outer := repo.primary.path / "node_modules"):
        session.warnings.append(
            f"until you install in {tree} again, Node silently loads the packages in {outer} there."
        )


def _item(entry: TrimEntry, outcome: Outcome, detail: str | None = None) -> Item:
    """Returns the entry's item without an action number, as `undo` cannot take a trim back."""
    item = replace(entry.item(outcome, detail), action=None)
    return with_set_aside(item, item.set_aside)


def _update_memos(session: Session, candidate: Candidate, result: Item) -> None:
    """Notes that the worktree was just examined, and lowers its remembered size by what was freed."""
    assert candidate.worktree
    remember_trim_check(session, candidate, session.now())
    key = size_key(candidate.worktree.admin, candidate.worktree.born_ns)
    if result.bytes and (known := session.memos.get(key, KnownSize)):
        left = known.bytes - (known.cache_bytes or min(result.bytes, known.bytes))
        session.memos.put(key, KnownSize(known.time, left, 0))
