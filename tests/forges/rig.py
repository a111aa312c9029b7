"""One forge on loopback, and the sweeps that ask it, without any repo on disk."""

from contextlib import closing

from cleanupd.config.settings import Config, ForgeSettings
from cleanupd.forges import PullsOfBranch, RepoName
from cleanupd.forges.registry import Forges
from cleanupd.git.run import Git
from cleanupd.model.state import Memos
from cleanupd.system.concurrency import Deadline
from tests.forges.fake_gitea import FakeGitea
from tests.forges.fake_gitlab import FakeGitLab
from tests.support.github import HOST, TOKEN_VARIABLE, GitHub, PullRequest

APP = RepoName(HOST, "team", "app")
BRANCH = PullsOfBranch(APP, "a")


def commit(number):
    return f"{number:040x}"


class Rig:
    """The repo team/app has one merged PR, number 101 from branch `a`."""

    def __init__(self, kind, tls=None):
        self.kind, self.server = kind, {"github": GitHub, "gitea": FakeGitea, "gitlab": FakeGitLab}[kind](tls)
        self.hosted, self.calls = self.server.host("team/app"), self.server.calls
        self.hosted.pulls.append(PullRequest(101, "a", [commit(1), commit(2)]))
        self.api_url = self.server.url + ("/api/v1" if kind == "gitea" else "/api/graphql")
        self.memos, self.now = Memos(), 1_800_000_000

    def close(self):
        self.server.close()
        assert getattr(self.server, "rejected", []) == []

    def sweep(self, *questions, retries=True, deadline=None, given=None, **settings):
        """The answers, in order. `calls` then has the requests of this sweep alone."""
        forge = ForgeSettings(HOST, self.kind, **{"api_url": self.api_url, "token_env": TOKEN_VARIABLE} | settings)
        config = Config(forge=(forge,))
        self.calls.clear()
        forges = Forges(config, Git(), self.memos, lambda: self.now, deadline or Deadline(), retries, given)
        with closing(forges):
            forges.ask(questions)
        return [forges.answers[question] for question in questions]

    def ask(self, question=BRANCH, **options):
        return self.sweep(question, **options)[0]

    def reply_with(self, response):
        self.server.intercept = lambda call: response

    def reply_first_with(self, *responses):
        waiting = iter(responses)
        self.server.intercept = lambda call: next(waiting, None)

    def alter(self, change):
        """`change(call, response)` may edit each true response."""

        def intercept(call):
            response = self.server.respond(call)
            change(call, response)
            return response

        self.server.intercept = intercept
