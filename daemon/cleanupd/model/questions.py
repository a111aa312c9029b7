"""The questions that deciding can put to a forge or to git's history, and the answers that can come back."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class RepoName:
    """A repo on a forge, in lower case: forges ignore case."""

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
    number: int
    state: Literal["open", "merged", "closed"]
    head: str  # for a merged PR, the commit that was merged
    head_repo: str | None  # comparable with `Found.repo_id`; None for a deleted fork
    base: str
    merged_at: float = 0


@dataclass(frozen=True, slots=True)
class Issue:
    closed_at: float | None
    open_closers: tuple[int, ...] = ()  # open PRs that are set to close it


@dataclass(frozen=True, slots=True)
class Landing:
    trunk: str
    at: float
    by_ancestry: bool


class Question(Generic[T]):
    """`T` is the value of its answer."""


@dataclass(frozen=True)
class ForgeQuestion(Question[T]):
    repo: RepoName


@dataclass(frozen=True)
class PullsOfBranch(ForgeQuestion[tuple[Pull, ...]]):
    """Every PR whose head branch has this name, also those from forks."""

    branch: str


@dataclass(frozen=True)
class PullsAtCommit(ForgeQuestion[tuple[Pull, ...]]):
    """The PRs whose head is exactly this commit."""

    commit: str


@dataclass(frozen=True)
class PullNumbered(ForgeQuestion[tuple[Pull, ...]]):
    """That PR, or nothing."""

    number: int


@dataclass(frozen=True)
class CommitsOfPull(ForgeQuestion[tuple[str, ...]]):
    """The own commits of a PR that was merged at `head`."""

    number: int
    head: str


@dataclass(frozen=True)
class IssueNumbered(ForgeQuestion[Issue | None]):
    """None if there is no such issue, or the number is a PR's."""

    number: int


@dataclass(frozen=True)
class OpenPullInto(ForgeQuestion[int | None]):
    """The number of an open PR that targets this branch."""

    branch: str


@dataclass(frozen=True)
class PullsWithCommit(PullsAtCommit):
    """Those PRs, any that the forge knows to have it further down, and open ones with no branch at a former tip."""

    former_tips: tuple[str, ...] = ()


@dataclass(frozen=True)
class MergeCommitOf(ForgeQuestion[str | None]):
    """The commit at which merging a PR at `head` left its base, if the forge knows it."""

    number: int
    head: str


@dataclass(frozen=True)
class HistoryQuestion(Question[T]):
    git_dir: Path


@dataclass(frozen=True)
class HasCommitsBeyond(HistoryQuestion[bool]):
    tip: str
    known: tuple[str, ...]


@dataclass(frozen=True)
class RemoteBranchesWith(HistoryQuestion[tuple[str, ...]]):
    """The remote-tracking branches that hold this commit, those with the oldest tips first.

    If a trunk has it, so does every branch that was cut since. Then only those count that are at it.
    """

    commit: str
    trunks: tuple[str, ...]
    state: str  # of those branches, so that the answer can be remembered


@dataclass(frozen=True)
class WhereLanded(HistoryQuestion[Landing | None]):
    tip: str
    trunks: tuple[tuple[str, str], ...]  # name and commit


@dataclass(frozen=True)
class ChangesInTrunk(HistoryQuestion[bool]):
    """Whether a trunk has had all that a PR's own commits changed up to `tip`, at some time since `since`.

    With no `own` commits given, they are those that no trunk has.
    """

    tip: str
    own: tuple[str, ...]
    trunks: tuple[tuple[str, str], ...]
    since: float


@dataclass(frozen=True)
class IssuesClosedBy(HistoryQuestion[Mapping[int, float]]):
    """When each issue was closed by a keyword in one of these commits or their ancestors."""

    commits: tuple[str, ...]


@dataclass(frozen=True)
class Found(Generic[T]):
    value: T
    repo_id: str = ""
    default_branch: str | None = None


@dataclass(frozen=True, slots=True)
class Unanswered:
    """No trustworthy answer."""

    why: str


@dataclass(frozen=True, slots=True)
class NoSuchRepo:
    """The forge knows no such repo, or hides it from this token."""


Answer = Found[Any] | Unanswered | NoSuchRepo
