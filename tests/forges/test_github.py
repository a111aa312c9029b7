import pytest

from cleanupd.forges import CommitsOfPull, Found, IssueNumbered, PullsOfBranch, RepoName, Unanswered
from tests.forges.rig import APP, BRANCH, commit
from tests.support.github import HOST, Denied, PullRequest
from tests.support.server import Response

BRANCHES = [PullsOfBranch(APP, name) for name in "abcdefgh"]


def lookups(call):
    return call.body["query"].count("pullRequests(")


def kinds(answers):
    return [type(answer) for answer in answers]


def test_hundred_lookups_share_a_request_across_repos(github):
    repos = [RepoName(HOST, *github.server.host(f"team/app{number}").name.split("/")) for number in range(3)]
    answers = github.sweep(*(PullsOfBranch(repo, f"b{number}") for repo in repos for number in range(35)))
    assert set(kinds(answers)) == {Found} and list(map(lookups, github.calls)) == [100, 5]


def test_worktrees_and_lineage_of_all_repos_share_requests(box):
    for project in map(box.project, ("one", "two")):
        project.merged("a"), project.lineage("7-lld", "closed")
    report = box.report(dry_run=True)
    assert ([item.outcome for item in report.items], report.requests) == (
        ["planned"] * 4,
        2,
    )  # and what targets the merged


@pytest.mark.parametrize(
    "cut_off",
    [
        Response("<html>Bad gateway</html>", 502),
        Response("", 504),
        Response({"data": None, "errors": [{"message": "Something went wrong in this query."}]}),
        Response({"errors": [{"type": "RESOURCE_LIMITS_EXCEEDED", "path": ["r0", "q1"]}]}),
    ],
)
def test_request_that_is_cut_off_is_halved(github, cut_off):
    github.server.intercept = lambda call: cut_off if lookups(call) > 2 else None
    assert [len(found.value) for found in github.sweep(*BRANCHES)] == [1, *[0] * 7]
    assert list(map(lookups, github.calls)) == [8, 4, 2, 2, 4, 2, 2]
    assert set(kinds(github.sweep(*BRANCHES, retries=False))) == {Unanswered} and len(github.calls) == 1


def test_lookup_that_is_always_too_heavy_spoils_only_itself(github):
    github.server.intercept = lambda call: Response("", 502) if "c" in call.body["variables"].values() else None
    assert kinds(github.sweep(*BRANCHES)) == [Found, Found, Unanswered, *[Found] * 5]


def test_halving_ends_when_every_request_is_cut_off(github):
    github.reply_with(Response("", 502))
    assert set(kinds(github.sweep(*(PullsOfBranch(APP, str(number)) for number in range(500))))) == {Unanswered}
    assert len(github.calls) < 20


def forbid(github, monkeypatch, field, applies=lambda **arguments: True):
    """Makes a field of every repo fail as it does for a token that may not read it."""
    real = github.server._repository

    def repository(*args, **names):
        fields = real(*args, **names)

        def resolve(info, **arguments):
            if applies(**arguments):
                raise Denied("FORBIDDEN")
            return fields[field](info, **arguments)

        return fields | {field: resolve}

    monkeypatch.setattr(github.server, "_repository", repository)


def test_error_that_nulls_a_repo_spoils_only_its_own_lookup(github, monkeypatch):
    forbid(github, monkeypatch, "pullRequests", lambda **arguments: arguments["headRefName"] in "bd")
    assert kinds(github.sweep(*BRANCHES[:5])) == [Found, Unanswered, Found, Unanswered, Found]
    assert github.sweep(*BRANCHES[:2], retries=False) == [Unanswered("hub.test: team/app: FORBIDDEN")] * 2


def test_errors_in_every_lookup_are_not_chased_one_by_one(github, monkeypatch):
    forbid(github, monkeypatch, "pullRequests")
    assert set(kinds(github.sweep(*BRANCHES))) == {Unanswered} and len(github.calls) < len(BRANCHES)


def test_forbidden_issue_is_not_a_missing_one(github, monkeypatch):
    forbid(github, monkeypatch, "issueOrPullRequest")
    assert kinds(github.sweep(IssueNumbered(APP, 1), BRANCH)) == [Unanswered, Found]


def test_token_that_cannot_read_the_default_branch_is_enough(github, monkeypatch):
    forbid(github, monkeypatch, "defaultBranchRef")
    found = github.ask()
    assert (found.value[0].number, found.default_branch) == (101, None)


def test_repo_behind_single_sign_on_spoils_no_other(github):
    def deny(call, response):
        response.body["errors"] = [{"type": "FORBIDDEN", "path": ["r0"], "message": "SAML is enforced"}]

    github.alter(deny)
    denied, found = github.sweep(PullsOfBranch(RepoName(HOST, "corp", "app"), "a"), BRANCH)
    assert (denied, type(found)) == (Unanswered("hub.test: corp/app: SAML is enforced"), Found)


@pytest.mark.parametrize("cursor", [lambda n: None, lambda n: "same", str], ids=["missing", "stuck", "endless"])
def test_list_that_cannot_be_read_to_its_end(github, cursor):
    def page(call):
        more = {"hasNextPage": True, "endCursor": cursor(len(github.calls))}
        return Response({"data": {"r0": {"nameWithOwner": "team/app", "q0": {"nodes": [], "pageInfo": more}}}})

    github.server.intercept = page
    assert "could not be read to its end" in github.ask().why


def test_capped_list_of_commits_is_no_answer(github):
    github.alter(lambda call, response: response.body["data"]["r0"]["q0"]["list"].update(totalCount=300))
    assert "2 of the 300 commits" in github.ask(CommitsOfPull(APP, 101, commit(2))).why


def test_size_that_got_through_is_kept_for_a_day(github):
    many = [PullsOfBranch(APP, str(number)) for number in range(200)]
    github.server.intercept = lambda call: Response("", 502) if lookups(call) > 50 else None
    sizes = []
    for hours in (0, 23, 2):
        github.now += hours * 3600
        assert set(kinds(github.sweep(*many))) == {Found}
        sizes.append(list(map(lookups, github.calls)))
    assert sizes == [[100, *[50] * 4], [50] * 4, [100, *[50] * 4]]


@pytest.mark.parametrize("start", ["query", "fragment Pull"])
def test_schema_error_is_shown(github, start):
    github.reply_with(Response({"errors": [{"path": [start, "x"], "message": "Field 'x' doesn't exist"}]}))
    assert github.ask() == Unanswered("hub.test: Field 'x' doesn't exist")


def test_enterprise_server_before_3_16_still_names_what_closes_an_issue(github):
    field = "closedByPullRequestsReferences"
    unknown = Response({"errors": [{"path": ["query", field], "message": f"Field '{field}' doesn't exist"}]})
    github.server.intercept = lambda call: unknown if field in call.body["query"] else None
    github.hosted.issues[1] = None
    github.hosted.pulls += [PullRequest(n, "b", [commit(n)], "OPEN", closes=(n - 101,)) for n in (102, 103)]
    for requests in (2, 1):
        issue, pulls = github.sweep(IssueNumbered(APP, 1), BRANCH)
        assert (issue.value.open_closers, len(pulls.value), len(github.calls)) == ((102,), 1, requests)


@pytest.mark.parametrize(("state", "kind"), [("CLOSED", Found), ("OPEN", Unanswered)])
def test_null_in_a_list_matters_only_if_it_may_be_an_open_pr(github, state, kind):
    def hide(call, response):
        nodes = response.body["data"]["r0"]["q0"]["nodes"]
        for place, node in enumerate(nodes):
            if node["number"] == 102:
                nodes[place] = None
                response.body["errors"] = [{"type": "FORBIDDEN", "path": ["r0", "q0", "nodes", place]}]

    github.hosted.pulls.append(PullRequest(102, "a", [commit(3)], state))
    github.alter(hide)
    assert type(github.ask()) is kind


def test_long_list_of_a_common_name_is_read_once_and_no_change_is_missed(github):
    pulls = github.hosted.pulls
    pulls += [PullRequest(n, "a", [commit(n)], "CLOSED", fork=f"user{n}/app") for n in range(102, 600)]

    def states():
        found = {pull.number: pull.state for pull in github.ask().value}
        assert found == {pull.number: pull.state.lower() for pull in pulls}
        return len(github.calls)

    assert (states(), states()) == (6, 1)
    pulls[7].state = "OPEN"  # even if that did not count as a change
    assert states() == 1
    pulls[7].state, pulls[7].updated_at = "MERGED", "2030-01-01T00:00:00Z"
    assert (states(), states()) == (1, 1)


def test_null_among_what_closes_an_issue_may_be_an_open_pr(github):
    github.hosted.issues[1] = None
    github.alter(lambda call, response: response.body["data"]["r0"]["q0"]["list"].update(nodes=[None]))
    assert "hides a PR that may be open" in github.ask(IssueNumbered(APP, 1)).why
