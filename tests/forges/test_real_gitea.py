"""The daemon against a real Gitea. Each test tells a long story, as a server is slow to start and to merge."""

import json
import shutil
import signal

import pytest

from tests.observe.scenes import state_of
from tests.support.box import CLEANUPD, eventually
from tests.support.gitea import running_gitea

REPO = "tester/app"


@pytest.fixture
def gitea():
    with running_gitea(page_size=4) as server:  # so that a few PRs make several pages
        yield server


class Story:
    def __init__(self, box, gitea):
        self.box, self.gitea, self.app = box, gitea, box.project()
        self.trees, self.pulls = {}, {}
        gitea("POST", "user/repos", name="app", private=True)
        self.app.sh(f"git remote set-url origin {gitea.clone_url(REPO)}; git push -q origin main")
        eventually(lambda: not gitea("GET", f"repos/{REPO}")["empty"])
        box.config.write_text(
            f'grace = "0s"\n[[forge]]\nhost = "127.0.0.1"\nkind = "gitea"\napi_url = "{gitea.url}/api/v1"\n'
            f'token_env = "GITEA_TOKEN"\n[[repo]]\npath = {json.dumps(str(self.app.path))}\n'
        )

    def work(self, branch, name=None):
        if branch not in self.trees:
            self.trees[branch] = self.app.worktree(branch)
        return self.app.commit(self.trees[branch], name or branch.replace("/", "-"))

    def open_pr(self, branch, owner="", body="", base="main"):
        request = {"head": f"{owner}:{branch}" if owner else branch, "base": base, "title": branch, "body": body}
        self.pulls[branch] = self.gitea("POST", f"repos/{REPO}/pulls", **request)["number"]

    def merge(self, branch, **options):
        self.gitea.merge(REPO, self.pulls[branch], self.app.sh(f"git rev-parse {branch}"), **options)

    def issue(self, title, state):
        number = self.gitea("POST", f"repos/{REPO}/issues", title=title)["number"]
        self.gitea("PATCH", f"repos/{REPO}/issues/{number}", state=state)
        return self.app.lineage(f"{number}-{title}")

    def start_daemon(self):
        self.log = self.box.root / "daemon.log"
        with self.log.open("w") as log:
            self.daemon = self.box.spawn([*CLEANUPD, "sweep"], stderr=log)
        return self._sweep_numbered(1)

    def sweep_again(self):
        finished = len(self._finished())
        self.daemon.send_signal(signal.SIGHUP)
        return self._sweep_numbered(finished + 1)

    def _finished(self):
        events = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [event for event in events if event["event"] == "sweep finished"]

    def _sweep_numbered(self, count):
        """What it did and what it kept, by the last part of each path."""
        eventually(lambda: len(self._finished()) >= count)
        last = self._finished()[-1]
        assert last["errors"] == 0, self.log.read_text()
        done = [row for row in self.box.json("log", "--outcome", "done") if row["sweep"] == last["sweep"]]
        return reasons(done), reasons(self.box.json("status")["kept"])


def reasons(rows):
    return {row["target"].rpartition("/")[2].removeprefix("app-"): row["reason"] for row in rows}


def test_running_daemon_removes_exactly_the_finished_work(gitea, box, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", gitea.read_token)
    story = Story(box, gitea)
    app, trees = story.app, story.trees
    story.issue("closed", "closed"), story.issue("open", "open"), story.issue("awaited", "closed")
    app.lineage("999-unknown")

    # The first PR is the last to be merged, so that its change lies beyond the first page of the list.
    pushed = ("waiting", "fix/deleted", "reviewed", "late", "reused", "abandoned")
    for branch in (*pushed, "forked", "unpushed"):
        story.work(branch)
    story.work("reviewed", "suggestion")
    app.sh(f"git push -q origin {' '.join(pushed)}")
    for branch in pushed:
        story.open_pr(branch, body="Closes #2, fixes #3" if branch == "waiting" else "")
    app.lineage(f"{story.pulls['late']}-a-pr")
    gitea("POST", "orgs", username="crew")
    gitea("POST", f"repos/{REPO}/forks", organization="crew")
    app.sh(f"git remote add fork {gitea.clone_url('crew/app')}; git push -q fork forked")
    story.open_pr("forked", owner="crew")

    gitea("PATCH", f"repos/{REPO}/pulls/{story.pulls['abandoned']}", state="closed")
    story.merge("fix/deleted", delete_branch_after_merge=True)
    for branch in ("reviewed", "late", "reused", "forked"):
        story.merge(branch)
    # A reviewer's commit, which this worktree never pulled.
    box.sh("git reset -q --hard HEAD~; git reflog expire --expire=now refs/heads/reviewed", trees["reviewed"])
    late = story.work("late", "afterthought")
    app.sh(f"git worktree remove {trees.pop('reused')}; git branch -qD reused")
    story.work("reused", "other-work")
    app.sh("git push -qf origin late reused")
    eventually(lambda: gitea("GET", f"repos/{REPO}/branches/late")["commit"]["id"] == late)

    done, kept = story.start_daemon()
    assert done == {"fix-deleted": "merged", "reviewed": "merged", "forked": "merged", "1-closed": "issue-closed"}
    lasting = {
        "late": "unmerged-commits",
        "reused": "unmerged-commits",
        "abandoned": "pr-closed",
        "unpushed": "no-pr",
        "999-unknown": "no-issue",
        f"{story.pulls['late']}-a-pr": "no-issue",
    }
    assert kept == lasting | {"waiting": "pr-open", "2-open": "pr-open", "3-awaited": "pr-open"}
    assert app.branches() == ["abandoned", "late", "main", "reused", "unpushed", "waiting"]
    assert {branch for branch, tree in trees.items() if tree.exists()} == set(app.branches()) - {"main"}
    assert [folder.name for folder in app.done.iterdir()] == ["1-closed"]

    # The remembered list must show a merge and a new PR, though the remote now has the repo's former name.
    story.merge("waiting")
    story.open_pr("reused")
    eventually(lambda: gitea("GET", f"repos/{REPO}/issues/2")["state"] == "closed")
    gitea("PATCH", f"repos/{REPO}", name="renamed")
    lasting["reused"] = "pr-open"
    done = {"waiting": "merged", "2-open": "issue-closed", "3-awaited": "issue-closed"}
    assert story.sweep_again() == (done, lasting)

    gitea("PATCH", f"repos/tester/renamed/pulls/{story.pulls['reused']}", state="closed")
    story.daemon.terminate()
    assert story.daemon.wait(60) == 0
    assert gitea.read_token not in story.log.read_text()
    shutil.rmtree(box.state)
    assert reasons(box.json("sweep", "--once")["items"]) == lasting | {"reused": "pr-closed"}
    assert sorted(app.worktrees()) == sorted(trees[name] for name in ("late", "reused", "abandoned", "unpushed"))


def test_stacks_and_targeted_branches(gitea, box, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", gitea.read_token)
    story = Story(box, gitea)
    stacks = {"carried": "holds", "dropped": "rewritten", "waiting": "targeted"}
    for child, parent in stacks.items():
        story.work(parent)
        story.trees[child] = story.app.worktree(child, parent)
        story.work(child)
        story.app.sh(f"git push -q origin {parent} {child}")
        story.open_pr(parent), story.open_pr(child, base=parent)
    story.merge("carried"), story.merge("dropped")
    box.sh("git pull -q --ff-only origin holds", story.trees["holds"])
    story.app.sh("git push -qf origin rewritten")
    for parent in stacks.values():
        story.merge(parent)
    story.app.sh("git fetch -q origin")
    assert reasons(box.json("sweep", "--once")["items"]) == {
        **dict.fromkeys(("carried", "holds", "rewritten"), "merged"),
        "dropped": "not-on-trunk",
        "targeted": "protected",
        "waiting": "pr-open",
    }


def test_rebased_renamed_and_closed_work(gitea, box, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", gitea.read_token)
    story = Story(box, gitea)
    app, trees = story.app, story.trees
    for branch in ("rebased", "extended", "closed", "local-name", "under-review"):
        story.work(branch)
    app.sh("git push -q origin rebased extended closed local-name:pushed-as under-review:reviewed-as")
    for branch in ("rebased", "extended", "closed", "pushed-as", "reviewed-as"):
        story.open_pr(branch)
    gitea("PATCH", f"repos/{REPO}/pulls/{story.pulls['closed']}", state="closed")
    gitea.merge(REPO, story.pulls["pushed-as"], app.sh("git rev-parse local-name"))
    for branch in ("rebased", "extended"):
        gitea("POST", f"repos/{REPO}/pulls/{story.pulls[branch]}/update?style=rebase")
        head = app.sh(f"git fetch -q origin; git rev-parse origin/{branch}")
        assert head != app.sh(f"git rev-parse {branch}")
        gitea.merge(REPO, story.pulls[branch], head, delete_branch_after_merge=True)
    story.work("extended", "afterthought")
    for branch in ("agit-merged", "agit-open"):  # such a PR names no branch
        story.work(branch)
        app.sh(f"git push -q origin {branch}:refs/for/main/{branch} 2>&1")
        story.pulls[branch] = max(pull["number"] for pull in gitea("GET", f"repos/{REPO}/pulls"))
    story.merge("agit-merged")
    story.work("agit-open", "not-pushed-yet")
    app.sh("git fetch -q origin")
    assert reasons(box.json("sweep", "--once")["items"]) == {
        "rebased": "merged",
        "local-name": "merged",
        "under-review": "pr-open",
        "extended": "unmerged-commits",
        "closed": "pr-closed",
        "agit-merged": "merged",
        "agit-open": "pr-open",
    }

    box.sh("echo staged > README; git add README; echo unstaged > README; echo idea > notes", trees["closed"])
    before = state_of(box, trees["closed"])
    assert reasons(box.json("park", "--reason", "pr-closed", "--yes")["items"]) == {"closed": "parked"}
    assert not trees["closed"].exists()
    box.cli("trash", "compact")
    app.sh("git push -q origin :closed; git branch -qD closed; git gc -q --prune=now")
    box.cli("undo", "closed")
    assert state_of(box, trees["closed"]) == before and box.sh("git show :README", trees["closed"]) == "staged"
