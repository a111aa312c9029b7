import pytest

from cleanupd.forges import (
    CommitsOfPull,
    Found,
    Issue,
    IssueNumbered,
    PullNumbered,
    PullsAtCommit,
    PullsOfBranch,
    RepoName,
    Unanswered,
)
from tests.forges.rig import APP, BRANCH, commit
from tests.support.github import HOST, PAST, PullRequest
from tests.support.server import Response

NOW = "2030-01-01T00:00:00Z"


@pytest.fixture
def busy(gitea):
    """Nine PRs on three pages. The oldest, 101, is open."""
    gitea.server.page_size = 3
    gitea.hosted.pulls[0].state = "OPEN"
    for number in range(102, 110):
        gitea.hosted.pulls.append(PullRequest(number, f"b{number}", [commit(number)]))
        gitea.server.updated[number] = f"{1920 + number}-01-01T00:00:00Z"
    return gitea


def pages_read(rig):
    return sum("/pulls?" in call.path for call in rig.calls)


def states(found):
    return [pull.state for pull in found.value]


@pytest.mark.parametrize("counts", [True, False], ids=["with a total", "without"])
def test_later_sweeps_read_only_what_changed(busy, counts):
    busy.server.counts = counts
    assert states(busy.ask()) == ["open"] and pages_read(busy) >= 3
    assert (states(busy.ask()), pages_read(busy)) == (["open"], 1)
    busy.hosted.pulls[0].state = "MERGED"
    busy.server.updated.update(dict.fromkeys(range(101, 106), NOW))
    assert (states(busy.ask()), pages_read(busy)) == (["merged"], 3)


def test_deleted_pr_is_forgotten(busy):
    assert states(busy.ask()) == ["open"]
    del busy.hosted.pulls[0]
    assert states(busy.ask()) == []


def test_pr_that_jumps_to_the_top_during_the_reading_is_not_missed(busy):
    busy.alter(lambda call, response: "page=1" in call.path and busy.server.updated.update({101: NOW}))
    assert states(busy.ask()) == ["open"]


def test_failed_page_leaves_no_half_read_list_behind(busy):
    busy.server.intercept = lambda call: Response("", 500) if "page=3" in call.path else None
    assert isinstance(busy.ask(), Unanswered)
    busy.reply_with(None)
    assert states(busy.ask()) == ["open"]


@pytest.mark.parametrize("fault", ["paging is ignored", "total is too high", "total is too low"])
def test_list_that_does_not_add_up(busy, fault):
    def spoil(call):
        if fault == "paging is ignored":
            call.path = call.path.partition("&page")[0]
        response = busy.server.respond(call)
        response.headers["X-Total-Count"] = {"total is too high": 20, "total is too low": 2}.get(fault, 9)
        return response

    busy.server.intercept = spoil
    assert "could not be read to" in busy.ask().why


def test_commits_pushed_after_the_merge_are_not_the_prs(gitea):
    gitea.hosted.pulls[0].commits.append(commit(3))
    assert set(gitea.ask(CommitsOfPull(APP, 101, commit(2))).value) == {commit(1), commit(2)}


def test_list_that_shows_a_later_push_as_the_merged_head_is_not_believed(gitea):
    gitea.alter(lambda call, response: "/pulls?" in call.path and response.body[0]["head"].update(sha=commit(3)))
    for requests in (3, 2):  # the true head is remembered
        answers = gitea.sweep(BRANCH, PullNumbered(APP, 101), PullsAtCommit(APP, commit(3)))
        assert [[pull.head for pull in found.value] for found in answers] == [[commit(2)], [commit(2)], []]
        assert len(gitea.calls) == requests


@pytest.mark.parametrize("response", [Response("", 404), Response({"ref": "other", "object": {"sha": commit(2)}})])
def test_merged_pr_without_its_ref_is_no_answer(gitea, response):
    gitea.server.intercept = lambda call: response if "/git/refs/" in call.path else None
    assert isinstance(gitea.ask(), Unanswered)


def test_pr_that_is_both_merged_and_open_counts_as_open(gitea):
    gitea.alter(lambda call, response: "/pulls?" in call.path and response.body[0].update(state="open"))
    assert states(gitea.ask()) == ["open"]


@pytest.mark.parametrize("fields", [{"empty": True}, {"mirror": True}, {"has_pull_requests": False}])
def test_repo_that_can_have_no_prs_still_has_issues(gitea, fields):
    gitea.server.repo_fields, gitea.hosted.issues[1] = fields, None
    assert [found.value for found in gitea.sweep(BRANCH, IssueNumbered(APP, 1))] == [(), Issue(None)]


@pytest.mark.parametrize(("list_works", "requests"), [(True, 4), (False, 15)])
def test_many_open_issues_are_read_from_one_list(gitea, list_works, requests):
    gitea.hosted.issues.update(dict.fromkeys(range(1, 12)) | {12: PAST})
    gitea.server.intercept = lambda call: None if list_works or "/issues?" not in call.path else Response("", 403)
    answers = gitea.sweep(*(IssueNumbered(APP, number) for number in range(1, 13)))
    assert [found.value.closed_at is not None for found in answers] == [*[False] * 11, True]
    assert len(gitea.calls) == requests


@pytest.mark.parametrize(
    "response",
    [Response("", 500), Response({"number": 2, "state": "closed", "closed_at": PAST})],
    ids=["error", "mix-up"],
)
def test_bad_reply_about_one_issue_spoils_only_that(gitea, response):
    gitea.hosted.issues.update({1: None, 2: PAST})
    gitea.server.intercept = lambda call: response if call.path.endswith("/issues/1") else None
    answers = gitea.sweep(IssueNumbered(APP, 1), IssueNumbered(APP, 2), BRANCH)
    assert list(map(type, answers)) == [Unanswered, Found, Found]


def test_owner_and_repo_that_were_both_renamed(gitea):
    gitea.reply_first_with(*(Response("", 301, {"Location": f"/api/v1/repos/team/{n}"}) for n in ("old", "app")))
    assert states(gitea.ask(PullsOfBranch(RepoName(HOST, "former", "old"), "a"))) == ["merged"]


@pytest.mark.parametrize("location", ["/api/v1/repos/team/app", "http://[broken", "/a\x7fb"])
def test_redirect_that_leads_nowhere(gitea, location):
    gitea.reply_with(Response("", 301, {"Location": location}))
    answer = gitea.ask(retries=False)
    assert "raised" not in answer.why and len(gitea.calls) <= 4


def test_pr_that_forgejo_lists_as_null_matters_only_while_it_is_open(busy):
    busy.server.broken = {104}
    assert states(busy.ask()) == ["open"]
    assert (states(busy.ask()), pages_read(busy)) == (["open"], 2)
    busy.hosted.pulls[3].state = "OPEN"
    assert "cannot show one of the open PRs" in busy.ask().why
    busy.server.broken = set()
    assert states(busy.ask(PullsOfBranch(APP, "b104"))) == ["open"]
