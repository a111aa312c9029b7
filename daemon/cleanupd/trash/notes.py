"""Reads and writes what cleanupd keeps in a repo besides trash entries: holds, and moves of tracked lineage.

A writer holds the lock on the repo. A worktree's hold is a file in its admin directory, so it follows
`git worktree move` and ends with the worktree. All else is in one JSON file.

A hold from `hold` lasts until `release`. A hold from `undo` lists the commits that its worktree or branch had then, and
has no effect once another commit was made there.
"""

import json
import os
import re
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import structs

from cleanupd.errors import StepError
from cleanupd.git.layout import read_small_file
from cleanupd.git.refs import read_commit, read_reflog
from cleanupd.git.run import Git, lines_of
from cleanupd.git.worktrees import admin_directories, admin_of
from cleanupd.model.repo import Notes
from cleanupd.policy.history_proof import commits_made
from cleanupd.system import durable

FORMAT = 1

_NOTES_FILE = "cleanupd/notes.json"
_HOLD_FILE = "cleanupd-hold"
_COMMIT_ID = re.compile(r"(?m)^[0-9a-f]{40,64}$")
HeldBy = Literal["hold", "undo"]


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


def read_holds(git: Git, git_dir: Path, notes: Notes, admin: Path | None, branch: str | None) -> set[HeldBy]:
    """Returns the commands whose holds are in force on a worktree, given by its admin directory, or on a branch."""
    holds = []
    if admin and os.path.lexists(admin / _HOLD_FILE):
        with suppress(FileNotFoundError):  # it has just been released
            holds.append((admin, "HEAD", _COMMIT_ID.findall(os.fsdecode((admin / _HOLD_FILE).read_bytes()))))
    if branch in notes.held_branches:
        holds.append((git_dir, f"refs/heads/{branch}", list(notes.held_by_undo.get(branch or "", ()))))
    in_force = (known for where, ref, known in holds if not (known and _has_new_commit(git, where, ref, set(known))))
    return {"undo" if known else "hold" for known in in_force}


def _has_new_commit(git: Git, git_dir: Path, ref: str, known: Container[str]) -> bool:
    """Tells whether a commit that is not `known` was made on a ref. Without a reflog, any move of the ref counts."""
    if reflog := read_reflog(git, git_dir, ref):
        return any(commit not in known for commit in commits_made(reflog))
    tip = read_commit(git.at(git_dir), ref)
    return tip is not None and tip not in known


def folder_is_held(git_dir: Path, notes: Notes, folder: Path) -> bool:
    return os.path.relpath(folder, git_dir) in notes.held_folders


def list_holds(git: Git, git_dir: Path) -> list[tuple[str, str]]:
    """Returns the kind and the target of each hold that is in force in the repo."""
    notes = read_notes(git_dir)
    admins = admin_directories(git_dir)
    return [
        *(("worktree", str(tree)) for tree, admin in admins.items() if read_holds(git, git_dir, notes, admin, None)),
        *(("branch", name) for name in notes.held_branches if read_holds(git, git_dir, notes, None, name)),
        *(("lineage", os.path.normpath(git_dir / folder)) for folder in notes.held_folders),
    ]


def set_hold(git_dir: Path, kind: str, target: str, held: bool) -> None:
    """Sets a hold that lasts until it is released, or ends a hold of any kind."""
    if kind == "branch":
        notes = read_notes(git_dir)
        others = {name: commits for name, commits in notes.held_by_undo.items() if name != target}
        change_notes(git_dir, held_branches=_add_or_remove(notes.held_branches, target, held), held_by_undo=others)
    elif kind == "lineage":
        folders = _add_or_remove(read_notes(git_dir).held_folders, os.path.relpath(target, git_dir), held)
        change_notes(git_dir, held_folders=folders)
    elif admin := admin_of(git_dir, Path(target)):
        if held:
            durable.make_empty_file(admin / _HOLD_FILE)
        else:
            durable.remove(admin / _HOLD_FILE)


def hold_until_next_commit(git_dir: Path, kind: str, target: str, commits: tuple[str, ...]) -> None:
    """Sets the hold of an undo, unless the target has a lasting hold. Lineage has no commits, so its hold lasts."""
    if kind == "branch":
        notes = read_notes(git_dir)
        if target in notes.held_by_undo or target not in notes.held_branches:
            branches = _add_or_remove(notes.held_branches, target, True)
            change_notes(git_dir, held_branches=branches, held_by_undo=notes.held_by_undo | {target: commits})
    elif kind == "lineage":
        set_hold(git_dir, kind, target, True)
    elif (admin := admin_of(git_dir, Path(target))) and read_small_file(admin / _HOLD_FILE) != "":
        durable.write_atomically(admin / _HOLD_FILE, lines_of(commits).encode(), admin / f"{_HOLD_FILE}.new")


def _add_or_remove(names: tuple[str, ...], name: str, present: bool) -> tuple[str, ...]:
    return tuple(sorted({*names, name} if present else {*names} - {name}))


def lineage_commit_was_cut_off(git_dir: Path) -> bool:
    """Tells whether a run was cut off while it committed moves of lineage."""
    with suppress(StepError, OSError):  # observing reports notes that cannot be read
        return any(move.state == "committing" for move in read_notes(git_dir).moves.values())
    return False
