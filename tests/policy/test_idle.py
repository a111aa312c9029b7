"""The `[idle]` policies."""

import os
import time

import pytest

from cleanupd.observe import inspection
from tests.observe.scenes import backdate, bare_clone, later, state_of, sweep_with
from tests.policy.test_merge_proof import ELSEWHERE, add_pr, verdicts
from tests.support.server import Response

POLICIES = '[idle]\nempty = "1d"\npark = "14d"\n'
DAY = 86400


def verdicts_after(box, days, **options):
    with later(days=days):
        return verdicts(box, **options)


def made_a_week_ago(app, name):
    tree, then = app.box.root / f"trees/app-{name}", f"@{time.time() - 7 * DAY:.0f}"
    app.sh(f"GIT_COMMITTER_DATE={then} git worktree add -qb {name} {tree}")
    backdate(app.box, tree, then)
    app.sh(f"find .git/worktrees/{tree.name} -exec touch -d {then} {{}} +")
    return tree


def test_each_policy_takes_its_own_at_its_time_and_is_off_unless_set(box, app):
    app.open_pr("open"), app.open_pr("closed", state="CLOSED"), app.worktree("reviewer", "open")
    box.sh("touch .env .DS_Store", app.worktree("empty"))
    app.commit(app.worktree("unpushed"), "work")
    box.sh("touch notes", app.worktree("untracked"))
    box.sh("touch notes", app.merged("dirty"))
    app.worktree("cut-from-merged", "dirty")
    kept = {"open": "pr-open", "closed": "pr-closed", "dirty": "dirty"}
    kept |= dict.fromkeys(("reviewer", "empty", "unpushed", "untracked", "cut-from-merged"), "no-pr")
    assert verdicts_after(box, 400) == kept
    box.configure(POLICIES)
    assert verdicts_after(box, 0.9) == kept
    empty = dict.fromkeys(("empty", "cut-from-merged"), "empty")
    assert verdicts_after(box, 13.9) == kept | empty
    assert verdicts_after(box, 14.1) == dict.fromkeys(kept, "parked") | empty | {"open": "pr-open", "reviewer": "no-pr"}


def test_idle_work_is_parked_for_good_and_comes_back(box, app):
    empty, tree = app.worktree("empty"), app.worktree("a")
    box.sh("echo staged > README; git add README; echo idea > notes", tree)
    before = state_of(box, tree)
    box.configure(POLICIES)
    with later(days=15):
        assert [item.reason for item in box.sweep().values()] == ["parked", "empty"]
        assert box.sweep() == {} and app.branches() == ["a", "main"] and not empty.exists()
    with later(days=400):
        box.sweep()
        box.cli("undo", tree)
        assert box.reason(tree) == "held"
    assert state_of(box, tree) == before


def test_guards_hold(box, app):
    app.worktree("staging"), app.worktree("spared"), app.worktree("by-path", at=box.root / "keep/deep/by-path")
    app.sh(f"git worktree lock {app.worktree('locked')}")
    app.open_pr("targeted", state="CLOSED"), add_pr(app.hosted, "other", [ELSEWHERE], state="OPEN", base="targeted")
    app.open_pr("renamed"), app.sh("git branch -m renamed local")
    box.configure(f'{POLICIES}spare = ["*-spared", "{box.root}/keep"]')
    assert verdicts_after(box, 15) == {
        **dict.fromkeys(("staging", "targeted"), "protected"),
        **dict.fromkeys(("spared", "by-path"), "no-pr"),
        "locked": "locked",
        "renamed": "pr-open",
    }


def test_worktree_that_was_moved_without_git_is_left_working(box, app):
    box.sh(f"mv {app.worktree('a')} moved")
    box.configure(POLICIES)
    box.sweep()
    with later(days=20):
        (item,) = box.sweep().values()
    assert "its directory is missing" in item.detail and box.sh("git -C moved branch --show-current") == "a"


def test_stacked_work_stays_once_an_open_pr_has_it(box, app):
    for name, head in (("own-name", "own-name"), ("other-name", "pushed-as")):
        add_pr(app.hosted, head, [app.commit(app.worktree(name), name)], base="epic")
    box.configure(POLICIES)
    box.sweep()
    assert set(verdicts_after(box, 15).values()) == {"parked"}
    add_pr(app.hosted, "epic", [pull.commits[0] for pull in app.hosted.pulls] + [ELSEWHERE], state="OPEN")
    assert verdicts_after(box, 15) == {"own-name": "not-on-trunk", "other-name": "pr-open"}


def test_nothing_goes_within_the_grace_or_where_a_repo_turns_it_off(box, app):
    app.worktree("a")
    box.configure(POLICIES, grace="20d")
    assert (verdicts_after(box, 19), verdicts_after(box, 21)) == ({"a": "no-pr"}, {"a": "empty"})
    box.configure(POLICIES, repo='idle = { empty = "never" }')
    assert (verdicts_after(box, 2), verdicts_after(box, 15)) == ({"a": "no-pr"}, {"a": "parked"})


def test_nothing_goes_while_the_forge_is_down_or_unknown(box, app):
    app.worktree("a")
    box.configure(f'proof = "any"\n{POLICIES}')
    box.github.intercept = lambda call: Response(status=401)
    assert verdicts_after(box, 15, errors=True) == {"a": "forge-unknown"}
    app.sh("git remote set-url origin https://elsewhere.test/team/app")
    assert verdicts_after(box, 15) == {"a": "no-pr"}
    app.sh("git remote remove origin")
    assert verdicts_after(box, 15) == {"a": "empty"}


def test_every_sign_of_life_restarts_the_wait(box, app):
    names = ("idle", "cache", "copy", "overwritten", "deletion", "reflog", "seen")
    trees = {name: made_a_week_ago(app, name) for name in names}
    box.sh(f"rm */app-overwritten/lib/core.py; cp -a {trees['idle']}/README {trees['overwritten']}/lib/core.py")
    box.sh("touch -r README lib", trees["overwritten"])
    process = box.spawn(["sleep", "600"], trees["seen"])
    box.sweep()
    process.kill(), process.wait()
    box.sh("git checkout -q --detach", trees["reflog"])
    box.sh("mkdir -p node_modules/deep; touch node_modules/deep/file", trees["cache"])
    box.sh("cp -p README .env", trees["copy"]), box.sh("rm lib/core.py", trees["deletion"])
    box.configure('[idle]\npark = "1d"')
    assert verdicts_after(box, 0.9) == dict.fromkeys(trees, "no-pr") | {"idle": "parked"}
    assert verdicts_after(box, 1.1) == dict.fromkeys(trees, "parked")


def test_files_are_walked_only_when_it_could_be_idle(box, app, monkeypatch):
    walked, walk = [], inspection.measure
    monkeypatch.setattr(inspection, "measure", lambda tree, **options: walked.append(tree) or walk(tree, **options))
    (tree := made_a_week_ago(app, "a")).joinpath(".env").touch()
    box.configure('[idle]\nempty = "8d"')
    for days, walks in ((0.9, 0), (1.1, 1), (2, 1), (7.9, 1), (8.1, 2)):
        with later(days=days):
            box.sweep()
        assert (len(walked), tree.exists()) == (walks, days < 8)
    needed = made_a_week_ago(app, "needed")
    (app.path / "vendor").symlink_to(needed)
    assert verdicts_after(box, 9)["needed"] == "needed" and needed not in walked


def test_worktree_that_wakes_just_before_it_would_be_parked_stays(box, app):
    (tree := app.worktree("a")).joinpath("notes").write_text("old")
    box.configure('[idle]\npark = "0s"')
    assert sweep_with(box, lambda: (tree / "notes").write_text("newer"))[tree].outcome == "kept"


def test_worktree_that_a_merge_left_on_a_trunk_goes_and_the_trunk_stays(box, app):
    app.sh("git switch -q --detach; git branch develop; git branch release/1")
    left, ahead = app.merged("left"), app.merged("ahead")
    box.sh("git switch -q main", left), box.sh("git switch -q develop; touch notes", ahead)
    app.sh(f"git worktree add -q {box.root}/trees/always release/1")
    box.configure(POLICIES)
    with later(days=15):
        assert {it.name: item.reason for it, item in box.sweep().items()} == {
            "app-left": "empty",
            "app-ahead": "protected",
            "always": "protected",
        }
    assert "main" in app.branches() and not os.path.exists(left)


def test_bare_repos_checkout_of_a_trunk_stays(box, app):
    bare_clone(app, box.root / "bare.git")
    app.sh(f"git worktree add -q {box.root}/main main")
    box.sh("git switch -qc develop", app.worktree("a"))
    box.configure(POLICIES)
    assert verdicts_after(box, 15) == {"bare.git-a": "protected"}


def test_status_says_what_is_parked_and_what_is_next(box, app):
    empty, parked, _ = app.worktree("empty"), app.worktree("parked"), app.open_pr("open")
    app.commit(unpushed := app.worktree("unpushed"), "work")
    box.configure(POLICIES)
    box.cli("park", parked), box.sweep()
    status = box.json("status")
    assert [it["target"] for it in status["parked"]] == [str(parked)]
    assert [(it["target"], it["reason"]) for it in status["upcoming"]] == [
        (str(empty), "empty"),
        (str(unpushed), "parked"),
    ]
    shown = box.cli("status").stdout
    assert "parked in 13 days" in shown and "removed as empty in 23 hours" in shown and str(parked) in shown
    assert "it is parked in 13 days" in box.cli("why", unpushed).stdout
    box.cli("discard", empty), box.cli("hold", unpushed)
    assert box.json("status")["upcoming"] == []


@pytest.mark.parametrize("pattern", ["shortcut/*", "shortcut/app-a", "links/*", "short*/*-a"])
def test_spare_matches_through_a_symlink(box, app, pattern):
    tree = app.worktree("a")
    box.sh(f"ln -s trees shortcut; mkdir links; ln -s {tree} links/current")
    other = app.worktree("b", at=box.root / "other")
    box.configure(f'[idle]\npark = "0s"\nspare = ["{box.root}/{pattern}"]')
    box.sweep()
    assert (tree.exists(), other.exists()) == (True, False)


def test_empty_worktree_that_is_needed_stays_without_a_traceback(box, app, caplog):
    (app.path / "link").symlink_to(tree := app.worktree("a"))
    box.configure('[idle]\nempty = "0s"')
    assert box.reason(tree) == "needed" and [it for it in caplog.records if it.levelname == "ERROR"] == []


def test_empty_worktree_goes_with_the_one_that_needs_it_once_processes_are_stopped(box, app):
    merged, empty = app.merged("a"), app.worktree("b")
    (merged / ".env").symlink_to(empty / "README")
    box.spawn(["sleep", "60"], merged), box.spawn(["sleep", "60"], empty)
    box.configure('[idle]\nempty = "0s"')
    items = box.sweep(merged, empty, stop_processes=True, dry_run=True)
    assert [(items[tree].outcome, items[tree].reason) for tree in (merged, empty)] == [
        ("planned", "merged"),
        ("planned", "empty"),
    ]


@pytest.mark.parametrize("start", ["true", "git switch -q --orphan new"], ids=["at the trunk", "unborn"])
def test_missing_worktree_that_never_had_a_commit_goes_after_its_grace_and_comes_back(box, app, start):
    box.sh(f"{start}; mkdir ../far; mv $PWD ../far/moved", tree := app.worktree("a"))
    box.configure('[idle]\nempty = "0s"')
    assert box.reason(tree) == "missing"
    box.configure('missing_grace = "0s"\n[idle]\nempty = "0s"')
    assert box.reason(tree) == "empty" and app.worktrees() == []
    assert box.json("trash", "show", tree)["changed"] == []
    assert "Its directory is still missing" in box.cli("undo", tree).stdout and box.reason(tree) == "held"
    box.sh(f"mv trees/far/moved {tree}")
    assert box.sh("git status --porcelain", tree) == "" and app.worktrees() == [tree]
    assert sorted(app.branches()) == ["a", "main"]


@pytest.mark.parametrize("start", ["true", "git switch -q --orphan new"], ids=["at the trunk", "unborn"])
def test_missing_worktree_with_staged_work_goes_only_by_name(box, app, start):
    box.sh(f"{start}; echo wip > notes; git add notes; mkdir ../far; mv $PWD ../far/moved", tree := app.worktree("a"))
    box.configure('missing_grace = "0s"\n[idle]\nempty = "0s"\npark = "0s"')
    assert "cleanupd discard" in box.sweep()[tree].detail
    (
        box.cli("discard", tree),
        app.sh("git gc -q --prune=now"),
        box.cli("undo", tree),
        box.sh(f"mv trees/far/moved {tree}"),
    )
    assert box.sh("git show :notes", tree) == "wip"
