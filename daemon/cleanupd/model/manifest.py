"""Turns a trash entry into its stored JSON, the manifest, and back. It reads the formats of all earlier releases."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from cleanupd.model.entry import BaseEntry, Entry
from cleanupd.model.report import Reason

MANIFEST_FORMAT = 3

_PATH_FIELDS = ("repo", "target", "lineage_home", "destination", "uncommitted_in", "restore_to", "owner")


def encode_manifest(entry: BaseEntry) -> str:
    fields = {"format": MANIFEST_FORMAT, **msgspec.to_builtins(entry, enc_hook=str)}
    del fields["path"]
    return json.dumps(fields, separators=(",", ":"))


def decode_manifest(
    text: str, path: Path, find_move: Callable[[str], tuple[str, str] | None] = lambda repo: None
) -> Entry:
    """Parses a manifest, and raises ValueError if it is damaged or from a newer version.

    `find_move` takes the repo's recorded path. If the repo has moved, it returns the old and new path of what moved.
    """
    fields = json.loads(text)
    if not isinstance(fields, dict) or fields.get("format") not in (1, 2, MANIFEST_FORMAT):
        raise ValueError("it is not in this version's format")
    try:
        if fields["format"] == 1:
            fields = _from_format_1(fields)
        if fields["format"] <= 2:
            fields = _from_format_2(fields)
        if move := find_move(fields["repo"]):
            fields = _with_moved_paths(fields, *move)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"a part of it is missing or malformed ({error})") from None
    entry: Entry = msgspec.convert(fields | {"path": path}, Entry)
    return entry


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Upgrades format 1, which had one shape for every kind of entry, with null for what did not apply."""
    if fields["kind"] == "lineage":
        return fields | {"type": "archive", "screened": False}
    fields = fields | {"keep_commit": True}
    if fields["kind"] == "branch":
        return fields | {"type": "branch"}
    return fields | {**fields["worktree"], "type": "worktree", "was_missing": fields["mode"] is None}


def _from_format_2(fields: dict[str, Any]) -> dict[str, Any]:
    """Upgrades format 2, which had neither ignored work nor trunk proofs, so that the purge checks both."""
    if fields["type"] not in ("worktree", "branch"):
        return fields
    fields = fields | {"ignored_work": None}
    if fields["reason"] == Reason.EMPTY or (fields["reason"] == Reason.MERGED and not fields.get("pr")):
        fields["trunk_proof"] = {"commits": [fields["tip"]]}
    return fields


def _with_moved_paths(fields: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    """Rewrites the paths that lay inside a directory that has moved."""

    def moved(path: str) -> str:
        return new + path.removeprefix(old) if f"{path}/".startswith(f"{old}/") else path

    return fields | {
        **{name: moved(fields[name]) for name in _PATH_FIELDS if fields.get(name)},
        "owed_summaries": [owed | {"folder": moved(owed["folder"])} for owed in fields.get("owed_summaries", ())],
        "summary_digests": {moved(path): digest for path, digest in fields.get("summary_digests", {}).items()},
    }
