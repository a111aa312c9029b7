"""Reads and writes what cleanupd keeps in a repo besides trash entries: holds, and moves of tracked lineage.

A writer holds the lock on the repo. A worktree's hold is a file in its admin directory, so it follows
`git worktree move` and ends with the worktree. All else is in one JSON file.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from cleanupd.errors import StepError
from cleanupd.git.worktrees import admin_directories, admin_of
from cleanupd.model.repo import Notes
from cleanupd.system import durable

FORMAT = 1

_NOTES_FILE = "cleanupd/notes.json"
_HOLD_FILE = "cleanupd-hold"


def read_notes(git_dir: Path) -> Notes:
    try:
        fields = json.loads((git_dir / _NOTES_FILE).read_bytes())
        if isinstance(fields, dict) and fields.get("format") == FORMAT:
            return msgspec.convert(fields, Notes)
    except (FileNotFoundError, NotADirectoryError):
        return Notes()
    except (ValueError, RecursionError):
        pass
    raise StepError(
        f"{git_dir / _NOTES_FILE} is damaged, or from a newer version. Upgrade cleanupd, or delete that file, which "
        "ends the holds on branches and lineage."
    )


def change_notes(git_dir: Path, **changes: Any) -> None:
    before = read_notes(git_dir)
    file = git_dir / _NOTES_FILE
    notes = structs.replace(before, **changes)
    if notes == before:
        return
    if notes == Notes():
        durable.remove(file)
        return
    durable.make_directory(file.parent)
    text = json.dumps({"format": FORMAT, **msgspec.to_builtins(notes)}, separators=(",", ":"))
    durable.write_atomically(file, text.encode(), file.with_suffix(".new"))


def worktree_is_held(admin: Path) -> bool:
    return os.path.lexists(admin / _HOLD_FILE)


def folder_is_held(git_dir: Path, notes: Notes, folder: Path) -> bool:
    return os.path.relpath(folder, git_dir) in notes.held_folders


def list_holds(git_dir: Path) -> list[tuple[str, str]]:
    """Returns the kind and the target of each hold in the repo."""
    notes = read_notes(git_dir)
    return [
        *(("worktree", str(tree)) for tree, admin in admin_directories(git_dir).items() if worktree_is_held(admin)),
        *(("branch", name) for name in notes.held_branches),
        *(("lineage", os.path.normpath(git_dir / folder)) for folder in notes.held_folders),
    ]


def set_hold(git_dir: Path, kind: str, target: str, held: bool) -> None:
    if kind == "branch":
        change_notes(git_dir, held_branches=_add_or_remove(read_notes(git_dir).held_branches, target, held))
    elif kind == "lineage":
        folders = _add_or_remove(read_notes(git_dir).held_folders, os.path.relpath(target, git_dir), held)
        change_notes(git_dir, held_folders=folders)
    elif admin := admin_of(git_dir, Path(target)):
        if held:
            durable.make_empty_file(admin / _HOLD_FILE)
        else:
            durable.remove(admin / _HOLD_FILE)


def _add_or_remove(names: tuple[str, ...], name: str, present: bool) -> tuple[str, ...]:
    return tuple(sorted({*names, name} if present else {*names} - {name}))


def lineage_commit_was_cut_off(git_dir: Path) -> bool:
    """Tells whether a run was cut off while it committed moves of lineage."""
    with suppress(StepError, OSError):  # observing reports notes that cannot be read
        return any(move.state == "committing" for move in read_notes(git_dir).moves.values())
    return False
