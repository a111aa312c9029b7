"""The few files that the next reader should open."""

import os
from urllib.parse import quote

from cleanupd.summary.model import KeyArtifact
from cleanupd.summary.readers.folder import FolderReader
from cleanupd.summary.readers.verdicts import VERDICT_KINDS
from cleanupd.text import printable

_MOST = 7
# In order of worth. Of each entry the latest file is taken, from the first kind that has any.
_WANTED = (
    ("what was asked for", [("issue.md",), ("brief.md",)]),
    ("the design", [("final.md", "final-spec.md"), ("lld.md",), ("draft.md", "spec-draft.md")]),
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
    sound = [artifact for artifact in folder.artifacts if artifact.path not in folder.faults]
    chosen = []
    for description, choices in _WANTED:
        candidates = ([artifact.path for artifact in sound if artifact.kind in kinds] for kinds in choices)
        if paths := next(filter(None, candidates), None):
            chosen.append(_entry(paths[-1], description + (f", last of {len(paths)}" if len(paths) > 1 else "")))
    return chosen[:_MOST] or [_entry(artifact.path, "of a kind that is not summarised") for artifact in sound[:3]]


def _entry(path: str, description: str) -> KeyArtifact:
    return KeyArtifact(filename=printable(path), description=description, link=quote(os.fsencode(path)))
