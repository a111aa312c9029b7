"""Defines the questions that a proof can put to git's history."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from cleanupd.model.questions import Question

T = TypeVar("T")


class Landing(Struct, frozen=True):
    """Says which trunk took in a branch's work, and when."""

    trunk: str
    at: float
    by_ancestry: bool  # the trunk has the commit itself, and not just its changes from a squash or rebase


class HistoryQuestion(Struct, Question[T], frozen=True):
    git_dir: Path


class HasCommitsBeyond(HistoryQuestion[bool], frozen=True):
    """Asks whether `tip` reaches a commit that none of `known` reaches."""

    tip: str
    known: tuple[str, ...]


class RemoteBranchesWith(HistoryQuestion[tuple[str, ...]], frozen=True):
    """Asks for the remote-tracking branches that contain this commit, those with the oldest tips first.

    A trunk's commit is in every branch that was started since, so for such a commit only branches exactly at it count.
    """

    commit: str
    trunks: tuple[str, ...]
    state: str  # `Repo.remote_state`, which tells whether a remembered answer still holds


class WhereLanded(HistoryQuestion[Landing | None], frozen=True):
    """Asks which trunk `tip` was merged, squashed or rebased into."""

    tip: str
    trunks: tuple[tuple[str, str], ...]  # name and commit


class ChangesInTrunk(HistoryQuestion[bool], frozen=True):
    """Asks whether, at some time after `since`, a trunk had all the changes of the commits `own` up to `tip`.

    If `own` is empty, it stands for the commits of `tip` that no trunk has.
    """

    tip: str
    own: tuple[str, ...]
    trunks: tuple[tuple[str, str], ...]
    since: float


class IssuesClosedBy(HistoryQuestion[Mapping[int, float]], frozen=True):
    """Asks when each issue was closed by a keyword in one of these commits or their ancestors."""

    commits: tuple[str, ...]
