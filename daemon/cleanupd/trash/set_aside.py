"""Deletes caches, and saves the files in them that a person edited into the trash entry."""

import os
from collections.abc import Mapping
from pathlib import Path

from cleanupd.model.entry import BaseEntry
from cleanupd.system import durable
from cleanupd.system.disk import Deletion, delete, mode_of, paths_except


def delete_caches(entry: BaseEntry, caches: Mapping[str, Path]) -> Deletion:
    """Deletes them, once the files in `entry.set_aside` are copied. It may be cut off and run again.

    `caches` has the path of each in the worktree, and where it lies now. All else in a cache goes before the copying,
    which makes room for that on a full disk.
    """
    deletion = Deletion()
    for path, place in caches.items():
        edited = [file.removeprefix(f"{path}/") for file in entry.set_aside if file.startswith(f"{path}/")]
        if edited:
            deletion.freed += sum(delete(place / part).freed for part in paths_except(place, edited))
        for file in edited:
            _save(entry, f"{path}/{file}", place / file)
        if path in entry.set_aside:  # a part of a cache may be a single file
            _save(entry, path, place)
        deletion += delete(place)
    return deletion


def _save(entry: BaseEntry, path: str, source: Path) -> None:
    """Copies it, since a rename could keep a hard link into a package store, where it would change again."""
    if os.path.lexists(source):
        copy = entry.set_aside_directory / path
        durable.make_directory(copy.parent)
        durable.write_atomically(copy, source.read_bytes(), entry.scratch)
        os.chmod(copy, mode_of(source) | 0o400)
