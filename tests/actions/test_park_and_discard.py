"""`park` and `discard` take unfinished work, and `undo` gives all of it back."""

import shutil

import pytest

import cleanupd
from tests.observe.scenes import ADMIN, add_submodules, entries_of, later, merged_and_then, state_of, sweep_with
from tests.support.server import Response
from tests.support.terminal import on_terminal

UNFINISHED = {
    "edited": "echo staged > README; git add README; echo unstaged > README; echo idea > notes; echo key > .env",
    "deleted": "rm README; git rm -q lib/core.py",
    "unindexed": "git rm -q --cached README",
    "staged-and-deleted": "echo only-here > new; git add new; rm new",
    "intended": "echo soon > new; git add -N new; chmod +x README; git mv lib/core.py lib/moved.py",
    "retyped": "rm -r README lib; mkdir README; echo inside > README/file; ln -s README lib",
    "relinked": "mv lib other; ln -s other lib",
    "file-or-folder": "mv lib old; echo file > lib; git add lib; rm lib; mv old lib",
    "own-ref": "for n in 1 2; do git update-ref --create-reflog refs/worktree/x $(git commit-tree -m $n @:); done",
    "hidden": "git update-index --skip-worktree README; echo hidden > README",
    "conflict": "echo a > README; git stash -q; echo b > README; git add .; git stash apply -q || git stash drop -q",
    "detached": "git checkout -q --detach; echo loose > new; git add new; git commit -qm Loose",
    "left-in-cache": "echo a > a.pyc; git add .; git commit -qm A; git rm -q --cached a.pyc; echo '*.pyc' > .gitignore",
    "in-cache": "mkdir node_modules; echo patch > node_modules/mine; git add -f .; echo later > node_modules/mine",
}
WITH_BLOBS = "git ls-files -s | grep -v ^160000 | cut -d' ' -f2 | git cat-file --batch; git ls-files -v; git log -p"


def all_of(box, tree):
    return state_of(box, tree), box.sh(WITH_BLOBS, tree)


def outcomes(report):
    return {item["target"].rpartition("app-")[2]: (item["outcome"], item["reason"]) for item in report["items"]}


def forget_all(app):
    app.box.cli("trash", "compact")
    app.sh("git for-each-ref --format='delete %(refname)' refs/heads | grep -v main$ | git update-ref --stdin")
    app.sh("git worktree prune; git reflog expire --expire-unreachable=now --all; git gc -q --prune=now")


@pytest.mark.parametrize("verb", ["park", "discard"])
def test_unfinished_work_comes_back_exactly_after_its_branch_and_objects_have_gone(box, app, verb):
    trees = merged_and_then(app, UNFINISHED).values()
    box.github.intercept = lambda call: Response(status=500)  # it is not asked
    before = [all_of(box, tree) for tree in trees]
    report = box.json(verb, *trees)
    assert set(outcomes(report).values()) == {("done", f"{verb}ed")} and app.worktrees() == []
    assert set(app.branches()) == {"main", *(UNFINISHED if verb == "park" else ["detached"])}
    forget_all(app)
    assert box.cli("undo", "--sweep", report["sweep"]).stderr == ""
    assert [all_of(box, tree) for tree in trees] == before
    assert (entries_of(app), app.sh("git fsck --no-dangling")) == ([], "")


def test_work_in_submodules_comes_back(box, app):
    add_submodules(app)
    tree = app.worktree("a")
    inner = tree / "outer/inner"
    box.sh("git submodule -q update --init --recursive", tree)
    app.commit(inner, "unpushed")
    box.sh("echo stashed > file; git stash -q; echo staged > file; git add file; echo new > file; rm .gitignore", inner)
    box.sh("git add inner; rm file", tree / "outer")
    before = [all_of(box, it) for it in (tree, tree / "outer", inner)]
    box.cli("park", tree)
    forget_all(app)
    box.cli("undo", tree)
    assert [all_of(box, it) for it in (tree, tree / "outer", inner)] == before
    assert box.sh("git show stash:file", inner) == "stashed"


def test_what_is_parked_from_a_submodule_keeps_the_worktree_that_holds_its_trash(box, app):
    add_submodules(app)
    box.sh(f"git submodule -q update --init; git -C outer worktree add -q {box.root}/side", tree := app.merged("a"))
    box.sh("git switch -q --detach; git branch -qD side", box.root / "side")
    box.cli("park", box.root / "side", "--repo", tree / "outer")
    assert "has a trash of its own" in box.sweep()[tree].detail
    box.cli("discard", tree, code=1)


def test_inner_worktree_comes_back_only_after_the_one_that_it_lay_in(box, app):
    outer = app.worktree("outer")
    inner = app.worktree("inner", at=outer / ".claude/worktrees/inner")
    box.cli("park", inner), box.cli("park", outer)
    assert "`cleanupd undo 2`" in box.cli("undo", inner, code=1).stderr and not outer.exists()
    box.cli("undo", 2), box.cli("undo", inner)
    assert app.worktrees() == [outer, inner]


def test_compacted_parked_worktree_costs_only_its_own_bytes(box, app):
    app.sh("head -c 3000000 /dev/urandom > large; git add large; git commit -qm Large")
    box.sh("mkdir node_modules; cp large node_modules; echo idea > notes", app.worktree("a"))
    box.cli("park", "a"), box.cli("trash", "compact")
    assert int(box.sh(f"du -sk {entries_of(app)[0]}").split()[0]) < 200


def test_only_its_name_purges_what_is_parked(box, app):
    app.worktree("parked"), app.worktree("discarded")
    box.cli("park", "parked"), box.cli("discard", "discarded")
    with later(days=400):
        assert {item.reason for item in box.sweep().values()} == {"compacted", "purged"}
        assert "Parked work stays" in box.cli("trash", "purge", "--yes").stdout
        box.cli("trash", "purge", "--older-than", "1d", "--yes")
    assert [entry["reason"] for entry in box.json("trash", "list")] == ["parked"]
    box.cli("trash", "purge", "parked", "--yes")
    assert (entries_of(app), app.branches()) == ([], ["main", "parked"])


def test_parked_branch_that_has_moved_on_or_is_checked_out_is_left_as_it_is(box, app):
    moved, taken = app.open_pr("moved"), app.open_pr("taken")
    tips = app.sh("git rev-parse moved taken").split()
    box.cli("park", moved, taken)
    app.sh("git switch -q moved; git commit -q --allow-empty -m On; git switch -q taken")
    box.cli("undo", moved), box.cli("undo", taken)
    assert [box.sh("git rev-parse HEAD; git branch --show-current", tree) for tree in (moved, taken)] == tips
    assert app.sh("git log -1 --format=%s moved") == "On"


def test_nothing_else_is_waived(box, app):
    cases = {
        "held": "true",
        "locked": "git worktree lock .",
        "busy": "git bisect start",
        "in-use": "true",
        "needed": f"ln -s $PWD/lib {app.path}/vendor",
        "nested-repo": "git init -q vendor/other",
        "protected": "git switch -qc staging",
        "hook-failed": "touch refuse",
        "dirty": "rm .git",
        "no-pr": "git switch -q --orphan unborn",
    }
    trees = merged_and_then(app, cases)
    box.configure('[hooks]\nbefore_remove = ["test", "!", "-e", "refuse"]')
    box.cli("hold", trees["held"]), box.spawn(["sleep", "600"], trees["in-use"])
    for verb in ("park", "discard"):
        report = box.json(verb, *trees.values(), code=1)
        assert outcomes(report) == {reason: ("kept", reason) for reason in cases}
    assert all(tree.exists() for tree in trees.values()) and entries_of(app) == []


def test_grace_a_missing_directory_and_an_open_pr_are_waived(box, app):
    app.open_pr("open"), shutil.rmtree(app.worktree("missing"))
    box.configure(grace="1h")
    assert set(outcomes(box.json("discard", "open", "missing")).values()) == {("done", "discarded")}
    assert (app.branches(), app.worktrees()) == (["main"], [])


def test_trunk_keeps_its_branch_and_goes_only_by_name(box, app):
    tree = app.worktree("develop", at=box.root / "trees/develop")
    app.commit(tree, "unpushed")
    assert outcomes(box.json("discard", "--idle", "0s", "--yes")) == {str(tree): ("kept", "protected")}
    box.cli("discard", tree)
    box.cli("discard", "develop", code=1)
    assert app.branches() == ["develop", "main"] and not tree.exists()
    box.cli("undo", tree)
    assert box.sh("git branch --show-current", tree) == "develop"


def test_branch_alone_can_be_discarded_but_not_parked(box, app):
    tip = app.commit(tree := app.worktree("a"), "work")
    app.sh(f"git worktree remove {tree}")
    assert "`cleanupd discard` takes a branch" in box.cli("park", "a", code=2).stderr
    box.cli("discard", "a")
    forget_all(app)
    box.cli("undo", "a")
    assert app.sh("git rev-parse a") == tip


@pytest.mark.parametrize(
    "change", ["echo more >> notes", "echo more >> README", "touch new", "git add notes", "git commit -qm More -a"]
)
def test_any_change_since_the_first_check_keeps_it(box, app, change):
    box.sh("echo idea > notes; echo edit > README", tree := app.worktree("a"))
    items = sweep_with(box, lambda: box.sh(change, tree), tree, command="park")
    assert items[tree].outcome == "kept" and (tree / "notes").exists() and entries_of(app) == []


def test_lineage_is_rescued_also_if_only_its_commits_have_it(box):
    app = box.project(ignore_lineage=False)
    app.lineage("6-trunk"), app.sh("git add .; git commit -qm Lineage")
    tree = app.worktree("a")
    app.lineage("7-committed", checkout=tree), box.sh("git add .; git commit -qm Lineage", tree)
    app.lineage("8-untracked", checkout=tree)
    box.cli("discard", tree)
    summarised = [path.parent.name for path in sorted(app.done.glob("*/learning-summary.md"))]
    assert summarised == ["7-committed", "8-untracked"]


@pytest.fixture
def three(app):
    app.worktree("fresh"), app.open_pr("closed", state="CLOSED"), app.open_pr("open")
    return app


def test_reason_and_idle_choose_together(box, three):
    def chosen(*options):
        return {name for name, it in outcomes(box.json("park", "--dry-run", *options)).items() if it[0] == "planned"}

    assert chosen("--reason", "no-pr", "--reason", "pr-closed") == {"fresh", "closed"}
    assert chosen("--idle", "1d") == set()
    with later(days=2):
        assert chosen("--idle", "1d") == {"fresh", "closed", "open"}
        assert chosen("--idle", "1d", "--reason", "pr-closed") == {"closed"}
    assert len(three.worktrees()) == 3 and box.json("log") == []


def test_choosing_by_idleness_shows_open_prs_and_spares_what_they_target(box, three):
    three.hosted.pulls[-1].base = "fresh"
    items = {it["target"].rpartition("-")[2]: it for it in box.json("discard", "--idle", "0s", "--dry-run")["items"]}
    assert items["fresh"]["reason"] == "protected"
    assert "idle for" in items["open"]["detail"] and "PR #102 is open" in items["open"]["detail"]


def test_choosing_by_reason_takes_nothing_while_the_forge_is_down(box, three):
    box.github.intercept = lambda call: Response(status=401)
    box.cli("discard", "--reason", "no-pr", "--yes", code=1)
    assert len(three.worktrees()) == 3


def test_it_lists_with_sizes_and_asks(box, three):
    assert "--yes" in box.cli("park", "--reason", "no-pr", code=2).stderr
    screen = on_terminal("park", "--reason", "no-pr", typed="n\n")
    assert "app-fresh" in screen and "KiB)" in screen and len(three.worktrees()) == 3
    assert "Parked 1 worktree" in on_terminal("park", "--reason", "no-pr", typed="y\n")


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("--reason stale --yes", "Choose from"),
        ("--idle soon --yes", "14d"),
        ("fresh absent", "cleanupd status"),
        ("fresh --idle 1d", "either"),
        ("", "either"),
        ("7-lld", "Name a worktree"),
        ("code/app", "primary"),
    ],
)
def test_bad_input_gets_one_line_and_touches_nothing(box, three, arguments, remedy):
    three.lineage("7-lld")
    (line,) = box.cli("discard", *arguments.split(), code=2).stderr.splitlines()
    assert remedy in line and len(three.worktrees()) == 3


def test_python_api(box, three):
    assert [item.reason for item in cleanupd.park("fresh").items] == ["parked"]
    assert [item.outcome for item in cleanupd.discard(reasons="pr-closed", dry_run=True).items] == ["planned"]
    assert cleanupd.discard(reasons=["pr-closed"], idle="1h").items == ()
    assert [item.reason for item in cleanupd.discard(reasons=["pr-closed"], idle="0s").items] == ["discarded"]
    box.sh(f"touch {ADMIN}/locked", three.worktrees()[0])
    assert "stays (locked)" in cleanupd.park(three.worktrees()).errors[0]
    with pytest.raises(cleanupd.UsageError, match="idle"):
        cleanupd.park(idle="soon")
