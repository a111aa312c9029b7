"""Reads the files of one lineage folder. A problem with a file becomes a note in the summary, not an exception."""

import json
import os
import re
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from cleanupd.summary.artifacts import SUMMARY_STEM, Artifact, list_artifacts
from cleanupd.summary.readers.stream import Unreadable, cannot_read, check_file, read_chunks, split_lines
from cleanupd.summary.redaction import redact
from cleanupd.text import count, printable

SCRATCH_PREFIX = ".cleanupd-"
MAX_JSON_LENGTH = 1 << 19

_JSON_START = re.compile(r"\s*(?:```(?:json)?\s*)?(?=\{)", re.IGNORECASE)
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[}\]])')

WITHHELD_NOTE = "that git is not to have."  # ends the note on withheld files; stored summaries are known by it


class FolderReader:
    def __init__(self, path: Path, withheld: Collection[str] = ()) -> None:
        """Lists the artifacts, except for `withheld`: relative paths, in which a directory ends with a slash."""
        self.path = path
        self.unreadable: dict[str, str] = {}  # the reason for each path that cannot be read
        self._notes: set[str] = set()
        listed = list_artifacts(path, self._note_unlistable_directory)
        present = [file for file in listed if not _is_written_by_cleanupd(file.path)]
        files = set(withheld)
        directories = tuple(name for name in withheld if name.endswith("/"))
        self.artifacts = [file for file in present if file.path not in files and not file.path.startswith(directories)]
        if left_out := len(present) - len(self.artifacts):
            self._notes.add(f"This summary leaves out {count(left_out, 'file')} {WITHHELD_NOTE}")
        for artifact in self.artifacts:
            try:
                check_file(path / artifact.path)
            except Unreadable as error:
                self._mark_unreadable(artifact, error)

    @property
    def notes(self) -> list[str]:
        return sorted(self._notes)

    def note(self, path: str, remark: str) -> None:
        # The name of a prompt file holds the path that the prompt is about, which may have a login name in it.
        self._notes.add(f"{printable(redact(path))} {remark}.")

    def of_kind(self, *kinds: str) -> list[Artifact]:
        return [artifact for artifact in self.artifacts if artifact.kind in kinds]

    def chunks(self, artifact: Artifact) -> Iterator[str]:
        try:
            yield from read_chunks(self.path / artifact.path, partial(self.note, artifact.path))
        except Unreadable as error:
            self._mark_unreadable(artifact, error)

    def lines(self, artifact: Artifact) -> Iterator[str]:
        return split_lines(self.chunks(artifact))

    def json_text(self, artifact: Artifact) -> str:
        """Returns the text from the opening brace, cut soon after `MAX_JSON_LENGTH`, or "" if no brace comes first."""
        text = ""
        for chunk in self.chunks(artifact):
            text += chunk
            if len(text) > MAX_JSON_LENGTH:
                break
        start = _JSON_START.match(text)
        return text[start.end() :] if start else ""

    def note_misread(self, artifact: Artifact, remark: str) -> None:
        """Notes that a file's content makes no sense, unless the file is already noted as unreadable."""
        if artifact.path not in self.unreadable:
            self.note(artifact.path, remark)

    def _mark_unreadable(self, artifact: Artifact, error: Unreadable) -> None:
        self.unreadable[artifact.path] = str(error)
        self.note(artifact.path, str(error))

    def _note_unlistable_directory(self, error: OSError) -> None:
        self.note(os.path.relpath(error.filename, self.path) + "/", str(cannot_read(error)))


def json_object(text: str) -> dict[str, object] | None:
    """Parses the JSON object that starts `text`, and lowercases its keys. Returns None if parsing fails."""
    try:
        # Models leave trailing commas, raw newlines in strings, and prose or a closing fence after the object.
        text = _STRING_OR_TRAILING_COMMA.sub(r"\1", text)
        fields: dict[str, object] = json.JSONDecoder(strict=False).raw_decode(text)[0]
    except (ValueError, RecursionError):
        return None
    return {key.lower(): value for key, value in fields.items()}


def _is_written_by_cleanupd(path: str) -> bool:
    parts = path.split(os.sep)
    return parts[-1].startswith(SUMMARY_STEM) or any(part.startswith(SCRATCH_PREFIX) for part in parts)
