"""Reads and writes a repo's notes. A writer holds the lock on the repo."""

import json
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from cleanupd.errors import StepError
from cleanupd.model.notes import Notes
from cleanupd.system import durable

FORMAT = 1

_FILE = "cleanupd/notes.json"


def read_notes(git_dir: Path) -> Notes:
    try:
        fields = json.loads((git_dir / _FILE).read_bytes())
        if isinstance(fields, dict) and fields.get("format") == FORMAT:
            return msgspec.convert(fields, Notes)
    except (FileNotFoundError, NotADirectoryError):
        return Notes()
    except (ValueError, RecursionError):
        pass
    raise StepError(
        f"{git_dir / _FILE} is damaged, or from a newer version. Upgrade cleanupd, or delete that file, which ends the "
        "holds on branches and lineage."
    )


def change_notes(git_dir: Path, **changes: Any) -> None:
    before = read_notes(git_dir)
    file = git_dir / _FILE
    notes = structs.replace(before, **changes)
    if notes == before:
        return
    if notes == Notes():
        durable.remove(file)
        return
    durable.make_directory(file.parent)
    text = json.dumps({"format": FORMAT, **msgspec.to_builtins(notes)}, separators=(",", ":"))
    durable.write_whole(file, text.encode(), file.with_suffix(".new"))
