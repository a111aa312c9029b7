"""Builds one GraphQL query for GitHub from many look-ups, and reads each look-up's part of the reply."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from cleanupd.forges.graphql import PAGE_INFO, Alias, Node, Page, Paged, Query
from cleanupd.forges.replies import CommitId, Failed, Number, Time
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

CLOSERS_FIELD = "closedByPullRequestsReferences"  # Enterprise Server has it from 3.16

_PULL = "number state mergedAt updatedAt headRefOid baseRefName headRepository{nameWithOwner}"
_FRAGMENTS = {
    "...Pulls": f"fragment Pulls on PullRequestConnection{{nodes{{...Pull}} {PAGE_INFO}}}",
    "...Pull": f"fragment Pull on PullRequest{{{_PULL}}}",
}
_MENTION = "...on CrossReferencedEvent{willCloseTarget source{...on PullRequest{number state}}}"
_HIDDEN_PULL_MESSAGE = "it hides a PR that may be open. Check what the token may read."


class Lookup(Paged, frozen=True):
    """Holds a question, and how far the list that answers it has been read."""

    question: ForgeQuestion[Any]
    since: float | None = None  # the branch's PRs that last changed before this time are already known
    only_open: bool = False
    repeats: int = 0  # how often this page was asked for again


class PullListing(Struct, frozen=True):
    """Holds the PRs of a branch. A long listing is stored as a memo."""

    pulls: tuple[Pull, ...]
    newest: float  # when any of the PRs last changed
    is_whole: bool  # the list came in a single page, with no entry hidden


def build_query(lookups: Sequence[Lookup], is_old_server: bool) -> tuple[dict[str, Any], list[Alias]]:
    query = Query()

    def repository(repo: RepoName, fields: str) -> str:
        name = f"owner:{query.variable('String!', repo.owner)} name:{query.variable('String!', repo.name)}"
        return f"repository({name}){{nameWithOwner defaultBranchRef{{name}} {fields}}}"

    fields = [(lookup.question.repo, _field(lookup, query, is_old_server)) for lookup in lookups]
    return query.request(fields, repository, _FRAGMENTS)


def _field(lookup: Lookup, query: Query, is_old_server: bool) -> str:
    page = f"first:100 after:{query.variable('String', lookup.cursor)}" if lookup.cursor else "first:100"
    match lookup.question:
        case PullsOfBranch(branch=branch):
            which = "states:OPEN" if lookup.only_open else "orderBy:{field:UPDATED_AT direction:DESC}"
            return f"pullRequests(headRefName:{query.variable('String', branch)} {which} {page}){{...Pulls}}"
        case PullsAtCommit(commit=commit):
            pulls = f"list:associatedPullRequests({page}){{...Pulls}}"
            return f"object(oid:{query.variable('GitObjectID', commit)}){{...on Commit{{{pulls}}}}}"
        case PullNumbered(number=number):
            return f"pullRequest(number:{number:d}){{...Pull}}"
        case CommitsOfPull(number=number):
            commits = f"list:commits({page}){{totalCount nodes{{commit{{oid}}}} {PAGE_INFO}}}"
            return f"pullRequest(number:{number:d}){{{commits}}}"
        case OpenPullInto(branch=branch):
            base = query.variable("String", branch)
            return f"pullRequests(baseRefName:{base} states:OPEN first:1){{nodes{{number state}}}}"
        case MergeCommitOf(number=number):
            return f"pullRequest(number:{number:d}){{mergeCommit{{oid}}}}"
    assert isinstance(lookup.question, IssueNumbered)
    if is_old_server:
        closers = f"mentions:timelineItems(itemTypes:CROSS_REFERENCED_EVENT {page}){{nodes{{{_MENTION}}} {PAGE_INFO}}}"
    else:
        closers = f"list:{CLOSERS_FIELD}({page}){{nodes{{number state}} {PAGE_INFO}}}"
    issue = f"...on Issue{{state closedAt {closers}}}"
    return f"issueOrPullRequest(number:{lookup.question.number:d}){{__typename {issue}}}"


class _Named(Node):
    name_with_owner: str


class _Closer(Node):
    number: Number
    state: Literal["OPEN", "MERGED", "CLOSED"]


class _Pull(_Closer):
    merged_at: Time | None
    updated_at: Time
    head_ref_oid: CommitId
    base_ref_name: Annotated[str, Meta(min_length=1)]
    head_repository: _Named | None

    def to_pull(self) -> Pull:
        if self.state == "MERGED" and self.merged_at is None:
            raise ValueError("a merged PR has no merge time")
        state: Any = self.state.lower()
        head_repo = self.head_repository.name_with_owner.lower() if self.head_repository else None
        merged_at = self.merged_at.timestamp() if self.merged_at else 0
        return Pull(self.number, state, self.head_ref_oid, head_repo, self.base_ref_name, merged_at)


class _Mention(Node):
    will_close_target: bool
    source: dict[str, Any]  # empty for an issue


class _Issue(Node):
    state: Literal["OPEN", "CLOSED"]
    closed_at: Time | None


def read_field(lookup: Lookup, field: Any) -> Any:
    """Returns the answer's value, or the Lookup for the next page. Raises if the field is malformed."""
    match lookup.question:
        case PullNumbered():
            return () if field is None else (msgspec.convert(field, _Pull).to_pull(),)
        case IssueNumbered():
            return None if field is None or field["__typename"] == "PullRequest" else _issue(lookup, field)
        case CommitsOfPull():
            return _commits(lookup, field)
        case OpenPullInto():
            if None in field["nodes"]:
                raise Failed(_HIDDEN_PULL_MESSAGE)
            return next((pull.number for pull in msgspec.convert(field["nodes"], list[_Closer])), None)
        case MergeCommitOf():
            return field["mergeCommit"] and msgspec.convert(field["mergeCommit"]["oid"], CommitId)
        case PullsAtCommit(commit=commit):
            return () if field is None else _pulls_at_commit(lookup, commit, field)
    return _pulls_of_branch(lookup, field)


def _issue(lookup: Lookup, field: dict[str, Any]) -> Issue | Lookup:
    issue = msgspec.convert(field, _Issue)
    if "mentions" in field:
        page: Page[Any] = msgspec.convert(field["mentions"], Page[_Mention])
        pulls = [msgspec.convert(it.source, _Closer) for it in page.entries if it.will_close_target and it.source]
    else:
        page = msgspec.convert(field["list"], Page[_Closer])
        pulls = page.entries
    if None in page.nodes:
        raise Failed(_HIDDEN_PULL_MESSAGE)
    if issue.state == "CLOSED" and issue.closed_at is None:
        raise ValueError("a closed issue has no closing time")
    closers = lookup.add_page(page, [pull.number for pull in pulls if pull.state == "OPEN"])
    closed_at = issue.closed_at.timestamp() if issue.closed_at and issue.state == "CLOSED" else None
    return closers if isinstance(closers, Lookup) else Issue(closed_at, closers)


def _commits(lookup: Lookup, field: dict[str, Any]) -> tuple[str, ...] | Lookup:
    page = msgspec.convert(field["list"], Page[dict[str, dict[str, CommitId]]])
    commits = lookup.add_page(page, [node["commit"]["oid"] for node in page.entries])
    if not isinstance(commits, Lookup) and len(commits) < page.total_count:
        raise Failed(f"it lists only {len(commits)} of the {page.total_count} commits of a PR.")
    return commits


def _pulls_at_commit(lookup: Lookup, commit: str, field: dict[str, Any]) -> tuple[Pull, ...] | Lookup:
    page = msgspec.convert(field["list"], Page[_Pull])
    if None in page.nodes:
        raise Failed(_HIDDEN_PULL_MESSAGE)
    wanted = (it for it in page.entries if it.head_ref_oid == commit or isinstance(lookup.question, PullsWithCommit))
    return lookup.add_page(page, [pull.to_pull() for pull in wanted])


def _pulls_of_branch(lookup: Lookup, field: dict[str, Any]) -> PullListing | Lookup:
    page = msgspec.convert(field, Page[_Pull])
    if lookup.only_open and None in page.nodes:
        raise Failed(_HIDDEN_PULL_MESSAGE)
    is_known = lookup.since is not None and any(it.updated_at.timestamp() <= lookup.since for it in page.entries)
    read = (*lookup.so_far, *page.entries) if is_known else lookup.add_page(page, page.entries)
    if isinstance(read, Lookup):
        return read
    is_whole = not (lookup.pages or page.page_info.has_next_page or None in page.nodes)
    newest = max((pull.updated_at.timestamp() for pull in read), default=0)
    return PullListing(tuple(pull.to_pull() for pull in read), newest, is_whole)
