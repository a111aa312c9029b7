"""Files that a person edited among installed packages outlive their cache."""

import os

import pytest

import cleanupd
from tests.observe.scenes import entries_of, later
from tests.support.builds import PACKAGES, npm_install, pip_install, write

PATCH = "node_modules/left/index.js"
PYTHON_PATCH = f"vendor/env/{PACKAGES}/six/moves.py"


def patched(tree, text="patched"):
    npm_install(tree / "node_modules")
    write(tree, {PATCH: text})
    return tree


def saved(box, target, path=PATCH, code=0):
    return box.cli("trash", "get", target, path, code=code).stdout


def test_trim_names_what_it_sets_aside_and_keeps_it_for_the_retention(box, app):
    tree = patched(app.open_pr("fix"))
    pip_install(tree / "vendor/env")
    write(tree, {PYTHON_PATCH: "moved"})
    assert cleanupd.trim(tree, dry_run=True).items[0].set_aside == (PATCH, PYTHON_PATCH)
    shown = box.cli("trim", tree).stdout
    assert "cleanupd trash get" in shown and PATCH in shown
    assert not (tree / "node_modules").exists() and os.listdir(tree / "vendor") == []
    (entry,) = box.json("trash", "list")
    assert (entry["state"], entry["set_aside"]) == ("set-aside", [PATCH, PYTHON_PATCH])
    assert "2 files set aside" in [item["work"] for item in box.json("du")["items"]]
    assert "trash get" in box.cli("undo", tree, code=1).stderr and box.json("verify")["clean"]
    assert "was not set aside" in box.cli("trash", "get", tree, "README", code=1).stderr
    box.ledger.unlink()
    with later(days=29):
        box.sweep()
    assert (saved(box, "fix"), saved(box, tree, PYTHON_PATCH)) == ("patched", "moved")
    with later(days=31):
        box.sweep()
    assert entries_of(app) == []


def test_each_trim_keeps_its_own_files(box, app):
    tree = patched(app.open_pr("a"), "first")
    write(tree, {"node_modules/mine.js": "mine"})
    box.cli("trim", tree)
    (first,) = box.json("trash", "list")
    box.cli("trim", patched(tree, "second"))
    assert [saved(box, tree), saved(box, first["action"])] == ["second", "first"]
    assert saved(box, tree, "node_modules/mine.js") == "mine"
    assert f"action:{first['action']}" in box.cli("trash", "get", tree, PATCH).stderr


def test_path_through_one_of_pnpms_links_is_answered_with_the_real_one(box, app):
    tree, real = patched(app.open_pr("a")), "node_modules/.pnpm/ms@2/node_modules/ms/index.js"
    write(tree, {real: "patched"})
    box.cli("trim", tree)
    assert real in box.cli("trash", "get", tree, "node_modules/ms/index.js", code=1).stderr


@pytest.mark.parametrize("trimmed_first", [True, False])
def test_files_stay_while_their_worktree_is_parked_and_for_a_retention_after(box, app, trimmed_first):
    tree = patched(app.open_pr("a"))
    if trimmed_first:
        box.cli("trim", tree)
    box.cli("park", tree)
    with later(days=400):
        box.sweep()
        box.cli("trash", "purge", "--yes")
        assert saved(box, tree) == "patched" and not any(app.path.glob(".git/cleanupd/*/tree/node_modules"))
        assert PATCH in box.cli("undo", tree).stdout
    for days, stays in ((429, True), (431, False)):
        with later(days=days):
            box.sweep()
        assert bool(entries_of(app)) == stays


def test_undo_after_compacting_brings_back_no_half_cache_and_keeps_the_files(box, app):
    tree = patched(app.merged("a"))
    box.sweep()
    (item,) = box.json("trash", "compact")
    assert item["set_aside"] == [PATCH] and saved(box, tree) == "patched"
    with later(days=29):
        assert PATCH in box.cli("undo", tree).stdout and not (tree / "node_modules").exists()
    with later(days=58):
        box.sweep()
    assert saved(box, tree) == "patched" and app.sh("git for-each-ref refs/cleanupd") == ""
    with later(days=60):
        box.sweep()
    assert entries_of(app) == []


def test_saved_file_no_longer_changes_with_the_package_store(box, app):
    tree = patched(app.open_pr("a"))
    os.link(tree / PATCH, store := box.root / "store")
    box.cli("trim", tree)
    store.write_text("repaired by pnpm")
    assert saved(box, tree) == "patched"


def test_environment_that_goes_in_parts_has_its_edits_set_aside_too(box, app):
    pip_install((tree := app.open_pr("a")) / "vendor/env")
    write(tree, {PYTHON_PATCH: "moved", "vendor/env/notes.md": "mine"})
    box.cli("trim", tree)
    assert saved(box, tree, PYTHON_PATCH) == "moved"
    assert sorted(os.listdir(tree / "vendor/env")) == [".gitignore", "notes.md"]


def test_why_points_to_the_files_of_a_worktree_that_was_deleted_by_hand(box, app):
    box.cli("trim", tree := patched(app.open_pr("a")))
    app.sh(f"git worktree remove --force {tree}")
    assert "trash get" in box.cli("why", tree).stdout
