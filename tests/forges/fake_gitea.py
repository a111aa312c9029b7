"""A Gitea for the faults that a real one cannot be made to show. It serves the same repos as the GitHub stand-in."""

from urllib.parse import parse_qsl, urlsplit

from tests.support.github import PAST, TOKEN, HostedRepo
from tests.support.server import Response, Server


class FakeGitea(Server):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.repos = {}
        self.updated = {}  # by PR number, where it is not PAST
        self.page_size, self.counts = 50, True
        self.repo_fields = {}
        self.broken = set()  # the PRs that Forgejo would list as null

    def host(self, name):
        return self.repos.setdefault(name.lower(), HostedRepo(name))

    def respond(self, call):
        if call.headers.get("authorization") != f"token {TOKEN}":
            return Response({"message": "invalid token"}, 401)
        url = urlsplit(call.path)
        owner, name, *rest = url.path.removeprefix("/api/v1/repos/").split("/")
        repo = self.repos.get(f"{owner}/{name}".lower())
        if repo is None:
            return Response({"message": "not found"}, 404)
        if repo.name.lower() != f"{owner}/{name}".lower():
            return Response("", 301, {"Location": call.path.replace(f"{owner}/{name}", repo.name)})
        pulls, page = {pull.number: pull for pull in repo.pulls}, int(dict(parse_qsl(url.query)).get("page", 1))
        match rest:
            case []:
                fields = {"id": self._id(repo.name), "full_name": repo.name, "default_branch": repo.default_branch}
                return Response(fields | self.repo_fields)
            case ["pulls"] if not self.repo_fields:
                listed = [self._pull(repo, it) for it in repo.pulls if "state=all" in url.query or it.state == "OPEN"]
                listed.sort(key=lambda it: (it["updated_at"], it["number"]), reverse=True)
                return self._page([None if it["number"] in self.broken else it for it in listed], page)
            case ["pulls", number]:
                return Response(self._pull(repo, pulls[int(number)]))
            case ["pulls", number, "commits"]:
                chain = ["0" * 40, *pulls[int(number)].commits]
                commits = [{"sha": sha, "parents": [{"sha": chain[at]}]} for at, sha in enumerate(chain[1:])]
                return self._page(commits[::-1], page)
            case ["git", "refs", "pull", number, "head"]:
                return Response([{"ref": "/".join(rest[1:]), "object": {"sha": pulls[int(number)].commits[-1]}}])
            case ["issues"]:
                return self._page([_issue(n, closed) for n, closed in repo.issues.items() if not closed], page)
            case ["issues", number] if int(number) in repo.issues:
                return Response(_issue(int(number), repo.issues[int(number)]))
            case ["issues", number] if int(number) in pulls:
                return Response(_issue(int(number), PAST) | {"pull_request": {}})
        return Response({"message": "not found"}, 404)

    def _id(self, name):
        return [*self.repos, name.lower()].index(name.lower()) + 1

    def _page(self, entries, page):
        headers = {"X-Total-Count": len(entries)} if self.counts else {}
        return Response(entries[(page - 1) * self.page_size : page * self.page_size], 200, headers)

    def _pull(self, repo, pull):
        home = -1 if pull.fork is None else self._id(pull.fork or repo.name)
        return _issue(pull.number, None if pull.state == "OPEN" else pull.merged_at) | {
            "title": "A change",
            "body": " ".join(f"Closes #{number}." for number in pull.closes),
            "merged": pull.state == "MERGED",
            "merged_at": pull.merged_at if pull.state == "MERGED" else None,
            "merge_commit_sha": pull.merge_commit,
            "updated_at": self.updated.get(pull.number, PAST),
            "head": {"label": pull.branch, "sha": pull.commits[-1], "repo_id": home},
            "base": {"label": pull.base, "sha": "0" * 40, "repo_id": self._id(repo.name)},
        }


def _issue(number, closed_at):
    return {"number": number, "state": "closed" if closed_at else "open", "closed_at": closed_at, "pull_request": None}
