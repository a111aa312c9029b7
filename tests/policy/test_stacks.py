"""A PR that was merged into another branch, and a branch that other PRs are to be merged into."""

import pytest

from cleanupd import forges
from cleanupd.workflow import make_cleanup_node
from tests.policy.test_merge_proof import EARLIER, ELSEWHERE, LATER, add_fork, add_pr, verdicts
from tests.recovery.world import InstantForge
from tests.support.github import PAST
from tests.support.server import Response

SQUASH, MIDDLE = "5" * 40, "6" * 40


def test_parent_must_be_ours_merged_no_earlier_and_hold_the_merge(box, app):
    parents = {
        "at-once": {"merged_at": PAST},
        "later": {"merged_at": LATER},
        "earlier": {"merged_at": EARLIER},
        "open": {"state": "OPEN"},
        "strangers": {"fork": "stranger/app"},
        "circle": {"base": "circle"},
    }
    for branch, fields in parents.items():
        app.merged(branch, base=f"below-{branch}", merge_commit=SQUASH)
        add_pr(app.hosted, f"below-{branch}", [SQUASH, ELSEWHERE], **fields)
    app.merged("dropped", base="below-later", merge_commit="7" * 40)
    app.merged("by-head", base="holds-head"), add_pr(app.hosted, "holds-head", app.hosted.pulls[-1].commits)
    for branch, merge in (("deep", SQUASH), ("deep-dropped", "8" * 40)):
        app.merged(branch, base=f"under-{branch}", merge_commit=MIDDLE)
        add_pr(app.hosted, f"under-{branch}", [MIDDLE], base="below-later", merge_commit=merge)
    assert verdicts(box) == {
        **dict.fromkeys(("at-once", "later", "by-head", "deep"), "merged"),
        **dict.fromkeys(("earlier", "open", "strangers", "circle", "dropped", "deep-dropped"), "not-on-trunk"),
    }


def test_second_pr_of_the_parents_branch_may_be_the_one_that_holds_it(box, app):
    app.merged("top", base="dev", merge_commit=SQUASH)
    add_pr(app.hosted, "dev", [ELSEWHERE]), add_pr(app.hosted, "dev", [SQUASH], merged_at=LATER)
    assert verdicts(box) == {"top": "merged"}


def test_grace_starts_when_the_stack_reaches_the_trunk(box, app):
    tree = app.merged("top", base="below", merge_commit=SQUASH)
    add_pr(app.hosted, "below", [SQUASH], merged_at="2999-01-01T00:00:00Z")
    box.configure(grace="1h")
    item = box.sweep()[tree]
    assert item.reason == "recent" and item.detail.startswith("merged")


def test_stack_within_a_fork_reaches_the_upstreams_trunk(box, app):
    fork = add_fork(app)
    for branch, owner in (("carried", "me"), ("namesake", "team")):
        add_pr(fork, branch, [app.commit(app.worktree(branch), branch)], base=f"below-{branch}", merge_commit=SQUASH)
        add_pr(app.hosted, f"below-{branch}", [SQUASH], fork=f"{owner}/app")
    assert verdicts(box) == {"carried": "merged", "namesake": "not-on-trunk"}


LINES = "seq 1 30 > shared"
ADDS, TAKES_BACK = "sed -i 's/^20$/child/' shared", "sed -i 's/^also parent$/10/' shared"


@pytest.mark.parametrize(
    ("child", "landed", "afterwards", "reason"),
    [
        (ADDS, "child", ":", "merged"),
        (ADDS, "child", "git rm -q shared; git commit -qm Later", "merged"),
        (ADDS, "parent", ":", "not-on-trunk"),
        (ADDS, "parent", "git -C ../../trees/app-child reset -q --hard origin/main", "not-on-trunk"),
        (TAKES_BACK, "child", ":", "merged"),
        (TAKES_BACK, "parent", ":", "not-on-trunk"),
    ],
)
def test_git_decides_where_the_parent_was_rewritten(box, app, child, landed, afterwards, reason):
    app.sh(f"{LINES}; git add .; git commit -qm Lines; git switch -qc parent")
    app.sh("sed -i 's/^1$/parent/; s/^10$/also parent/' shared; git commit -qam Parent; git switch -q main")
    # Before the parent lands, this commit lacks what the second child takes back.
    app.sh(f"sed -i 's/^30$/other/' shared; GIT_COMMITTER_DATE={EARLIER} git commit -qam Other")
    tree = app.worktree("child", "parent")
    add_pr(app.hosted, "child", [box.sh(f"{child}; git commit -qam Child; git rev-parse HEAD", tree)], base="parent")
    add_pr(app.hosted, "parent", [ELSEWHERE])
    app.sh(f"git merge -q --squash {landed}; sed -i 's/^parent$/reworded/' shared; git commit -qam Stack")
    app.sh(f"git update-ref refs/remotes/origin/main main; {afterwards}")
    assert verdicts(box) == {"child": reason}


def test_merge_commit_that_the_forge_withholds_is_no_proof_either_way(box, app):
    app.merged("top", base="below", merge_commit=SQUASH), add_pr(app.hosted, "below", [SQUASH])
    refusal = Response({"errors": [{"message": "Not for this token"}]})
    box.github.intercept = lambda call: refusal if "mergeCommit" in call.body["query"] else None
    assert verdicts(box, errors=True) == {"top": "forge-unknown"}


def test_branch_that_an_open_pr_targets_is_protected(box, app):
    for branch, state in (("targeted", "OPEN"), ("was-targeted", "CLOSED")):
        app.merged(branch), add_pr(app.hosted, "next-step", [ELSEWHERE], state=state, base=branch, fork="stranger/app")
    app.merged("renamed")
    app.hosted.pulls[-1].branch = "pushed-as"
    app.sh("git config branch.renamed.merge refs/heads/pushed-as")
    add_pr(add_fork(app), "in-the-fork", [ELSEWHERE], state="OPEN", base="pushed-as")
    assert verdicts(box) == {"targeted": "protected", "was-targeted": "merged", "renamed": "protected"}


def test_no_answer_about_what_targets_it_keeps_it(box, app):
    app.merged("a")
    box.github.intercept = lambda call: Response("", 401) if "states:OPEN" in call.body["query"] else None
    assert verdicts(box, errors=True) == {"a": "forge-unknown"}


def test_long_lived_branch_is_protected_but_is_no_trunk(box, app):
    app.merged("dev"), app.merged("Staging"), app.merged("development-tools"), app.merged("into-dev", base="production")
    app.merged("env/qa"), app.merged("release-1.2"), app.merged("release-notes")
    expected = {
        "env-qa": "protected",
        "release-1.2": "protected",
        "release-notes": "merged",
        "dev": "protected",
        "Staging": "protected",
        "development-tools": "merged",
        "into-dev": "not-on-trunk",
    }
    assert verdicts(box) == expected


def test_forge_of_ones_own_is_asked_only_the_public_questions(box, app):
    class Strict(InstantForge):
        def ask(self, questions):
            assert {type(question).__name__ for question in questions} <= set(forges.__all__)
            return super().ask(questions)

    tree = app.merged("a")
    state = {
        "issue_number": 7,
        "repo_root": app.path,
        "worktree_path": tree,
        "pr_url": "https://hub.test/team/app/pull/101",
    }
    make_cleanup_node(forge=Strict(app.hosted))(state)
    assert not tree.exists()
