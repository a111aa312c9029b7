"""Reads and writes the list of files that compacting deleted from an entry, which undo needs to restore them.

The list is on disk before any file on it is deleted.
"""

import json
from typing import NamedTuple

import msgspec
from msgspec import Struct

from cleanupd.errors import StepError
from cleanupd.model.entry import WorktreeEntry
from cleanupd.system import durable

_FILE = "compacted.json"


class DeletedFile(NamedTuple):
    blob: str
    size: int
    mode: int
    mtime_ns: int
    in_lfs: bool = False  # if so, `blob` is the file's name in the entry's `large_files`
    sparse: bool = False


class CompactedFiles(Struct):
    files: dict[str, DeletedFile] = {}
    directories: dict[str, int] = {}  # the mode of each, by its path
    others: int = 0  # how many files stayed in the tree


def read_deleted(entry: WorktreeEntry) -> CompactedFiles:
    try:
        return msgspec.convert(json.loads((entry.path / _FILE).read_bytes()), CompactedFiles)
    except FileNotFoundError:
        if not entry.compacted:
            return CompactedFiles()
    except ValueError:
        pass
    raise StepError(f"{entry.path / _FILE} is damaged. What git does not track is in {entry.tree}.")


def write_deleted(entry: WorktreeEntry, deleted: CompactedFiles) -> None:
    text = json.dumps(msgspec.to_builtins(deleted), separators=(",", ":"))
    durable.write_atomically(entry.path / _FILE, text.encode(), entry.scratch)
