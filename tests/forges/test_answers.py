"""What all forges must answer alike."""

from cleanupd.forges import (
    CommitsOfPull,
    Issue,
    IssueNumbered,
    NoSuchRepo,
    Pull,
    PullNumbered,
    PullsAtCommit,
    PullsOfBranch,
    RepoName,
    Unanswered,
)
from cleanupd.model.questions import MergeCommitOf, OpenPullInto
from tests.forges.rig import APP, BRANCH, commit
from tests.support.github import HOST, PAST, PullRequest

PAST_SECONDS = 1614834367


def test_pr_is_found_by_branch_number_and_head_alone(forge):
    finding = forge.sweep(BRANCH, PullNumbered(APP, 101), PullsAtCommit(APP, commit(2)))
    pull = Pull(101, "merged", commit(2), finding[0].repo_id, "main", PAST_SECONDS)
    assert [(found.value, found.default_branch) for found in finding] == [((pull,), "main")] * 3
    others = PullsOfBranch(APP, "A"), PullNumbered(APP, 5), PullsAtCommit(APP, commit(1)), PullsAtCommit(APP, commit(9))
    assert [found.value for found in forge.sweep(*others)] == [()] * 4


def test_forks_are_told_from_the_repo_itself(forge):
    forge.hosted.pulls += [PullRequest(n, "a", [commit(n)], fork=fork) for n, fork in ((102, "x/app"), (103, None))]
    found = forge.ask()
    homes = {pull.number: pull.head_repo for pull in found.value}
    assert (homes[101], homes[103]) == (found.repo_id, None) and homes[102] not in (found.repo_id, None)


def test_issues_and_the_open_prs_that_close_them(forge):
    forge.hosted.issues.update({1: PAST, 2: None})
    forge.hosted.pulls[0].closes = (1, 2)
    forge.hosted.pulls.append(PullRequest(102, "b", [commit(3)], "OPEN", closes=(2,)))
    answers = forge.sweep(*(IssueNumbered(APP, number) for number in (1, 2, 3, 101)))
    assert [found.value for found in answers] == [Issue(PAST_SECONDS), Issue(None, (102,)), None, None]


def test_what_targets_a_branch_and_what_a_merge_made(forge):
    forge.hosted.pulls += [
        PullRequest(102, "b", [commit(3)], "OPEN", base="a"),
        PullRequest(103, "c", [commit(4)], base="b"),
    ]
    forge.hosted.pulls[0].merge_commit = commit(7)
    merges = MergeCommitOf(APP, 101, commit(2)), MergeCommitOf(APP, 103, commit(4))
    answers = forge.sweep(OpenPullInto(APP, "a"), OpenPullInto(APP, "b"), *merges)
    assert [found.value for found in answers] == [102, None, commit(7), None]
    assert (forge.ask(merges[0]).value, forge.calls) == (commit(7), [])


def test_missing_repo_spoils_no_other(forge):
    lost, found = forge.sweep(PullsOfBranch(RepoName(HOST, "team", "lost"), "a"), BRANCH)
    assert (lost, found.value[0].number) == (NoSuchRepo(), 101)


def test_renamed_repo_still_owns_its_branches(forge):
    forge.hosted.name = "Crew/Renamed"
    forge.server.repos["crew/renamed"] = forge.hosted
    found = forge.ask()
    assert [pull.head_repo for pull in found.value] == [found.repo_id]


def test_long_lists_are_read_to_their_end(forge):
    forge.hosted.issues[1] = PAST
    forge.hosted.pulls[0].commits = [commit(number) for number in range(1, 231)]
    forge.hosted.pulls += [PullRequest(n, "b", [commit(999)], "OPEN", closes=(1,)) for n in range(200, 310)]
    by_branch, by_commit, issue, commits = forge.sweep(
        PullsOfBranch(APP, "b"),
        PullsAtCommit(APP, commit(999)),
        IssueNumbered(APP, 1),
        CommitsOfPull(APP, 101, commit(230)),
    )
    numbers = [[pull.number for pull in found.value] for found in (by_branch, by_commit)]
    assert list(map(sorted, (*numbers, issue.value.open_closers))) == [list(range(200, 310))] * 3
    assert sorted(commits.value) == forge.hosted.pulls[0].commits


def test_commits_of_a_merged_pr_are_asked_for_once(forge):
    question = CommitsOfPull(APP, 101, commit(2))
    assert forge.ask(question).value == forge.ask(question).value != ()
    assert forge.calls == []


def test_hostile_branch_names_stay_text(forge):
    names = ['x"){id}}#', "$v0", "...Pulls", "a/../b?state=open&c=%2f", "rate limit", "naïve\u202e🙂", "back\\slash"]
    forge.hosted.pulls += [PullRequest(200 + n, name, [commit(n)]) for n, name in enumerate(names)]
    answers = forge.sweep(*(PullsOfBranch(APP, name) for name in names))
    assert [[pull.number for pull in found.value] for found in answers] == [[200 + n] for n in range(len(names))]


def test_given_forge_that_raises_or_skips_a_question_gives_no_answer(github):
    class Silent:
        def ask(self, questions):
            return {}

    class Broken:
        def ask(self, questions):
            raise RuntimeError("with a secret")

    assert github.ask(given=Silent()) == Unanswered("hub.test gave no answer.")
    assert github.ask(given=Broken()) == Unanswered("hub.test: asking it raised RuntimeError.")
