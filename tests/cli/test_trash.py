"""Tests `undo`, and `trash list`, `compact` and `purge`."""

import pytest

from tests.observe.scenes import later
from tests.support.box import contents
from tests.support.terminal import on_terminal


def test_list_and_compact_report_the_space(box, app):
    assert "empty" in box.cli("trash", "list").stdout
    tree, _ = app.merged("a"), app.lineage("7-lld", "closed")
    (tree / "node_modules").mkdir()
    (tree / "node_modules/big").write_bytes(b"x" * 2**21)
    box.sweep()
    worktree, archive = box.json("trash", "list")
    assert (worktree["target"], worktree["branch"], worktree["state"], archive["state"]) == (
        str(tree),
        "a",
        "whole",
        "archived",
    )
    assert worktree["bytes"] >= 2**21
    assert box.cli("trash", "compact").stdout.startswith("Compacted 1 trash entry (2.0 MiB freed)")
    assert "compacted" in box.cli("trash", "list").stdout and box.json("trash", "list")[0]["bytes"] < 2**16
    assert box.json("trash", "compact") == []


def test_compact_names_a_process_that_still_uses_the_entry(box, app):
    app.merged("a")
    box.sweep()
    writer = box.spawn(["sleep", "60"], box.json("trash", "list")[0]["path"] + "/tree")
    assert f"pid {writer.pid}" in box.cli("trash", "compact").stdout


def test_purge_asks_first(box, app):
    tree = app.merged("a")
    box.sweep()
    assert "--yes" in box.cli("trash", "purge", code=2).stderr
    assert "for good" in on_terminal("trash", "purge", typed="n\n") and len(box.json("trash", "list")) == 1
    assert "Purged 1 trash entry" in on_terminal("trash", "purge", typed="y\n")
    assert "purged" in box.cli("undo", tree, code=1).stderr


def test_purge_older_than_leaves_newer_entries(box, app):
    app.merged("a")
    box.sweep()
    young = app.merged("b")
    with later(days=8):
        box.sweep()
        box.cli("trash", "purge", "--older-than", "7d", "--yes")
    assert [entry["target"] for entry in box.json("trash", "list")] == [str(young)]


def test_undo_takes_an_action_a_path_a_branch_or_a_name(box, app):
    trees, folder = [app.merged(name) for name in ("a", "b", "fix/c", "d")], app.lineage("7-lld", "closed")
    before = list(map(contents, (*trees, folder)))
    action = box.sweep()[trees[0]].action
    for what in (action, "trees/app-b", "fix/c", "app-d", app.done / "7-lld"):
        box.cli("undo", what)
    assert list(map(contents, (*trees, folder))) == before
    assert "it was undone" in box.cli("undo", action, code=1).stderr
    assert len(box.json("log", "--outcome", "undone")) == 5


def test_undo_of_a_name_in_two_repos_asks_which(box):
    first, second = box.project("first").merged("a"), box.project("second").merged("a")
    box.sweep()
    assert "could mean" in box.cli("undo", "a", code=2).stderr
    box.cli("undo", "a", "--repo", "code/second")
    assert second.exists() and not first.exists()


def test_undo_of_a_sweep_goes_on_past_what_is_in_the_way(box, app):
    earlier = app.merged("earlier")
    box.sweep()
    free, taken = app.merged("a"), app.merged("b")
    number = box.report().sweep
    taken.touch()
    assert str(taken) in box.cli("undo", "--sweep", number, code=1).stderr
    assert free.exists() and not earlier.exists() and taken.is_file()
    assert "nothing from sweep 9" in box.cli("undo", "--sweep", 9, code=1).stderr


@pytest.mark.parametrize("is_in_the_trash", [True, False])
def test_number_that_is_also_a_worktrees_name_purges_nothing(box, app, is_in_the_trash):
    first = app.merged("a")
    assert box.sweep()[first].action == 1
    named = app.open_pr("b", at=box.root / "trees/1")
    if is_in_the_trash:
        box.cli("park", named)
    assert "action:1" in box.cli("trash", "purge", 1, "--yes", code=2).stderr
    assert str(first) in [entry["target"] for entry in box.json("trash", "list")]
    box.cli("trash", "purge", "action:1", "--yes")
    assert [entry["target"] for entry in box.json("trash", "list")] == [str(named)] * is_in_the_trash
