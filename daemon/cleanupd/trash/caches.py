"""Moves a worktree's caches away and back, and deletes them once the files that a person edited are set aside.

A cache moves by one rename, so a crash never leaves half of it in the worktree.
"""

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.model.entry import BaseEntry, TrimEntry
from cleanupd.system import durable
from cleanupd.system.disk import Deletion, delete, is_real_directory, make_writable, mode_of, parents_of, paths_except


def move_away(entry: TrimEntry) -> None:
    """Moves the caches into the trash, or beside the worktree if the trash is on another filesystem.

    Beside the worktree they get no parent directory, because that filesystem may be too full to make one.
    """
    _refuse_symlinks(entry)
    durable.make_directory(entry.path / "tree")
    present = {
        n: entry.original_path / path
        for n, path in enumerate(entry.caches)
        if os.path.lexists(entry.original_path / path)
    }
    for cache in filter(is_real_directory, present.values()):
        make_writable(cache)
    with _keeping_idle_time(entry):
        try:
            durable.move_all((cache, entry.places_for(number)[0]) for number, cache in present.items())
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            durable.move_all((cache, entry.places_for(number)[1]) for number, cache in present.items())


def moved_caches(entry: TrimEntry) -> dict[str, Path]:
    """Returns where each moved cache is now, by its path in the worktree. Deleted caches are left out."""
    places = ((path, place) for number, path in enumerate(entry.caches) for place in entry.places_for(number))
    return {path: place for path, place in places if os.path.lexists(place)}


def caches_beside_worktree(entry: TrimEntry) -> list[Path]:
    """Returns the moved caches that are beside the worktree, and not in the trash."""
    return [place for place in moved_caches(entry).values() if entry.path not in place.parents]


def flush_moves(entry: TrimEntry) -> None:
    """Flushes the renames to disk, in case the run that made them was killed before it could."""
    durable.flush(
        it.parent for path, place in moved_caches(entry).items() for it in (place, entry.original_path / path)
    )


def move_back(entry: TrimEntry) -> dict[str, Path]:
    """Moves the caches back into the worktree, and returns those whose place is taken or whose parent is gone."""
    moved = moved_caches(entry)
    movable = [path for path in moved if is_real_directory((entry.original_path / path).parent)]
    with _keeping_idle_time(entry):
        durable.move_all(
            (moved[path], entry.original_path / path)
            for path in movable
            if not os.path.lexists(entry.original_path / path)
        )
    with suppress(OSError):  # it was never made, or is not empty
        os.rmdir(entry.path / "tree")
    return moved_caches(entry)


def _refuse_symlinks(entry: TrimEntry) -> None:
    for folder in ("", *parents_of(entry.caches)):
        if os.path.islink(entry.original_path / folder):
            raise StepError(f"{entry.original_path / folder} has just become a symlink")


@contextmanager
def _keeping_idle_time(entry: TrimEntry) -> Iterator[None]:
    """Resets the times of the caches' parents after a move, so that the worktree looks exactly as idle as before."""
    folders = {(entry.original_path / path).parent for path in entry.caches}
    times = {folder: os.stat(folder) for folder in folders if os.path.isdir(folder)}
    try:
        yield
    finally:
        for folder, stat in times.items():
            with suppress(OSError):  # the directory may belong to another user
                os.utime(folder, (stat.st_atime, max(stat.st_mtime, entry.last_active)))


def delete_caches(entry: BaseEntry, caches: Mapping[str, Path]) -> Deletion:
    """Deletes caches, after saving the files in `entry.set_aside`. It is safe to run again after a crash.

    `caches` maps each cache's path in the worktree to where it is now. The rest of a cache is deleted before its edited
    files are copied, which makes room for the copies on a full disk.
    """
    deletion = Deletion()
    for path, place in caches.items():
        edited = [file.removeprefix(f"{path}/") for file in entry.set_aside if file.startswith(f"{path}/")]
        if edited:
            deletion.freed += sum(delete(place / part).freed for part in paths_except(place, edited))
        for file in edited:
            _set_aside(entry, f"{path}/{file}", place / file)
        if path in entry.set_aside:  # a part of a cache may be a single file
            _set_aside(entry, path, place)
        deletion += delete(place)
    return deletion


def _set_aside(entry: BaseEntry, path: str, source: Path) -> None:
    """Copies a file into the entry. A rename could keep a hard link into a package store, which may change it."""
    if os.path.lexists(source):
        copy = entry.set_aside_directory / path
        durable.make_directory(copy.parent)
        durable.write_atomically(copy, source.read_bytes(), entry.scratch)
        os.chmod(copy, mode_of(source) | 0o400)
