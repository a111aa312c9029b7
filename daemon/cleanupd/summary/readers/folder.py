"""One lineage folder, open for reading. Whatever is wrong with a file becomes a note."""

import json
import os
import re
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from cleanupd.summary.artifacts import SUMMARY_STEM, Artifact, list_artifacts
from cleanupd.summary.phrases import file_name
from cleanupd.summary.readers.stream import Unreadable, cannot_read, check_file, read_chunks, split_lines
from cleanupd.text import count

SCRATCH_PREFIX = ".cleanupd-"
LARGEST_JSON = 1 << 19

_JSON_START = re.compile(r"\s*(?:```(?:json)?\s*)?(?=\{)", re.IGNORECASE)
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[}\]])')


class FolderReader:
    def __init__(self, path: Path, withheld: Collection[str] = ()) -> None:
        """`withheld` are files, and directories with a slash, that count as not there."""
        self.path = path
        self.faults: dict[str, str] = {}
        self._notes: set[str] = set()
        present = [found for found in list_artifacts(path, self._note_unlisted) if not _is_ours(found.path)]
        files = set(withheld)
        directories = tuple(name for name in withheld if name.endswith("/"))
        self.artifacts = [it for it in present if it.path not in files and not it.path.startswith(directories)]
        if left_out := len(present) - len(self.artifacts):
            self._notes.add(f"This summary leaves out {count(left_out, 'file')} that git is not to have.")
        for artifact in self.artifacts:
            try:
                check_file(path / artifact.path)
            except Unreadable as fault:
                self._give_up(artifact, fault)

    @property
    def notes(self) -> list[str]:
        return sorted(self._notes)

    def note(self, path: str, remark: str) -> None:
        self._notes.add(f"{file_name(path)} {remark}.")

    def of_kind(self, *kinds: str) -> list[Artifact]:
        return [artifact for artifact in self.artifacts if artifact.kind in kinds]

    def chunks(self, artifact: Artifact) -> Iterator[str]:
        try:
            yield from read_chunks(self.path / artifact.path, partial(self.note, artifact.path))
        except Unreadable as fault:
            self._give_up(artifact, fault)

    def lines(self, artifact: Artifact) -> Iterator[str]:
        return split_lines(self.chunks(artifact))

    def json_text(self, artifact: Artifact) -> str:
        """The file from its opening brace, cut soon after `LARGEST_JSON`. Empty if it opens with anything else."""
        text = ""
        for chunk in self.chunks(artifact):
            text += chunk
            if len(text) > LARGEST_JSON:
                break
        start = _JSON_START.match(text)
        return text[start.end() :] if start else ""

    def note_misread(self, artifact: Artifact, remark: str) -> None:
        """A file that could not be read at all has its note already."""
        if artifact.path not in self.faults:
            self.note(artifact.path, remark)

    def _give_up(self, artifact: Artifact, fault: Unreadable) -> None:
        self.faults[artifact.path] = str(fault)
        self.note(artifact.path, str(fault))

    def _note_unlisted(self, error: OSError) -> None:
        self.note(os.path.relpath(error.filename, self.path) + "/", str(cannot_read(error)))


def json_object(text: str) -> dict[str, object] | None:
    try:
        # Models leave trailing commas, raw newlines in strings, and prose or a closing fence after the object.
        text = _STRING_OR_TRAILING_COMMA.sub(r"\1", text)
        fields: dict[str, object] = json.JSONDecoder(strict=False).raw_decode(text)[0]
    except (ValueError, RecursionError):
        return None
    return {key.lower(): value for key, value in fields.items()}


def _is_ours(path: str) -> bool:
    parts = path.split(os.sep)
    return parts[-1].startswith(SUMMARY_STEM) or any(part.startswith(SCRATCH_PREFIX) for part in parts)
