"""Picks the few files of a lineage folder that a reader should open first."""

import os
from urllib.parse import quote

from cleanupd.summary.artifacts import DRAFT_KINDS, FINAL_KINDS
from cleanupd.summary.model import KeyArtifact
from cleanupd.summary.readers.folder import FolderReader
from cleanupd.summary.readers.verdicts import VERDICT_KINDS
from cleanupd.text import printable

_MAX_CHOSEN = 7
# The most useful role comes first. Each role takes the latest file of the first group of kinds that has a file.
_KINDS_BY_ROLE = (
    ("what was asked for", [("issue.md",), ("brief.md",)]),
    ("the design", [FINAL_KINDS, ("lld.md",), DRAFT_KINDS]),
    ("the test run", [("green-phase.txt",)]),
    ("the review", [VERDICT_KINDS]),
    ("the pipeline's own lessons", [("lessons-learned.md",)]),
    ("the pipeline's own summary", [("summary.md",)]),
    ("the test plan", [("test-plan.md",)]),
    ("the test report", [("test-report.json",)]),
    ("the record of filing", [("filed.json",)]),
    ("a model response that the pipeline could not use", [("failed-response-full.md",)]),
    ("the end-to-end results", [("e2e-results.txt",)]),
    ("the tests as first written", [("test-scaffold.py",)]),
    ("the test run before any implementation", [("red-phase.txt",)]),
)


def key_artifacts(folder: FolderReader) -> list[KeyArtifact]:
    readable = [artifact for artifact in folder.artifacts if artifact.path not in folder.unreadable]
    chosen = []
    for description, choices in _KINDS_BY_ROLE:
        candidates = ([artifact.path for artifact in readable if artifact.kind in kinds] for kinds in choices)
        if paths := next(filter(None, candidates), None):
            chosen.append(_entry(paths[-1], description + (f", last of {len(paths)}" if len(paths) > 1 else "")))
    return chosen[:_MAX_CHOSEN] or [_entry(file.path, "of a kind that is not summarised") for file in readable[:3]]


def _entry(path: str, description: str) -> KeyArtifact:
    return KeyArtifact(filename=printable(path), description=description, link=quote(os.fsencode(path)))
