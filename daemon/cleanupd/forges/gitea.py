"""Gitea and Forgejo, through REST.

They cannot look PRs up by branch, so each repo's list of PRs is remembered, and only its changed head is read again.
`pulls/N` is never used: it shows a merged PR with the branch's present tip, even one pushed after the merge.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urljoin, urlsplit

import msgspec
from msgspec import Meta, Struct

from cleanupd.forges.api import Api, Failed, Reply, Transient
from cleanupd.forges.closing import closed_issues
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

T = TypeVar("T")
_Time = Annotated[datetime, Meta(tz=True)]

_MOST_PAGES = 2000
_ISSUES_WORTH_A_LIST = 10


class _Repo(Struct):
    id: int
    full_name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+\Z")]
    default_branch: str
    has_pull_requests: bool = True
    empty: bool = False


class _Side(Struct):
    label: Annotated[str, Meta(min_length=0)]  # unlike `ref`, this stays the branch's name after it is deleted
    sha: Annotated[str, Meta(pattern=r"^[0-9a-f]*\Z")]
    repo_id: int


class _Issue(Struct, kw_only=True):
    number: Annotated[int, Meta(gt=0, lt=2**31)]
    state: Literal["open", "closed"]
    closed_at: _Time | None = None
    pull_request: Any = None


class _Pull(_Issue, kw_only=True):
    title: str
    body: str | None
    merged: bool
    merged_at: _Time | None
    updated_at: _Time
    head: _Side
    base: _Side


class _Parent(Struct):
    sha: str


class _Commit(_Parent):
    parents: list[_Parent] | None


@dataclass(frozen=True, slots=True)
class _Known:
    pull: Pull
    branch: str
    closes: tuple[int, ...]
    updated: float


class Gitea:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._url = (api.forge.api_url or f"https://{api.forge.host}/api/v1").rstrip("/")
        self._repos: dict[RepoName, tuple[_Repo, list[_Known]] | Unanswered | NoSuchRepo] = {}

    def ask(self, questions: Sequence[ForgeQuestion[Any]]) -> dict[ForgeQuestion[Any], Answer]:
        by_repo: dict[RepoName, list[ForgeQuestion[Any]]] = {}
        for question in questions:
            by_repo.setdefault(question.repo, []).append(question)
        answers: dict[ForgeQuestion[Any], Answer] = {}
        for name, asked in by_repo.items():
            if name not in self._repos:
                self._repos[name] = self._open(name)
            state = self._repos[name]
            answers |= self._answer_all(*state, asked) if isinstance(state, tuple) else dict.fromkeys(asked, state)
        return answers

    def _open(self, name: RepoName) -> tuple[_Repo, list[_Known]] | Unanswered | NoSuchRepo:
        try:
            reply = self._get(f"{name.owner}/{name.name}")
            if reply.status == 404:
                return NoSuchRepo()
            repo = _decode(reply, _Repo)
            return repo, self._pulls(repo) if repo.has_pull_requests and not repo.empty else []
        except Failed as failure:
            return Unanswered(self._api.explain(failure))

    def _answer_all(
        self, repo: _Repo, pulls: list[_Known], questions: list[ForgeQuestion[Any]]
    ) -> dict[ForgeQuestion[Any], Answer]:
        answers: dict[ForgeQuestion[Any], Answer] = {}
        open_issues: set[int] = set()
        try:
            if sum(isinstance(question, IssueNumbered) for question in questions) > _ISSUES_WORTH_A_LIST:
                pages = self._pages(f"{repo.full_name}/issues?state=open&type=issues&", _Issue)
                open_issues = {issue.number for page, _ in pages for issue in page}
        except Failed:
            pass  # each is then asked for by its number
        for question in questions:
            try:
                answers[question] = Found(
                    self._answer(repo, pulls, open_issues, question), str(repo.id), repo.default_branch
                )
            except Failed as failure:
                answers[question] = Unanswered(self._api.explain(failure))
        return answers

    def _answer(self, repo: _Repo, pulls: list[_Known], open_issues: set[int], question: ForgeQuestion[Any]) -> object:
        match question:
            case PullsOfBranch(branch=branch):
                return tuple(known.pull for known in pulls if known.branch == branch)
            case PullsAtCommit(commit=commit):
                return tuple(known.pull for known in pulls if known.pull.head == commit)
            case PullNumbered(number=number):
                return tuple(known.pull for known in pulls if known.pull.number == number)
            case CommitsOfPull():
                return self._commits(repo, question)
        assert isinstance(question, IssueNumbered)
        closers = tuple(known.pull.number for known in pulls if question.number in known.closes)
        if question.number in open_issues:
            return Issue(None, closers)
        reply = self._get(f"{repo.full_name}/issues/{question.number:d}")
        issue = None if reply.status == 404 else _decode(reply, _Issue)
        if issue is None or issue.pull_request is not None:
            return None
        return Issue(_moment(issue.closed_at) if issue.state == "closed" else None, closers)

    def _commits(self, repo: _Repo, question: CommitsOfPull) -> tuple[str, ...]:
        """Only those that lead to the merged head, in case the list has grown with the branch."""
        pages = self._pages(
            f"{repo.full_name}/pulls/{question.number:d}/commits?files=false&verification=false&", _Commit
        )
        parents = {commit.sha: commit.parents or [] for page, _ in pages for commit in page}
        own, pending = [], [question.head]
        while pending:
            if (commit := pending.pop()) in parents:
                own.append(commit)
                pending += [parent.sha for parent in parents.pop(commit)]
        return tuple(own)

    def _pulls(self, repo: _Repo) -> list[_Known]:
        key, memos = f"gitea-pulls {self._url} {repo.id}", self._api.limit.memos
        known = {entry.pull.number: entry for entry in memos.get(key, list[_Known]) or ()}
        # The counts differ if a PR was deleted, or moved to the top while the list was being read.
        for from_scratch in (False, True, False):
            if from_scratch:
                known.clear()
            if self._read_changes(repo, known) in (None, len(known)):
                memos.put(key, sorted(known.values(), key=lambda entry: entry.pull.number))
                return list(known.values())
        raise Failed(f"the PRs of {repo.full_name} could not be read to their end.")

    def _read_changes(self, repo: _Repo, known: dict[int, _Known]) -> int | None:
        """Updates `known`, and returns how many PRs the server says there are."""
        newest = max((entry.updated for entry in known.values()), default=0)
        total = None
        for page, total in self._pages(f"{repo.full_name}/pulls?state=all&sort=recentupdate&", _Pull):  # noqa: B007
            known.update({pull.number: _remember(pull) for pull in page})
            if any(pull.updated_at.timestamp() < newest for pull in page):
                break
        return total

    def _pages(self, path: str, kind: type[T]) -> Iterator[tuple[list[T], int | None]]:
        """The server may cap `limit` silently, so a short page is not the last."""
        read, previous = 0, None
        for number in range(1, _MOST_PAGES):
            reply = self._get(f"{path}limit=50&page={number}")
            page = _decode(reply, list[kind])  # type: ignore[valid-type]
            header = reply.headers.get("x-total-count", "")
            total = int(header) if header.isascii() and header.isdigit() else None
            read += len(page)
            if page == previous or (not page and total and read < total):
                break
            yield page, total
            if not page or (total is not None and read >= total):
                return
            previous = page
        raise Failed("a list could not be read to its end.")

    def _get(self, path: str) -> Reply:
        def attempt() -> Reply:
            url = f"{self._url}/repos/{path}"
            reply = self._api.send(url, "token")
            if reply.status in (301, 302, 307, 308):  # a renamed repo or owner
                moved = _same_server(url, reply.headers.get("location", ""))
                reply = self._api.send(moved, "token")
            if reply.status >= 500:
                raise Transient(f"it answered HTTP {reply.status}.")
            return reply

        return self._api.retrying(attempt)


def _same_server(url: str, location: str) -> str:
    try:
        moved = urljoin(url, location)
        if urlsplit(moved)[:2] == urlsplit(url)[:2] and moved.isprintable():
            return moved
    except ValueError:
        pass
    raise Failed("it redirects to another server, which is not sent the token. Check api_url.")


def _decode(reply: Reply, kind: type[T]) -> T:
    if reply.status != 200:
        raise Failed(f"it answered HTTP {reply.status}. The token needs read:repository and read:issue.")
    try:
        return msgspec.convert(reply.json(), kind)
    except ValueError as error:
        raise Failed(f"its reply is malformed ({error}).") from None


def _moment(time: datetime | None) -> float:
    if time is None:
        raise Failed("its reply is malformed (a merge or close has no time).")
    return time.timestamp()


def _remember(listed: _Pull) -> _Known:
    head_repo = str(listed.head.repo_id) if listed.head.repo_id > 0 else None
    merged_at = _moment(listed.merged_at) if listed.merged else 0
    pull = Pull(
        listed.number,
        "merged" if listed.merged else listed.state,
        listed.head.sha,
        head_repo,
        listed.base.label,
        merged_at,
    )
    closes = closed_issues(f"{listed.title}\n{listed.body}") if pull.state == "open" else ()
    return _Known(pull, listed.head.label, tuple(closes), listed.updated_at.timestamp())
