"""Removes worktrees and branches in a way that can always be undone.

First the user's hook runs, and processes are stopped if the plan says so. Then come these steps.
Each is done for a whole batch, and is on disk before the next begins:

1. Commit the intent to the ledger, and write the manifest.
2. Pin the tip with a ref, and pack every other commit that the worktree or branch has been at.
3. Lock the worktree, so that a user's `git worktree prune` cannot take its admin directory.
4. Rename its directory into the trash, and point its `.git` file at nothing.
5. Check everything again, now that no new work can arrive. Copy out its lineage.
6. Rename its admin directory into the trash.
7. Delete the branch, if it is to go, is still at the tip, and no other worktree uses it.
8. Verify the entry, check that no checkout which stays depends on the worktree, and record `done`.

A removal that fails, or whose target has changed, drops out of its batch and is rolled back. `git worktree remove`,
`git worktree prune` and `git branch -d` are never used: each destroys something in ordinary situations.
"""

import itertools
import os
from collections.abc import Collection, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from msgspec import structs

from cleanupd.actions import hooks, jobs, saved_refs
from cleanupd.actions.kinds.lookup import handler_for
from cleanupd.actions.lineage.copies import rescue_lineage
from cleanupd.actions.recheck import check_in_place, check_in_trash, commits_visited
from cleanupd.errors import StepError
from cleanupd.git.config import Settings
from cleanupd.git.layout import is_checkout_of, read_small_file
from cleanupd.git.refs import read_refs
from cleanupd.git.worktrees import branches_in_use_now, move_admin_out
from cleanupd.ledger import journal
from cleanupd.model.entry import (
    MAX_OWN_FILES,
    BranchEntry,
    Removal,
    SavedBranch,
    SavedSubmodule,
    TrunkProof,
    WorktreeEntry,
)
from cleanupd.model.facts import Candidate, Dependent, Process
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item, Outcome, Reason
from cleanupd.model.state import remember_parked
from cleanupd.observe.agent_tools import has_private_parent
from cleanupd.observe.candidates import read_reflogs, unused_branch
from cleanupd.observe.dependents import find_dependents
from cleanupd.paths import CaseInsensitiveSet
from cleanupd.policy.plan import (
    Decision,
    as_kept,
    decide_removal,
    describe_programs,
    removable_together,
    with_ignored_work,
)
from cleanupd.session import Session
from cleanupd.system import durable
from cleanupd.system.disk import is_real_directory, mode_of, parents_of
from cleanupd.trash import directories, store
from cleanupd.trash.directories import cut_off_from_git

# Each batch looks at all checkouts again, so the time stays linear only if the number of batches is bounded.
_MAX_BATCHES = 8


@dataclass(kw_only=True)
class _Job(jobs.Job[Removal]):
    candidate: Candidate


def remove_all(session: Session, sweep: int, repo: Repo, decisions: Sequence[Decision[Candidate]]) -> list[Item]:
    """Removes those of a repo's worktrees and branches that are to go, and returns what became of each."""
    batch_size = max(jobs.BATCH_SIZE, len(decisions) // _MAX_BATCHES)
    return jobs.run_in_batches(session, sweep, repo, decisions, remove, batch_size)


def remove(session: Session, sweep: int, repo: Repo, decisions: Sequence[Decision[Candidate]]) -> list[Item]:
    """Removes a batch of one repo's worktrees and branches, and returns what became of each."""
    not_interrupted = itertools.takewhile(lambda _: not session.should_stop, decisions)
    going, items = jobs.prepare_each(not_interrupted, partial(_prepare, session, sweep))
    if not going:
        return items
    configs = saved_refs.configs_by_branch(session.git, repo.git_dir)
    dependents = find_dependents(repo) if any(decision.subject.worktree for decision in going) else {}
    drafts, failed = jobs.prepare_each(going, lambda decision: _draft(session, sweep, decision, configs))
    candidates = {decision.item.target: decision.subject for decision in going}
    begun = jobs.begin_actions(session, "remove", repo, drafts)
    batch = [_Job(job.intent, job.entry, candidate=candidates[job.entry.target]) for job in begun]

    jobs.run_parallel(batch, lambda job: store.create(job.entry))
    _keep_if_depended_on(session, batch, dependents)
    jobs.run_together(batch, partial(_pin, session, repo))
    jobs.run_parallel(batch, _lock)
    jobs.run_parallel(batch, _move_directory)
    jobs.run_together(batch, partial(_check_again, session, repo))
    jobs.run_each(batch, partial(_rescue, session))
    jobs.run_parallel(batch, _move_admin)
    jobs.run_each(batch, _measure)
    jobs.run_together(batch, partial(_delete_branches, session, repo))
    jobs.run_together(batch, partial(_verify, session, repo))
    _keep_if_depended_on(session, batch, dependents)
    jobs.run_each(batch, _remove_empty_parent)
    jobs.run_parallel(batch, _mark_done)

    done = jobs.record_done(session, batch)
    remember_parked(session.memos, (job.entry for job in batch if not job.stopped))
    rolled_back = [handler_for(job.entry).roll_back(session, job) for job in batch if job.stopped]
    return [*items, *failed, *done, *rolled_back]


def _prepare(session: Session, sweep: int, planned: Decision[Candidate]) -> Decision[Candidate] | Item:
    decision = _run_hook_and_stop_processes(session, sweep, planned)
    return decision if decision.goes else decision.item


def _run_hook_and_stop_processes(session: Session, sweep: int, decision: Decision[Candidate]) -> Decision[Candidate]:
    """Runs the hook and stops processes. Either can change the worktree, so the decision is then made again."""
    candidate = decision.subject
    worktree = candidate.worktree
    if worktree is None or candidate.is_missing:
        return decision
    directories.check_movable(worktree.path)
    if refusal := hooks.before_remove(session, candidate):
        return decide_removal(candidate.with_inspected(hook_refusal=refusal), session.now(), stop_processes=True)
    if not decision.processes_to_stop:
        return check_in_place(session, candidate) if candidate.repo.settings.hooks.before_remove else decision
    # A signal cannot be taken back, so first check that the processes are still all that keeps the worktree.
    fresh = check_in_place(session, candidate, stop_processes=True)
    if not fresh.processes_to_stop:
        return fresh

    _stop_and_record(session, sweep, fresh)
    final = check_in_place(session, candidate)
    detail = f"{final.item.detail}; ended {describe_programs(fresh.processes_to_stop)}"
    return structs.replace(final, item=replace(final.item, detail=detail)) if final.goes else final


def _stop_and_record(session: Session, sweep: int, decision: Decision[Candidate]) -> None:
    """Ends a decision's processes. Their rows are written first, so that a crash leaves no signal unrecorded."""
    from cleanupd.system.stopping import stop_processes  # psutil is slow to import

    def record(process: Process, outcome: Outcome, what: str) -> None:
        detail = f"{describe_programs([process])} {what}"
        row = replace(decision.item, kind="process", outcome=outcome, reason=str(Reason.STOPPED), detail=detail)
        journal.record(session.ledger, row, session.now(), sweep)

    with session.ledger.transaction():
        for process in decision.processes_to_stop:
            record(process, "done", "was ended " + ("as forgotten" if process.forgotten else "by --stop-processes"))
    for survivor in stop_processes(decision.processes_to_stop):
        record(survivor, "failed", "is still running")


def _draft(session: Session, sweep: int, decision: Decision[Candidate], configs: dict[str, Settings]) -> Removal:
    """Builds the trash entry for a removal, with all that an undo needs. Nothing is written yet."""
    candidate = decision.subject
    worktree = candidate.worktree
    fields = jobs.draft_fields(session, sweep, candidate.repo, decision.item)
    fields["tip"] = candidate.tip or candidate.repo.all_trunks[0][1]
    fields["visited"] = tuple(sorted(commits_visited(session.git, candidate)))
    fields["pinned_instead"] = saved_refs.trunk_to_pin_instead(candidate.repo)
    if candidate.proof and candidate.proof.found_in_trunk and decision.item.reason in (Reason.MERGED, Reason.EMPTY):
        trunk_tips = tuple(tip for _, tip in candidate.repo.all_trunks)
        fields["trunk_proof"] = TrunkProof(candidate.proof.found_in_trunk, trunk_tips)
    if candidate.branch and candidate.tip:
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
        unborn=candidate.tip is None,
        submodules=tuple(SavedSubmodule(m.path, os.path.relpath(m.git_dir, worktree.admin)) for m in absorbed),
        lineage_home=str(candidate.repo.lineage_home) if candidate.repo.lineage_home else None,
    )


def _keep_if_depended_on(session: Session, batch: list[_Job], dependents: Mapping[Path, Sequence[Dependent]]) -> None:
    """Stops the jobs whose worktree another checkout depends on, unless that checkout is still being removed too."""
    running = {job.candidate.worktree.path: job for job in batch if job.candidate.worktree and not job.stopped}
    going = removable_together({path: dependents.get(path, ()) for path in running})
    for path in running.keys() - going:
        staying = tuple(it for it in dependents[path] if it.owner not in going)
        needed = running[path].candidate.with_inspected(dependents=staying).with_requested(grace=0)
        running[path].stopped = decide_removal(needed, session.now()).item


def _pin(session: Session, repo: Repo, batch: list[_Job]) -> None:
    dirty = {job.entry.path for job in batch if _changed_files(job.candidate)}
    saved_refs.pin_commits(session.git, repo, [job.entry for job in batch], dirty)


def _lock(job: _Job) -> None:
    if not (job.candidate.worktree and isinstance(job.entry, WorktreeEntry)):
        return
    # Write atomically: an empty lock file, left by a crash, would look like the user's own lock.
    lock = job.candidate.worktree.admin / "locked"
    dead_lock = job.entry.dead_lock
    write = durable.write_atomically if dead_lock and read_small_file(lock) == dead_lock[0] else durable.write_new
    try:
        write(lock, job.entry.action_label.encode(), job.entry.path / "lock")
    except FileExistsError:
        job.stopped = as_kept(job.entry.item("kept"), Reason.LOCKED, "it was locked just now")


def _move_directory(job: _Job) -> None:
    entry = job.entry
    if (worktree := job.candidate.worktree) and isinstance(entry, WorktreeEntry) and not entry.was_missing:
        if not is_checkout_of(worktree.path, worktree.admin):
            raise StepError("something else has just taken its place")
        job.entry = directories.move_to_trash(entry)
        cut_off_from_git(job.entry)


def _check_again(session: Session, repo: Repo, batch: list[_Job]) -> None:
    fresh = check_in_trash(session, repo, [(job.candidate, job.entry) for job in batch])
    for job, decision in zip(batch, fresh, strict=True):
        job.candidate = decision.subject
        job.stopped = None if decision.goes else decision.item
        if (caches := decision.subject.inspected.caches) and isinstance(job.entry, WorktreeEntry):
            deleted = tuple(path for path in _changed_files(job.candidate) if not _has_file(job.entry.tree, path))
            item = with_ignored_work(job.intent.entry.item("done"), job.candidate, job.entry.time, session.config.trash)
            found = {"caches": caches.paths, "deleted": deleted, "own_files": _own_files(job.candidate)}
            found["clones"] = tuple(sorted(scan.clones)) if (scan := job.candidate.inspected.tree_scan) else ()
            job.entry = structs.replace(job.entry, **found, ignored_work=item.ignored_work, detail=item.detail)


def _own_files(candidate: Candidate) -> tuple[str, ...] | None:
    """Returns the files that only the worktree has, so that `trash grep` need not ask git. None if they are many."""
    contents = candidate.inspected.contents
    assert contents
    files = (*contents.changed, *contents.untracked, *(candidate.inspected.ignored_work or ()))
    return files if len(files) <= MAX_OWN_FILES and not contents.faults else None


def _changed_files(candidate: Candidate) -> Collection[str]:
    return candidate.inspected.contents.changed if candidate.inspected.contents else ()


def _has_file(tree: Path, path: str) -> bool:
    """Tells whether `path` in `tree` is a file or symlink that is reached through no symlink."""
    parents_are_real = all(is_real_directory(tree / parent) for parent in parents_of([path]))
    return parents_are_real and os.path.lexists(tree / path) and not is_real_directory(tree / path)


def _rescue(session: Session, job: _Job) -> None:
    if isinstance(job.entry, WorktreeEntry):
        job.entry = rescue_lineage(session.git, job.entry, job.candidate)


def _move_admin(job: _Job) -> None:
    if (worktree := job.candidate.worktree) and isinstance(job.entry, WorktreeEntry):
        move_admin_out(worktree.admin, job.entry.admin, job.entry.refs_scratch)


def _measure(job: _Job) -> None:
    if isinstance(job.entry, WorktreeEntry):
        job.entry = structs.replace(job.entry, bytes=store.usage_of(job.entry).bytes)


def _delete_branches(session: Session, repo: Repo, batch: list[_Job]) -> None:
    in_use = branches_in_use_now(session.git, repo.git_dir)
    present, _ = read_refs(session.git.at(repo.git_dir), "refs/heads")
    to_delete: dict[str, str] = {}
    for job in batch:
        if job.candidate.branch in in_use:
            _keep_branch(job)
        if not job.stopped:
            to_delete |= _branches_to_delete(job.entry, in_use, present)
    # Two worktrees may have had one branch, and the branch stays if either of them is parked.
    parked = CaseInsensitiveSet(job.candidate.branch or "" for job in batch if job.entry.is_parked)
    to_delete = {name: tip for name, tip in to_delete.items() if name not in parked}
    tips = {name: tip for name, tip in to_delete.items() if f"refs/heads/{name}" in present}
    saved_refs.delete_branches(session.git, repo.git_dir, tips)
    saved_refs.delete_branch_configs(session.git, repo.git_dir, to_delete)


def _keep_branch(job: _Job) -> None:
    """Keeps a branch that another checkout uses. A worktree's removal goes on, and a branch's removal stops."""
    if not isinstance(job.entry, WorktreeEntry):
        job.stopped = as_kept(job.entry.item("kept"), Reason.IN_USE, "it was checked out just now")
    elif not job.entry.branch_stayed:
        detail = f"{job.entry.detail}; its branch stays, as it is checked out elsewhere"
        job.entry = structs.replace(job.entry, detail=detail, branch_stayed=True)


def _branches_to_delete(entry: Removal, in_use: Container[str], present: Mapping[str, str]) -> dict[str, str]:
    """Returns the branches to delete with an entry, each with the tip that it must still have."""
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


def _remove_empty_parent(job: _Job) -> None:
    """Removes the directory that an agent tool made just for this worktree, if it is now empty."""
    if isinstance(job.entry, WorktreeEntry) and has_private_parent(job.entry.original_path):
        with suppress(OSError):  # the directory is not empty
            if os.listdir(job.entry.original_path.parent) == [".DS_Store"]:  # only Finder's view settings
                os.unlink(job.entry.original_path.parent / ".DS_Store")
            os.rmdir(job.entry.original_path.parent)


def _mark_done(job: _Job) -> None:
    job.entry = store.mark_done(job.entry)
