import json
import shutil

import pytest

from tests.observe.scenes import bare_clone, state_of
from tests.support.box import contents
from tests.support.users import run_obeying_modes


def test_roots_are_searched_a_few_levels_deep_and_stop_at_a_repo(box):
    places = ("a", "x/y/z/b", "x/y/z/w/deep", ".hidden/c", "node_modules/d", "a/vendor/e", "../outside")
    for place in places:
        box.sh(f"mkdir -p code/{place}/docs/lineage/active/idea; git init -q code/{place}")
    box.sh("ln -s ../outside code/link")
    box.configure(f"roots = {json.dumps([str(box.root / 'code'), str(box.root / 'gone')])}")
    report = box.report()
    assert [item.repo for item in report.items] == [str(box.root / "code" / place) for place in places[:2]]
    assert [error.partition(" is not a directory")[0] for error in report.errors] == [str(box.root / "gone")]


def test_repo_is_swept_once_however_it_is_reached(box, app):
    tree = app.open_pr("a")
    (box.root / "alias").symlink_to(app.path)
    report = box.report(repos=[app.path, tree, box.root / "alias", app.path / "lib"])
    assert [(item.repo, item.target) for item in report.items] == [(str(app.path), str(tree))]


def test_configured_path_inside_a_repo_is_not_taken_for_that_repo(box, app):
    tree = app.merged("a")
    app.path /= "lib"
    box.configure()
    assert "is not the top of a git repo" in box.report().errors[0] and tree.exists()


def test_bare_repo_keeps_lineage_until_it_has_a_checkout_to_save_it_in(box, app):
    app.sh("git branch -m live")
    bare_clone(app, box.root / "app.git")
    plain, tree = app.merged("plain", start="live"), app.merged("a", start="live")
    app.lineage("7-lld", checkout=tree)
    assert [item.reason for item in map(box.sweep().get, (plain, tree))] == ["merged", "unsaved-lineage"]
    primary = box.root / "live"
    app.sh(f"git worktree add -q {primary} live")
    assert {path: item.reason for path, item in box.sweep().items()} == {tree: "merged"}
    assert (primary / "docs/lineage/done/7-lld/001-lld.md").is_file()


@pytest.mark.parametrize("found", ["from its checkout", "by core.worktree", "only as a git directory"])
def test_checkout_with_a_separate_git_directory(box, found):
    app = box.project(init=f"--separate-git-dir={box.root}/store")
    tree, own, done = app.merged("a"), app.lineage("8-lld", "closed"), app.done
    app.lineage("7-lld", checkout=tree)
    if found == "by core.worktree":
        app.sh(f"git config core.worktree {app.path}")
    report = box.report(repos=app.path if found == "from its checkout" else tree)
    if found == "only as a git directory":
        assert [item.reason for item in report.items] == ["unsaved-lineage"] and own.exists()
        assert "left alone" in report.warnings[0]
    else:
        assert sorted(path.name for path in done.iterdir()) == ["7-lld", "8-lld"] and not tree.exists()


def test_inherited_git_variables_do_not_redirect_a_sweep(box, app, monkeypatch):
    clean, dirty = app.merged("clean"), app.merged("dirty")
    box.sh("git init -q other; echo x >> trees/app-dirty/README")
    other = box.root / "other"
    before = contents(other / ".git")
    for name, value in {"DIR": "", "COMMON_DIR": "", "INDEX_FILE": "index", "OBJECT_DIRECTORY": "objects"}.items():
        monkeypatch.setenv(f"GIT_{name}", str(other / ".git" / value))
    monkeypatch.setenv("GIT_WORK_TREE", str(other))
    assert {path: item.reason for path, item in box.sweep().items()} == {clean: "merged", dirty: "dirty"}
    assert contents(other / ".git") == before


def test_two_worktrees_registered_at_one_path_both_stay(box, app):
    old, new = app.merged("gone"), app.open_pr("new")
    shutil.rmtree(old)
    new.rename(old)
    (app.path / ".git/worktrees/app-new/gitdir").write_text(f"{old}/.git\n")
    box.configure("prune_branches = true")
    before = state_of(box, old)
    assert [item.reason for item in box.report().items if item.kind == "worktree"] == ["locked"] * 2
    assert (state_of(box, old), app.branches()) == (before, ["gone", "main", "new"])


def test_worktree_with_a_hand_written_relative_back_pointer_is_seen(box, app):
    tree = app.merged("a")
    (tree / "notes").touch()
    (app.path / ".git/worktrees/app-a/gitdir").write_text("../../../../../trees/app-a/.git\n")
    box.configure("prune_branches = true")
    assert box.reason(tree) == "dirty" and "a" in app.branches()


def test_targets_that_name_nothing_removable_are_refused(box, app):
    tree, other = app.merged("same"), box.project("other").merged("same")
    refusals = {
        "same": "could mean",
        app.path: "is a primary checkout",
        tree / "lib": f"Name {tree}",
        "nothing": "no worktree, branch or lineage folder",
    }
    for target, words in refusals.items():
        assert words in box.cli("sweep", "--once", target, code=2).stderr
    assert tree.exists() and other.exists()


def test_lineage_that_cannot_be_listed_does_not_stop_a_named_removal(app):
    tree, active = app.merged("a"), app.lineage("7-lld").parent
    active.chmod(0)
    done = run_obeying_modes("sweep", "--once", tree)
    active.chmod(0o755)
    assert "cannot read the lineage" in done.stderr and not tree.exists()
