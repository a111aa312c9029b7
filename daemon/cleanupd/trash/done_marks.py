"""Reads and writes the mark of `cleanupd done`. It is a file in the worktree's admin directory, and needs no lock."""

import json
import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from cleanupd.git.layout import read_small_file
from cleanupd.model.facts import PullRef
from cleanupd.model.questions import RepoName
from cleanupd.paths import DONE_FILE
from cleanupd.system import durable


class DoneMark(Struct, frozen=True):
    work: str  # a digest of the worktree's work. The mark is in force only while that is unchanged.
    pull: tuple[RepoName, int] | None = None  # which stays tied to the worktree even after that

    @property
    def pull_ref(self) -> PullRef | None:
        return PullRef(*self.pull) if self.pull else None


def read_done_mark(admin: Path) -> DoneMark | None:
    """Returns a worktree's mark. One that cannot be read counts as none, which only makes sweeps wait as usual."""
    with suppress(ValueError):
        return msgspec.convert(json.loads(read_small_file(admin / DONE_FILE) or ""), DoneMark)
    return None


def write_done_mark(admin: Path, mark: DoneMark) -> None:
    durable.write_atomically(admin / DONE_FILE, msgspec.json.encode(mark), admin / f"{DONE_FILE}.{os.getpid()}")


def end_done_mark(admin: Path) -> None:
    if (mark := read_done_mark(admin)) and mark.work:
        write_done_mark(admin, DoneMark("", mark.pull))
