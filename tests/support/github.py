"""A GitHub that lives on loopback, and runs each query against GitHub's published schema."""

import gc
import gzip
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

import graphql

from tests.support.server import Response, Server

HOST = "hub.test"
TOKEN = "token-for-tests-7d41"
TOKEN_VARIABLE = "HUB_TOKEN"
PAST = "2021-03-04T05:06:07Z"


@dataclass
class PullRequest:
    number: int
    branch: str
    commits: list
    state: str = "MERGED"
    base: str = "main"
    fork: str | None = ""  # "" for the repo itself, None for a deleted fork
    merged_at: str = PAST
    closes: tuple = ()
    merge_commit: str | None = None
    updated_at: str = PAST


@dataclass
class HostedRepo:
    name: str
    pulls: list = field(default_factory=list)
    issues: dict = field(default_factory=dict)  # number: when it was closed, or None
    default_branch: str = "main"


class Denied(Exception):
    """Becomes a GraphQL error whose type is the first argument."""


@cache
def _schema():
    source = gzip.decompress((Path(__file__).parent / "github-schema.graphql.gz").read_bytes()).decode()
    schema = graphql.build_ast_schema(graphql.parse(source, no_location=True), assume_valid=True)
    gc.freeze()  # or each full collection would walk all of it
    return schema


@lru_cache(64)
def _validated(query):
    document = graphql.parse(query, no_location=True)
    return document, graphql.validate(_schema(), document)


def connection(nodes):
    def resolve(info, first, after=None, **filters):
        assert 1 <= first <= 100
        selected = nodes(**filters) if callable(nodes) else nodes
        start = int(after or 0)
        more = {"hasNextPage": start + first < len(selected), "endCursor": str(start + first)}
        return {"nodes": selected[start : start + first], "totalCount": len(selected), "pageInfo": more}

    return resolve


class GitHub(Server):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.repos = {}
        self.rejected = []  # what the real service would not accept either

    def host(self, name):
        return self.repos.setdefault(name.lower(), HostedRepo(name))

    def respond(self, call):
        if call.headers.get("authorization") != f"Bearer {TOKEN}":
            return Response({"message": "Bad credentials"}, 401)
        document, invalid = _validated(call.body["query"])
        root = {"repository": self._repository}
        result = graphql.execute_sync(_schema(), document, root, variable_values=call.body["variables"])
        errors = [*invalid, *(result.errors or ())]
        denials = [error for error in errors if isinstance(error.original_error, Denied)]
        self.rejected += [error.message for error in errors if error not in denials]
        listed = [{"type": e.original_error.args[0], "path": e.path, "message": e.message} for e in denials]
        return Response({"data": result.data} | ({"errors": listed} if listed else {}))

    def _repository(self, info, owner, name, **defaults):
        repo = self.repos.get(f"{owner}/{name}".lower())
        if repo is None:
            raise Denied("NOT_FOUND")

        def pulls(wanted):
            return [self._pull(repo, pull) for pull in repo.pulls if wanted(pull)]

        def matches(it, headRefName=None, baseRefName=None, states=None):  # noqa: N803
            return (
                headRefName in (None, it.branch)
                and baseRefName in (None, it.base)
                and it.state in (states or [it.state])
            )

        by_branch = defaultdict(list)  # or with thousands of PRs, a benchmark would time this server
        for it in repo.pulls:
            by_branch["headRefName", it.branch].append(it)
            by_branch["baseRefName", it.base].append(it)

        def listed(orderBy=None, **filters):  # noqa: N803
            among = next((by_branch[it] for it in filters.items() if it[0].endswith("RefName")), repo.pulls)
            found = [self._pull(repo, it) for it in among if matches(it, **filters)]
            return sorted(found, key=lambda it: (it["updatedAt"], it["number"]), reverse=True) if orderBy else found

        def mentions(number):
            return [
                {
                    "__typename": "CrossReferencedEvent",
                    "willCloseTarget": number in it.closes,
                    "source": self._pull(repo, it),
                }
                for it in repo.pulls
            ]

        def pull(info, number):
            for found in pulls(lambda it: it.number == number):
                return found
            raise Denied("NOT_FOUND")

        def issue_or_pull(info, number):
            if number not in repo.issues:
                return pull(info, number)
            return {
                "__typename": "Issue",
                "state": "CLOSED" if repo.issues[number] else "OPEN",
                "closedAt": repo.issues[number],
                "closedByPullRequestsReferences": connection(pulls(lambda it: number in it.closes)),
                "timelineItems": connection(lambda **filters: mentions(number)),
            }

        def commit(info, oid):
            found = pulls(lambda it: oid in it.commits)
            return {"__typename": "Commit", "associatedPullRequests": connection(found)} if found else None

        return {
            "nameWithOwner": repo.name,
            "defaultBranchRef": {"name": repo.default_branch},
            "pullRequests": connection(listed),
            "pullRequest": pull,
            "issueOrPullRequest": issue_or_pull,
            "object": commit,
        }

    def _pull(self, repo, pull):
        return {
            "__typename": "PullRequest",
            "number": pull.number,
            "state": pull.state,
            "mergedAt": pull.merged_at if pull.state == "MERGED" else None,
            "updatedAt": pull.updated_at,
            "headRefOid": pull.commits[-1],
            "mergeCommit": pull.merge_commit and {"oid": pull.merge_commit},
            "baseRefName": pull.base,
            "headRepository": None if pull.fork is None else {"nameWithOwner": pull.fork or repo.name},
            "commits": connection([{"commit": {"oid": oid}} for oid in pull.commits]),
        }
