"""Finds the handler for a trash entry. A new kind of entry is one more row here."""

from typing import Any, TypeVar

from cleanupd.actions.kinds.archive import ArchiveHandler
from cleanupd.actions.kinds.base import Handler
from cleanupd.actions.kinds.branch import BranchHandler
from cleanupd.actions.kinds.proposal import ProposalHandler
from cleanupd.actions.kinds.trim import TrimHandler
from cleanupd.actions.kinds.vanished import VanishedHandler
from cleanupd.actions.kinds.worktree import WorktreeHandler
from cleanupd.git.run import Git
from cleanupd.model.entry import (
    ArchiveEntry,
    BaseEntry,
    BranchEntry,
    Entry,
    ExternalEntry,
    ProposalEntry,
    TrimEntry,
    VanishedEntry,
    WorktreeEntry,
)

E = TypeVar("E", bound=Entry)

_HANDLERS: dict[type[BaseEntry], Handler[Any]] = {
    WorktreeEntry: WorktreeHandler(),
    VanishedEntry: VanishedHandler(),
    BranchEntry: BranchHandler(),
    ArchiveEntry: ArchiveHandler(),
    ProposalEntry: ProposalHandler(),
    TrimEntry: TrimHandler(),
    ExternalEntry: TrimHandler(),
}


def handler_for(entry: E) -> Handler[E]:
    return _HANDLERS[type(entry)]


def check_is_intact(git: Git, entry: Entry) -> None:
    handler_for(entry).check_is_intact(git, entry)
