"""Each test lays out several worktrees side by side, and reads the verdict on each from one dry run."""

from tests.support.github import HOST, PullRequest

EARLIER, LATER = "2020-01-01T00:00:00Z", "2022-01-01T00:00:00Z"
ELSEWHERE = "e" * 40


def verdicts(box, **options):
    """By branch, for worktrees in their usual place."""
    return {tree.name.removeprefix("app-"): it.reason for tree, it in box.sweep(dry_run=True, **options).items()}


def add_pr(hosted, branch, commits, **fields):
    hosted.pulls.append(PullRequest(101 + len(hosted.pulls), branch, commits, **fields))
    return hosted.pulls[-1]


def add_fork(app, name="me/app"):
    app.sh(f"git remote add fork git@{HOST}:{name}.git")
    return app.box.github.host(name)


def test_name_only_nominates(box, app):
    app.merged("head"), app.open_pr("open"), app.open_pr("closed", state="CLOSED"), app.worktree("fresh")
    app.commit(app.merged("late"), "afterthought")
    box.sh("git commit -q --amend -m Reworded", app.merged("amended"))
    app.merged("behind")
    app.hosted.pulls[-1].commits.append(ELSEWHERE)
    add_pr(app.hosted, "reused", [ELSEWHERE])
    app.commit(app.worktree("reused"), "new-work")
    assert verdicts(box) == {
        "head": "merged",
        "behind": "merged",
        "open": "pr-open",
        "closed": "pr-closed",
        "fresh": "no-pr",
        **dict.fromkeys(("late", "amended", "reused"), "unmerged-commits"),
    }


def test_branch_with_several_prs(box, app):
    app.merged("then-open"), add_pr(app.hosted, "then-open", [ELSEWHERE], state="OPEN")
    app.merged("then-closed"), add_pr(app.hosted, "then-closed", [ELSEWHERE], state="CLOSED")
    app.merged("then-merged"), add_pr(app.hosted, "then-merged", [ELSEWHERE])
    add_pr(app.hosted, "given-up", [ELSEWHERE]), app.open_pr("given-up", state="CLOSED")
    expected = {"then-open": "pr-open", "then-closed": "merged", "then-merged": "merged", "given-up": "pr-closed"}
    assert verdicts(box) == expected


def test_upstream_nominates_only_with_own_commits_and_never_as_a_trunk(box, app):
    app.hosted.default_branch = "production"
    upstreams = {"renamed": "pushed-as", "from-main": "main", "from-default": "production", "cut": "pushed-as"}
    for branch in ("renamed", "from-main", "from-default"):
        app.merged(branch)
        app.hosted.pulls[-1].branch, app.hosted.pulls[-1].base = upstreams[branch], "develop"
    for pull in app.hosted.pulls[1:]:
        pull.commits = [ELSEWHERE]
    app.worktree("cut", "renamed")
    app.sh(";".join(f"git config branch.{name}.merge refs/heads/{up}" for name, up in upstreams.items()))
    assert verdicts(box) == {"renamed": "merged", "from-main": "no-pr", "from-default": "no-pr", "cut": "no-pr"}


def test_checkout_of_a_pr_by_its_number(box, app):
    add_pr(add_fork(app), "unrelated", [ELSEWHERE], state="OPEN")  # also number 101
    app.merged("reviewed", fork="stranger/app"), app.open_pr("waiting", fork="stranger/app"), app.worktree("unknown")
    for pull in app.hosted.pulls:
        pull.branch = "their-name"
    for number, branch in enumerate(("reviewed", "waiting", "unknown"), 101):
        app.sh(f"git config branch.{branch}.remote origin; git config branch.{branch}.merge refs/pull/{number}/head")
    assert verdicts(box) == {"reviewed": "merged", "waiting": "pr-open", "unknown": "no-pr"}


def test_detached_head_must_be_a_prs_head_or_have_made_one_of_its_commits(box, app):
    trees = [app.merged("head"), app.open_pr("open"), app.worktree("trunk"), app.merged("behind")]
    app.hosted.pulls[-1].commits.append(ELSEWHERE)
    trees.append(app.worktree("visitor", "behind"))
    box.sh(";".join(f"git -C {tree} checkout -q --detach" for tree in trees))
    expected = {"head": "merged", "open": "pr-open", "trunk": "no-pr", "behind": "merged", "visitor": "no-pr"}
    assert verdicts(box) == expected


def test_registration_nominates_but_does_not_prove(box, app):
    trees = [app.merged("same"), app.open_pr("open"), app.merged("ahead")]
    app.commit(trees[-1], "afterthought")
    for tree, pull in zip(trees, app.hosted.pulls, strict=True):
        pull.branch = "another-name"
        box.cli("register", tree, "--pr", f"https://{HOST}/team/app/pull/{pull.number}")
    assert verdicts(box) == {"same": "merged", "open": "pr-open", "ahead": "unmerged-commits"}


def test_branch_synced_with_its_trunk_after_the_merge(box, app):
    synced, continued, unpushed = app.merged("synced"), app.merged("continued"), app.merged("unpushed")
    app.sh("git commit -q --allow-empty -m Squash; git update-ref refs/remotes/origin/main HEAD")
    app.sh("git commit -q --allow-empty -m Local")
    box.sh(f"for tree in {synced} {continued}; do git -C $tree reset -q --hard origin/main; done")
    box.sh("git reset -q --hard main", unpushed)
    app.commit(continued, "next")
    add_pr(app.hosted, "recreated", [ELSEWHERE]), app.worktree("recreated", "origin/main")
    kept = dict.fromkeys(("continued", "unpushed", "recreated"), "unmerged-commits")
    assert verdicts(box) == {"synced": "merged"} | kept


def test_synced_branch_whose_merged_head_was_pruned(box, app):
    tree = app.merged("a")
    head = app.hosted.pulls[0].commits[0]
    box.sh("git reset -q --hard origin/main", tree)
    (app.path / ".git/objects" / head[:2] / head[2:]).unlink()
    assert verdicts(box) == {"a": "merged"}


def test_open_pr_counts_from_our_remotes_but_not_from_a_strangers_fork(box, app):
    add_fork(app, "Me/App")
    for branch, fork in {"ours": "Me/App", "strangers": "stranger/app", "deleted": None}.items():
        app.merged(branch, fork=fork)
        add_pr(app.hosted, branch, [ELSEWHERE], state="OPEN", fork=fork)
    app.merged("via-fork", fork="Me/App")
    assert verdicts(box) == {"ours": "pr-open", "strangers": "merged", "deleted": "pr-open", "via-fork": "merged"}


def test_lost_remote_is_a_warning_until_none_answers(box, app):
    add_fork(app), app.merged("a")
    del box.github.repos["me/app"]
    report = box.report(dry_run=True)
    assert (report.items[0].reason, report.errors) == ("merged", ()) and "me/app was not found" in report.warnings[0]
    box.github.repos.clear()
    assert verdicts(box, errors=True) == {"a": "forge-unknown"}


def test_forges_default_branch_is_a_trunk(box, app):
    app.hosted.default_branch = "production"
    app.merged("production"), app.merged("a", base="production"), app.merged("b", base="release/1.0")
    assert verdicts(box) == {"production": "protected", "a": "merged", "b": "merged"}


def test_repo_on_no_known_forge_asks_nobody(box, app):
    app.merged("a")
    app.sh("git remote set-url origin https://other.test/team/app")
    assert (verdicts(box), box.github.calls) == ({"a": "no-pr"}, [])


def test_branch_without_a_commit_or_a_name_in_utf8(box, app):
    box.sh("git checkout -q --orphan unborn", app.worktree("a"))
    box.sh("git checkout -q -b $'caf\\xe9'", app.worktree("b"))
    assert (verdicts(box), box.github.calls) == ({"a": "no-pr", "b": "no-pr"}, [])


def test_merge_on_one_remote_is_not_enough_while_another_gives_no_answer(box, app):
    tree = app.merged("a")
    app.sh("git remote add upstream https://silent.test/team/app")
    silent = '[[forge]]\nhost = "silent.test"\nkind = "gitea"\ntoken_env = "UNSET"\napi_url = "{}"'
    box.configure(silent.format(box.github.url))
    assert box.reason(tree, errors=True) == "forge-unknown"
