"""Reads and writes trash entries, and changes their state. An entry is a directory with a manifest.

An entry's state moves between `acting` and `done`, and between `done` and `restoring`. Any of the three can become
`purging`, from which there is no way back.

An entry is dropped once it has been rolled back, restored or purged.
"""

import contextlib
import os
import re
import shlex
from collections.abc import Collection, Container
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec import structs

from cleanupd.errors import ErrorBoundary, StepError, describe
from cleanupd.model.entry import BaseEntry, Entry, State, TrimEntry
from cleanupd.model.manifest import decode_manifest, encode_manifest
from cleanupd.model.repo import repo_path
from cleanupd.model.report import Reason
from cleanupd.model.usage import Usage
from cleanupd.paths import real_path
from cleanupd.system import durable
from cleanupd.system.disk import delete_or_raise, is_gone
from cleanupd.system.usage import measure

E = TypeVar("E", bound=BaseEntry)

MANIFEST = "manifest.json"

_PURGING = "purging.json"  # the manifest is renamed to this when a purge begins
_ENTRY_NAME = re.compile(r"([0-9]{1,15})-[0-9a-f]{8}")


def new_path(git_dir: Path, action: int) -> Path:
    """Returns the path for a new entry. Its random part keeps it unique even if a new ledger restarts the numbers."""
    return git_dir / "cleanupd" / f"{action}-{os.urandom(4).hex()}"


def highest_action(git_dir: Path) -> int:
    return max((number for number, _ in _entry_paths(git_dir)), default=0)


def create(entry: BaseEntry) -> None:
    durable.make_directory(entry.path, 0o700)
    _save(entry)


def amend(entry: E, **changes: Any) -> E:
    """Saves the entry with these fields changed, and returns the new entry."""
    assert "state" not in changes
    return _save(structs.replace(entry, **changes))


def mark_done(entry: E) -> E:
    """Marks the entry as done, after its action has finished or its undo was given up."""
    return _change_state(structs.replace(entry, restore_to=None), ("acting", "restoring"), "done")


def mark_acting_again(entry: E) -> E:
    """Reopens an action that failed at its very end, so that it can be rolled back."""
    return _change_state(entry, ("done",), "acting")


def mark_restoring(entry: E) -> E:
    return _change_state(entry, ("done",), "restoring")


def mark_purging(entry: E) -> E:
    """Marks the entry as being purged, so that undo never restores it in part. This rename works on a full disk."""
    if entry.state != "purging":
        durable.move(entry.path / MANIFEST, entry.path / _PURGING)
    return structs.replace(entry, state="purging")


def load(path: Path) -> Entry | None:
    if entry := _read(path, MANIFEST):
        return entry
    if entry := _read(path, _PURGING):
        return structs.replace(entry, state="purging")
    return None


def _read(path: Path, name: str) -> Entry | None:
    try:
        return decode_manifest((path / name).read_text(), path, partial(_find_move, repo_path(path.parent.parent)))
    except FileNotFoundError:
        return None
    except (ValueError, RecursionError) as error:
        from cleanupd.git.refs import command_to_delete

        unpin = command_to_delete(path.parent.parent, f"refs/cleanupd/{path.name}")
        raise StepError(
            f"the trash entry {path} is left alone: {error}. Upgrade cleanupd; or if it is damaged, take what you "
            f"need from it and run `{shlex.join(['rm', '-rf', str(path)])} && {unpin}`."
        ) from None


def _find_move(repo: Path, recorded: str) -> tuple[str, str] | None:
    """Returns the old and the new path of the directory whose move took the repo to where it is now.

    That is the repo itself, or the highest directory above it that has left its old place, such as the home directory.
    """
    if recorded == str(repo):
        return None
    old, new = Path(recorded), repo
    while old.name == new.name and _has_moved(old.parent, new.parent):
        old, new = old.parent, new.parent
    return str(old), str(new)


def _has_moved(old: Path, new: Path) -> bool:
    return new != new.parent and (is_gone(old) or (old != new and real_path(old) == str(new)))


def read_entries(git_dir: Path, problems: list[str], skip: Container[Path] = ()) -> list[Entry]:
    """Returns a repo's entries, oldest first. A message for each unreadable entry is added to `problems`."""
    try:
        paths = _entry_paths(git_dir)
    except OSError as error:
        problems.append(f"cannot read the trash: {describe(error)}")
        return []
    entries = []
    for _, path in paths:
        with ErrorBoundary(problems.append):
            if path not in skip and (entry := load(path)):
                entries.append(entry)
    return entries


def read_entries_with_set_aside(git_dir: Path) -> list[Entry]:
    """Reads only the entries that hold set-aside files, which few do."""
    others = {path for _, path in _entry_paths(git_dir) if not os.path.isdir(path / "set-aside")}
    return read_entries(git_dir, [], skip=others)


def entry_directories(entry: BaseEntry) -> list[Path]:
    """Returns the directories of an entry that take disk space, its tree first."""
    return [entry.tree, entry.path / "admin", entry.objects, entry.large_files, entry.set_aside_directory]


def usage_of(entry: Entry, caches: Collection[str] = ()) -> Usage:
    tree, *others = entry_directories(entry)
    return measure(tree, caches, also_deleted=others)


def drop_empty(entry: BaseEntry) -> None:
    """Removes an entry that holds nothing of the user's any more."""
    _require_absent(entry, "tree", "admin", entry.set_aside_directory.name)
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        for name in sorted(os.listdir(entry.path), key=lambda name: name in (MANIFEST, _PURGING)):
            delete_or_raise(entry.path / name)
        os.rmdir(entry.path)
    durable.flush([entry.path.parent])


def reduce_to_set_aside(entry: Entry, now: float, uptime: tuple[str, float] | None) -> None:
    """Keeps only the set-aside files of an entry whose worktree an undo has restored. Their retention begins anew."""
    _require_absent(entry, "tree", "admin")
    for name in set(os.listdir(entry.path)) - {MANIFEST, entry.set_aside_directory.name}:
        delete_or_raise(entry.path / name)
    _save(
        TrimEntry(
            path=entry.path,
            state="done",
            action=entry.action,
            sweep=entry.sweep,
            time=now,
            uptime=uptime,
            repo=entry.repo,
            target=entry.restore_to or entry.target,
            reason=str(Reason.TRIMMED),
            detail="its caches were deleted while it was in the trash",
            bytes=usage_of(entry).bytes,
            caches=(),
            branch_name=entry.on_branch,
            last_active=next(iter(entry.earlier_times), 0),
            set_aside=entry.set_aside,
        )
    )


def _require_absent(entry: BaseEntry, *names: str) -> None:
    if any(os.path.lexists(entry.path / name) for name in names):
        raise StepError(f"the trash entry {entry.path} still holds files. Move them out of it, and try again.")


def _change_state(entry: E, allowed: tuple[State, ...], state: State) -> E:
    assert entry.state in allowed, f"an entry that is {entry.state} cannot become {state}"
    return _save(structs.replace(entry, state=state))


def _save(entry: E) -> E:
    durable.write_atomically(entry.path / MANIFEST, encode_manifest(entry).encode(), entry.scratch)
    return entry


def _entry_paths(git_dir: Path) -> list[tuple[int, Path]]:
    trash = git_dir / "cleanupd"
    try:
        with os.scandir(trash) as listing:
            names = [entry.name for entry in listing if entry.is_dir(follow_symlinks=False)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    numbered = sorted((int(match[1]), name) for name in names if (match := _ENTRY_NAME.fullmatch(name)))
    return [(number, trash / name) for number, name in numbered]


class TrashCache:
    """Reads each repo's entries only once, for planning. An action loads its entry afresh, under the repo's lock."""

    def __init__(self) -> None:
        self._read: dict[Path, tuple[list[Entry], list[str]]] = {}

    def entries(self, git_dir: Path, problems: list[str]) -> list[Entry]:
        if git_dir not in self._read:
            found: list[str] = []
            self._read[git_dir] = read_entries(git_dir, found), found
        entries, found = self._read[git_dir]
        problems += found
        return entries

    def forget(self, git_dir: Path) -> None:
        self._read.pop(git_dir, None)
