"""Keeps a repo's snapshots in `<git dir>/cleanupd/snapshots/`, and deletes those that have expired.

    objects/             every content once, as git's loose objects
    series/KEY/          the snapshots of one checkout: a record for each, and `closed-TIME` once the checkout is gone
    scratch/             work in progress; anything that is left here means that some objects may be unneeded

A record is written last, once all its objects are on disk, so a crash leaves no half snapshot. Writers share a lock
of the store's own, and so wait for no sweep. Only the deletion of objects needs that lock alone.
"""

import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from cleanupd.errors import LockTimeout, StepError
from cleanupd.git.loose_objects import LooseObjects, ObjectWriter, write_private_file
from cleanupd.git.worktrees import admin_directories, born_at
from cleanupd.model.snapshot import SNAPSHOT_FORMAT, SavedFile, Snapshot, series_key
from cleanupd.paths import SNAPSHOTS
from cleanupd.system import durable
from cleanupd.system.disk import delete_or_raise
from cleanupd.system.locks import hold_directory

_RECORD_NAME = re.compile(r"([0-9]+)-([0-9]+)-([0-9a-f]+)\.json")
_CLOSED_NAME = re.compile(r"closed-([0-9]+)")
_FILES_IN_ONE_LIST = 100
_LISTS = 64  # of a snapshot with more files, so that an edit stores only one short list again


class Record(NamedTuple):
    """Holds what the name of a snapshot's file says. Records sort oldest first, even if the clock was set back."""

    number: int
    time_ms: int
    id: str
    path: Path

    def read(self) -> Snapshot:
        with suppress(ValueError, RecursionError):
            fields = json.loads(self.path.read_bytes())
            if isinstance(fields, dict) and fields.get("format") == SNAPSHOT_FORMAT:
                return msgspec.convert(fields, Snapshot)
        raise StepError(f"{self.path} is damaged, or from a newer version. Upgrade cleanupd, or delete that file.")


class Series:
    """Lists the snapshots of one checkout, as they were when this object was made."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.key = path.name
        names = _names_in(path)
        found = filter(None, map(_RECORD_NAME.fullmatch, names))
        self.records = sorted(Record(int(it[1]), int(it[2]), it[3], path / it[0]) for it in found)
        self._closings = [it for it in map(_CLOSED_NAME.fullmatch, names) if it]

    @property
    def closed_at(self) -> float | None:
        """Returns when the checkout was found to be gone, and was dealt with."""
        return max((int(it[1]) / 1000 for it in self._closings), default=None)

    def close(self, now: float) -> None:
        if self.closed_at is None:
            write_private_file(self.path / f"closed-{int(now * 1000)}", b"")
            durable.flush([self.path])

    def reopen(self) -> None:
        for closing in self._closings:
            durable.remove(self.path / closing[0])

    def expired(self, keep: float, now: float) -> list[Record]:
        """Returns the records that have been outdated for `keep`. However old, a snapshot may be yesterday's work."""
        outdated_at = [*(record.time_ms / 1000 for record in self.records[1:]), self.closed_at]
        return [it for it, at in zip(self.records, outdated_at, strict=False) if at is not None and now - at >= keep]


def registered_worktrees(git_dir: Path) -> dict[str, tuple[Path, Path]]:
    """Returns the path and the admin directory of each worktree that git lists, by the key of its series."""
    places = ((tree, admin, born_at(admin)) for tree, admin in admin_directories(git_dir).items())
    return {series_key(admin.name, born_ns): (tree, admin) for tree, admin, born_ns in places if born_ns}


class SnapshotStore:
    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir
        self.path = git_dir / SNAPSHOTS
        self.objects = LooseObjects(self.path / "objects")
        self._scratch = self.path / "scratch"

    def series_of(self, admin_name: str, born_ns: int | None) -> Series:
        return Series(self.path / "series" / series_key(admin_name, born_ns))

    def all_series(self) -> list[Series]:
        return [Series(self.path / "series" / key) for key in sorted(_names_in(self.path / "series"))]

    def files_of(self, snapshot: Snapshot) -> dict[str, SavedFile]:
        return {path: file for blob in snapshot.file_lists for path, file in self._read_file_list(blob).items()}

    def read_object_list(self, blob: str | None) -> dict[str, str]:
        """Returns the type of each object in one of a snapshot's lists, by id."""
        return dict(map(str.split, self.objects.read(blob).decode().splitlines())) if blob else {}

    def _read_file_list(self, blob: str) -> dict[str, SavedFile]:
        return {path: SavedFile(*fields) for path, fields in json.loads(self.objects.read(blob)).items()}

    @contextmanager
    def writing(self, algorithm: str, timeout: float) -> Iterator[ObjectWriter]:
        """Yields a writer, and keeps all objects from being deleted meanwhile."""
        for folder in (self.path, self.objects.directory, self._scratch, self.path / "series"):
            durable.make_directory(folder, 0o700)
        with hold_directory(self.path, timeout, shared=True):
            scratch = self._new_scratch()
            try:
                yield ObjectWriter(self.objects, scratch, algorithm)
            except Exception:
                with suppress(OSError):  # the disk may be full
                    for name in os.listdir(scratch):
                        os.unlink(scratch / name)
                raise
            delete_or_raise(scratch)

    def add(self, writer: ObjectWriter, series: Series, snapshot: Snapshot) -> None:
        """Records a snapshot as the newest of a series."""
        writer.flush()
        number = series.records[-1].number + 1 if series.records else 1
        draft = writer.scratch / "record"
        write_private_file(draft, json.dumps(msgspec.to_builtins(snapshot), separators=(",", ":")).encode())
        durable.flush([draft])
        durable.make_directory(series.path, 0o700)
        durable.move(draft, series.path / f"{number}-{int(snapshot.time * 1000)}-{snapshot.id}.json")

    def expire(self, series: Series, keep: float, now: float) -> None:
        """Deletes a series' expired records. `collect_garbage` then frees their space."""
        expired = series.expired(keep, now)
        if len(expired) == len(series.records) and series.closed_at is not None:
            self.forget(series)
        elif expired:
            self._note_garbage()
            for record in expired:
                record.path.unlink(missing_ok=True)
            durable.flush([series.path])

    def forget(self, series: Series) -> None:
        """Deletes all records of a series. `collect_garbage` then frees their space."""
        if os.path.isdir(series.path):
            self._note_garbage()
            for record in series.records:  # the newest goes last, or a crash would make an older one the newest
                record.path.unlink(missing_ok=True)
            delete_or_raise(series.path)
            durable.flush([series.path.parent])

    def collect_garbage(self) -> None:
        """Deletes the objects that no snapshot needs. If a snapshot is being taken, that is left for the next time."""
        if not _names_in(self._scratch):
            return
        with suppress(LockTimeout), hold_directory(self.path, 0):
            notes = _names_in(self._scratch)
            self.objects.delete_all_but(self._needed_objects())
            for name in notes:
                delete_or_raise(self._scratch / name)

    def _needed_objects(self) -> set[str]:
        snapshots = [record.read() for series in self.all_series() for record in series.records]
        file_lists = {blob for it in snapshots for blob in it.file_lists}
        object_lists = {blob for it in snapshots for blob in (it.git.commit_objects, it.git.index_objects) if blob}
        return {
            *file_lists,
            *object_lists,
            *(blob for it in snapshots for blob in (it.git.index_files | it.git.state_files).values()),
            *(file.blob for blob in file_lists for file in self._read_file_list(blob).values()),
            *(object_id for blob in object_lists for object_id in self.read_object_list(blob)),
        }

    def _note_garbage(self) -> None:
        durable.make_directory(self._scratch, 0o700)
        write_private_file(self._scratch / os.urandom(8).hex(), b"")  # an empty file fits even on a full disk

    def _new_scratch(self) -> Path:
        scratch = self._scratch / os.urandom(8).hex()
        scratch.mkdir(0o700)
        return scratch


def add_file_lists(writer: ObjectWriter, files: Mapping[str, SavedFile]) -> tuple[str, ...]:
    """Stores the descriptions of a snapshot's files, and returns the blobs for its `file_lists`."""
    lists: dict[int, dict[str, SavedFile]] = {}
    for path in sorted(files):
        number = zlib.crc32(os.fsencode(path)) % _LISTS if len(files) > _FILES_IN_ONE_LIST else 0
        lists.setdefault(number, {})[path] = files[path]
    return tuple(writer.add(json.dumps(part, separators=(",", ":")).encode()) for part in lists.values())


def add_object_list(writer: ObjectWriter, types: Mapping[str, str]) -> str | None:
    return writer.add("".join(f"{name} {types[name]}\n" for name in sorted(types)).encode()) if types else None


def _names_in(directory: Path) -> list[str]:
    try:
        return [name for name in os.listdir(directory) if not name.startswith(".")]  # such as Finder's .DS_Store
    except (FileNotFoundError, NotADirectoryError):
        return []
