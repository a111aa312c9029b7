"""Tests undoing several entries, undoing to another path, what to build again, and the hold that an undo sets."""

import pytest

from tests.support.box import contents


@pytest.fixture
def parked(box, app):
    tree = app.worktree("a")
    app.commit(tree, "idea.txt")
    box.sh("echo staged >> README; git add .; echo notes > notes.md; echo x > .env", tree)
    before = contents(tree), box.sh("git status --porcelain", tree)
    box.cli("park", tree), box.cli("trash", "compact")
    return tree, before


def test_a_refused_or_unknown_target_stops_no_other(box, app):
    first, taken, last = (app.merged(name) for name in ("first", "taken", "last"))
    box.sweep()
    taken.touch()
    said = box.cli("undo", "first", "unknown", "taken", "last", first, code=1).stderr
    assert app.worktrees() == [first, last] and said.count("error:") == 2 and "unknown" in said and "--to" in said


def test_elsewhere_while_another_worktree_has_its_path(box, app, parked):
    tree, before = parked
    other = contents(app.worktree("b", at=tree))
    assert "--to" in box.cli("undo", "a", code=1).stderr
    box.sh("ln -s trees link")
    assert f"at {box.root}/trees/new/again" in box.cli("undo", "a", "--to", "link/new/again").stdout
    again = box.root / "trees/new/again"
    assert (contents(again), box.sh("git status --porcelain", again)) == before and contents(tree) == other
    assert [box.sh("git branch --show-current", it) for it in (tree, again)] == ["b", "a"]
    assert box.json("status")["held"] == [str(again)] and box.json("trash", "list") == []
    assert box.json("log", "--outcome", "undone")[0]["destination"] == str(again)
    assert app.sh("git worktree prune -v; git fsck --no-dangling") == ""


def test_elsewhere_it_comes_back_detached_if_its_branch_name_is_reused(box, app):
    tip = app.commit(tree := app.worktree("a"), "old.txt")
    box.cli("discard", tree)
    new_tip = app.commit(app.worktree("a"), "new.txt")
    assert "detached" in box.cli("undo", "1", "--to", "old").stderr
    assert [box.sh("git rev-parse HEAD", it) for it in (box.root / "old", tree)] == [tip, new_tip]


def test_elsewhere_with_a_submodule(box, app):
    app.sh(f"git submodule -q add {box.project('library').path} ext; git commit -qm Library")
    box.sh("git submodule -q update --init; echo x >> ext/README", tree := app.worktree("a"))
    box.cli("park", tree), box.cli("undo", "a", "--to", "deep/down/again")
    assert box.sh("git status --porcelain", box.root / "deep/down/again/ext") == "M README"


def test_a_bad_place_is_refused_with_nothing_changed(box, app, parked, other_filesystem):
    tree, before = parked
    app.sh("git branch bare"), box.cli("discard", "bare")
    trash = contents(app.path / ".git/cleanupd")
    for target, place, code, cause in [
        ("a", app.path, 1, "is taken"),
        ("a", app.path / "README/a", 1, "not a directory"),
        ("a", app.path / ".git/refs/heads/b", 1, "own files"),
        ("a", app.path / ".git/cleanupd/a", 1, "own files"),
        ("a", other_filesystem / "a", 1, "another filesystem"),
        ("a", "", 2, "takes a path"),
        ("bare", "new", 2, "is for a worktree"),
    ]:
        assert cause in box.cli("undo", target, "--to", place, code=code).stderr
    box.cli("undo", "a", "bare", "--to", "new", code=2), box.cli("undo", "--sweep", "1", "--to", "new", code=2)
    assert contents(app.path / ".git/cleanupd") == trash
    box.cli("undo", "a")
    assert contents(tree) == before[0]


def test_elsewhere_from_the_trash_beside_the_worktree(box, app, other_filesystem):
    before = contents(app.merged("a", at=other_filesystem / "a"))
    box.sweep(), box.cli("undo", "a", "--to", other_filesystem / "b")
    assert contents(other_filesystem / "b") == before and list(other_filesystem.iterdir()) == [other_filesystem / "b"]


@pytest.mark.parametrize(("steps", "is_named"), [("park", False), ("park compact", True), ("trim park", True)])
def test_deleted_caches_are_named(box, app, steps, is_named):
    app.sh("echo __pycache__ >> .git/info/exclude")
    box.sh("mkdir node_modules __pycache__; touch node_modules/x __pycache__/x", tree := app.worktree("a"))
    for step in steps.split():
        box.cli(*(("trash", "compact") if step == "compact" else (step, tree)))
    assert ("Build its caches again: node_modules\n" in box.cli("undo", "a").stdout) == is_named


@pytest.mark.parametrize("reflogs", ["true", "false"])
def test_the_hold_ends_with_a_commit(box, app, reflogs):
    app.sh(f"git config core.logAllRefUpdates {reflogs}")
    tree = app.merged("a")
    box.sweep(), box.cli("undo", "a")
    assert box.reason(tree) == "held"
    app.hosted.pulls[-1].commits.append(app.commit(tree, "more.txt"))
    status = box.json("status")
    assert (status["held"], status["kept"], box.reason(tree)) == ([], [], "merged")


def test_looking_around_does_not_end_the_hold(box, app):
    tree = app.merged("a")
    box.sweep(), box.cli("undo", "a")
    app.commit(app.path, "trunk.txt")
    box.sh("git checkout -q --detach main; git checkout -q a; echo x > README; git stash -q", tree)
    box.sh("git rebase -q main", tree)
    assert box.reason(tree) == "held"


@pytest.mark.parametrize("command", ["park", "discard", "trim"])
def test_the_hold_stops_a_filter_but_not_a_name_unless_it_was_set_by_hand(box, app, command):
    box.sh("mkdir node_modules; touch node_modules/x", tree := app.worktree("a"))
    box.cli("park", tree), box.cli("undo", tree)
    assert [item["reason"] for item in box.json(command, "--idle", "0s", "--yes")["items"]] == ["held"]
    assert [item["outcome"] for item in box.json(command, tree, "--dry-run")["items"]] == ["planned"]
    box.cli("hold", tree), app.commit(tree, "more.txt")
    assert "held by `hold`" in box.cli(command, tree, code=1).stderr


def test_the_hold_on_a_branch(box, app):
    app.sh("git branch bare")
    for _ in range(2):
        box.cli("discard", "bare"), box.cli("undo", "bare")
    assert box.json("status")["held"] == ["bare"]
    app.sh(f"git worktree add -q {box.root}/tree bare")
    assert box.reason(box.root / "tree") == "held"
    app.commit(box.root / "tree", "more.txt")
    assert box.reason(box.root / "tree") == "no-pr" and box.json("status")["held"] == []
