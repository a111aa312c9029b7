"""Gitea and Forgejo, through REST.

They cannot look PRs up by branch, so each repo's list of PRs is remembered, and only its changed head is read again.
`pulls/N` shows a merged PR with the branch's present tip, even one pushed after the merge. Nor is the list trusted to
do better in every version. What was merged is read from `refs/pull/N/head`, which a merge freezes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

from cleanupd.forges.api import Api
from cleanupd.forges.gitea_replies import (
    CommitReply,
    IssueReply,
    KnownPull,
    MergeReply,
    PullReply,
    RefReply,
    RepoReply,
    decode,
)
from cleanupd.forges.replies import Failed, Reply, Transient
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

_MOST_PAGES = 2000
_MOST_REDIRECTS = 3
_ISSUES_WORTH_A_LIST = 10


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
                self._repos[name] = self._open(name)
            state = self._repos[name]
            answers |= self._answer_all(*state, asked) if isinstance(state, tuple) else dict.fromkeys(asked, state)
        return answers

    def _open(self, name: RepoName) -> tuple[RepoReply, list[KnownPull]] | Unanswered | NoSuchRepo:
        try:
            reply = self._get(name.path)
            if reply.status == 404:
                return NoSuchRepo()
            repo = decode(reply, RepoReply)
            return repo, self._pulls(repo) if repo.lists_pulls else []
        except Failed as failure:
            return Unanswered(self._api.explain(failure))

    def _answer_all(
        self, repo: RepoReply, pulls: list[KnownPull], questions: list[ForgeQuestion[Any]]
    ) -> dict[ForgeQuestion[Any], Answer]:
        answers: dict[ForgeQuestion[Any], Answer] = {}
        open_issues: set[int] = set()
        try:
            if sum(isinstance(question, IssueNumbered) for question in questions) > _ISSUES_WORTH_A_LIST:
                pages = self._pages(f"{repo.full_name}/issues?state=open&type=issues&", IssueReply)
                open_issues = {issue.number for page, _ in pages for issue in page if issue}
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

    def _answer(
        self, repo: RepoReply, pulls: list[KnownPull], open_issues: set[int], question: ForgeQuestion[Any]
    ) -> object:
        match question:
            case PullsOfBranch(branch=branch):
                return tuple(self._as_merged(repo, known.pull) for known in pulls if known.branch == branch)
            case PullsAtCommit(commit=commit):
                listed = (self._as_merged(repo, known.pull) for known in pulls if known.pull.head == commit)
                # A PR that was opened by a push to `refs/for/` (AGit) names no branch.
                former = question.former_tips if isinstance(question, PullsWithCommit) else ()
                behind = (
                    it.pull for it in pulls if not it.branch and it.pull.state == "open" and it.pull.head in former
                )
                return (*(pull for pull in listed if pull.head == commit), *behind)
            case PullNumbered(number=number):
                return tuple(self._as_merged(repo, known.pull) for known in pulls if known.pull.number == number)
            case CommitsOfPull():
                return self._commits(repo, question)
            case OpenPullInto(branch=branch):
                return next((it.pull.number for it in pulls if (it.pull.state, it.pull.base) == ("open", branch)), None)
            case MergeCommitOf(number=number):
                return decode(self._get(f"{repo.full_name}/pulls/{number:d}"), MergeReply).merge_commit_sha or None
        assert isinstance(question, IssueNumbered)
        closers = tuple(known.pull.number for known in pulls if question.number in known.closes)
        if question.number in open_issues:
            return Issue(None, closers)
        reply = self._get(f"{repo.full_name}/issues/{question.number:d}")
        issue = None if reply.status == 404 else decode(reply, IssueReply)
        if issue is None or issue.pull_request is not None:
            return None
        if issue.number != question.number:
            raise Failed(f"its reply is malformed (it is about #{issue.number}, not #{question.number}).")
        return Issue(issue.closing_time(), closers)

    def _as_merged(self, repo: RepoReply, pull: Pull) -> Pull:
        if pull.state != "merged" or not pull.head:  # an imported PR may have no commits
            return pull
        key = f"gitea-head {self._url} {repo.id} {pull.number} {pull.merged_at}"
        memos = self._api.memos
        if not (head := memos.get(key, str)):
            name = f"refs/pull/{pull.number:d}/head"
            # It answers with every ref that starts so, or with the one that matches.
            found = decode(self._get(f"{repo.full_name}/git/{name}"), list[RefReply] | RefReply)  # type: ignore[arg-type]
            refs: list[RefReply] = found if isinstance(found, list) else [found]
            if not (head := next((ref.object.sha for ref in refs if ref.ref == name), None)):
                raise Failed(f"{repo.full_name} has no {name}, so what was merged is not known.")
            memos.put(key, head)
        return replace(pull, head=head)

    def _commits(self, repo: RepoReply, question: CommitsOfPull) -> tuple[str, ...]:
        """Only those that lead to the merged head, in case the list has grown with the branch."""
        pages = self._pages(
            f"{repo.full_name}/pulls/{question.number:d}/commits?files=false&verification=false&", CommitReply
        )
        parents = {commit.sha: commit.parents or [] for page, _ in pages for commit in _all_of(page)}
        own = []
        pending = [question.head]
        while pending:
            if (commit := pending.pop()) in parents:
                own.append(commit)
                pending += [parent.sha for parent in parents.pop(commit)]
        return tuple(own)

    def _pulls(self, repo: RepoReply) -> list[KnownPull]:
        """Forgejo lists a PR that it cannot show as null."""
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
        raise Failed(f"the PRs of {repo.full_name} could not be read to their end.")

    def _read_changes(self, repo: RepoReply, known: dict[int, KnownPull]) -> tuple[int | None, int]:
        """Updates `known`. Returns how many PRs the server says there are, and how many of those read were null."""
        newest = max((entry.updated for entry in known.values()), default=0)
        total, nulls = None, 0
        for page, total in self._pages(f"{repo.full_name}/pulls?state=all&sort=recentupdate&", PullReply):  # noqa: B007
            nulls += page.count(None)
            known.update({pull.number: pull.known() for pull in page if pull})
            if any(pull.updated_at.timestamp() < newest for pull in page if pull):
                break
        return total, nulls

    def _open_pulls(self, repo: RepoReply) -> dict[int, KnownPull]:
        """One that was null may have been mended with no sign of a change."""
        pulls = [pull for page, _ in self._pages(f"{repo.full_name}/pulls?state=open&", PullReply) for pull in page]
        if None in pulls:
            raise Failed(f"it cannot show one of the open PRs of {repo.full_name}. Close or mend the broken one.")
        return {pull.number: pull.known() for pull in pulls if pull}

    def _pages(self, path: str, kind: type[T]) -> Iterator[tuple[list[T | None], int | None]]:
        """The server may cap `limit` silently, so a short page is not the last."""
        read, previous = 0, None
        for number in range(1, _MOST_PAGES):
            reply = self._get(f"{path}limit=50&page={number}")
            page = decode(reply, list[kind | None])  # type: ignore[valid-type]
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
            for _ in range(1 + _MOST_REDIRECTS):
                reply = self._api.send(url)
                if reply.status >= 500:
                    raise Transient(f"it answered HTTP {reply.status}.")
                if reply.status not in (301, 302, 307, 308):
                    return reply
                # A renamed owner and a renamed repo take one each.
                url = _same_server(url, reply.headers.get("location", ""))
            raise Failed("it redirects without end. Check api_url.")

        return self._api.retrying(attempt)


def _all_of(page: list[T | None]) -> list[T]:
    if None in page:
        raise Failed("its reply is malformed (a list has a gap).")
    return [entry for entry in page if entry is not None]


def _same_server(url: str, location: str) -> str:
    try:
        moved = urljoin(url, location)
        if urlsplit(moved)[:2] == urlsplit(url)[:2] and moved.isprintable():
            return moved
    except ValueError:
        pass
    raise Failed("it redirects to another server, which is not sent the token. Check api_url.")
