"""Removes worktrees and branches so that it can always be taken back.

The order, each step done for a whole batch:

1. Commit the intent to the ledger, and write the manifest.
2. Pin every commit that the worktree or branch has been at.
3. Lock the worktree, so that a user's `git worktree prune` cannot take its admin directory.
4. Rename its directory into the trash, and point its `.git` file at nothing.
5. Check everything again, now that no new work can arrive. Copy out its lineage.
6. Rename its admin directory into the trash.
7. Delete the branch, if it is still at the tip and no other worktree uses it.
8. Verify, and record `done`.

One that fails or has changed drops out of its batch and is rolled back. `git worktree remove`, `git worktree prune`
and `git branch -d` are never used: each destroys something in ordinary situations.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from cleanupd.actions import intents
from cleanupd.actions.lineage.rescue import rescue_lineage
from cleanupd.actions.removal import branches, pins
from cleanupd.actions.removal.recheck import check_in_trash, commits_visited
from cleanupd.actions.restore import roll_back
from cleanupd.errors import STEP_FAILURES, StepError, describe
from cleanupd.git.layout import branches_in_use, list_worktrees, own_git_dir, read_small
from cleanupd.git.refs import read_refs
from cleanupd.ledger import journal
from cleanupd.model.facts import Candidate
from cleanupd.model.manifest import Entry, Manifest, SavedBranch, SavedSubmodule, SavedWorktree
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item
from cleanupd.observe.candidates import read_reflogs
from cleanupd.policy.plan import Decision
from cleanupd.session import Session
from cleanupd.system.disk import mode_of, rename_new, write_whole
from cleanupd.system.parallel import in_parallel
from cleanupd.trash import directories, store

# With no `.git` file at all, a late git command in the trash would climb up and act on the primary checkout.
_DEAD_POINTER = b"gitdir: /dev/null/removed-by-cleanupd\n"


@dataclass
class _Removal:
    candidate: Candidate
    intent: journal.Intent
    pinned: set[str] = field(default_factory=set)
    stopped: Item | None = None

    @property
    def entry(self) -> Entry:
        return self.intent.entry


def remove(session: Session, sweep: int, repo: Repo, decisions: Sequence[Decision[Candidate]]) -> list[Item]:
    configs = branches.configs_by_branch(session.git, repo.git_dir)
    drafts = [_draft(session, sweep, decision, configs) for decision in decisions]
    candidates = {decision.item.target: decision.subject for decision in decisions}
    begun = intents.begin_new(session, "remove", repo, drafts)
    batch = [_Removal(candidates[intent.entry.manifest.target], intent) for intent in begun]

    _side_by_side(batch, lambda removal: store.save(removal.entry))
    _together(batch, partial(_pin, session))
    _each(batch, _lock)
    _each(batch, _move_directory)
    _together(batch, partial(_check_again, session, repo))
    _each(batch, lambda removal: rescue_lineage(removal.entry, removal.candidate))
    _each(batch, _move_admin)
    _together(batch, partial(_delete_branches, session, repo))
    _together(batch, partial(_verify, session, repo))
    _side_by_side(batch, _mark_done)

    done = [(removal.intent, removal.entry.manifest.item("done")) for removal in batch if not removal.stopped]
    journal.finish(session.ledger, done, session.now())
    return [
        roll_back(session, removal.intent, removal.stopped) if removal.stopped else removal.entry.manifest.item("done")
        for removal in batch
    ]


def _each(batch: list[_Removal], step: Callable[[_Removal], None]) -> None:
    for removal in batch:
        if not removal.stopped:
            try:
                step(removal)
            except STEP_FAILURES as error:
                removal.stopped = removal.entry.manifest.item("failed", describe(error))


def _side_by_side(batch: list[_Removal], step: Callable[[_Removal], None]) -> None:
    """For steps that mostly wait for the disk."""
    in_parallel(lambda removal: _each([removal], step), batch)


def _together(batch: list[_Removal], step: Callable[[list[_Removal]], None]) -> None:
    """If the step fails for the batch, it is tried for each alone, so that one cannot stop the others."""
    live = [removal for removal in batch if not removal.stopped]
    if len(live) > 1:
        with suppress(*STEP_FAILURES):
            return step(live)
    return _each(live, lambda removal: step([removal]))


def _draft(
    session: Session, sweep: int, decision: Decision[Candidate], configs: dict[str, dict[str, tuple[str, ...]]]
) -> Manifest:
    candidate = decision.subject
    manifest = intents.draft(session, sweep, decision.item, tip=candidate.tip)
    if candidate.branch:
        manifest.branch = SavedBranch(candidate.branch, configs.get(candidate.branch, {}), candidate.reflog)
    if worktree := candidate.worktree:
        modules = candidate.contents.submodules if candidate.contents else ()
        absorbed = [module for module in modules if worktree.admin in module.git_dir.parents]
        saved = tuple(SavedSubmodule(m.path, os.path.relpath(m.git_dir, worktree.admin)) for m in absorbed)
        pointer = read_small(worktree.path / ".git")
        manifest.worktree = SavedWorktree(worktree.admin.name, pointer, saved, worktree.born_ns)
        manifest.lineage_home = str(candidate.repo.lineage_home) if candidate.repo.lineage_home else None
        if candidate.missing_since is None:
            with suppress(OSError):  # the move then fails too, and says why
                manifest.mode = mode_of(worktree.path)
    return manifest


def _pin(session: Session, batch: list[_Removal]) -> None:
    for removal in batch:
        removal.pinned = commits_visited(session.git, removal.candidate)
        branch = removal.entry.manifest.branch
        if branch and (reflog := read_reflogs(session.git, removal.candidate)[1]) != branch.reflog:
            removal.entry.manifest.branch = SavedBranch(branch.name, branch.config, reflog)
            store.save(removal.entry)  # a rollback knows only what is on disk
    pins.pin(session.git, [(removal.entry, removal.pinned) for removal in batch])


def _lock(removal: _Removal) -> None:
    if worktree := removal.candidate.worktree:
        # Written aside first: an empty lock file, left by a crash, would pass for the user's own.
        draft = removal.entry.path / "lock"
        draft.write_text(removal.entry.lock_reason)
        try:
            rename_new(draft, worktree.admin / "locked")
        except FileExistsError:
            removal.stopped = replace(removal.entry.manifest.item("kept", "it was locked just now"), reason="locked")


def _move_directory(removal: _Removal) -> None:
    entry = removal.entry
    if (worktree := removal.candidate.worktree) and removal.candidate.missing_since is None:
        if os.path.islink(worktree.path) or own_git_dir(worktree.path) != worktree.admin.resolve():
            raise StepError("something else has just taken its place")
        directories.move_to_trash(entry)
        write_whole(entry.tree / ".git", _DEAD_POINTER, entry.scratch)


def _check_again(session: Session, repo: Repo, batch: list[_Removal]) -> None:
    fresh = check_in_trash(session, repo, [(removal.candidate, removal.entry, removal.pinned) for removal in batch])
    for removal, decision in zip(batch, fresh, strict=True):
        removal.candidate = decision.subject
        removal.stopped = None if decision.goes else decision.item
        if interior := decision.subject.interior:
            removal.entry.manifest.caches, removal.entry.manifest.bytes = interior.caches, interior.bytes


def _move_admin(removal: _Removal) -> None:
    if worktree := removal.candidate.worktree:
        rename_new(worktree.admin, removal.entry.admin)


def _delete_branches(session: Session, repo: Repo, batch: list[_Removal]) -> None:
    primary, linked = list_worktrees(session.git, repo.git_dir)
    in_use = branches_in_use(repo.git_dir, [*linked, *([primary] if primary else [])])
    present, _ = read_refs(session.git.at(repo.git_dir), "refs/heads")
    doomed = {}
    for removal in batch:
        name, manifest = removal.candidate.branch, removal.entry.manifest
        if name in in_use and manifest.kind == "branch":
            removal.stopped = replace(manifest.item("kept", "it was checked out just now"), reason="in-use")
        elif name in in_use:
            manifest.detail += "" if manifest.branch_stayed else "; its branch stays, as it is checked out elsewhere"
            manifest.branch_stayed = True
        elif name and f"refs/heads/{name}" in present:
            doomed[name] = str(manifest.tip)
    branches.delete_branches(session.git, repo.git_dir, doomed)
    deleted = {removal.candidate.branch for removal in batch} - in_use
    for name in filter(deleted.__contains__, branches.configs_by_branch(session.git, repo.git_dir)):
        branches.delete_config(session.git, repo.git_dir, name)


def _verify(session: Session, repo: Repo, batch: list[_Removal]) -> None:
    pinned, _ = read_refs(session.git.at(repo.git_dir), *(removal.entry.pin for removal in batch))
    for entry in (removal.entry for removal in batch):
        parts = [entry.admin] * bool(entry.manifest.worktree) + [entry.tree] * (entry.manifest.mode is not None)
        if entry.pin not in pinned or not all(map(os.path.isdir, parts)):
            raise StepError("its trash entry is not complete")


def _mark_done(removal: _Removal) -> None:
    removal.entry.manifest.state = "done"
    store.save(removal.entry)
