"""Asks Gitea and Forgejo through REST.

They cannot look PRs up by branch, so each repo's list of PRs is remembered, and only recent changes are read again.
`pulls/N` shows a merged PR with the branch's present tip, even one pushed after the merge. Some versions may do so in
the list too. So the commit that was merged is read from `refs/pull/N/head`, which a merge freezes.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

from cleanupd.forges.api import Api
from cleanupd.forges.gitea_replies import CommitReply, IssueReply, KnownPull, MergeReply, PullReply, RefReply, RepoReply
from cleanupd.forges.replies import ENDLESS_LIST, Failed, Reply
from cleanupd.model.questions import (
    Answer,
    CommitsOfPull,
    ForgeQuestion,
    Found,
    Issue,
    IssueNumbered,
    MergeCommitOf,
    NoSuchRepo,
    OpenPullInto,
    Pull,
    PullNumbered,
    PullsAtCommit,
    PullsOfBranch,
    PullsWithCommit,
    RepoName,
    Unanswered,
)

T = TypeVar("T")

_MAX_PAGES = 2000
_MAX_REDIRECTS = 3
_MAX_SINGLE_ISSUE_REQUESTS = 10  # for more issues than this, the list of open issues is read first


class Gitea:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._url = api.url.rstrip("/")
        self._repos: dict[RepoName, tuple[RepoReply, list[KnownPull]] | Unanswered | NoSuchRepo] = {}

    def ask(self, questions: Sequence[ForgeQuestion[Any]]) -> dict[ForgeQuestion[Any], Answer]:
        by_repo: dict[RepoName, list[ForgeQuestion[Any]]] = {}
        for question in questions:
            by_repo.setdefault(question.repo, []).append(question)
        answers: dict[ForgeQuestion[Any], Answer] = {}
        for name, asked in by_repo.items():
            if name not in self._repos:
                self._repos[name] = self._read_repo(name)
            state = self._repos[name]
            answers |= self._answer_all(*state, asked) if isinstance(state, tuple) else dict.fromkeys(asked, state)
        return answers

    def _read_repo(self, name: RepoName) -> tuple[RepoReply, list[KnownPull]] | Unanswered | NoSuchRepo:
        try:
            reply = self._get(name.path)
            if reply.status == 404:
                return NoSuchRepo()
            repo = _decode(reply, RepoReply)
            return repo, self._pulls(repo) if repo.lists_pulls else []
        except Failed as failure:
            return self._api.unanswered(failure)

    def _answer_all(
        self, repo: RepoReply, pulls: list[KnownPull], questions: list[ForgeQuestion[Any]]
    ) -> dict[ForgeQuestion[Any], Answer]:
        answers: dict[ForgeQuestion[Any], Answer] = {}
        open_issues: set[int] = set()
        if sum(isinstance(question, IssueNumbered) for question in questions) > _MAX_SINGLE_ISSUE_REQUESTS:
            with suppress(Failed):  # each issue is then asked for by its number
                listed = self._whole_list(f"{repo.full_name}/issues?state=open&type=issues&", IssueReply)
                open_issues = {issue.number for issue in listed if issue}
        for question in questions:
            try:
                value = self._answer(repo, pulls, open_issues, question)
                answers[question] = Found(value, str(repo.id), repo.default_branch)
            except Failed as failure:
                answers[question] = self._api.unanswered(failure)
        return answers

    def _answer(
        self, repo: RepoReply, pulls: list[KnownPull], open_issues: set[int], question: ForgeQuestion[Any]
    ) -> object:
        match question:
            case PullsOfBranch(branch=branch):
                return tuple(self._with_merged_head(repo, known.pull) for known in pulls if known.branch == branch)
            case PullsAtCommit(commit=commit):
                listed = (self._with_merged_head(repo, known.pull) for known in pulls if known.pull.head == commit)
                # A PR that was opened by a push to `refs/for/` (AGit) names no branch.
                branchless = (known.pull for known in pulls if not known.branch and known.pull.state == "open")
                former = question.former_tips if isinstance(question, PullsWithCommit) else ()
                return (*(it for it in listed if it.head == commit), *(it for it in branchless if it.head in former))
            case PullNumbered(number=number):
                return tuple(self._with_merged_head(repo, known.pull) for known in pulls if known.pull.number == number)
            case CommitsOfPull():
                return self._commits(repo, question)
            case OpenPullInto(branch=branch):
                return next((it.pull.number for it in pulls if (it.pull.state, it.pull.base) == ("open", branch)), None)
            case MergeCommitOf(number=number):
                return _decode(self._get(f"{repo.full_name}/pulls/{number:d}"), MergeReply).merge_commit_sha or None
        assert isinstance(question, IssueNumbered)
        closers = tuple(known.pull.number for known in pulls if question.number in known.closes)
        if question.number in open_issues:
            return Issue(None, closers)
        reply = self._get(f"{repo.full_name}/issues/{question.number:d}")
        issue = None if reply.status == 404 else _decode(reply, IssueReply)
        if issue is None or issue.pull_request is not None:
            return None
        if issue.number != question.number:
            raise Failed(f"its reply is malformed (it is about #{issue.number}, not #{question.number}).")
        return Issue(issue.closing_time(), closers)

    def _with_merged_head(self, repo: RepoReply, pull: Pull) -> Pull:
        """Returns a PR with the commit that was really merged as its head. An unmerged PR is returned as it is."""
        if pull.state != "merged" or not pull.head:  # an imported PR may have no commits
            return pull
        key = f"gitea-head {self._url} {repo.id} {pull.number} {pull.merged_at}"
        memos = self._api.memos
        if not (head := memos.get(key, str)):
            name = f"refs/pull/{pull.number:d}/head"
            reply = self._get(f"{repo.full_name}/git/{name}")
            # The server answers with a list of the refs that have this prefix, or with the single ref that matches.
            found = _decode(reply, list[RefReply] | RefReply)  # type: ignore[arg-type]
            refs: list[RefReply] = found if isinstance(found, list) else [found]
            if not (head := next((ref.object.sha for ref in refs if ref.ref == name), None)):
                raise Failed(f"{repo.full_name} has no {name}, so the commit that this PR merged is not known.")
            memos.put(key, head)
        return replace(pull, head=head)

    def _commits(self, repo: RepoReply, question: CommitsOfPull) -> tuple[str, ...]:
        """Returns a PR's commits that lead to its merged head. The server's list may have grown with the branch."""
        path = f"{repo.full_name}/pulls/{question.number:d}/commits?files=false&verification=false&"
        commits = self._whole_list(path, CommitReply)
        if None in commits:
            raise Failed("its reply is malformed (a list of commits has an empty entry).")
        parents = {commit.sha: commit.parents or [] for commit in commits if commit}
        own = []
        pending = [question.head]
        while pending:
            if (commit := pending.pop()) in parents:
                own.append(commit)
                pending += [parent.sha for parent in parents.pop(commit)]
        return tuple(own)

    def _pulls(self, repo: RepoReply) -> list[KnownPull]:
        """Returns all the PRs of a repo, and updates their memo.

        Forgejo lists a PR that it cannot show as null. Such PRs are counted as `hidden`.
        """
        key = f"gitea-pulls {self._url} {repo.id}"
        memos = self._api.memos
        known = {entry.pull.number: entry for entry in memos.get(key, list[KnownPull]) or ()}
        hidden = memos.get(f"{key} hidden", int) or 0
        # The counts differ if a PR was deleted, or moved to the top while the list was being read.
        # So: read the changes; if the counts differ, read everything; if they still do, what changed meanwhile.
        for from_scratch in (False, True, False):
            if from_scratch:
                known.clear()
            is_whole = not known
            total, nulls = self._read_changes(repo, known)
            hidden = nulls if is_whole else max(hidden, nulls)
            if total in (None, len(known) + hidden):
                memos.put(key, sorted(known.values(), key=lambda entry: entry.pull.number))
                memos.put(f"{key} hidden", hidden)
                if hidden:
                    known |= self._open_pulls(repo)
                return list(known.values())
        raise Failed(f"the PRs of {repo.full_name} could not be read to the end: its count differs from its list.")

    def _read_changes(self, repo: RepoReply, known: dict[int, KnownPull]) -> tuple[int | None, int]:
        """Reads changed PRs into `known`. Returns the server's count of all PRs, and the number of nulls read."""
        newest = max((entry.updated for entry in known.values()), default=0)
        total, nulls = None, 0
        for page, total in self._pages(f"{repo.full_name}/pulls?state=all&sort=recentupdate&", PullReply):  # noqa: B007
            nulls += page.count(None)
            known.update({pull.number: pull.to_known_pull() for pull in page if pull})
            if any(pull.updated_at.timestamp() < newest for pull in page if pull):
                break
        return total, nulls

    def _open_pulls(self, repo: RepoReply) -> dict[int, KnownPull]:
        """Reads all the open PRs, since a PR that was null may have been repaired with no sign of a change."""
        pulls = self._whole_list(f"{repo.full_name}/pulls?state=open&", PullReply)
        if None in pulls:
            raise Failed(f"it cannot show one of the open PRs of {repo.full_name}. Close or repair that PR.")
        return {pull.number: pull.to_known_pull() for pull in pulls if pull}

    def _whole_list(self, path: str, kind: type[T]) -> list[T | None]:
        return [entry for page, _ in self._pages(path, kind) for entry in page]

    def _pages(self, path: str, kind: type[T]) -> Iterator[tuple[list[T | None], int | None]]:
        """Yields each page of a list, with the server's count of all entries.

        The server may cap `limit` silently, so a short page need not be the last.
        """
        read, previous = 0, None
        for number in range(1, _MAX_PAGES):
            reply = self._get(f"{path}limit=50&page={number}")
            page = _decode(reply, list[kind | None])  # type: ignore[valid-type]
            header = reply.headers.get("x-total-count", "")
            total = int(header) if header.isascii() and header.isdigit() else None
            read += len(page)
            if page == previous or (not page and total and read < total):
                break
            yield page, total
            if not page or (total is not None and read >= total):
                return
            previous = page
        raise Failed(ENDLESS_LIST)

    def _get(self, path: str) -> Reply:
        def attempt() -> Reply:
            url = f"{self._url}/repos/{path}"
            for _ in range(1 + _MAX_REDIRECTS):
                reply = self._api.send(url)
                if reply.status not in (301, 302, 307, 308):
                    return reply
                # A renamed owner and a renamed repo cause one redirect each.
                url = _redirect_target(url, reply.headers.get("location", ""))
            raise Failed("it redirects too many times. Check api_url.")

        return self._api.retrying(attempt)


def _decode(reply: Reply, kind: type[T]) -> T:
    if reply.status != 200:
        raise Failed(f"it answered HTTP {reply.status}. The token needs read:repository and read:issue.")
    return reply.decode(kind)


def _redirect_target(url: str, location: str) -> str:
    """Returns the URL that a redirect leads to. Raises Failed if that URL is on another server."""
    with suppress(ValueError):
        moved = urljoin(url, location)
        if urlsplit(moved)[:2] == urlsplit(url)[:2] and moved.isprintable():
            return moved
    raise Failed("it redirects to another server, and the token must not be sent there. Check api_url.")
