"""Defines the questions that a proof can put to a forge, and the answers to all questions."""

from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class RepoName:
    """Names a repo on a forge. The parts are in lower case, because forges ignore case."""

    host: str
    owner: str  # with any subgroups
    name: str

    @property
    def path(self) -> str:
        return f"{self.owner}/{self.name}"

    def __str__(self) -> str:
        return f"{self.host}/{self.path}"


@dataclass(frozen=True, slots=True)
class Pull:
    """Describes a pull request, or a merge request on GitLab."""

    number: int
    state: Literal["open", "merged", "closed"]
    head: str  # for a merged PR, the commit that was merged
    head_repo: str | None  # comparable with `Found.repo_id`; None for a deleted fork
    base: str  # the branch that it targets
    merged_at: float = 0


@dataclass(frozen=True, slots=True)
class Issue:
    closed_at: float | None
    open_closers: tuple[int, ...] = ()  # open PRs that are set to close it


class Question(Generic[T]):
    """Is the base of all questions. `T` is the type of the answer's value."""

    __slots__ = ()


@dataclass(frozen=True)
class ForgeQuestion(Question[T]):
    repo: RepoName


@dataclass(frozen=True)
class PullsOfBranch(ForgeQuestion[tuple[Pull, ...]]):
    """Asks for every PR whose head branch has this name, including PRs from forks."""

    branch: str


@dataclass(frozen=True)
class PullsAtCommit(ForgeQuestion[tuple[Pull, ...]]):
    """Asks for the PRs whose head is exactly this commit."""

    commit: str


@dataclass(frozen=True)
class PullNumbered(ForgeQuestion[tuple[Pull, ...]]):
    """Asks for one PR. The answer is empty if there is no such PR."""

    number: int


@dataclass(frozen=True)
class CommitsOfPull(ForgeQuestion[tuple[str, ...]]):
    """Asks for the commits of a PR that was merged at `head`."""

    number: int
    head: str


@dataclass(frozen=True)
class IssueNumbered(ForgeQuestion[Issue | None]):
    """Asks for one issue. The answer is None if there is no such issue, or the number is a PR's."""

    number: int


@dataclass(frozen=True)
class OpenPullInto(ForgeQuestion[int | None]):
    """Asks for the number of an open PR that targets this branch."""

    branch: str


@dataclass(frozen=True)
class PullsWithCommit(PullsAtCommit):
    """Asks for the PRs that the forge knows to contain this commit, at their head or further down.

    A PR can be opened without a branch, as Gitea's AGit does. An open one counts too if its head is in `former_tips`.
    """

    former_tips: tuple[str, ...] = ()


@dataclass(frozen=True)
class MergeCommitOf(ForgeQuestion[str | None]):
    """Asks for the commit that the base branch was at just after this PR was merged, if the forge knows it."""

    number: int
    head: str


@dataclass(frozen=True)
class Found(Generic[T]):
    """Holds an answer, with what the forge said about the repo on the way."""

    value: T
    repo_id: str = ""  # tells a PR from this repo from one from a fork; see `Pull.head_repo`
    default_branch: str | None = None


@dataclass(frozen=True, slots=True)
class Unanswered:
    """Says that the forge or git gave no answer that can be trusted."""

    why: str


@dataclass(frozen=True, slots=True)
class NoSuchRepo:
    """Says that the forge knows no such repo, or hides it from this token."""


Answer = Found[Any] | Unanswered | NoSuchRepo
