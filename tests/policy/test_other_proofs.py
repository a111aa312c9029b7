"""Work that was merged with other commit ids, under another name, or without a PR."""

import pytest

from tests.policy.test_merge_proof import ELSEWHERE, add_pr, verdicts
from tests.support.server import Response

FETCH = "git update-ref refs/remotes/origin/main main"


def rebased_on_the_forge(app, branch, reviewer="true"):
    tree = app.worktree(branch)
    app.commit(tree, f"{branch}-one"), app.commit(tree, f"{branch}-two")
    app.sh(f"git merge -q --squash {branch}; {reviewer}; git add .; git commit -qm Squash")
    add_pr(app.hosted, branch, [ELSEWHERE])
    return tree


def test_rebased_branch_goes_once_a_remote_trunk_has_all_of_its_changes(box, app):
    rebased_on_the_forge(app, "same")
    rebased_on_the_forge(app, "added-to", reviewer="touch suggestion")
    rebased_on_the_forge(app, "cut-down", reviewer="rm cut-down-two")
    app.commit(rebased_on_the_forge(app, "continued"), "afterthought")
    box.sh("git revert --no-edit @", rebased_on_the_forge(app, "taken-back"))
    rebased_on_the_forge(app, "closed")
    app.hosted.pulls[-1].state = "CLOSED"
    unproved = dict.fromkeys(("same", "added-to", "cut-down", "continued", "taken-back"), "unmerged-commits")
    assert verdicts(box) == unproved | {"closed": "pr-closed"}
    app.sh(FETCH)
    assert verdicts(box) == unproved | {"closed": "pr-closed", "same": "merged", "added-to": "merged"}


def test_taking_something_back_after_the_merge_is_work(box, app):
    app.sh("seq 30 > list; seq 30 > log; git add .; git commit -qm Lists; git branch develop")
    app.sh("echo 'log merge=union' > .git/info/attributes")
    scripts = {
        "reverted": ("sed -i s/^2$/new/ list", "git merge -q --no-ff -m Merge reverted", "git revert --no-edit @"),
        "amended": ("touch a b", "git merge --squash amended; git commit -m A", "git rm b; git commit --amend -m B"),
        "union": ("touch c", "echo 31 >> log; git commit -am Log", "sed -i /^30$/d log; git commit -a --amend -m Cut"),
    }
    for name, (work, merge, afterwards) in scripts.items():
        tree = app.worktree(name)
        head = box.sh(f"{work}; git add .; git commit -qm Work; git rev-parse @", tree)
        add_pr(app.hosted, name, [head if name == "amended" else ELSEWHERE])
        app.sh(merge), box.sh(afterwards, tree)
    app.sh(f"touch c; git add c; git commit -qm C; {FETCH}")
    app.sh(
        "git switch -q develop; sed -i s/^28$/x/ list; git commit -qam X; git update-ref refs/remotes/origin/develop @"
    )
    assert verdicts(box) == dict.fromkeys(scripts, "unmerged-commits")


@pytest.mark.parametrize("proof", ["forge", "any"])
def test_blobs_that_a_partial_clone_lacks_fail_no_sweep(box, app, proof):
    source, app.path = app.path, box.root / "code/partial"
    box.sh(f"git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD {app.path}", source)
    box.sh("echo more >> README; git commit -qam More", source)
    app.sh(f"git fetch -q; git remote set-url origin $(git -C {source} remote get-url origin)")
    app.commit(app.merged("late"), "README"), app.commit(app.worktree("unpushed"), "README")
    box.configure(f'proof = "{proof}"')
    assert verdicts(box) == {"partial-late": "unmerged-commits", "partial-unpushed": "no-pr"}


def test_tip_is_found_in_a_pr_of_another_name(box, app):
    for state in ("MERGED", "OPEN", "CLOSED"):
        add_pr(app.hosted, f"as-{state}", [app.commit(app.worktree(state.lower()), state)], state=state)
    add_pr(app.hosted, "lead", [app.commit(app.worktree("helper"), "help"), ELSEWHERE])
    add_pr(app.hosted, "earlier", [app.commit(tree := app.worktree("continued"), "first")])
    app.commit(tree, "second")
    add_pr(app.hosted, "stacked", [app.commit(app.worktree("off-trunk"), "stacked")], base="feature")
    app.worktree("just-cut", "merged")
    assert verdicts(box) == {
        **dict.fromkeys(("merged", "helper"), "merged"),
        **dict.fromkeys(("continued", "just-cut"), "no-pr"),
        "open": "pr-open",
        "closed": "pr-closed",
        "off-trunk": "not-on-trunk",
    }


def test_merged_pr_of_a_commit_is_looked_up_once(box, app):
    add_pr(app.hosted, "other", [app.commit(tree := app.worktree("a"), "work")])
    (tree / "notes").touch()
    assert box.reason(tree) == "dirty"
    app.hosted.pulls.clear()
    assert box.reason(tree) == "dirty"


def test_either_proof_will_do_once_the_forge_has_said_that_no_pr_is_open(box, app):
    app.merged("by-pr"), app.open_pr("open"), app.open_pr("closed", state="CLOSED"), app.worktree("fresh")
    app.commit(app.worktree("by-hand"), "work"), app.commit(app.worktree("unmerged"), "other")
    app.sh("for name in open closed by-hand; do git merge -q --squash $name; git commit -qm $name; done")
    kept = {"by-pr": "merged", "open": "pr-open", "closed": "pr-closed"}
    kept |= dict.fromkeys(("fresh", "by-hand", "unmerged"), "no-pr")
    assert verdicts(box) == kept
    box.configure('proof = "any"')
    assert verdicts(box) == kept | {"closed": "merged", "by-hand": "merged"}
    box.github.intercept = lambda call: Response(status=401)
    assert set(verdicts(box, errors=True).values()) == {"forge-unknown"}
