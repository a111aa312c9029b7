"""The ways in which newer versions of git store refs and set hooks."""

import pytest

from tests.actions.test_round_trip import go_and_come_back
from tests.observe.scenes import add_submodules, entries_of, needs_git, state_of

OWN_REFS = "git for-each-ref refs/worktree; git rev-parse HEAD ORIG_HEAD"


@pytest.mark.parametrize("detach", ["true", "git checkout -q --detach"])
@pytest.mark.parametrize(("old", "new"), [("files", "reftable"), ("reftable", "files")])
def test_undo_after_the_refs_were_migrated(box, old, new, detach):
    needs_git(2, 48)
    app = box.project(init=f"--ref-format={old}")
    box.sh(detach, tree := app.worktree("a"))
    app.commit(tree, "idea.txt")
    box.sh("git update-ref refs/worktree/mine HEAD; git update-ref ORIG_HEAD HEAD^; echo wip >> README", tree)
    before = state_of(box, tree), box.sh(OWN_REFS, tree)
    box.cli("park", tree), box.cli("trash", "compact")
    app.sh(f"git refs migrate --ref-format={new}; git gc -q --prune=now")
    box.cli("undo", tree)
    app.sh("git gc -q --prune=now; git fsck")
    assert (state_of(box, tree), box.sh(OWN_REFS, tree)) == before and entries_of(app) == []


@pytest.mark.parametrize("storage", ["files", "reftable"])
def test_refs_that_are_kept_outside_the_repo_go_and_come_back(box, monkeypatch, storage):
    needs_git(2, 54)
    (box.root / "refs").mkdir()
    with monkeypatch.context() as patch:
        patch.setenv("GIT_REFERENCE_BACKEND", f"{storage}://{box.root}/refs")
        app = box.project(init=f"--ref-format={storage}")
    assert app.sh("git config extensions.refStorage").startswith(f"{storage}://")
    paused, tree = app.merged("paused"), app.merged("a")
    box.sh("git update-ref CHERRY_PICK_HEAD HEAD", paused)
    assert box.sweep(paused)[paused].reason == "busy"
    app.sh(f"git worktree remove --force {paused}; git branch -qD paused")
    box.sh("git update-ref refs/worktree/mine HEAD; git update-ref ORIG_HEAD HEAD^", tree)
    before = box.sh(OWN_REFS, tree)
    go_and_come_back(app, tree)
    assert box.sh(OWN_REFS, tree) == before and "commit: Work" in app.sh("git reflog a")


def test_worktree_with_a_submodule_goes_with_reftable(box):
    needs_git(2, 47)
    box.sh("git config --global init.defaultRefFormat reftable")
    add_submodules(app := box.project())
    box.sh("git submodule -q update --init --recursive", tree := app.merged("a"))
    go_and_come_back(app, tree)
    assert box.sh("git status --porcelain; git -C outer rev-parse --show-ref-format", tree) == "reftable"


def test_hooks_that_are_set_in_the_config_do_not_run(box, app):
    needs_git(2, 54)
    tree = app.merged("a")
    app.sh(f"git config hook.note.command 'touch {box.root}/ran; true'")
    for event in ("reference-transaction", "post-index-change", "post-checkout"):
        app.sh(f"git config --add hook.note.event {event}")
    box.sweep(), box.cli("trash", "compact"), box.cli("undo", tree)
    assert not (box.root / "ran").exists()
    app.sh("git branch mine")
    assert (box.root / "ran").exists()
