from contextlib import closing
from dataclasses import replace

import pytest

from cleanupd.config.settings import Config
from cleanupd.forges import Found, Issue, IssueNumbered, PullNumbered, PullsOfBranch, RepoName
from cleanupd.forges.tokens import without_tokens
from cleanupd.model.questions import OpenPullInto, PullsWithCommit
from cleanupd.workflow import cleanup
from tests.forges.fake_gitlab import FakeGitLab
from tests.forges.rig import APP, BRANCH, Rig, commit
from tests.support.github import HOST, PAST, TOKEN_VARIABLE, PullRequest
from tests.support.server import Response

PATH = "corp/team/app"
REQUESTS = f"https://lab.test/{PATH}/-/merge_requests"


@pytest.fixture
def lab(box, app):
    """Moves `app` to a subgroup on GitLab."""
    with closing(FakeGitLab()) as server:
        app.hosted = server.host(PATH)
        app.sh(f"git remote set-url origin git@lab.test:{PATH}.git")
        forge = f'host = "lab.test"\nkind = "gitlab"\napi_url = "{server.url}/api/graphql"'
        box.config.write_text(f'{box.config.read_text()}[[forge]]\n{forge}\ntoken_env = "{TOKEN_VARIABLE}"\n')
        yield server
        assert server.rejected == []


def test_a_sweep_with_forks_stacks_detached_heads_and_lineage(box, app, lab):
    expected = {
        app.merged("squashed"): "merged",
        app.open_pr("open", closes=(2,)): "pr-open",
        app.open_pr("merging", state="LOCKED"): "pr-open",
        app.open_pr("closed", state="CLOSED"): "pr-closed",
        app.merged("forked", fork="someone/app"): "merged",
        app.merged("orphan", base="closed"): "not-on-trunk",
        app.worktree("idea"): "no-pr",
        (child := app.merged("child", base="parent")): "merged",
        app.merged("parent", start="child"): "merged",
        (detached := app.merged("detached")): "merged",
        (checked_out := app.merged("theirs", fork="someone/app")): "merged",
        app.lineage("1-lld", "closed"): "issue-closed",
        app.lineage("2-lld", "open"): "pr-open",
        app.lineage("3-lld", "closed"): "issue-open",
        app.lineage("4-lld", "closed", {"001-issue.md": f"---\nrepo: {PATH}\n---\n"}): "issue-closed",
        app.lineage("101-lld"): "no-issue",
    }
    lab.moved = {3}
    app.hosted.pulls[7].commits.insert(0, box.sh("git rev-parse HEAD", child))
    box.sh("git checkout -q --detach", detached)
    box.sh("git branch -m mine; git reflog expire --expire=now --all", checked_out)
    app.sh(
        "git config branch.mine.remote https://lab.test/x; git config branch.mine.merge refs/merge-requests/110/head"
    )
    assert {path: item.reason for path, item in box.sweep().items()} == expected


def test_register_the_pipeline_node_and_doctor(box, app, lab):
    first, second = app.merged("a"), app.merged("b")
    for pull in app.hosted.pulls:
        pull.branch = "named-otherwise"
    app.sh("git reflog expire --expire=now --all")
    assert box.reason(first, dry_run=True) == "no-pr"
    box.cli("register", first, "--pr", f"{REQUESTS}/101/diffs")
    assert (box.sweep()[first].pr, first.exists()) == (101, False)
    state = {"issue_number": 7, "repo_root": app.path, "worktree_path": second, "pr_url": f"{REQUESTS}/102"}
    assert (cleanup(state)["pr_merged"], second.exists()) == (True, False)
    assert "lab.test answers for 1 repo" in box.cli("doctor").stdout
    lab.project_fields = {"repository": None}
    assert "let the token read its contents" in box.cli("doctor", code=1).stdout


def test_many_look_ups_of_many_projects_share_requests_within_the_limit(gitlab):
    repos = [RepoName(HOST, *gitlab.server.host(f"team/app{number}").name.split("/")) for number in range(4)]
    answers = gitlab.sweep(*(PullsOfBranch(repo, f"{'long' * 40}{n}") for repo in repos for n in range(100)))
    assert ({type(answer) for answer in answers}, len(gitlab.calls)) == ({Found}, 1)
    answers = gitlab.sweep(*(kind(APP, n) for kind in (PullNumbered, IssueNumbered) for n in range(1, 201)))
    assert ({type(answer) for answer in answers}, len(gitlab.calls)) == ({Found}, 4)


def test_server_with_a_lower_limit_gets_smaller_requests(gitlab):
    gitlab.server.most_complexity = 60
    for requests in (5, 3):
        answers = gitlab.sweep(BRANCH, OpenPullInto(APP, "a"))
        assert ({type(answer) for answer in answers}, len(gitlab.calls)) == ({Found}, requests)


def test_commit_with_no_merge_request_is_asked_about_again_only_after_a_change(gitlab):
    question = PullsWithCommit(APP, commit(9))
    assert [(gitlab.ask(question).value, len(gitlab.calls)) for _ in range(2)] == [((), 2), ((), 1)]
    gitlab.hosted.pulls.append(PullRequest(102, "b", [commit(9), commit(10)], "OPEN"))
    assert [pull.number for pull in gitlab.ask(question).value] == [102]


def test_merge_request_that_is_being_merged_still_counts_as_open(gitlab):
    gitlab.hosted.issues[1] = None
    gitlab.hosted.pulls.append(PullRequest(102, "b", [commit(3)], "LOCKED", base="a", closes=(1,)))
    answers = gitlab.sweep(OpenPullInto(APP, "a"), IssueNumbered(APP, 1))
    assert [found.value for found in answers] == [102, Issue(None, (102,))]


def test_imported_merge_request_with_no_merge_time_counts_from_its_last_change(gitlab):
    gitlab.hosted.pulls[0].merged_at, gitlab.hosted.pulls[0].updated_at = None, "2030-01-01T00:00:00Z"
    assert gitlab.ask().value[0].merged_at == 1893456000


def test_null_list_is_not_an_empty_one(gitlab):
    gitlab.server.project_fields = {"mergeRequests": None, "issues": None}
    answers = gitlab.sweep(BRANCH, IssueNumbered(APP, 1))
    assert [answer.why.partition("may not read ")[2] for answer in answers] == ["its merge requests.", "its issues."]
    gitlab.server.project_fields["issuesEnabled"] = False
    assert gitlab.ask(IssueNumbered(APP, 1)).value is None


def test_list_that_takes_too_long_is_split(gitlab):
    slow = Response({"errors": [{"message": "Timeout on MergeRequest.iid"}]})
    gitlab.server.intercept = lambda call: slow if len(call.body["variables"]["v0"]) > 2 else None
    answers = gitlab.sweep(*(PullsOfBranch(APP, name) for name in "abcd"))
    assert ([len(found.value) for found in answers], len(gitlab.calls)) == ([1, 0, 0, 0], 3)


def test_404_from_a_proxy_does_not_say_that_a_commit_is_unknown(gitlab):
    gitlab.server.intercept = lambda call: Response("<html>", 404) if call.method == "GET" else None
    assert "HTTP 404" in gitlab.ask(PullsWithCommit(APP, commit(1))).why


def test_open_merge_request_from_a_fork_that_cannot_be_seen_still_keeps(box, app, lab):
    tree = app.merged("a", fork="private/app")
    app.hosted.pulls.append(replace(app.hosted.pulls[0], number=102, state="OPEN", base="release/1"))
    assert box.reason(tree) == "pr-open"


def test_hooks_keep_a_gitlab_token_only_while_gitlab_is_not_used():
    variables = {"GITLAB_TOKEN": "x"}
    assert [without_tokens(Config(), variables, asked) for asked in ([], ["gitlab"])] == [variables, {}]


@pytest.mark.parametrize("status", [403, 404, 500])
def test_closers_that_cannot_be_read_spoil_only_their_issue(gitlab, status):
    gitlab.hosted.issues.update({1: PAST, 2: PAST})
    gitlab.hosted.pulls[0].closes = (1,)
    gitlab.server.intercept = lambda call: Response("", status) if call.method == "GET" else None
    assert [isinstance(it, Found) for it in gitlab.sweep(IssueNumbered(APP, 1), IssueNumbered(APP, 2))] == [False, True]


def test_query_that_times_out_is_halved():
    with closing(Rig("gitlab")) as rig:

        def time_out(call):
            asked = [value for value in call.body["variables"].values() if isinstance(value, list)]
            return Response("Timed out", 503) if sum(map(len, asked)) > 2 else None

        rig.server.intercept = time_out
        answers = rig.sweep(*(PullsOfBranch(APP, name) for name in "abcdefg"))
    assert [len(answer.value) for answer in answers] == [1, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("level", "reason"), [("private", "forge-unknown"), (None, "forge-unknown"), ("disabled", "empty")]
)
def test_empty_list_is_no_answer_from_a_token_that_may_not_see_merge_requests(box, app, lab, level, reason):
    tree = app.worktree("a")
    box.config.write_text(box.config.read_text() + '[idle]\nempty = "0s"\n')
    lab.project_fields = {"mergeRequestsEnabled": False}
    project = Response({"path_with_namespace": PATH, "merge_requests_access_level": level})
    lab.intercept = lambda call: project if call.path.endswith("%2Fapp") else None
    assert box.reason(tree, errors=reason == "forge-unknown") == reason
