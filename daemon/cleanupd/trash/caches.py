"""Moves a worktree's caches away and back, and deletes them once the files that a person edited are set aside.

Each cache is wholly in its place, or wholly out of it.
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
    """Beside the worktree no directory is made for them, as its filesystem may be full."""
    _refuse_symlinks(entry)
    durable.make_directory(entry.path / "tree")
    present = {n: entry.home / path for n, path in enumerate(entry.caches) if os.path.lexists(entry.home / path)}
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
    """Where each one is that has been moved, and not yet deleted."""
    places = ((path, place) for number, path in enumerate(entry.caches) for place in entry.places_for(number))
    return {path: place for path, place in places if os.path.lexists(place)}


def moved_aside(entry: TrimEntry) -> list[Path]:
    """Those that are beside the worktree."""
    return [place for place in moved_caches(entry).values() if entry.path not in place.parents]


def flush_moves(entry: TrimEntry) -> None:
    """For those of a run that was killed before it could."""
    durable.flush(it.parent for path, place in moved_caches(entry).items() for it in (place, entry.home / path))


def move_back(entry: TrimEntry) -> dict[str, Path]:
    """Returns those that cannot go back."""
    moved = moved_caches(entry)
    free = [path for path in moved if is_real_directory((entry.home / path).parent)]
    with _keeping_idle_time(entry):
        durable.move_all((moved[path], entry.home / path) for path in free if not os.path.lexists(entry.home / path))
    with suppress(OSError):  # it was never made, or is not empty
        os.rmdir(entry.path / "tree")
    return moved_caches(entry)


def _refuse_symlinks(entry: TrimEntry) -> None:
    for folder in ("", *parents_of(entry.caches)):
        if os.path.islink(entry.home / folder):
            raise StepError(f"{entry.home / folder} has just become a symlink")


@contextmanager
def _keeping_idle_time(entry: TrimEntry) -> Iterator[None]:
    """The move must not pass for the user's activity, nor take the last sign of that away."""
    folders = {(entry.home / path).parent for path in entry.caches}
    times = {folder: os.stat(folder) for folder in folders if os.path.isdir(folder)}
    try:
        yield
    finally:
        for folder, about in times.items():
            with suppress(OSError):  # another user's
                os.utime(folder, (about.st_atime, max(about.st_mtime, entry.last_active)))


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
