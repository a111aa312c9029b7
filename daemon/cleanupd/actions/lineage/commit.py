"""Commits moves of tracked lineage, and nothing else that the user has staged. It never pushes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from msgspec import structs

from cleanupd.errors import StepError
from cleanupd.git.commits import commit_only, staged_blobs, untracked_files, would_be_stored_as
from cleanupd.git.ignores import would_ignore
from cleanupd.git.layout import list_worktrees, own_git_dir, paused_operation
from cleanupd.git.lock_files import checkout_locks, clear_abandoned, locks_for
from cleanupd.git.refs import head_ref
from cleanupd.git.run import Git
from cleanupd.model.entry import ArchiveEntry, Entry
from cleanupd.model.notes import Move
from cleanupd.model.repo import Repo, Worktree
from cleanupd.observe.moves import checkout_of, files_left_behind, moves_not_yet_noted, stages_of
from cleanupd.policy.lineage_rules import unsettled
from cleanupd.summary.layout import SUMMARY_STEM
from cleanupd.system.disk import parents_of
from cleanupd.trash import store
from cleanupd.trash.notes import change_notes, read_notes

COMMIT_MESSAGE = "Archive finished lineage"


@dataclass(frozen=True, slots=True)
class Commit:
    moves: list[Move]
    staged: list[str]  # files that kept their folders out: the index has their only copy of some version


def note_moves(git_dir: Path, entries: Sequence[Entry]) -> None:
    """From the entries to the repo's notes, where they outlast a purge."""
    if new := moves_not_yet_noted(entries):
        change_notes(git_dir, moves=read_notes(git_dir).moves | new)
    for entry in entries:
        if isinstance(entry, ArchiveEntry) and entry.state == "done" and entry.uncommitted_in:
            store.amend(entry, uncommitted_in=None)


def forget_move(git_dir: Path, folder: Path) -> bool:
    """Whether this folder had been moved."""
    moves, real = read_notes(git_dir).moves, os.path.realpath(folder)
    others = {source: move for source, move in moves.items() if str(checkout_of(git_dir, move) / source) != real}
    change_notes(git_dir, moves=others)
    return others != moves


def commit_when_settled(git: Git, repo: Repo) -> None:
    """For the mode `commit`. A move is committed once: if the user takes that commit back, it stays so."""
    moves = [move for move in read_notes(repo.git_dir).moves.values() if move.state != "committed"]
    checkout = _primary_now(git, repo) if moves else None
    if checkout and not unsettled(repo, checkout, paused_operation(git, checkout.admin)):
        _commit(git, repo, checkout, moves)


def commit_now(git: Git, repo: Repo) -> Commit:
    """On whatever branch the checkout is on."""
    moves = list(read_notes(repo.git_dir).moves.values())
    if not (moves and (checkout := _primary_now(git, repo))):
        return Commit([], [])
    if operation := paused_operation(git, checkout.admin):
        raise StepError(f"in {checkout.path}, {operation}. Finish or abort that first.")
    return _commit(git, repo, checkout, moves)


def settle_cut_off_commit(git: Git, git_dir: Path) -> None:
    """Its locks would block the user's own git."""
    cut_off = [move for move in read_notes(git_dir).moves.values() if move.state == "committing"]
    for top in dict.fromkeys(checkout_of(git_dir, move) for move in cut_off):
        admin = own_git_dir(top) or git_dir
        branch = head_ref(git, admin)
        locks = [*checkout_locks(admin), *locks_for(git_dir, [branch] if branch else [])]
        clear_abandoned(git_dir, locks)
        if any(map(os.path.lexists, locks)):
            return
    _set_state(git_dir, cut_off, "moved")


def _primary_now(git: Git, repo: Repo) -> Worktree | None:
    primary, linked = list_worktrees(git, repo.git_dir)
    now = next(
        (tree for tree in (primary, *linked) if tree and repo.primary and tree.admin == repo.primary.admin), None
    )
    return replace(now, path=repo.primary.path) if now and repo.primary else None


def _commit(git: Git, repo: Repo, checkout: Worktree, moves: Sequence[Move]) -> Commit:
    here = [move for move in moves if checkout_of(repo.git_dir, move) == Path(os.path.realpath(checkout.path))]
    waiting = files_left_behind(git, repo.git_dir, here)
    in_checkout = git.at(checkout.admin, checkout.path)
    staged = staged_blobs(in_checkout, *stages_of(waiting)) if waiting else {}
    only_staged = {
        path: move
        for path, move in _moves_above(staged, waiting).items()
        if would_be_stored_as(in_checkout, _at_destination(move, path)) != staged[path]
    }
    ready = {move: files for move, files in waiting.items() if move not in only_staged.values()}
    if ready:
        paths = _paths_to_commit(in_checkout, checkout.path, ready, staged)
        _set_state(repo.git_dir, ready, "committing")
        try:
            commit_only(git, repo.git_dir, checkout, paths, COMMIT_MESSAGE)
        except StepError:  # git has ended by itself, and so has left no lock
            _set_state(repo.git_dir, ready, "moved")
            raise
        _set_state(repo.git_dir, ready, "committed")
    return Commit(list(ready), sorted(only_staged))


def _paths_to_commit(git: Git, top: Path, ready: Mapping[Move, list[str]], staged: Iterable[str]) -> set[str]:
    """What was tracked stays tracked, even where its new place is ignored. What was ignored stays out."""
    paths = {path for files in ready.values() for path in files}
    moved = {_at_destination(move, path) for move, files in ready.items() for path in files}
    paths |= {path for path in moved if os.path.lexists(top / path)}

    others = [path for path in (*untracked_files(git, *stages_of(ready)), *staged) if path not in paths]
    new = _moves_above((path for path in others if not path.endswith("/")), ready)  # which is a nested repo
    old_names = {path: move.source + path.removeprefix(move.destination) for path, move in new.items()}
    ignored = would_ignore(git, old_names.values())
    for path, move in new.items():
        is_summary = os.path.basename(path).startswith(SUMMARY_STEM)
        if move.screened if is_summary else old_names[path] not in ignored:
            paths.add(path)
    return paths


def _moves_above(paths: Iterable[str], moves: Iterable[Move]) -> dict[str, Move]:
    """For each path that lies at the old or the new place of one."""
    by_folder = {folder: move for move in moves for folder in (move.source, move.destination)}
    return {path: by_folder[folder] for path in paths for folder in parents_of([path]) if folder in by_folder}


def _at_destination(move: Move, path: str) -> str:
    return move.destination + path.removeprefix(move.source) if path.startswith(f"{move.source}/") else path


def _set_state(git_dir: Path, moves: Iterable[Move], state: Literal["moved", "committing", "committed"]) -> None:
    changed = {move.source: structs.replace(move, state=state) for move in moves}
    change_notes(git_dir, moves=read_notes(git_dir).moves | changed)
