"""Moves of tracked lineage: which await their commit, and which git has taken back."""

import os
import shlex
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from cleanupd.git.commits import tracked_files
from cleanupd.git.objects import list_tree
from cleanupd.git.run import Git
from cleanupd.locations import own_command
from cleanupd.model.entry import ArchiveEntry, Entry
from cleanupd.model.notes import Move
from cleanupd.model.repo import repo_path
from cleanupd.system.disk import parents_of


def move_of(entry: ArchiveEntry, checkout: str) -> Move:
    top = os.path.realpath(checkout)
    source, destination = (os.path.relpath(os.path.realpath(path), top) for path in (entry.target, entry.destination))
    return Move(os.path.relpath(top, entry.git_dir), source, destination, screened=entry.screened)


def moves_not_yet_noted(entries: Iterable[Entry]) -> dict[str, Move]:
    archives = (entry for entry in entries if isinstance(entry, ArchiveEntry) and entry.state == "done")
    moves = (move_of(entry, entry.uncommitted_in) for entry in archives if entry.uncommitted_in)
    return {move.source: move for move in moves}


def checkout_of(git_dir: Path, move: Move) -> Path:
    return Path(os.path.normpath(git_dir / move.checkout))


def files_left_behind(git: Git, git_dir: Path, moves: Iterable[Move]) -> dict[Move, list[str]]:
    """What HEAD or the index still has at the old place of each, if anything. A folder that is there again has none."""
    away = {
        move.source: move
        for move in moves
        if os.path.isdir(checkout_of(git_dir, move) / move.destination)
        and not os.path.lexists(checkout_of(git_dir, move) / move.source)
    }
    found: dict[Move, list[str]] = {}
    for top in dict.fromkeys(checkout_of(git_dir, move) for move in away.values()):
        for path in tracked_files(git.within(top), *stages_of(away.values())):
            for move in (away[source] for source in parents_of([path]) if source in away):
                if checkout_of(git_dir, move) == top:
                    found.setdefault(move, []).append(path)
    return found


def stages_of(moves: Iterable[Move]) -> list[str]:
    """The directories that they are in. These stand in for thousands of folders on a command line."""
    return sorted({os.path.dirname(path) or "." for move in moves for path in (move.source, move.destination)})


def put_back_by_git(git: Git, moves: Sequence[Move]) -> set[str]:
    """The sources of those moves that git has taken back. Each is there again, and tracked.

    It is new work only if HEAD has the move, and the folder has a file that the archive lacks.
    """
    in_head = list_tree(git, "HEAD", *(path for move in moves for path in (move.source, move.destination)))

    def files_in(folder: str) -> set[tuple[str, str]]:
        return {
            (path.removeprefix(folder), blob) for path, (_, blob) in in_head.items() if path.startswith(f"{folder}/")
        }

    return {move.source for move in moves if not (done := files_in(move.destination)) or files_in(move.source) <= done}


def commit_command(git_dir: Path) -> str:
    program = ["cleanupd"] if shutil.which("cleanupd") else own_command()
    return shlex.join([*program, "commit-lineage", "--repo", str(repo_path(git_dir))])
