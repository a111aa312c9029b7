"""Removes worktrees and branches so that it can always be taken back.

First the user's hook runs, and processes are ended if the plan says so. Then come these steps.
Each is done for a whole batch, and is on disk before the next begins:

1. Commit the intent to the ledger, and write the manifest.
2. Pin the tip, and pack every other commit that the worktree or branch has been at.
3. Lock the worktree, so that a user's `git worktree prune` cannot take its admin directory.
4. Rename its directory into the trash, and point its `.git` file at nothing.
5. Check everything again, now that no new work can arrive. Copy out its lineage.
6. Rename its admin directory into the trash.
7. Delete the branch, if it is to go, is still at the tip, and no other worktree uses it.
8. Verify, see that nothing which needs it has dropped out, and record `done`.

One that fails or has changed drops out of its batch and is rolled back. `git worktree remove`, `git worktree prune`
and `git branch -d` are never used: each destroys something in ordinary situations.
"""

import itertools
import os
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec import structs

from cleanupd.actions import hooks
from cleanupd.actions.jobs import (
    BATCH_SIZE,
    Job,
    begin_new,
    draft_fields,
    prepare_each,
    record_done,
    run_each,
    run_in_batches,
    run_parallel,
    run_together,
)
from cleanupd.actions.kinds.lookup import handler_for
from cleanupd.actions.lineage.copies import rescue_lineage
from cleanupd.actions.recheck import check_in_place, check_in_trash, commits_visited
from cleanupd.actions.recover import remember_parked
from cleanupd.actions.saved_refs import (
    configs_by_branch,
    delete_branch_configs,
    delete_branches,
    pin_commits,
    stand_in_for_tip,
)
from cleanupd.errors import StepError
from cleanupd.git.config import Settings
from cleanupd.git.layout import own_git_dir, read_small_file
from cleanupd.git.refs import read_refs
from cleanupd.git.worktrees import branches_in_use_now, move_admin_out
from cleanupd.model.entry import BranchEntry, Removal, SavedBranch, SavedSubmodule, TrunkProof, WorktreeEntry
from cleanupd.model.facts import Candidate, Dependent
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item, Reason
from cleanupd.observe.agent_tools import has_parent_of_its_own
from cleanupd.observe.candidates import read_reflogs, unused_branch
from cleanupd.observe.dependents import find_dependents
from cleanupd.paths import CaseInsensitiveSet, real_path
from cleanupd.policy.plan import Decision, decide_removal, free_to_go, kept_for, with_ignored_work
from cleanupd.session import Session
from cleanupd.system import durable
from cleanupd.system.disk import is_real_directory, mode_of, parents_of
from cleanupd.system.processes import stop_processes
from cleanupd.trash import directories, store
from cleanupd.trash.directories import cut_off_from_git

# Each batch looks at all checkouts again, so the time stays linear only if the number of batches is bounded.
_MOST_BATCHES = 8


@dataclass(kw_only=True)
class _Job(Job[Removal]):
    candidate: Candidate


def remove_all(session: Session, sweep: int, repo: Repo, decisions: Sequence[Decision[Candidate]]) -> list[Item]:
    """Removes those of a repo's worktrees and branches that are to go, and returns what became of each."""
    return run_in_batches(session, sweep, repo, decisions, remove, max(BATCH_SIZE, len(decisions) // _MOST_BATCHES))


def remove(session: Session, sweep: int, repo: Repo, decisions: Sequence[Decision[Candidate]]) -> list[Item]:
    """Removes a batch of one repo's worktrees and branches, and returns what became of each."""
    not_interrupted = itertools.takewhile(lambda _: not session.should_stop, decisions)
    going, items = prepare_each(not_interrupted, partial(_run_hook_and_stop_processes, session))
    if not going:
        return items
    configs = configs_by_branch(session.git, repo.git_dir)
    dependents = find_dependents(repo) if any(decision.subject.worktree for decision in going) else {}
    drafts, failed = prepare_each(going, lambda decision: _draft(session, sweep, decision, configs))
    candidates = {decision.item.target: decision.subject for decision in going}
    begun = begin_new(session, "remove", repo, drafts)
    batch = [_Job(job.intent, job.entry, candidate=candidates[job.entry.target]) for job in begun]

    run_parallel(batch, lambda job: store.create(job.entry))
    _stop_needed(session, batch, dependents)
    run_together(batch, partial(_pin, session, repo))
    run_parallel(batch, _lock)
    run_parallel(batch, _move_directory)
    run_together(batch, partial(_check_again, session, repo))
    run_each(batch, partial(_rescue, session))
    run_parallel(batch, _move_admin)
    run_each(batch, _measure)
    run_together(batch, partial(_delete_branches, session, repo))
    run_together(batch, partial(_verify, session, repo))
    _stop_needed(session, batch, dependents)
    run_each(batch, _remove_own_parent)
    run_parallel(batch, _mark_done)

    done = record_done(session, batch)
    remember_parked(session, (job.entry for job in batch if not job.stopped))
    rolled_back = [handler_for(job.entry).roll_back(session, job) for job in batch if job.stopped]
    return [*items, *failed, *done, *rolled_back]


def _run_hook_and_stop_processes(session: Session, planned: Decision[Candidate]) -> Decision[Candidate] | Item:
    decision = _clear_the_way(session, planned)
    return decision if decision.goes else decision.item


def _clear_the_way(session: Session, decision: Decision[Candidate]) -> Decision[Candidate]:
    """Both can change things, so after either the worktree is checked again."""
    candidate = decision.subject
    worktree = decision.subject.worktree
    if worktree is None or candidate.is_missing:
        return decision
    directories.check_movable(worktree.path)
    if refusal := hooks.before_remove(session, candidate):
        return decide_removal(candidate.with_inspected(hook_refusal=refusal), session.now(), stop_processes=True)
    if not decision.stops:
        return check_in_place(session, candidate) if candidate.repo.settings.hooks.before_remove else decision
    # A signal cannot be taken back, so the processes must be all that keeps it now, and not just when it was planned.
    fresh = check_in_place(session, candidate, stop_processes=True)
    if not fresh.stops:
        return fresh

    stop_processes(fresh.stops)
    return check_in_place(session, candidate)


def _draft(session: Session, sweep: int, decision: Decision[Candidate], configs: dict[str, Settings]) -> Removal:
    candidate = decision.subject
    worktree = decision.subject.worktree
    fields = draft_fields(session, sweep, candidate.repo, decision.item)
    fields |= {"tip": candidate.tip, "visited": tuple(sorted(commits_visited(session.git, candidate)))}
    fields["pinned_instead"] = stand_in_for_tip(candidate.repo)
    if candidate.proof and candidate.proof.found_in_trunk and decision.item.reason in (Reason.MERGED, Reason.EMPTY):
        trunk_tips = tuple(tip for _, tip in candidate.repo.all_trunks)
        fields["trunk_proof"] = TrunkProof(candidate.proof.found_in_trunk, trunk_tips)
    if candidate.branch:
        reflog = read_reflogs(session.git, candidate)[1]
        fields["branch"] = SavedBranch(candidate.branch, configs.get(candidate.branch, {}), reflog)
    if worktree is None:
        return BranchEntry(**fields)
    modules = candidate.inspected.contents.submodules if candidate.inspected.contents else ()
    absorbed = [module for module in modules if worktree.admin in module.git_dir.parents]
    if not candidate.is_missing:
        with suppress(OSError):  # the move then fails too, and says why
            fields["mode"] = mode_of(worktree.path)
    keeps_branch = bool(candidate.branch) and (candidate.on_trunk or decision.item.reason == Reason.PARKED)
    if decision.item.reason != Reason.PARKED and (unused := unused_branch(session.git, candidate)):
        name, reflog = unused
        fields["unused_branch"] = SavedBranch(name, configs.get(name, {}), reflog)
    if candidate.listed.dead_lock:
        lock = read_small_file(worktree.admin / "locked") or ""
        if lock.strip() == candidate.listed.dead_lock:
            fields["dead_lock"] = (lock, os.stat(worktree.admin / "locked").st_mtime_ns)
    return WorktreeEntry(
        **fields,
        branch_stayed=keeps_branch,
        branch_shared=worktree.branch in candidate.repo.shared_branches,
        admin_name=worktree.admin.name,
        born_ns=worktree.born_ns,
        pointer=read_small_file(worktree.path / ".git"),
        was_missing=candidate.is_missing,
        submodules=tuple(SavedSubmodule(m.path, os.path.relpath(m.git_dir, worktree.admin)) for m in absorbed),
        lineage_home=str(candidate.repo.lineage_home) if candidate.repo.lineage_home else None,
    )


def _stop_needed(session: Session, batch: list[_Job], dependents: Mapping[Path, Sequence[Dependent]]) -> None:
    """Checkouts that go together do not keep each other. But one that has dropped out stays, and so keeps others."""
    live = {job.candidate.worktree.path: job for job in batch if job.candidate.worktree and not job.stopped}
    going = free_to_go({path: dependents.get(path, ()) for path in live})
    for path in live.keys() - going:
        staying = tuple(it for it in dependents[path] if it.owner not in going)
        needed = live[path].candidate.with_inspected(dependents=staying).with_requested(grace=0)
        live[path].stopped = decide_removal(needed, session.now()).item


def _pin(session: Session, repo: Repo, batch: list[_Job]) -> None:
    dirty = {
        job.entry.path for job in batch if job.candidate.inspected.contents and job.candidate.inspected.contents.changed
    }
    pin_commits(session.git, repo, [job.entry for job in batch], dirty)


def _lock(job: _Job) -> None:
    if not (job.candidate.worktree and isinstance(job.entry, WorktreeEntry)):
        return
    # Written aside first: an empty lock file, left by a crash, would pass for the user's own.
    lock = job.candidate.worktree.admin / "locked"
    dead = job.entry.dead_lock
    write = durable.write_atomically if dead and read_small_file(lock) == dead[0] else durable.write_new
    try:
        write(lock, job.entry.signature.encode(), job.entry.path / "lock")
    except FileExistsError:
        job.stopped = kept_for(job.entry.item("kept"), Reason.LOCKED, "it was locked just now")


def _move_directory(job: _Job) -> None:
    entry = job.entry
    if (worktree := job.candidate.worktree) and isinstance(entry, WorktreeEntry) and not entry.was_missing:
        if os.path.islink(worktree.path) or own_git_dir(worktree.path) != Path(real_path(worktree.admin)):
            raise StepError("something else has just taken its place")
        job.entry = directories.move_to_trash(entry)
        cut_off_from_git(job.entry)


def _check_again(session: Session, repo: Repo, batch: list[_Job]) -> None:
    fresh = check_in_trash(session, repo, [(job.candidate, job.entry) for job in batch])
    for job, decision in zip(batch, fresh, strict=True):
        job.candidate = decision.subject
        job.stopped = None if decision.goes else decision.item
        if (caches := decision.subject.inspected.caches) and isinstance(job.entry, WorktreeEntry):
            changed = decision.subject.inspected.contents.changed if decision.subject.inspected.contents else ()
            deleted = tuple(path for path in changed if not _holds_file(job.entry.tree, path))
            told = with_ignored_work(
                job.intent.entry.item("done"), decision.subject, job.entry.time, session.config.trash
            )
            job.entry = structs.replace(
                job.entry, caches=caches.paths, deleted=deleted, ignored_work=told.ignored_work, detail=told.detail
            )


def _holds_file(tree: Path, path: str) -> bool:
    parents_are_real = all(is_real_directory(tree / parent) for parent in parents_of([path]))
    return parents_are_real and os.path.lexists(tree / path) and not is_real_directory(tree / path)


def _rescue(session: Session, job: _Job) -> None:
    if isinstance(job.entry, WorktreeEntry):
        job.entry = rescue_lineage(session.git, job.entry, job.candidate)


def _move_admin(job: _Job) -> None:
    if (worktree := job.candidate.worktree) and isinstance(job.entry, WorktreeEntry):
        move_admin_out(worktree.admin, job.entry.admin, job.entry.refs_scratch)


def _delete_branches(session: Session, repo: Repo, batch: list[_Job]) -> None:
    in_use = branches_in_use_now(session.git, repo.git_dir)
    present, _ = read_refs(session.git.at(repo.git_dir), "refs/heads")
    doomed: dict[str, str] = {}
    for job in batch:
        if job.candidate.branch in in_use:
            _spare_branch(job)
        if not job.stopped:
            doomed |= _branches_to_delete(job.entry, in_use, present)
    # Two worktrees may have had one branch, and if one of them is parked, it stays.
    parked = CaseInsensitiveSet(job.candidate.branch or "" for job in batch if job.entry.is_parked)
    doomed = {name: tip for name, tip in doomed.items() if name not in parked}
    tips = {name: tip for name, tip in doomed.items() if f"refs/heads/{name}" in present}
    delete_branches(session.git, repo.git_dir, tips)
    delete_branch_configs(session.git, repo.git_dir, doomed)


def _spare_branch(job: _Job) -> None:
    """Another checkout has it."""
    if not isinstance(job.entry, WorktreeEntry):
        job.stopped = kept_for(job.entry.item("kept"), Reason.IN_USE, "it was checked out just now")
    elif not job.entry.branch_stayed:
        detail = f"{job.entry.detail}; its branch stays, as it is checked out elsewhere"
        job.entry = structs.replace(job.entry, detail=detail, branch_stayed=True)


def _branches_to_delete(entry: Removal, in_use: Container[str], present: Mapping[str, str]) -> dict[str, str]:
    """Each with the tip that it must still have."""
    tips = {}
    if isinstance(entry, WorktreeEntry):
        unused = entry.unused_branch
        if unused and unused.name not in in_use:
            tip = unused.reflog[-1].new
            if present.get(f"refs/heads/{unused.name}", tip) == tip:
                tips[unused.name] = tip
        if entry.branch_stayed:
            return tips
    if entry.branch:
        tips[entry.branch.name] = entry.tip
    return tips


def _verify(session: Session, repo: Repo, batch: list[_Job]) -> None:
    pinned, _ = read_refs(session.git.at(repo.git_dir), *(job.entry.pin for job in batch))
    for job in batch:
        entry = job.entry
        parts = []
        if isinstance(entry, WorktreeEntry):
            parts = [entry.admin] if entry.was_missing else [entry.admin, entry.tree]
        if entry.pin not in pinned or not all(map(os.path.isdir, parts)):
            raise StepError("its trash entry is not complete")


def _remove_own_parent(job: _Job) -> None:
    if isinstance(job.entry, WorktreeEntry) and has_parent_of_its_own(job.entry.home):
        with suppress(OSError):  # it holds something else
            if os.listdir(job.entry.home.parent) == [".DS_Store"]:  # Finder's note of how it showed the folder
                os.unlink(job.entry.home.parent / ".DS_Store")
            os.rmdir(job.entry.home.parent)


def _measure(job: _Job) -> None:
    if isinstance(job.entry, WorktreeEntry):
        job.entry = structs.replace(job.entry, bytes=store.usage_of(job.entry).bytes)


def _mark_done(job: _Job) -> None:
    job.entry = store.mark_done(job.entry)
