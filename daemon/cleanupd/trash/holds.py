"""Holds, which are kept in the repo. A writer holds the lock on the repo.

That of a worktree is a file in its admin directory, so it follows `git worktree move` and ends with the worktree.
"""

import os
from pathlib import Path

from cleanupd.git.worktrees import admin_directories, admin_of
from cleanupd.model.notes import Notes
from cleanupd.system import durable
from cleanupd.trash.notes import change_notes, read_notes

_FILE = "cleanupd-hold"


def worktree_is_held(admin: Path) -> bool:
    return os.path.lexists(admin / _FILE)


def folder_is_held(git_dir: Path, notes: Notes, folder: Path) -> bool:
    return os.path.relpath(folder, git_dir) in notes.held_folders


def list_holds(git_dir: Path) -> list[tuple[str, str]]:
    """The kind and target of each."""
    notes = read_notes(git_dir)
    return [
        *(("worktree", str(tree)) for tree, admin in admin_directories(git_dir).items() if worktree_is_held(admin)),
        *(("branch", name) for name in notes.held_branches),
        *(("lineage", os.path.normpath(git_dir / folder)) for folder in notes.held_folders),
    ]


def set_hold(git_dir: Path, kind: str, target: str, held: bool) -> None:
    if kind == "branch":
        change_notes(git_dir, held_branches=_with(read_notes(git_dir).held_branches, target, held))
    elif kind == "lineage":
        folders = _with(read_notes(git_dir).held_folders, os.path.relpath(target, git_dir), held)
        change_notes(git_dir, held_folders=folders)
    elif admin := admin_of(git_dir, Path(target)):
        if held:
            durable.make_empty_file(admin / _FILE)
        else:
            durable.remove(admin / _FILE)


def _with(names: tuple[str, ...], name: str, present: bool) -> tuple[str, ...]:
    return tuple(sorted({*names, name} if present else {*names} - {name}))
