"""What cleanupd keeps in a repo apart from its trash entries, so that it binds every ledger and outlasts a purge.

Paths are relative, so they survive a renamed repo.
"""

from typing import Literal

from msgspec import Struct

ARCHIVE_BRANCH = "cleanupd/archive-lineage"


class Move(Struct, frozen=True, omit_defaults=True):
    """Of a lineage folder that git tracks. It is remembered for good, as git can put the folder back at any time."""

    checkout: str  # from the git directory
    source: str  # this and the next from the checkout
    destination: str
    state: Literal["moved", "committing", "committed"] = "moved"
    released: bool = False  # a folder at its old place may move again
    summaries: tuple[str, ...] = ()  # the names of those that we wrote
    screened: bool = True  # its summary has no text from ignored files, which version 0.1 did not see to


class Proposal(Struct, frozen=True):
    """The archiving of one folder, as a part of the commit on the archive branch."""

    source: str
    destination: str
    tree: str  # the folder's id, when it was summarised
    summaries: dict[str, str]  # the blob of each, by its name
    duplicate: bool = False  # the destination has all of it already


class ArchiveCommit(Struct, frozen=True):
    parent: str
    proposals: tuple[Proposal, ...]


class Notes(Struct, frozen=True, omit_defaults=True):
    held_branches: tuple[str, ...] = ()
    held_folders: tuple[str, ...] = ()  # from the git directory
    moves: dict[str, Move] = {}  # by destination
    archive_commits: dict[str, ArchiveCommit] = {}  # by id: the latest, and while the branch moves the one before
