"""Builds one GraphQL query for GitLab from many lists of merge requests, issues and commits, and reads the reply."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from cleanupd.forges.graphql import PAGE_INFO, Alias, Node, Page, Paged, Query
from cleanupd.forges.replies import CommitId, Failed, Number, Time
from cleanupd.model.questions import Pull, RepoName

_Iid = Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,8}\Z")]
_Name = Annotated[str, Meta(min_length=1)]
_State = Literal["opened", "locked", "merged", "closed"]

_REQUEST = "iid state sourceBranch targetBranch sourceProjectId diffHeadSha mergeCommitSha mergedAt updatedAt"
_FRAGMENTS = {"...Requests": f"fragment Requests on MergeRequestConnection{{nodes{{{_REQUEST}}} {PAGE_INFO}}}"}
_PROJECT = "id issuesEnabled mergeRequestsEnabled repository{rootRef}"
# GitLab's complexity: 1 a field, 2 for `diffHeadSha` and `commits`, and 5 for `mergedAt`.
_REQUEST_COST = 20
_ISSUE_COST = 13
_COMMITS_COST = 12
_PROJECT_COST = 7


class Listing(Enum):
    """Names the lists that a project can be asked for. An iid is the number of a merge request or issue."""

    FROM_BRANCHES = auto()
    OPEN_INTO_BRANCHES = auto()
    MERGING_INTO_BRANCHES = auto()
    NUMBERED = auto()
    ISSUES = auto()
    COMMITS = auto()
    LAST_CHANGED = auto()

    @property
    def max_keys(self) -> int:
        if self is Listing.COMMITS:
            return 1
        return 50 if self in (Listing.NUMBERED, Listing.ISSUES) else 100


class Part(Paged, frozen=True):
    """Holds a request for one list of a project, for some branches or iids, and how far the list has been read."""

    repo: RepoName
    listing: Listing
    keys: tuple[str, ...]

    @property
    def cost(self) -> int:
        """Returns what this part adds to the query's complexity, which GitLab limits.

        A list costs a hundredth more for each place on its page, or a twentieth more if it is asked for by iids.
        """
        own = {Listing.ISSUES: _ISSUE_COST, Listing.COMMITS: _COMMITS_COST}.get(self.listing, _REQUEST_COST)
        factor = 1 + len(self.keys) / 20 if self.listing in (Listing.NUMBERED, Listing.ISSUES) else 2
        return _PROJECT_COST + math.ceil(own * factor)

    def halves(self) -> "Sequence[Part]":
        middle = len(self.keys) // 2
        return [Part(self.repo, self.listing, keys) for keys in (self.keys[:middle], self.keys[middle:]) if keys]


def build_query(parts: Sequence[Part]) -> tuple[dict[str, Any], list[Alias]]:
    query = Query()

    def project(repo: RepoName, fields: str) -> str:
        return f"project(fullPath:{query.variable('ID!', repo.path)}){{{_PROJECT} {fields}}}"

    return query.request([(part.repo, _field(part, query)) for part in parts], project, _FRAGMENTS)


def _field(part: Part, query: Query) -> str:
    after = f" after:{query.variable('String', part.cursor)}" if part.cursor else ""
    if part.listing is Listing.LAST_CHANGED:
        return "mergeRequests(sort:UPDATED_DESC first:1){...Requests}"
    if part.listing is Listing.COMMITS:
        commits = f"commits(first:100{after}){{nodes{{sha}} {PAGE_INFO}}}"
        return f"mergeRequest(iid:{query.variable('String!', part.keys[0])}){{commitCount {commits}}}"
    keys = query.variable("[String!]", part.keys)
    if part.listing is Listing.ISSUES:
        issue = "iid state closedAt updatedAt moved mergeRequestsCount"
        return f"issues(iids:{keys} first:{len(part.keys)}{after}){{nodes{{{issue}}} {PAGE_INFO}}}"
    which = {
        Listing.FROM_BRANCHES: f"sourceBranches:{keys} first:100",
        Listing.OPEN_INTO_BRANCHES: f"targetBranches:{keys} state:opened first:100",
        Listing.MERGING_INTO_BRANCHES: f"targetBranches:{keys} state:locked first:100",
        Listing.NUMBERED: f"iids:{keys} first:{len(part.keys)}",
    }
    return f"mergeRequests({which[part.listing]}{after}){{...Requests}}"


class MergeRequest(Node):
    iid: _Iid
    state: _State
    source_branch: _Name
    target_branch: _Name
    source_project_id: int | None
    diff_head_sha: CommitId | None  # a push after the merge does not move it
    merge_commit_sha: CommitId | None
    merged_at: Time | None  # missing on some imported ones
    updated_at: Time

    def to_pull(self) -> Pull:
        state: Any = "open" if self.state in ("opened", "locked") else self.state
        merged_at = (self.merged_at or self.updated_at).timestamp() if state == "merged" else 0
        fork = None if self.source_project_id is None else str(self.source_project_id)
        return Pull(int(self.iid), state, self.diff_head_sha or "", fork, self.target_branch, merged_at)


class RestMergeRequest(Struct, kw_only=True):
    """Holds a merge request from the REST API, which alone leads from a commit or an issue to its merge requests."""

    iid: Number
    state: _State
    target_project_id: int


class RestProject(Struct):
    path_with_namespace: Annotated[str, Meta(pattern=r"^[\w.-]+(/[\w.-]+)+\Z")]
    merge_requests_access_level: str | None = None


class IssueRow(Node):
    iid: _Iid
    state: Literal["opened", "locked", "closed"]
    closed_at: Time | None
    updated_at: Time
    moved: bool | None
    merge_requests_count: int

    def closing_time(self) -> float | None:
        """Returns when the issue was closed, or None. A moved issue counts as open, since its work is not done."""
        return (self.closed_at or self.updated_at).timestamp() if self.state == "closed" and not self.moved else None


class _Commit(Node):
    sha: CommitId


class _Commits(Node):
    commit_count: int | None
    commits: Page[_Commit]


def read_part(part: Part, field: Any) -> tuple[Any, ...] | Part:
    """Returns a part's rows, or the Part for its next page."""
    page: Page[Any]
    if part.listing is Listing.COMMITS:
        commits = msgspec.convert(field, _Commits)
        page = commits.commits
        expected = commits.commit_count or 0
    else:
        page = msgspec.convert(field, Page[IssueRow] if part.listing is Listing.ISSUES else Page[MergeRequest])
        expected = 0
    if None in page.nodes:
        raise Failed("it hides a part of a list. Check what the token may read.")
    if part.listing is Listing.LAST_CHANGED:  # only its first entry is wanted
        return tuple(page.entries)
    rows = part.add_page(page, page.entries)
    if not isinstance(rows, Part) and len(rows) < expected:
        raise Failed(f"it lists only {len(rows)} of the {expected} commits of a merge request.")
    return rows
