"""Asks GitLab through GraphQL, and through REST for what GraphQL cannot answer.

One list serves many branches or numbers (GitLab's "iids"), and the lists of all projects share requests.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec

from cleanupd.forges.api import Api
from cleanupd.forges.gitlab_query import IssueRow, Listing, Part, RestMergeRequest, RestProject, build_query, read_part
from cleanupd.forges.graphql import MAX_PAGES, Alias, Batches, Body, post, read_or_unanswered
from cleanupd.forges.replies import ENDLESS_LIST, Failed, Reply, TooHeavy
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
from cleanupd.system.concurrency import batches

_MAX_COMPLEXITY = 190  # GitLab allows 250, or 200 without a token

_Need = tuple[RepoName, Listing, str]  # a list of a project, and the branch or iid to look for in it


class GitLab:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._batches = Batches[Part, Answer](api, self._post, _MAX_COMPLEXITY, lambda part: part.cost, Part.halves)
        self._rest_url = api.url.rstrip("/").removesuffix("/graphql") + "/v4/projects"
        self._new_names: dict[RepoName, RepoName | Unanswered | NoSuchRepo] = {}
        self._merge_requests_disabled: dict[RepoName, bool] = {}
        self._rows: dict[_Need, Answer] = {}  # each holds all the rows of its Part, also those for other keys

    def ask(self, questions: Sequence[ForgeQuestion[Any]]) -> dict[ForgeQuestion[Any], Answer]:
        answers = self._ask_ignoring_renames(questions)
        moved = {}
        for question in [question for question, answer in answers.items() if isinstance(answer, NoSuchRepo)]:
            if question.repo not in self._new_names:
                self._new_names[question.repo] = self._new_name(question.repo)
            if isinstance(name := self._new_names[question.repo], RepoName):
                moved[question] = replace(question, repo=name)
            else:
                answers[question] = name
        found = self._ask_ignoring_renames(list(moved.values()))
        return answers | {question: found[renamed] for question, renamed in moved.items()}

    def _new_name(self, repo: RepoName) -> RepoName | Unanswered | NoSuchRepo:
        """Returns the present name of a project that may have been renamed.

        GraphQL does not follow a rename. REST does, perhaps by a redirect to the project's number.
        """
        try:
            reply = self._get(quote(repo.path, safe=""), extra_statuses=(301,))
            if number := re.search(r"/projects/([0-9]+)$", reply.headers.get("location", "")):
                reply = self._get(number[1])
            if reply.status == 404:
                return NoSuchRepo()
            owner, _, name = reply.decode(RestProject).path_with_namespace.lower().rpartition("/")
            return RepoName(repo.host, owner, name)
        except Failed as failure:
            return self._api.unanswered(failure, repo)

    def _ask_ignoring_renames(self, questions: Sequence[ForgeQuestion[Any]]) -> dict[ForgeQuestion[Any], Answer]:
        self._fetch(need for question in questions for need in _needs(question))
        answers = {question: self._answer(question) for question in questions}
        # A look-up by commit has only given iids so far, so those merge requests are fetched next.
        by_commit = {q: a for q, a in answers.items() if isinstance(q, PullsAtCommit) and isinstance(a, Found)}
        self._fetch((q.repo, Listing.NUMBERED, iid) for q, found in by_commit.items() for iid in found.value)
        return answers | {question: self._with_pulls(question, found) for question, found in by_commit.items()}

    def _fetch(self, needs: Iterable[_Need]) -> None:
        keys: dict[tuple[RepoName, Listing], list[str]] = {}
        for repo, kind, key in dict.fromkeys(needs):
            if (repo, kind, key) not in self._rows:
                keys.setdefault((repo, kind), []).append(key)
        parts = [
            Part(repo, kind, tuple(chunk))
            for (repo, kind), all_keys in keys.items()
            for chunk in batches(all_keys, kind.max_keys)
        ]
        for part, rows in self._batches.run(parts):
            self._rows.update({(part.repo, part.listing, key): rows for key in part.keys})

    def _answer(self, question: ForgeQuestion[Any]) -> Answer:
        rows: list[Any] = []
        for need in _needs(question):
            found = self._rows[need]
            if not isinstance(found, Found):
                return found
            rows += found.value
        assert isinstance(found, Found)
        try:
            return replace(found, value=self._value(question, rows, found.repo_id))
        except Failed as failure:
            return self._api.unanswered(failure, question.repo)

    def _value(self, question: ForgeQuestion[Any], rows: list[Any], project: str) -> object:
        match question:
            case PullsOfBranch(branch=branch):
                return tuple(row.to_pull() for row in rows if row.source_branch == branch)
            case PullNumbered(number=number):
                return tuple(row.to_pull() for row in rows if row.iid == str(number))
            case MergeCommitOf(number=number):
                return next((row.merge_commit_sha for row in rows if row.iid == str(number)), None)
            case OpenPullInto(branch=branch):
                return next((int(row.iid) for row in rows if row.target_branch == branch), None)
            case CommitsOfPull():
                return tuple(row.sha for row in rows)
            case IssueNumbered(number=number):
                return next((self._issue(row, project) for row in rows if row.iid == str(number)), None)
        assert isinstance(question, PullsAtCommit)
        return self._iids_with(question.commit, project, last_change=f"{self._api.clock() // 3600} {rows}")

    def _issue(self, row: IssueRow, project: str) -> Issue:
        closers = self._rest_merge_requests(project, f"issues/{row.iid}/closed_by") if row.merge_requests_count else []
        return Issue(row.closing_time(), tuple(it.iid for it in closers if it.state in ("opened", "locked")))

    def _iids_with(self, commit: str, project: str, last_change: str) -> tuple[str, ...]:
        """Returns the iids of the merge requests that contain a commit.

        Each commit costs a request, so an empty result is remembered until the hour ends or a merge request changes.
        """
        key = f"gitlab-no-request {self._api.forge.hostname} {project} {commit}"
        memos = self._api.memos
        if memos.get(key, str) == last_change:
            return ()
        found = self._rest_merge_requests(project, f"repository/commits/{commit}/merge_requests")
        if not (iids := tuple(str(it.iid) for it in found if str(it.target_project_id) == project)):
            memos.put(key, last_change)
        return iids

    def _with_pulls(self, question: PullsAtCommit, iids: Found[tuple[str, ...]]) -> Answer:
        pulls: list[Pull] = []
        for iid in iids.value:
            found = self._answer(PullNumbered(question.repo, int(iid)))
            if not isinstance(found, Found):
                return found
            pulls += [it for it in found.value if it.head == question.commit or isinstance(question, PullsWithCommit)]
        return Found(tuple(pulls), iids.repo_id, iids.default_branch)

    def _post(self, batch: list[Part]) -> list[Answer | Part]:
        request, aliases = build_query(batch)
        _, body = post(self._api, request, too_heavy=(502, 503, 504))
        for error in body.all_errors:
            if any(sign in error.message.lower() for sign in ("exceeds max complexity", "timeout", "timed out")):
                raise TooHeavy(error.message)
        if body.data is None:
            raise Failed(next((it.message for it in body.all_errors if it.message), "its reply has no data."))
        return [
            read_or_unanswered(self._api, part.repo, partial(self._read, part, alias, body))
            for part, alias in zip(batch, aliases, strict=True)
        ]

    def _read(self, part: Part, alias: Alias, body: Body) -> Answer | Part:
        """Returns a part's rows from the reply, or the Part for its next page."""
        for error in body.all_errors:
            if alias[: len(error.path or ())] == (error.path or ())[:2]:
                raise Failed(error.message or "it sent an error with no message.")
        project = (body.data or {})[alias[0]]
        # GitLab gives null both for a missing project and for a forbidden one.
        if project is None:
            return NoSuchRepo()
        has_no_issues = part.listing is Listing.ISSUES and project["issuesEnabled"] is False
        if project[alias[1]] is None and not has_no_issues:
            what = "issues" if part.listing is Listing.ISSUES else "merge requests"
            raise Failed(f"the token may not read its {what}.")
        # A token that may not see merge requests gets an empty list of them, and no error.
        sees_none = part.listing is not Listing.ISSUES and project["mergeRequestsEnabled"] is False
        if sees_none and not self._has_merge_requests_disabled(part.repo):
            raise Failed("the token may not read its merge requests.")
        rows = () if has_no_issues else read_part(part, project[alias[1]])
        number = int(project["id"].removeprefix("gid://gitlab/Project/"))
        default_branch = msgspec.convert((project["repository"] or {}).get("rootRef"), str | None)
        return rows if isinstance(rows, Part) else Found(rows, str(number), default_branch)

    def _has_merge_requests_disabled(self, repo: RepoName) -> bool:
        """Tells whether a project has merge requests disabled. It asks REST, as old servers lack the GraphQL field."""
        if repo not in self._merge_requests_disabled:
            reply = self._get(quote(repo.path, safe=""))
            level = reply.decode(RestProject).merge_requests_access_level if reply.status == 200 else None
            self._merge_requests_disabled[repo] = level == "disabled"
        return self._merge_requests_disabled[repo]

    def _rest_merge_requests(self, project: str, path: str) -> list[RestMergeRequest]:
        found: list[RestMergeRequest] = []
        for page in range(1, MAX_PAGES):
            reply = self._get(f"{project}/{path}?per_page=100&page={page}")
            if reply.status == 404:
                if b"Commit Not Found" in reply.body:  # it was never pushed
                    return []
                raise Failed(f"it answered HTTP 404 for {path}. Check api_url, and any proxy.")
            found += reply.decode(list[RestMergeRequest])
            if not reply.headers.get("x-next-page"):
                return found
        raise Failed(ENDLESS_LIST)

    def _get(self, path: str, extra_statuses: tuple[int, ...] = ()) -> Reply:
        def attempt() -> Reply:
            reply = self._api.send(f"{self._rest_url}/{path}")
            if reply.status not in (200, 404, *extra_statuses):
                raise Failed(f"it answered HTTP {reply.status}. Check api_url, and that the token has read_api.")
            return reply

        return self._api.retrying(attempt)


def _needs(question: ForgeQuestion[Any]) -> list[_Need]:
    """Returns the lists that must be fetched to answer a question."""
    repo = question.repo
    match question:
        case PullsOfBranch(branch=branch):
            return [(repo, Listing.FROM_BRANCHES, branch)]
        case OpenPullInto(branch=branch):
            return [(repo, Listing.OPEN_INTO_BRANCHES, branch), (repo, Listing.MERGING_INTO_BRANCHES, branch)]
        case PullNumbered(number=number) | MergeCommitOf(number=number):
            return [(repo, Listing.NUMBERED, str(number))]
        case CommitsOfPull(number=number):
            return [(repo, Listing.COMMITS, str(number))]
        case IssueNumbered(number=number):
            return [(repo, Listing.ISSUES, str(number))]
    return [(repo, Listing.LAST_CHANGED, "")]
