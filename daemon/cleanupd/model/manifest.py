"""An entry as JSON, in this format and in every one that was released.

It goes through the json module, which unlike msgspec's keeps file names that are not UTF-8.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from cleanupd.model.entry import BaseEntry, Entry
from cleanupd.model.reasons import Reason

FORMAT = 3

_PATH_FIELDS = ("repo", "target", "lineage_home", "destination", "uncommitted_in")


def encode(entry: BaseEntry) -> str:
    fields = {"format": FORMAT, **msgspec.to_builtins(entry, enc_hook=str)}
    del fields["path"]
    return json.dumps(fields, separators=(",", ":"))


def decode(text: str, path: Path, find_move: Callable[[str], tuple[str, str] | None] = lambda repo: None) -> Entry:
    """Parses a manifest, and raises ValueError if it is damaged or from a newer version.

    `find_move` is given the repo's recorded path. If that has moved, it returns the old and new path of what did.
    """
    fields = json.loads(text)
    if not isinstance(fields, dict) or fields.get("format") not in (1, 2, FORMAT):
        raise ValueError("it is not in this version's format")
    try:
        if fields["format"] == 1:
            fields = _from_format_1(fields)
        if fields["format"] <= 2:
            fields = _from_format_2(fields)
        if move := find_move(fields["repo"]):
            fields = _after_move(fields, *move)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"a part of it is missing or malformed ({error})") from None
    entry: Entry = msgspec.convert(fields | {"path": path}, Entry)
    return entry


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """It had one shape for every kind, with null for what did not apply."""
    if fields["kind"] == "lineage":
        return fields | {"type": "archive", "screened": False}
    fields = fields | {"keep_commit": True}
    if fields["kind"] == "branch":
        return fields | {"type": "branch"}
    return fields | {**fields["worktree"], "type": "worktree", "was_missing": fields["mode"] is None}


def _from_format_2(fields: dict[str, Any]) -> dict[str, Any]:
    """Adds what its version did not record, so that it is checked before the purge."""
    if fields["type"] not in ("worktree", "branch"):
        return fields
    fields = fields | {"ignored_work": None}
    if fields["reason"] == Reason.EMPTY or (fields["reason"] == Reason.MERGED and not fields.get("pr")):
        fields["trunk_proof"] = {"commits": [fields["tip"]]}
    return fields


def _after_move(fields: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    """Rewrites the paths that lay inside a directory that has moved."""

    def moved(path: str) -> str:
        return new + path.removeprefix(old) if f"{path}/".startswith(f"{old}/") else path

    return fields | {
        **{name: moved(fields[name]) for name in _PATH_FIELDS if fields.get(name)},
        "owed_summaries": [owed | {"folder": moved(owed["folder"])} for owed in fields.get("owed_summaries", ())],
        "summary_digests": {moved(path): digest for path, digest in fields.get("summary_digests", {}).items()},
    }
