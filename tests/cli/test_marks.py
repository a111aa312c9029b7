"""Tests `hold`, `release`, `register` and `unregister`."""

import shutil

import pytest

from tests.support.github import HOST

URL = f"https://{HOST}/team/app/pull/101"


def test_hold_and_release_each_kind(box, app):
    tree, folder = app.merged("a"), app.lineage("7-lld", "closed")
    app.sh(f"git worktree remove {app.merged('b')}")
    box.configure("prune_branches = true")
    for target in ("a", "b", folder, "a"):
        box.cli("hold", target)
    assert {target: item.reason for target, item in box.sweep().items()} == dict.fromkeys((tree, "b", folder), "held")
    for target in (tree, "b", "7-lld"):
        assert "Released" in box.cli("release", target).stdout
    assert "was not held" in box.cli("release", tree).stdout
    assert {item.outcome for item in box.sweep().values()} == {"done"}


def test_hold_follows_a_move_and_ends_with_the_worktree(box, app):
    tree, moved = app.merged("a"), box.root / "moved"
    box.cli("hold", tree)
    app.sh(f"git worktree move {tree} {moved}")
    assert box.reason(moved) == "held"
    app.sh(f"git worktree remove {moved}; git worktree add -q {tree} a")
    assert box.reason(tree) == "merged" and box.json("status")["held"] == []


def test_hold_on_a_folder_that_is_missing_can_be_released(box, app):
    folder = app.lineage("7-lld", "closed")
    box.cli("hold", folder)
    shutil.rmtree(folder)
    box.cli("release", folder)
    assert box.json("status")["held"] == []


def test_registration_finds_the_pr_and_its_issue_outlives_the_worktree(box, app):
    tree, folder = app.merged("a"), app.lineage("7-lld", "open")
    app.hosted.pulls[0].branch = "another-name"
    box.projects.clear()
    box.configure()
    box.cli("register", tree, "--pr", f"https://{HOST}/team/app/pull/999")
    box.cli("register", tree, "--pr", f"{URL}/files?w=1", "--issue", 7)
    box.cli("hold", folder)
    assert box.reason(tree) == "merged"
    box.cli("release", folder)
    app.sh(f"git worktree add -q -b a {tree} {app.hosted.pulls[0].commits[0]}")
    assert {target: item.reason for target, item in box.sweep().items()} == {folder: "pr-merged", tree: "no-pr"}


def test_unregister_takes_the_repo_out_of_the_sweeps(box, app):
    tree = app.open_pr("a")
    box.projects.clear()
    box.configure(f'roots = ["{box.home}"]')
    box.cli("register", tree, "--pr", URL)
    assert list(box.sweep()) == [tree]
    box.cli("unregister", app.path)
    assert box.sweep() == {}


@pytest.mark.parametrize(
    ("target", "url", "named"),
    [
        ("a", "not a url", "not the URL of a PR"),
        ("a", f"https://{HOST}/team/app/issues/7", "not the URL of a PR"),
        ("a", "https://me:hunter2@elsewhere.test/team/app/pull/1", "elsewhere.test is not a known forge"),
        ("7-lld", URL, "is not a worktree"),
    ],
)
def test_bad_registration(box, app, target, url, named):
    app.merged("a"), app.lineage("7-lld")
    error = box.cli("register", target, "--pr", url, code=2).stderr
    assert named in error and "hunter2" not in error


def test_repo_that_cannot_be_read_is_named(box, app):
    tree = app.merged("a")
    (app.path / ".git/config").write_text("[broken")
    for command in ("hold", "why", "unregister"):
        assert f"cannot read {app.path}" in box.cli(command, tree, code=1).stderr


def test_holds_survive_a_renamed_repo_and_apply_with_another_ledger(box, app, monkeypatch):
    app.merged("a", at=app.path / "vendor/a"), app.lineage("7-lld", "closed")
    app.sh(f"git worktree remove {app.merged('b')}")
    for target in ("a", "b", "7-lld"):
        box.cli("hold", target)
    app.path = app.path.rename(box.root / "renamed")
    app.sh("git worktree repair vendor/a; touch .git/worktrees/a/commondir")
    box.configure("prune_branches = true")
    monkeypatch.setenv("XDG_STATE_HOME", str(box.root / "other"))
    assert [item.reason for item in box.sweep().values()] == ["held"] * 3
    assert sorted(box.json("status")["held"]) == sorted(map(str, box.sweep()))
    for target in ("a", "b", "7-lld"):
        box.cli("release", target)
    monkeypatch.delenv("XDG_STATE_HOME")
    assert [item.outcome for item in box.sweep().values()] == ["done"] * 3


def test_repo_whose_notes_are_damaged_is_left_alone(box, app):
    folder = app.lineage("7-lld", "closed")
    box.cli("hold", folder)
    (app.path / ".git/cleanupd/notes.json").write_text("{")
    assert "notes.json is damaged" in box.report().errors[0] and folder.exists()
    assert "notes.json is damaged" in box.cli("status").stderr


def test_held_branch_keeps_a_worktree_that_it_gets_later(box, app):
    tree = app.merged("a")
    app.sh(f"git worktree remove {tree}")
    box.cli("hold", "a")
    app.sh(f"git worktree add -q {tree} a")
    assert box.reason(tree) == "held"
    box.cli("release", "a")
    assert box.reason(tree) == "merged"
