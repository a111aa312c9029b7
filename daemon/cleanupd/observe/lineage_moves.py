"""Follows the moves of tracked lineage folders: which still need a commit, and which git has reverted."""

import os
import shlex
import shutil
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cleanupd.git.commits import tracked_files, untracked_files
from cleanupd.git.objects import list_tree
from cleanupd.git.refs import read_commit
from cleanupd.git.run import Git
from cleanupd.model.entry import ArchiveEntry, Entry
from cleanupd.model.repo import Move, repo_path
from cleanupd.paths import cleanupd_command, real_path
from cleanupd.system.disk import parents_of


def move_of(entry: ArchiveEntry, checkout: str) -> Move:
    top = real_path(checkout)
    source, destination = (os.path.relpath(real_path(path), top) for path in (entry.target, entry.destination))
    owed = [summary.stem + suffix for summary in entry.owed_summaries for suffix in (".md", ".json")]
    summaries = (*map(os.path.basename, entry.summary_digests), *owed)
    return Move(os.path.relpath(top, entry.git_dir), source, destination, summaries=summaries, screened=entry.screened)


def moves_not_yet_noted(entries: Iterable[Entry]) -> dict[str, Move]:
    """Returns, by destination, the moves that only a trash entry records so far, and not yet the repo's notes."""
    archives = (entry for entry in entries if isinstance(entry, ArchiveEntry) and entry.state == "done")
    moves = (move_of(entry, entry.uncommitted_in) for entry in archives if entry.uncommitted_in)
    return {move.destination: move for move in moves}


def checkout_of(git_dir: Path, move: Move) -> Path:
    return Path(os.path.normpath(git_dir / move.checkout))


@dataclass
class MoveProgress:
    waiting: dict[Move, list[str]]  # uncommitted moves, each with the files that git still tracks at its source
    committed: list[Move]


def read_move_progress(git: Git, git_dir: Path, moves: Iterable[Move]) -> MoveProgress:
    """Sorts moves into uncommitted and committed. Moves that are neither, such as reverted ones, are left out."""
    progress = MoveProgress({}, [])
    by_checkout = dict[Path, list[Move]]()
    for move in moves:
        if os.path.isdir(checkout_of(git_dir, move) / move.destination):
            by_checkout.setdefault(checkout_of(git_dir, move), []).append(move)
    for top, checkout_moves in by_checkout.items():
        in_checkout = git.within(top)
        stages = stage_directories(checkout_moves)
        if read_commit(in_checkout) is None:
            continue
        in_head = list_tree(in_checkout, "HEAD", *stages)
        tracked = tracked_files(in_checkout, *stages)
        committed = parents_of(in_head)
        visible = parents_of((*tracked, *untracked_files(in_checkout, *stages)))
        left_behind = files_by_folder(tracked, {move.source for move in checkout_moves})
        for move in checkout_moves:
            if move.source in left_behind:
                if not os.path.lexists(top / move.source):
                    progress.waiting[move] = left_behind[move.source]
            elif move.destination in committed:
                progress.committed.append(move)
            elif move.destination in visible and move.state != "committed":
                progress.waiting[move] = []  # as after `git commit -a`, which commits only the deletions
    return progress


def files_by_folder(paths: Iterable[str], folders: Container[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for path in paths:
        for folder in parents_of([path]):
            if folder in folders:
                found.setdefault(folder, []).append(path)
    return found


def stage_directories(moves: Iterable[Move]) -> list[str]:
    """Lists the parent directories of the moved folders. On a command line they replace thousands of folder names."""
    return sorted({os.path.dirname(path) or "." for move in moves for path in (move.source, move.destination)})


def reverted_sources(git: Git, moves: Sequence[Move]) -> set[str]:
    """Returns the sources of the moves that git has reverted. Pass only moves whose source is back and tracked.

    Such a folder counts as new work instead if HEAD has the move, and the folder has a file that the archive lacks.
    """
    in_head = list_tree(git, "HEAD", *stage_directories(moves))
    files = files_by_folder(in_head, {folder for move in moves for folder in (move.source, move.destination)})

    def contents(folder: str) -> set[tuple[str, str]]:
        return {(path.removeprefix(folder), in_head[path][1]) for path in files.get(folder, ())}

    return {
        move.source
        for move in moves
        if move.destination not in files or contents(move.source) <= contents(move.destination)
    }


def commit_command(git_dir: Path) -> str:
    program = cleanupd_command()
    on_path = shutil.which("cleanupd")
    if on_path and os.path.samefile(on_path, program[0]):
        program = ["cleanupd"]
    return shlex.join([*program, "commit-lineage", "--repo", str(repo_path(git_dir))])
