"""Builds one GraphQL query for GitHub from many look-ups, and reads each look-up's part of the reply."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, structs

from cleanupd.forges.graphql import PAGE_INFO, Node, Page, Variables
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

T = TypeVar("T")
CLOSERS_FIELD = "closedByPullRequestsReferences"  # Enterprise Server has it from 3.16

_PULL = "number state mergedAt updatedAt headRefOid baseRefName headRepository{nameWithOwner}"
_FRAGMENTS = {
    "...Pulls": f"fragment Pulls on PullRequestConnection{{nodes{{...Pull}} {PAGE_INFO}}}",
    "...Pull": f"fragment Pull on PullRequest{{{_PULL}}}",
}
_MENTION = "...on CrossReferencedEvent{willCloseTarget source{...on PullRequest{number state}}}"
_HIDDEN_PULL_MESSAGE = "it hides a PR that may be open. Check what the token may read."


class Lookup(Struct, frozen=True):
    """Holds a question, and how far the list that answers it has been read."""

    question: ForgeQuestion[Any]
    since: float | None = None  # the branch's PRs that last changed before this time are already known
    only_open: bool = False
    cursor: str | None = None
    so_far: tuple[Any, ...] = ()
    pages: int = 0
    repeats: int = 0  # how often this page was asked for again


class PullListing(Struct, frozen=True):
    """Holds the PRs of a branch. A long listing is stored as a memo."""

    pulls: tuple[Pull, ...]
    newest: float  # when any of the PRs last changed
    is_whole: bool  # the list came in a single page, with no entry hidden


def build_query(lookups: Sequence[Lookup], is_old_server: bool) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    """Returns the request, and the repo alias and field alias of each look-up."""
    variable = Variables()
    fields: dict[RepoName, list[str]] = {lookup.question.repo: [] for lookup in lookups}
    repo_alias = {repo: f"r{index}" for index, repo in enumerate(fields)}
    for index, lookup in enumerate(lookups):
        page = f"first:100 after:{variable('String', lookup.cursor)}" if lookup.cursor else "first:100"
        match lookup.question:
            case PullsOfBranch(branch=branch):
                which = "states:OPEN" if lookup.only_open else "orderBy:{field:UPDATED_AT direction:DESC}"
                field = f"pullRequests(headRefName:{variable('String', branch)} {which} {page}){{...Pulls}}"
            case PullsAtCommit(commit=commit):
                pulls = f"list:associatedPullRequests({page}){{...Pulls}}"
                field = f"object(oid:{variable('GitObjectID', commit)}){{...on Commit{{{pulls}}}}}"
            case PullNumbered(number=number):
                field = f"pullRequest(number:{number:d}){{...Pull}}"
            case CommitsOfPull(number=number):
                commits = f"list:commits({page}){{totalCount nodes{{commit{{oid}}}} {PAGE_INFO}}}"
                field = f"pullRequest(number:{number:d}){{{commits}}}"
            case OpenPullInto(branch=branch):
                base = variable("String", branch)
                field = f"pullRequests(baseRefName:{base} states:OPEN first:1){{nodes{{number state}}}}"
            case MergeCommitOf(number=number):
                field = f"pullRequest(number:{number:d}){{mergeCommit{{oid}}}}"
            case question:
                assert isinstance(question, IssueNumbered)
                closers = f"list:{CLOSERS_FIELD}({page}){{nodes{{number state}} {PAGE_INFO}}}"
                if is_old_server:
                    mentions = f"timelineItems(itemTypes:CROSS_REFERENCED_EVENT {page})"
                    closers = f"mentions:{mentions}{{nodes{{{_MENTION}}} {PAGE_INFO}}}"
                issue = f"...on Issue{{state closedAt {closers}}}"
                field = f"issueOrPullRequest(number:{question.number:d}){{__typename {issue}}}"
        fields[lookup.question.repo].append(f"q{index}:{field}")
    body = " ".join(
        f"{repo_alias[repo]}:repository(owner:{variable('String!', repo.owner)} name:{variable('String!', repo.name)})"
        f"{{nameWithOwner defaultBranchRef{{name}} {' '.join(parts)}}}"
        for repo, parts in fields.items()
    )
    aliases = [(repo_alias[lookup.question.repo], f"q{index}") for index, lookup in enumerate(lookups)]
    return variable.request(body, _FRAGMENTS), aliases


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
            return _commits(lookup, msgspec.convert(field["list"], Page[dict[str, dict[str, CommitId]]]))
        case OpenPullInto():
            if None in field["nodes"]:
                raise Failed(_HIDDEN_PULL_MESSAGE)
            return next((pull.number for pull in msgspec.convert(field["nodes"], list[_Closer])), None)
        case MergeCommitOf():
            return field["mergeCommit"] and msgspec.convert(field["mergeCommit"]["oid"], CommitId)
        case PullsAtCommit(commit=commit):
            return (
                () if field is None else _pulls_at_commit(lookup, commit, msgspec.convert(field["list"], Page[_Pull]))
            )
    return _pulls_of_branch(lookup, msgspec.convert(field, Page[_Pull]))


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
    closers = _add_page(lookup, page, [pull.number for pull in pulls if pull.state == "OPEN"])
    closed_at = issue.closed_at.timestamp() if issue.closed_at and issue.state == "CLOSED" else None
    return closers if isinstance(closers, Lookup) else Issue(closed_at, closers)


def _commits(lookup: Lookup, page: Page[dict[str, dict[str, str]]]) -> tuple[str, ...] | Lookup:
    commits = _add_page(lookup, page, [node["commit"]["oid"] for node in page.entries])
    if not isinstance(commits, Lookup) and len(commits) < page.total_count:
        raise Failed(f"it lists only {len(commits)} of the {page.total_count} commits of a PR.")
    return commits


def _pulls_at_commit(lookup: Lookup, commit: str, page: Page[_Pull]) -> tuple[Pull, ...] | Lookup:
    if None in page.nodes:
        raise Failed(_HIDDEN_PULL_MESSAGE)
    wanted = (it for it in page.entries if it.head_ref_oid == commit or isinstance(lookup.question, PullsWithCommit))
    return _add_page(lookup, page, [pull.to_pull() for pull in wanted])


def _pulls_of_branch(lookup: Lookup, page: Page[_Pull]) -> PullListing | Lookup:
    if lookup.only_open and None in page.nodes:
        raise Failed(_HIDDEN_PULL_MESSAGE)
    is_known = lookup.since is not None and any(it.updated_at.timestamp() <= lookup.since for it in page.entries)
    read = (*lookup.so_far, *page.entries) if is_known else _add_page(lookup, page, page.entries)
    if isinstance(read, Lookup):
        return read
    is_whole = not (lookup.pages or page.page_info.has_next_page or None in page.nodes)
    newest = max((pull.updated_at.timestamp() for pull in read), default=0)
    return PullListing(tuple(pull.to_pull() for pull in read), newest, is_whole)


def _add_page(lookup: Lookup, page: Page[Any], values: list[T]) -> Lookup | tuple[T, ...]:
    """Adds a page's values to those so far. Returns the Lookup for the next page, or at the end all the values."""
    so_far = (*lookup.so_far, *values)
    cursor = page.next_cursor(lookup.cursor, lookup.pages)
    return (
        structs.replace(lookup, cursor=cursor, so_far=so_far, pages=lookup.pages + 1, repeats=0) if cursor else so_far
    )
