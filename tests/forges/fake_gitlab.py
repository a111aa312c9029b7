"""A GitLab with just the fields that cleanupd asks for, and GitLab's limit on a query's complexity."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

import graphql

from tests.support.github import PAST, TOKEN, HostedRepo, connection
from tests.support.server import Response, Server

_SCHEMA = graphql.build_schema("""
    enum State { opened locked merged closed }
    enum Order { UPDATED_DESC }
    type PageInfo { hasNextPage: Boolean!, endCursor: String }
    type Commit { sha: String! }
    type Commits { nodes: [Commit], pageInfo: PageInfo! }
    type Request {
        iid: String!, state: State!, sourceBranch: String!, targetBranch: String!, sourceProjectId: Int
        diffHeadSha: String, mergeCommitSha: String, mergedAt: String, updatedAt: String!
        commitCount: Int, commits(first: Int, after: String): Commits
    }
    type MergeRequestConnection { nodes: [Request], pageInfo: PageInfo! }
    type Issue {
        iid: String!, state: State!, closedAt: String, updatedAt: String!, moved: Boolean, mergeRequestsCount: Int!
    }
    type Issues { nodes: [Issue], pageInfo: PageInfo! }
    type Repository { rootRef: String }
    type Project {
        id: ID!, issuesEnabled: Boolean, mergeRequestsEnabled: Boolean, repository: Repository
        mergeRequest(iid: String!): Request
        mergeRequests(
            sourceBranches: [String!], targetBranches: [String!], iids: [String!], state: State, sort: Order
            first: Int, after: String
        ): MergeRequestConnection
        issues(iids: [String!], first: Int, after: String): Issues
    }
    type Query { project(fullPath: ID!): Project }
""")
_STATES = {"OPEN": "opened", "LOCKED": "locked", "MERGED": "merged", "CLOSED": "closed"}
_COSTS = {"diffHeadSha": 2, "commits": 2, "mergedAt": 5}
_ROUTE = re.compile(r"/api/v4/projects/(\d+)/(?:repository/commits/(\w+)/merge_requests|issues/(\d+)/closed_by)")


def complexity(node, fragments):
    if isinstance(node, graphql.FragmentSpreadNode):
        node = fragments[node.name.value]
    inner = sum(complexity(it, fragments) for it in (node.selection_set.selections if node.selection_set else ()))
    if not isinstance(node, graphql.FieldNode):
        return inner
    arguments = {it.name.value: it.value for it in node.arguments or ()}
    places = int(arguments["first"].value) if "first" in arguments else 0
    return (_COSTS.get(node.name.value, 1) + inner) * (1 + places * (0.05 if "iids" in arguments else 0.01))


class FakeGitLab(Server):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.repos, self.rejected = {}, []
        self.moved, self.project_fields = set(), {}
        self.most_complexity = 200

    def host(self, name):
        return self.repos.setdefault(name.lower(), HostedRepo(name))

    def respond(self, call):
        if call.headers.get("authorization") != f"Bearer {TOKEN}":
            return Response({"errors": [{"message": "Invalid token"}]}, 401)
        if call.method == "GET":
            return self._rest(urlsplit(call.path))
        query = call.body["query"]
        operation, *fragments = graphql.parse(query).definitions
        cost = complexity(operation, {it.name.value: it for it in fragments})
        if cost > self.most_complexity or len(query) > 10_000:
            self.rejected += [query] if self.most_complexity == 200 else []
            message = f"Query has complexity of {cost:.0f}, which exceeds max complexity of {self.most_complexity}"
            return Response({"errors": [{"message": message}]})
        result = graphql.graphql_sync(
            _SCHEMA, query, {"project": self._project}, variable_values=call.body["variables"]
        )
        self.rejected += [error.message for error in result.errors or ()]
        return Response(result.formatted)

    def _rest(self, url):
        if "/" not in (wanted := url.path.removeprefix("/api/v4/projects/")):
            return self._rest_project(unquote(wanted))
        project, commit, issue = _ROUTE.fullmatch(url.path).groups()
        repo, page = list(self.repos.values())[int(project) - 1], int(dict(parse_qsl(url.query))["page"])
        pulls = [pull for pull in repo.pulls if commit in pull.commits or int(issue or 0) in pull.closes]
        if commit and not pulls:
            return Response({"message": "404 Commit Not Found"}, 404)
        rows = [{"iid": it.number, "state": _STATES[it.state], "target_project_id": int(project)} for it in pulls]
        following = page + 1 if len(rows) > page * 100 else ""
        return Response(rows[(page - 1) * 100 : page * 100], 200, {"X-Next-Page": following})

    def _rest_project(self, wanted):
        if wanted.isdigit():
            return Response({"path_with_namespace": list(self.repos.values())[int(wanted) - 1].name})
        if wanted not in self.repos:
            return Response({"message": "404 Project Not Found"}, 404)
        return Response("", 301, {"Location": f"{self.url}/api/v4/projects/{self._id(wanted)}"})

    def _id(self, name):
        return [*self.repos, name.lower()].index(name.lower()) + 1

    def _project(self, info, fullPath):  # noqa: N803
        repo = self.repos.get(fullPath.lower())
        if repo is None or repo.name.lower() != fullPath.lower():
            return None
        rows = [self._request(repo, pull) for pull in reversed(repo.pulls)]

        def requests(sort=None, state=None, **filters):
            columns = {"sourceBranches": "sourceBranch", "targetBranches": "targetBranch", "iids": "iid"}
            fitting = (row for row in rows if all(row[columns[name]] in keys for name, keys in filters.items()))
            found = [row for row in fitting if state in (None, row["state"])]
            return sorted(found, key=lambda row: row["updatedAt"], reverse=True) if sort else found

        return {
            "id": f"gid://gitlab/Project/{self._id(repo.name)}",
            "issuesEnabled": True,
            "mergeRequestsEnabled": True,
            "repository": {"rootRef": repo.default_branch},
            "mergeRequests": connection(requests),
            "mergeRequest": lambda info, iid: next(iter(requests(iids=[iid])), None),
            "issues": connection(lambda iids: [self._issue(repo, int(it)) for it in iids if int(it) in repo.issues]),
        } | self.project_fields

    def _request(self, repo, pull):
        return {
            "iid": str(pull.number),
            "state": _STATES[pull.state],
            "sourceBranch": pull.branch,
            "targetBranch": pull.base,
            "sourceProjectId": None if pull.fork is None else self._id(pull.fork or repo.name),
            "diffHeadSha": pull.commits[-1],
            "mergeCommitSha": pull.merge_commit,
            "mergedAt": pull.merged_at if pull.state == "MERGED" else None,
            "updatedAt": pull.updated_at,
            "commitCount": len(pull.commits),
            "commits": connection([{"sha": sha} for sha in reversed(pull.commits)]),
        }

    def _issue(self, repo, number):
        return {
            "iid": str(number),
            "state": "closed" if repo.issues[number] else "opened",
            "closedAt": repo.issues[number],
            "updatedAt": PAST,
            "moved": number in self.moved,
            "mergeRequestsCount": sum(number in pull.closes for pull in repo.pulls),
        }
