"""Commits moves of tracked lineage, and nothing else that the user has staged. It never pushes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from cleanupd.errors import StepError
from cleanupd.git.commits import blob_id_of_file, commit_only, staged_blobs, untracked_files
from cleanupd.git.ignores import would_ignore
from cleanupd.git.layout import own_git_dir, paused_operation
from cleanupd.git.lock_files import checkout_locks, delete_stale_locks, ref_locks
from cleanupd.git.refs import head_ref
from cleanupd.git.run import Git
from cleanupd.git.worktrees import list_worktrees
from cleanupd.model.entry import ArchiveEntry, Entry
from cleanupd.model.repo import Move, Repo, Worktree
from cleanupd.observe.lineage_moves import (
    checkout_of,
    files_by_folder,
    moves_not_yet_noted,
    read_move_progress,
    stage_directories,
)
from cleanupd.paths import real_path
from cleanupd.policy.lineage_rules import why_not_movable
from cleanupd.trash import store
from cleanupd.trash.notes import change_notes, read_notes

COMMIT_MESSAGE = "Archive finished lineage"


class CommittedMoves(Struct, frozen=True):
    """Holds the moves that were committed, and the files that kept others out of the commit."""

    moves: list[Move]
    staged: list[str]  # files with a version that exists only in the index


def note_moves(git_dir: Path, entries: Sequence[Entry]) -> None:
    """Transfers uncommitted moves from trash entries to the repo's notes, where they outlast a purge."""
    if new := moves_not_yet_noted(entries):
        change_notes(git_dir, moves=read_notes(git_dir).moves | new)
    for entry in entries:
        if isinstance(entry, ArchiveEntry) and entry.state == "done" and entry.uncommitted_in:
            store.amend(entry, uncommitted_in=None)


def forget_move(entry: ArchiveEntry) -> None:
    moves = read_notes(entry.git_dir).moves
    destination = real_path(entry.destination)
    others = {name: move for name, move in moves.items() if str(checkout_of(entry.git_dir, move) / name) != destination}
    change_notes(entry.git_dir, moves=others)


def release_moved_folder(git_dir: Path, folder: Path) -> bool:
    """Lets a folder that is back at its old path be archived again. Tells whether an earlier move was blocking that."""
    moves = read_notes(git_dir).moves.values()
    source = real_path(folder)
    earlier = [move for move in moves if str(checkout_of(git_dir, move) / move.source) == source and not move.released]
    _update_moves(git_dir, earlier, released=True)
    return bool(earlier)


def auto_commit_moves(git: Git, repo: Repo) -> list[Move]:
    """Commits the noted moves if `tracked = "commit"`, and returns those that still wait for a commit.

    A move is committed only once: if the user takes that commit back, cleanupd does not repeat it.
    """
    moves = [move for move in read_notes(repo.git_dir).moves.values() if move.state != "committed"]
    progress = read_move_progress(git, repo.git_dir, moves)
    _update_moves(repo.git_dir, progress.committed, state="committed")
    checkout = _read_primary(git, repo) if progress.waiting and repo.settings.lineage.tracked == "commit" else None
    if checkout is None or why_not_movable(repo, checkout, paused_operation(git, checkout.admin)):
        return list(progress.waiting)
    summarised = {
        move: files
        for move, files in progress.waiting.items()
        if all(os.path.lexists(checkout.path / move.destination / name) for name in move.summaries)
    }
    return list(progress.waiting.keys() - _commit(git, repo, checkout, summarised).moves)


def commit_waiting_moves(git: Git, repo: Repo) -> CommittedMoves:
    """Commits the waiting moves on whatever branch the primary checkout is on."""
    waiting = read_move_progress(git, repo.git_dir, read_notes(repo.git_dir).moves.values()).waiting
    if not (waiting and (checkout := _read_primary(git, repo))):
        return CommittedMoves([], [])
    if operation := paused_operation(git, checkout.admin):
        raise StepError(f"in {checkout.path}, {operation}. Finish or abort that first.")
    return _commit(git, repo, checkout, waiting)


def recover_lineage_commit(git: Git, git_dir: Path) -> None:
    """Deletes the lock files of a commit that was cut off, which would block the user's git, and resets its moves."""
    cut_off = [move for move in read_notes(git_dir).moves.values() if move.state == "committing"]
    for top in dict.fromkeys(checkout_of(git_dir, move) for move in cut_off):
        admin = own_git_dir(top) or git_dir
        branch = head_ref(git, admin)
        locks = [*checkout_locks(admin), *ref_locks(git_dir, [branch] if branch else [])]
        delete_stale_locks(git_dir, locks)
        if any(map(os.path.lexists, locks)):
            return
    _update_moves(git_dir, cut_off, state="moved")


def _read_primary(git: Git, repo: Repo) -> Worktree | None:
    if repo.primary is None:
        return None
    primary, linked = list_worktrees(git, repo.git_dir)
    for tree in (primary, *linked):
        if tree and tree.admin == repo.primary.admin:
            return structs.replace(tree, path=repo.primary.path)
    return None


def _commit(git: Git, repo: Repo, checkout: Worktree, waiting: Mapping[Move, list[str]]) -> CommittedMoves:
    top = Path(real_path(checkout.path))
    in_checkout = git.at(checkout.admin, checkout.path)
    in_this_checkout = [move for move in waiting if checkout_of(repo.git_dir, move) == top]
    staged = staged_blobs(in_checkout, *stage_directories(in_this_checkout)) if in_this_checkout else {}
    only_staged = _only_staged(in_checkout, in_this_checkout, staged)
    ready = {move: waiting[move] for move in in_this_checkout if move.source not in only_staged}
    if ready:
        paths = _paths_to_commit(in_checkout, top, ready, staged)
        _update_moves(repo.git_dir, ready, state="committing")
        try:
            commit_only(git, repo.git_dir, checkout, paths, COMMIT_MESSAGE)
        except StepError:  # git has ended by itself, and so has left no lock
            _update_moves(repo.git_dir, ready, state="moved")
            raise
        _update_moves(repo.git_dir, ready, state="committed")
    return CommittedMoves(list(ready), sorted(only_staged.values()))


def _only_staged(git: Git, moves: Sequence[Move], staged: Mapping[str, str]) -> dict[str, str]:
    """Finds files whose staged version is neither committed nor on disk. Returns one for each move, by its source."""
    files = files_by_folder(staged, {folder for move in moves for folder in (move.source, move.destination)})
    sources = {}
    on_disk = set()
    for move in moves:
        for path in (*files.get(move.source, ()), *files.get(move.destination, ())):
            sources[path] = move.source
            if blob_id_of_file(git, _at_destination(move, path)) == staged[path]:
                on_disk.add(path)
    return {source: path for path, source in sources.items() if path not in on_disk}


def _paths_to_commit(git: Git, top: Path, ready: Mapping[Move, list[str]], staged: Iterable[str]) -> set[str]:
    """Returns the paths to commit. A file stays tracked or ignored as it was, whatever the rules at its new place."""
    paths = {path for files in ready.values() for path in files}
    moved = {_at_destination(move, path) for move, files in ready.items() for path in files}
    paths |= {path for path in moved if os.path.lexists(top / path)}

    visible = (path for path in (*untracked_files(git, *stage_directories(ready)), *staged) if not path.endswith("/"))
    others = files_by_folder(visible, {move.destination for move in ready})
    old_names = {}
    for move in ready:
        for path in others.get(move.destination, ()):
            name = path.removeprefix(f"{move.destination}/")
            if name not in move.summaries:
                old_names[path] = f"{move.source}/{name}"
            elif move.screened:
                paths.add(path)
    ignored = would_ignore(git, old_names.values())
    return paths | {path for path, old_name in old_names.items() if old_name not in ignored}


def _at_destination(move: Move, path: str) -> str:
    return move.destination + path.removeprefix(move.source) if path.startswith(f"{move.source}/") else path


def _update_moves(git_dir: Path, moves: Iterable[Move], **changes: Any) -> None:
    if changed := {move.destination: structs.replace(move, **changes) for move in moves}:
        change_notes(git_dir, moves=read_notes(git_dir).moves | changed)
