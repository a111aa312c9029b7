"""An entry as JSON, in this format and in every one that was released.

It goes through the json module, which unlike msgspec's keeps file names that are not UTF-8.
"""

import json
from pathlib import Path
from typing import Any

import msgspec

from cleanupd.model.entry import BaseEntry, Entry

FORMAT = 2

_PATH_FIELDS = ("repo", "target", "lineage_home", "destination", "uncommitted_in")


def encode(entry: BaseEntry) -> str:
    fields = {"format": FORMAT, **msgspec.to_builtins(entry, enc_hook=str)}
    del fields["path"]
    return json.dumps(fields, separators=(",", ":"))


def decode(text: str, path: Path, repo: str | None = None) -> Entry:
    """`repo` is where its repo is now. Raises ValueError for a manifest that is damaged, or from a newer version."""
    fields = json.loads(text)
    if not isinstance(fields, dict) or fields.get("format") not in (1, FORMAT):
        raise ValueError("it is not in this version's format")
    try:
        if fields["format"] == 1:
            fields = _from_format_1(fields)
        if repo and fields["repo"] != repo:
            fields = _in_renamed_repo(fields, repo)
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


def _in_renamed_repo(fields: dict[str, Any], repo: str) -> dict[str, Any]:
    """What lay inside the repo lies inside it still."""
    old = fields["repo"]

    def moved(path: str) -> str:
        return repo + path.removeprefix(old) if f"{path}/".startswith(f"{old}/") else path

    return fields | {
        **{name: moved(fields[name]) for name in _PATH_FIELDS if fields.get(name)},
        "owed_summaries": [owed | {"folder": moved(owed["folder"])} for owed in fields.get("owed_summaries", ())],
        "summary_digests": {moved(path): digest for path, digest in fields.get("summary_digests", {}).items()},
    }
