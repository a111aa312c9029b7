"""Defines the shapes of Gitea's replies, and converts them to cleanupd's own types."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from cleanupd.forges.history import closed_issues
from cleanupd.forges.replies import CommitId, Failed, Number, Time
from cleanupd.model.questions import Pull


class KnownPull(Struct, frozen=True):
    """Holds what is remembered of a PR between sweeps."""

    pull: Pull
    branch: str
    closes: tuple[int, ...]
    updated: float


class RepoReply(Struct):
    id: int
    full_name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+\Z")]
    default_branch: str
    has_pull_requests: bool = True
    empty: bool = False
    mirror: bool = False

    @property
    def lists_pulls(self) -> bool:
        """Tells whether the repo has a list of PRs. If not, asking for the list gives a 404."""
        return self.has_pull_requests and not (self.empty or self.mirror)


class IssueReply(Struct, kw_only=True):
    number: Number
    state: Literal["open", "closed"]
    closed_at: Time | None = None
    pull_request: Any = None

    def closing_time(self) -> float | None:
        return _timestamp(self.closed_at) if self.state == "closed" else None


class _BranchInfo(Struct):
    label: str  # unlike `ref`, this stays the branch's name after it is deleted
    sha: Annotated[str, Meta(pattern=r"^[0-9a-f]*\Z")]
    repo_id: int


class PullReply(IssueReply, kw_only=True):
    title: str
    body: str | None
    merged: bool
    merged_at: Time | None
    updated_at: Time
    head: _BranchInfo
    base: _BranchInfo

    def to_known_pull(self) -> KnownPull:
        # A PR that claims to be both merged and open is taken as open, which proves nothing.
        state: Literal["open", "merged", "closed"] = "merged" if self.merged and self.state == "closed" else self.state
        head_repo = str(self.head.repo_id) if self.head.repo_id > 0 else None
        merged_at = _timestamp(self.merged_at) if state == "merged" else 0
        pull = Pull(self.number, state, self.head.sha, head_repo, self.base.label, merged_at)
        closes = closed_issues(f"{self.title}\n{self.body}") if state == "open" else ()
        return KnownPull(pull, self.head.label, tuple(closes), self.updated_at.timestamp())


class MergeReply(Struct):
    merge_commit_sha: Annotated[str, Meta(pattern=r"^[0-9a-f]*\Z")] | None


class _Commit(Struct):
    sha: CommitId


class RefReply(Struct):
    ref: str
    object: _Commit


class CommitReply(_Commit):
    parents: list[_Commit] | None


def _timestamp(time: datetime | None) -> float:
    if time is None:
        raise Failed("its reply is malformed (a merge or close has no time).")
    return time.timestamp()
