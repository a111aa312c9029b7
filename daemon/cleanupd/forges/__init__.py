"""Answers a sweep's questions about PRs, issues and merges, from a forge over HTTP or from git's own history.

Read `registry.py` first: it routes each question to `history.py` or to a client such as `github.py`. `kinds.py` lists
what differs between forges. The names in this file are public, for giving `make_cleanup_node` a forge of your own.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from cleanupd.model.questions import (
    Answer,
    CommitsOfPull,
    ForgeQuestion,
    Found,
    Issue,
    IssueNumbered,
    NoSuchRepo,
    Pull,
    PullNumbered,
    PullsAtCommit,
    PullsOfBranch,
    RepoName,
    Unanswered,
)

__all__ = [
    "Answer",
    "CommitsOfPull",
    "Forge",
    "ForgeQuestion",
    "Found",
    "Issue",
    "IssueNumbered",
    "NoSuchRepo",
    "Pull",
    "PullNumbered",
    "PullsAtCommit",
    "PullsOfBranch",
    "RepoName",
    "Unanswered",
]


class Forge(Protocol):
    def ask(self, questions: Sequence[ForgeQuestion[Any]]) -> Mapping[ForgeQuestion[Any], Answer]:
        """Answers the questions in as few requests as possible. A question that is left out counts as unanswered."""
