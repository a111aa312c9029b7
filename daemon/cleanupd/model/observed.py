"""All that one sweep has observed."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cleanupd.model.entry import Entry
from cleanupd.model.facts import Candidate, Folder
from cleanupd.model.marks import RepoMarks
from cleanupd.model.repo import Repo


@dataclass(frozen=True, slots=True)
class Facts:
    now: float  # deciding uses this moment too, or a grace could end after observing has stopped for it
    repos: Sequence[Repo]
    marks: Mapping[Path, RepoMarks]
    candidates: Sequence[Candidate]
    folders: Sequence[Folder]
    entries: Sequence[Entry]
    being_compacted: Container[Path] = ()
