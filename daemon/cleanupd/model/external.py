"""Defines external output: what a tool keeps outside a worktree, for that one path."""

from pathlib import Path

from msgspec import Struct

from cleanupd.model.facts import Dependent, ProcessScan, TreeScan
from cleanupd.model.repo import Repo


class OutputContents(Struct, frozen=True):
    """Holds what decides whether one directory of external output may be deleted."""

    parts: tuple[str, ...] = ()  # what its tool made, relative to the directory's parent
    in_parts: bool = False  # a person has put something in it, which stays
    processes: ProcessScan = ProcessScan()
    dependents: tuple[Dependent, ...] = ()
    tree_scan: TreeScan = TreeScan()  # its paths are relative to the directory's parent too
    error: str = ""


class ExternalOutput(Struct, frozen=True):
    path: Path
    tool: str
    owner: Path  # the checkout that it was built for; or the path that its tool recorded, if none is known there
    repo: Repo | None  # the owner's, if that is known
    owner_exists: bool
    is_live: bool = False  # the owner is one of the repo's checkouts now
    doubt: str | None = None  # why it is only reported
    contents: OutputContents | None = None  # None until it is inspected

    @property
    def is_abandoned(self) -> bool:
        """Tells whether its worktree is provably gone."""
        return not (self.is_live or self.doubt)
