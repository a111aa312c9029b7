"""Who answers questions: a forge over HTTP, or git's own history.

These names are public, for giving `make_cleanup_node` a forge of your own.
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
        """Answers in as few requests as it can. A question that is left out counts as unanswered."""
