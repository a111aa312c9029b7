"""Deletes the caches of worktrees that stay. It cannot be undone.

The order, each step done for a whole batch and on disk before the next:

1. Check everything again, and find the caches anew.
2. Commit the intent to the ledger, and write the manifest.
3. Rename each cache away, so that neither a crash nor a late build leaves a part of it in place.
4. See that no process has come, and that no repo or person's file lies in what was moved. Else put it back.
5. Note the files in them that a person has edited, and copy those into the entry.
6. Delete the caches, and the entry unless it holds such files. Record `done`.

Recovery takes up at the fourth step, with whatever was moved.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from msgspec import structs

from cleanupd.actions import intents
from cleanupd.actions.removal.recheck import check_caches
from cleanupd.actions.stuck import note_stuck
from cleanupd.actions.tidying.purge import delete_files
from cleanupd.errors import StepError, describe
from cleanupd.ledger import journal
from cleanupd.ledger.journal import Intent
from cleanupd.model.entry import TrimEntry
from cleanupd.model.facts import Candidate
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item, Outcome, Reason
from cleanupd.model.usage import KnownSize, size_key
from cleanupd.observe.caches import parts_made_by_tool
from cleanupd.observe.entries import check_can_be_deleted
from cleanupd.observe.hand_edits import find_hand_edits
from cleanupd.observe.interior import walk_interior
from cleanupd.observe.trimming import note_look
from cleanupd.policy.chores import with_set_aside
from cleanupd.policy.plan import kept_for
from cleanupd.policy.rules import Obstacle, describe_processes
from cleanupd.policy.trims import Trim, decide_trim
from cleanupd.session import Session
from cleanupd.system import durable
from cleanupd.system.disk import delete, is_real_directory, paths_within, read_mounts
from cleanupd.system.parallel import map_parallel_io
from cleanupd.system.processes import find_processes
from cleanupd.trash import store
from cleanupd.trash.moved_caches import flush_moves, move_away, move_back, moved_caches
from cleanupd.trash.set_aside import delete_caches

_NOT_BEGUN = "it was cut off before it began"


@dataclass
class _Job:
    intent: Intent
    entry: TrimEntry
    result: Item | None = None


def trim(session: Session, sweep: int, repo: Repo, planned: Sequence[Trim]) -> list[Item]:
    fresh = _decide_again(session, repo, planned)
    going = {it.item.target: it for it in fresh if it.goes}
    drafts = [
        TrimEntry(
            **intents.draft_fields(session, sweep, repo, it.item),
            caches=it.subject.caches.paths,
            in_parts=bool(it.subject.caches.in_parts),
            branch_name=it.subject.branch,
            last_active=it.subject.last_active,
        )
        for it in going.values()
        if it.subject.caches
    ]
    begun = intents.begin_new(session, "trim", repo, drafts)
    batch = [_Job(intent, intent.entry) for intent in begun if isinstance(intent.entry, TrimEntry)]

    for job in batch:
        try:
            store.create(job.entry)
            move_away(job.entry)
        except Exception as error:
            _roll_back(session, job, _item(job.entry, "failed", describe(error)))
    moved = [job for job in batch if job.result is None]
    for job, obstacle in zip(moved, _find_obstacles([job.entry for job in moved], whole_worktree=True), strict=True):
        if obstacle:
            _roll_back(session, job, kept_for(_item(job.entry, "kept"), obstacle.reason, obstacle.detail))
    for job in (job for job in batch if job.result is None):
        try:
            job.entry = _note_hand_edits(job.entry)  # one by one, as threads make this search three times as slow
        except Exception as error:
            _roll_back(session, job, _item(job.entry, "failed", describe(error)))
    map_parallel_io(partial(_finish, session), [job for job in batch if job.result is None])

    results = [(job.intent, job.result) for job in batch if job.result]
    journal.finish(session.ledger, [pair for pair in results if pair[1].outcome == "done"], session.now())
    for _, item in results:
        if item.outcome != "kept":
            _remember(session, going[item.target].subject, item)
    return [*(it.item for it in fresh if not it.goes), *(item for _, item in results)]


def settle_trim(session: Session, intent: Intent) -> Item:
    """For one that was cut off. If this raises, the intent stays."""
    begun = intent.entry
    entry = store.load(intent.entry.path)
    assert isinstance(begun, TrimEntry)
    if not isinstance(entry, TrimEntry):
        store.drop_empty(begun)
        is_whole = all(os.path.lexists(begun.home / path) for path in begun.caches)
        return _item(begun, "rolled-back", _NOT_BEGUN) if is_whole else _item(begun, "done")
    if entry.state == "done":
        return _item(entry, "done")
    if entry.state == "purging" or entry.set_aside:
        check_can_be_deleted(entry)
        return _delete(session, entry)
    moved = moved_caches(entry)
    if not moved or (entry.in_parts and len(moved) < len(entry.caches)):
        return _put_back(entry, _NOT_BEGUN)
    (obstacle,) = _find_obstacles([entry], whole_worktree=False)
    flush_moves(entry)
    return _put_back(entry, obstacle.detail) if obstacle else _delete(session, _note_hand_edits(entry))


def _decide_again(session: Session, repo: Repo, planned: Sequence[Trim]) -> list[Trim]:
    checked = zip(planned, check_caches(session, repo, [it.subject for it in planned]), strict=True)
    return list(filter(None, (decide_trim(fresh, old.cause, old.for_room, session.now()) for old, fresh in checked)))


def _find_obstacles(entries: Sequence[TrimEntry], whole_worktree: bool) -> list[Obstacle | None]:
    moved = [moved_caches(entry) for entry in entries]
    watched = [list(caches.values()) for caches in moved]
    if whole_worktree:
        for entry, places in zip(entries, watched, strict=True):
            places.append(entry.home)
    users = find_processes(place for places in watched for place in places)
    obstacles = []
    mounts = read_mounts()
    for caches, places in zip(moved, watched, strict=True):
        used = next(filter(None, (describe_processes(users[place]) for place in places)), None)
        obstacles.append(Obstacle(Reason.IN_USE, used) if used else _find_inside(caches, mounts))
    return obstacles


def _find_inside(caches: Mapping[str, Path], mounts: Sequence[str]) -> Obstacle | None:
    for path, place in caches.items():
        if not is_real_directory(place):
            continue
        if paths_within(place, mounts):
            return Obstacle(Reason.MOUNT, f"a mount has appeared in {path}")
        try:
            interior, _ = walk_interior(place, tracked=(), skip=())
            is_all_tools = parts_made_by_tool(path, place) == [path]
        except OSError as error:
            return Obstacle(Reason.UNREADABLE, f"{path} cannot be read: {describe(error)}")
        if interior.repos:
            return Obstacle(Reason.NESTED_REPO, f"a repo has appeared in {path}")
        if interior.unreadable:
            return Obstacle(Reason.UNREADABLE, f"a part of {path} cannot be read")
        if not is_all_tools:
            return Obstacle(Reason.RECENT, f"a file that its tool did not make has appeared in {path}")
    return None


def _roll_back(session: Session, job: _Job, why: Item) -> None:
    """If that fails, the intent stays for the next sweep."""
    try:
        rolled_back = _put_back(job.entry, why.detail)
    except Exception as error:
        job.result = replace(why, outcome="failed", detail=describe(error))
    else:
        journal.finish(session.ledger, [(job.intent, why if why.outcome == "failed" else rolled_back)], session.now())
        job.result = why


def _put_back(entry: TrimEntry, why: str) -> Item:
    if left := move_back(entry):
        path, place = left.popitem()
        raise StepError(f"{why}, and {path} cannot go back from {place}, as its place is taken or gone")
    store.drop_empty(entry)
    return _item(entry, "rolled-back", why)


def _note_hand_edits(entry: TrimEntry) -> TrimEntry:
    edits = find_hand_edits(moved_caches(entry))
    return store.amend(entry, set_aside=edits) if edits else entry


def _finish(session: Session, job: _Job) -> None:
    try:
        job.result = _delete(session, job.entry)
    except Exception as error:
        job.result = _item(job.entry, "failed", describe(error))


def _delete(session: Session, entry: TrimEntry) -> Item:
    """Another user's files stay in the entry, which is then a purge that waits for them."""
    if entry.state == "acting" and entry.set_aside:
        return _delete_and_set_aside(session, entry)
    entry = store.mark_purging(entry)
    deletion = delete_files(entry)
    if rest := deletion.describe_rest():
        note_stuck(session, entry, rest)
    else:
        store.drop_empty(entry)
    return replace(_item(entry, "done"), bytes=deletion.freed)


def _delete_and_set_aside(session: Session, entry: TrimEntry) -> Item:
    deletion = delete_caches(entry, moved_caches(entry))
    if rest := deletion.describe_rest():
        session.warnings.append(f"of the caches of {entry.target}, {rest}")
    else:
        delete(entry.path / "tree")
    durable.flush([entry.home.parent])  # or a power cut could bring back what lay beside the worktree
    entry = store.mark_done(structs.replace(entry, bytes=store.usage_of(entry).bytes))
    return replace(_item(entry, "done"), bytes=max(deletion.freed - entry.bytes, 0))


def _item(entry: TrimEntry, outcome: Outcome, detail: str | None = None) -> Item:
    """With no action, as there is nothing for `undo` to take."""
    item = replace(entry.item(outcome, detail), action=None)
    return with_set_aside(item, item.set_aside)


def _remember(session: Session, candidate: Candidate, result: Item) -> None:
    assert candidate.worktree
    note_look(session, candidate, session.now())
    key = size_key(candidate.worktree.admin, candidate.worktree.born_ns)
    if result.bytes and (known := session.memos.get(key, KnownSize)):
        left = known.bytes - (known.cache_bytes or min(result.bytes, known.bytes))
        session.memos.put(key, KnownSize(known.time, left, 0))
