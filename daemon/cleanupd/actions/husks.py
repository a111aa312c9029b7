"""Deletes the husk at a worktree's old path, so that an undo or a rollback can put the worktree back.

The husk is renamed twice beside its path: once to be checked where nothing new can reach it, and once to say that it
has passed. Half a cache may no longer look like one, so a deletion that was cut off is not checked again.
"""

import os
from pathlib import Path

from cleanupd.config.settings import TrashSettings
from cleanupd.errors import StepError
from cleanupd.model.entry import WorktreeEntry
from cleanupd.observe.husks import is_husk
from cleanupd.system import durable
from cleanupd.system.disk import Deletion, delete, delete_or_raise
from cleanupd.system.filesystems import refuse_mounts


def is_in_the_way(entry: WorktreeEntry, settings: TrashSettings) -> bool:
    """Tells whether the worktree is to go back to its old path, and what is there now is only a husk."""
    is_taken = os.path.lexists(entry.tree) and os.path.lexists(entry.original_path)
    return is_taken and not entry.restore_to and is_husk(entry.original_path, settings)


def delete_husk(entry: WorktreeEntry, settings: TrashSettings, warnings: list[str]) -> None:
    """Deletes the husk that is in the way, if any. Raises if something has just been put in it."""
    unchecked, checked = _places(entry)
    for _ in range(2):  # a crash may have left one half way, and the server made another since
        if not os.path.lexists(unchecked) and is_in_the_way(entry, settings):
            durable.move(entry.original_path, unchecked)
        if not os.path.lexists(unchecked):
            break
        if not is_husk(unchecked, settings):
            durable.move(unchecked, entry.original_path)
            raise StepError(f"a file has just been put in {entry.original_path}. Move that away first.")
        delete_or_raise(checked)
        durable.move(unchecked, checked)
    if undeleted := tidy_up(entry).describe_undeleted():
        warnings.append(f"of the caches that were at {entry.original_path}, {undeleted}")


def tidy_up(entry: WorktreeEntry) -> Deletion:
    """Deletes a husk that has passed its check, and puts back one that has not had it."""
    unchecked, checked = _places(entry)
    if os.path.lexists(unchecked):
        durable.move(unchecked, entry.original_path)
    if not os.path.lexists(checked):
        return Deletion()
    refuse_mounts(checked)
    deletion = delete(checked)
    durable.flush([checked.parent])
    return deletion


def _places(entry: WorktreeEntry) -> tuple[Path, Path]:
    beside = entry.original_path.with_name
    return beside(f"{entry.hidden_name}-husk"), beside(f"{entry.hidden_name}-checked-husk")
