"""Puts many look-ups into one GraphQL query, and reads each one's part of the reply."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from cleanupd.model.questions import (
    CommitsOfPull,
    ForgeQuestion,
    Issue,
    IssueNumbered,
    MergeCommitOf,
    OpenPullInto,
    Pull,
    PullNumbered,
    PullsAtCommit,
    PullsOfBranch,
    PullsWithCommit,
    RepoName,
)

T = TypeVar("T")
_Time = Annotated[datetime, Meta(tz=True)]
_Commit = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]
_Number = Annotated[int, Meta(gt=0, lt=2**31)]

_PAGE = "pageInfo{hasNextPage endCursor}"
_PULL = "number state mergedAt headRefOid baseRefName headRepository{nameWithOwner}"
_FRAGMENTS = {
    "...Pulls": f"fragment Pulls on PullRequestConnection{{nodes{{...Pull}} {_PAGE}}}",
    "...Pull": f"fragment Pull on PullRequest{{{_PULL}}}",
}


@dataclass(frozen=True, slots=True)
class Lookup:
    """A question, and how far its list has been read."""

    question: ForgeQuestion[Any]
    cursor: str | None = None
    so_far: tuple[Any, ...] = ()
    pages: int = 0
    repeats: int = 0  # of this page


def build_query(lookups: Sequence[Lookup]) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    """The request, and the repo alias and field alias of each look-up. Names travel only as variables."""
    declarations: list[str] = []
    variables: dict[str, object] = {}

    def variable(kind: str, value: object) -> str:
        name = f"v{len(variables)}"
        declarations.append(f"${name}:{kind}")
        variables[name] = value
        return f"${name}"

    fields: dict[RepoName, list[str]] = {lookup.question.repo: [] for lookup in lookups}
    repo_alias = {repo: f"r{index}" for index, repo in enumerate(fields)}
    for index, lookup in enumerate(lookups):
        page = f"first:100 after:{variable('String', lookup.cursor)}" if lookup.cursor else "first:100"
        match lookup.question:
            case PullsOfBranch(branch=branch):
                field = f"pullRequests(headRefName:{variable('String', branch)} {page}){{...Pulls}}"
            case PullsAtCommit(commit=commit):
                pulls = f"list:associatedPullRequests({page}){{...Pulls}}"
                field = f"object(oid:{variable('GitObjectID', commit)}){{...on Commit{{{pulls}}}}}"
            case PullNumbered(number=number):
                field = f"pullRequest(number:{number:d}){{...Pull}}"
            case CommitsOfPull(number=number):
                commits = f"list:commits({page}){{totalCount nodes{{commit{{oid}}}} {_PAGE}}}"
                field = f"pullRequest(number:{number:d}){{{commits}}}"
            case OpenPullInto(branch=branch):
                base = variable("String", branch)
                field = f"pullRequests(baseRefName:{base} states:OPEN first:1){{nodes{{number state}}}}"
            case MergeCommitOf(number=number):
                field = f"pullRequest(number:{number:d}){{mergeCommit{{oid}}}}"
            case question:
                assert isinstance(question, IssueNumbered)
                closers = f"list:closedByPullRequestsReferences({page}){{nodes{{number state}} {_PAGE}}}"
                issue = f"...on Issue{{state closedAt {closers}}}"
                field = f"issueOrPullRequest(number:{question.number:d}){{__typename {issue}}}"
        fields[lookup.question.repo].append(f"q{index}:{field}")
    body = " ".join(
        f"{repo_alias[repo]}:repository(owner:{variable('String!', repo.owner)} name:{variable('String!', repo.name)})"
        f"{{nameWithOwner defaultBranchRef{{name}} {' '.join(parts)}}}"
        for repo, parts in fields.items()
    )
    fragments = " ".join(text for use, text in _FRAGMENTS.items() if use in body)
    request = {"query": f"query({' '.join(declarations)}){{{body}}} {fragments}", "variables": variables}
    return request, [(repo_alias[lookup.question.repo], f"q{index}") for index, lookup in enumerate(lookups)]


class _Reply(Struct, rename="camel"):
    pass


class _PageInfo(_Reply):
    has_next_page: bool
    end_cursor: str | None


class _List(_Reply, Generic[T]):
    nodes: list[T]
    page_info: _PageInfo
    total_count: int = 0


class _Named(_Reply):
    name_with_owner: str


class _Closer(_Reply):
    number: _Number
    state: Literal["OPEN", "MERGED", "CLOSED"]


class _Pull(_Closer):
    merged_at: _Time | None
    head_ref_oid: _Commit
    base_ref_name: Annotated[str, Meta(min_length=1)]
    head_repository: _Named | None

    def fact(self) -> Pull:
        if self.state == "MERGED" and self.merged_at is None:
            raise ValueError("a merged PR has no merge time")
        state: Any = self.state.lower()
        head_repo = self.head_repository.name_with_owner.lower() if self.head_repository else None
        merged_at = self.merged_at.timestamp() if self.merged_at else 0
        return Pull(self.number, state, self.head_ref_oid, head_repo, self.base_ref_name, merged_at)


class _Issue(_Reply):
    state: Literal["OPEN", "CLOSED"]
    closed_at: _Time | None
    list: _List[_Closer]


def read_field(lookup: Lookup, field: Any) -> Any:
    """The answer's value, or the Lookup of its next page. Raises if the field is malformed."""
    question = lookup.question
    if isinstance(question, PullNumbered):
        return () if field is None else (msgspec.convert(field, _Pull).fact(),)
    if isinstance(question, IssueNumbered):
        if field is None or field["__typename"] == "PullRequest":
            return None
        issue = msgspec.convert(field, _Issue)
        closers = _turn_page(lookup, issue.list, [pull.number for pull in issue.list.nodes if pull.state == "OPEN"])
        if issue.state == "CLOSED" and issue.closed_at is None:
            raise ValueError("a closed issue has no closing time")
        closed_at = issue.closed_at.timestamp() if issue.closed_at and issue.state == "CLOSED" else None
        return closers if isinstance(closers, Lookup) else Issue(closed_at, closers)
    if isinstance(question, CommitsOfPull):
        listed = msgspec.convert(field["list"], _List[dict[str, dict[str, _Commit]]])
        commits = _turn_page(lookup, listed, [node["commit"]["oid"] for node in listed.nodes])
        if not isinstance(commits, Lookup) and len(commits) < listed.total_count:
            raise ValueError(f"it lists only {len(commits)} of the {listed.total_count} commits of a PR")
        return commits
    if isinstance(question, OpenPullInto):
        return next((pull.number for pull in msgspec.convert(field["nodes"], list[_Closer])), None)
    if isinstance(question, MergeCommitOf):
        return field["mergeCommit"] and msgspec.convert(field["mergeCommit"]["oid"], _Commit)
    if isinstance(question, PullsAtCommit):
        if field is None:
            return ()
        pulls = msgspec.convert(field["list"], _List[_Pull])
        wanted = (
            it for it in pulls.nodes if it.head_ref_oid == question.commit or isinstance(question, PullsWithCommit)
        )
        return _turn_page(lookup, pulls, [pull.fact() for pull in wanted])
    pulls = msgspec.convert(field, _List[_Pull])
    return _turn_page(lookup, pulls, [pull.fact() for pull in pulls.nodes])


def _turn_page(lookup: Lookup, page: _List[Any], values: list[T]) -> Lookup | tuple[T, ...]:
    so_far = (*lookup.so_far, *values)
    if not page.page_info.has_next_page:
        return so_far
    if page.page_info.end_cursor in (None, "", lookup.cursor) or lookup.pages >= 50:
        raise ValueError("a list could not be read to its end")
    return Lookup(lookup.question, page.page_info.end_cursor, so_far, lookup.pages + 1)
