import pytest

from tests.support.github import HOST, PAST, PullRequest


def verdicts(box, **options):
    return {folder.name: it.reason for folder, it in box.sweep(dry_run=True, **options).items() if it.kind == "lineage"}


def front_matter(*lines):
    return {"001-issue.md": "\n".join(("---", *lines, "---", "The issue.\n"))}


def test_state_of_the_issue_decides(box, app):
    app.lineage("1-closed", "closed"), app.lineage("2-open", "open"), app.lineage("3-awaited", "closed")
    app.lineage("4-unknown"), app.lineage("101-a-pr"), app.lineage("notes")
    app.hosted.pulls += [
        PullRequest(101, "a", ["a" * 40], "MERGED", closes=(2,)),
        PullRequest(102, "b", ["b" * 40], "CLOSED", closes=(1,)),
        PullRequest(103, "c", ["c" * 40], "OPEN", closes=(3,)),
    ]
    assert verdicts(box) == {
        "1-closed": "issue-closed",
        "2-open": "issue-open",
        "3-awaited": "pr-open",
        **dict.fromkeys(("4-unknown", "101-a-pr", "notes"), "no-issue"),
    }


def test_prs_that_are_registered_for_the_issue(box, app):
    cases = [(1, "open", "MERGED"), (2, "closed", "OPEN"), (3, "open", "CLOSED"), (4, "closed", "MERGED")]
    for issue, issue_state, pr_state in cases:
        app.lineage(f"{issue}-lld", issue_state)
        tree = app.open_pr(f"b{issue}", state=pr_state)
        box.cli("register", tree, "--pr", f"https://{HOST}/team/app/pull/{100 + issue}", "--issue", issue)
    assert verdicts(box) == {"1-lld": "pr-merged", "2-lld": "pr-open", "3-lld": "issue-open", "4-lld": "issue-closed"}


def test_registered_pr_in_a_lost_repo_is_no_answer(box, app):
    app.lineage("1-lld", "closed")
    box.cli("register", app.worktree("a"), "--pr", f"https://{HOST}/team/lost/pull/5", "--issue", 1)
    assert verdicts(box, errors=True) == {"1-lld": "forge-unknown"}


def test_only_finished_lineage_goes_while_its_repo_is_not_found(box, app):
    app.lineage("1-lld", "closed"), app.lineage("2-testing", "open", {"009-test-report.json": "{}"})
    box.github.repos.clear()
    assert verdicts(box, errors=True) == {"1-lld": "forge-unknown", "2-testing": "finished"}


def test_front_matter_names_the_repo_of_the_issue(box, app):
    box.github.host("team/other").issues.update({1: None, 2: PAST, 3: PAST})
    app.lineage("1-open-there", "closed", front_matter("repo: team/other"))
    app.lineage("2-closed-there", "open", front_matter("repo: Team/Other"))
    app.lineage("3-by-url", "open", front_matter(f"url: https://{HOST}/team/other/issues/3"))
    app.lineage("4-lost", "closed", front_matter("repo: team/lost"))
    app.lineage("5-no-forge", "closed", front_matter("repo: team/app", "url: https://other.test/team/app/issues/5"))
    assert verdicts(box) == {
        "1-open-there": "issue-open",
        "2-closed-there": "issue-closed",
        "3-by-url": "issue-closed",
        "4-lost": "no-issue",
        "5-no-forge": "no-issue",
    }


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (f"add upstream {HOST}:team/other", "issue-open"),
        (f"add second {HOST}:team/other", "issue-closed"),
        ("add upstream other.test:team/app", "no-issue"),
        ("add upstream ../elsewhere", "no-issue"),
        ("rename origin only", "issue-closed"),
        (f"rename origin first; git remote add second {HOST}:team/other", "no-issue"),
    ],
)
def test_issue_is_in_the_upstream_else_the_origin(box, app, change, reason):
    box.github.host("team/other").issues[1] = None
    app.lineage("1-lld", "closed")
    app.sh(f"git remote {change}")
    assert verdicts(box) == {"1-lld": reason}


def test_closing_keywords_count_on_a_trunk_alone(box, app):
    closing = ["Closes #1", "Tidy\n\nfixed: #2, and RESOLVES #3.", "Tidy (close #4)"]
    others = ["See #5", "Closes #60", "Prefixes #7", "Closes team/other#8", "Fixes #9th", "Fixture #10"]
    app.sh(";".join(f"git commit -q --allow-empty -m '{message}'" for message in closing + others))
    app.sh("git update-ref refs/remotes/origin/main $(git commit-tree -p main -m 'Closes #11' main^{tree})")
    app.sh("git branch feature $(git commit-tree -p main -m 'Closes #12' main^{tree})")
    for number in range(1, 13):
        app.lineage(str(number))
    app.lineage("1-theirs", files=front_matter("repo: team/other"))
    app.lineage("1-ours", files=front_matter("repo: team/app"))
    box.configure(repo='proof = "git"')
    closed = dict.fromkeys(("1", "2", "3", "4", "11", "1-ours"), "issue-closed")
    assert verdicts(box) == {str(n): "issue-open" for n in range(1, 13)} | closed | {"1-theirs": "no-issue"}
    assert box.github.calls == []


def test_no_commit_closes_an_issue_where_there_is_no_trunk(box, app):
    app.sh("git commit -q --allow-empty -m 'Closes #1'; git branch -m other; git remote remove origin")
    app.lineage("1-lld")
    box.configure(repo='proof = "git"')
    assert verdicts(box) == {"1-lld": "issue-open"}
