"""Hard worktrees go, and come back exactly."""

import os
import shutil

import pytest

from tests.observe.scenes import add_submodules, entries_of, merged_and_then, needs_git, state_of
from tests.support.box import contents
from tests.support.users import run_obeying_modes

FORGET = "git worktree prune; git reflog expire --expire-unreachable=now refs/heads/main; git gc -q --prune=now"


def go_and_come_back(app, *trees, meanwhile=lambda: None):
    box = app.box
    before = [state_of(box, tree) for tree in trees]
    report = box.report()
    assert [item.outcome for item in report.items] == ["done"] * len(trees) and report.success, report
    assert not any(map(os.path.lexists, trees))
    box.cli("trash", "compact")
    app.sh(FORGET)
    meanwhile()
    box.cli("undo", "--sweep", report.sweep)
    assert [state_of(box, tree) for tree in trees] == before
    assert (entries_of(app), app.sh("git fsck --no-dangling; git for-each-ref refs/cleanupd")) == ([], "")
    assert "locked" not in app.sh("git worktree list --porcelain")


@pytest.mark.parametrize("init", ["", "--object-format=sha256", "--ref-format=reftable"])
def test_files_reflogs_config_and_abandoned_commits_come_back(box, init):
    if "reftable" in init:
        needs_git(2, 45)
    app = box.project(init=init)
    app.sh("ln -s README link; printf '#!/bin/sh' > run; chmod +x run; git add .; git commit -qm More")
    tree = app.merged("fix/a.b")
    abandoned = box.sh(
        "git commit -q --allow-empty -m Reset; git rev-parse HEAD; git reset -q --hard HEAD^;"
        "git checkout -q --detach; git commit -q --allow-empty -m Detached; git rev-parse HEAD; git checkout -q -;"
        "for ref in refs/worktree/mine ORIG_HEAD; do"
        "  git update-ref $ref $(git commit-tree -m $ref HEAD^{tree}); git rev-parse $ref; done;"
        "git config branch.fix/a.b.description $'two\\nlines'; git config branch.fix/a.b.merge refs/heads/one;"
        "git config --add branch.fix/a.b.merge refs/heads/two;"
        "echo secret > .env; chmod 600 .env README; mkdir empty; mkfifo pipe",
        tree,
    ).split()
    branch = "git log -g --date=raw --format='%H %gn %gd %gs' refs/heads/fix/a.b; git config --get-regexp ^branch"
    before = app.sh(branch)

    def all_trace_is_gone():
        assert app.branches() == ["main"] and "branch" not in app.sh("git config --local --list")

    go_and_come_back(app, tree, meanwhile=all_trace_is_gone)
    after = app.sh(branch)
    assert after.endswith(before) if "reftable" in init else after == before
    assert [app.sh(f"git cat-file -t {commit}") for commit in abandoned] == ["commit"] * 4
    assert box.reason(tree) == "held"


def test_submodules_come_back_working_under_a_new_admin_id(box, app):
    add_submodules(app)
    scripts = {
        "absorbed": "git submodule -q update --init --recursive; echo kept > outer/inner/a.log",
        "embedded": f"git clone -q --recurse-submodules {box.root}/outer outer",
    }
    absorbed, embedded = merged_and_then(app, scripts).values()
    usurper = box.root / "elsewhere" / absorbed.name
    go_and_come_back(app, absorbed, embedded, meanwhile=lambda: app.worktree("usurper", at=usurper))
    assert box.sh("git branch --show-current", usurper) == "usurper"
    for tree in (absorbed, embedded):
        assert box.sh("git rev-parse --show-toplevel", tree / "outer/inner") == str(tree / "outer/inner")
        app.commit(tree / "outer/inner", "new")
        assert box.sh("git status --porcelain", tree) == "M outer"


def test_names_that_are_not_plain_text_come_back(box, app):
    odd = os.fsdecode(b"caf\xe9 \"'*\n\\")
    app.commit(app.path, f"-{odd}")
    tree = app.merged("naïve", at=box.root / "trees" / odd)
    (tree / "vendor").mkdir()
    (tree / "vendor" / odd).write_text("mine")
    app.lineage(f"7-{odd}", files={odd: "notes"}, checkout=tree)
    go_and_come_back(app, tree)
    assert (app.done / f"7-{odd}" / odd).read_text() == "notes"
    assert (app.done / f"7-{odd}/learning-summary.md").exists()


def test_relative_paths_stay_relative(box, app):
    needs_git(2, 48)
    app.sh("git config worktree.useRelativePaths true")
    same, renamed = app.merged("same"), app.merged("renamed")
    go_and_come_back(app, same, renamed, meanwhile=lambda: app.worktree("b", at=box.root / "x" / renamed.name))
    assert [(tree / ".git").read_text()[:11] for tree in (same, renamed)] == ["gitdir: ../"] * 2


def test_detached_worktree_and_one_inside_the_primary_checkout_come_back(box, app):
    detached, inside = app.merged("a"), app.merged("b", at=app.path / "vendor/b")
    box.sh("git checkout -q --detach; git branch -D a", detached)
    go_and_come_back(app, detached, inside, meanwhile=lambda: shutil.rmtree(detached.parent))


def test_worktree_on_another_filesystem_comes_back_or_is_purged(box, app, other_filesystem):
    tree = app.merged("a", at=other_filesystem / "a")
    (tree / ".env").write_text("secret")
    go_and_come_back(app, tree)
    assert os.listdir(other_filesystem) == ["a"]
    box.cli("release", tree)
    box.sweep()
    (fallback_trash,) = other_filesystem.iterdir()
    fallback_trash.rename(other_filesystem / "unplugged")
    assert "mount its filesystem" in box.cli("undo", tree, code=1).stderr
    (other_filesystem / "unplugged").rename(fallback_trash)
    (fallback_trash / "manifest.json").rename(fallback_trash / "unmarked")
    box.cli("trash", "purge", "--yes", code=1)
    assert (fallback_trash / "tree/.env").exists()
    (fallback_trash / "unmarked").rename(fallback_trash / "manifest.json")
    box.cli("trash", "purge", "--yes")
    assert (os.listdir(other_filesystem), entries_of(app)) == ([], [])


def test_registration_and_branch_of_a_missing_directory_come_back(box, app):
    tree, away = app.merged("a"), box.root / "away"
    before = state_of(box, tree)
    tree.rename(away)
    box.configure('missing_grace = "0s"')
    action = box.sweep()[tree].action
    app.sh(FORGET)
    assert (app.worktrees(), app.branches()) == ([], ["main"])
    usurper = app.worktree("b", at=box.root / "x" / tree.name)
    away.rename(tree)
    box.cli("undo", action)
    assert state_of(box, tree) == before and box.sh("git branch --show-current", usurper) == "b"


def test_read_only_directories_go_come_back_and_are_purged(box, app):
    back, purged = merged_and_then(
        app, dict.fromkeys("ab", "mkdir -p vendor/x node_modules; touch vendor/x/y node_modules/z; chmod -R a-w .")
    ).values()
    stuck = app.merged("stuck", at=box.root / "shut/stuck")
    stuck.parent.chmod(0o555)
    expected = {name: found for name, found in contents(back).items() if "node_modules" not in name}
    assert "is not writable" in run_obeying_modes("sweep", "--once").stderr
    for command in (("trash", "compact"), ("undo", back), ("trash", "purge", "--yes")):
        done = run_obeying_modes(*command)
        assert done.returncode == 0, done.stderr
    assert (contents(back), purged.exists(), stuck.exists(), entries_of(app)) == (expected, False, True, [])


def test_branch_stays_while_another_worktree_has_it(box, app):
    first, second = app.merged("a"), box.root / "second"
    app.sh(f"git worktree add -qf {second} a; git config branch.a.description mine; touch {second}/notes")
    assert "its branch stays" in box.sweep()[first].detail
    assert (box.sh("git status --porcelain -b", second), app.sh("git config branch.a.description")) == (
        "## a\n?? notes",
        "mine",
    )
    box.cli("undo", first)
    box.cli("release", first)
    (second / "notes").unlink()
    go_and_come_back(app, first, second)


def test_undo_overwrites_no_path_branch_or_registration(box, app):
    obstacles = {
        "file": ("echo mine > {tree}", "rm {tree}"),
        "folder": ("mkdir {tree}; touch {tree}/mine", "rm -r {tree}"),
        "link": ("ln -s nowhere {tree}", "rm {tree}"),
        "name": ("git branch name", "git branch -D name"),
        "below": ("git branch below/new", "git branch -D below/new"),
        "above/it": ("git branch above", "git branch -D above"),
        "registered": ("git worktree add -q --detach {tree}; rm -r {tree}", "git worktree prune"),
    }
    trees = {name: app.merged(name) for name in obstacles}
    items = box.sweep()
    for name, (put, clear) in obstacles.items():
        app.sh(put.format(tree=trees[name]))
        before = contents(box.root / "trees"), contents(app.path / ".git")
        box.cli("undo", items[trees[name]].action, code=1)
        assert (contents(box.root / "trees"), contents(app.path / ".git")) == before, name
        app.sh(clear.format(tree=trees[name]))
        box.cli("undo", items[trees[name]].action)
        assert box.sh("git status --porcelain -b", trees[name]) == f"## {name}"


def test_undo_needs_no_ledger(box, app):
    tree, folder = app.merged("a"), app.lineage("7-lld", "closed")
    before = state_of(box, tree), contents(folder)
    box.sweep()
    box.cli("trash", "compact")
    shutil.rmtree(box.state)
    box.cli("undo", tree), box.cli("undo", folder)
    assert (state_of(box, tree), contents(folder)) == before


def test_git_run_in_the_trash_does_not_reach_the_primary_checkout(box, app):
    app.merged("a")
    box.sweep()
    app.worktree("a")  # nor the next worktree with its admin id
    assert box.sh("git rev-parse --git-dir || echo refused", entries_of(app)[0] / "tree") == "refused"


def test_worktree_whose_branch_stayed_and_moved_on_comes_back_detached(box, app):
    tree, twin = app.merged("a"), box.root / "twin"
    app.sh(f"git worktree add -qf {twin} a; git worktree lock {twin}")
    before = contents(tree)
    box.sweep()
    newer = app.commit(twin, "next.txt")
    box.cli("undo", tree)
    assert contents(tree) == before and box.sh("git status -sb", tree) == "## HEAD (no branch)"
    assert app.sh("git rev-parse a") == newer


def test_undo_follows_a_repo_that_was_renamed(box):
    app = box.project(ignore_lineage=False)
    app.lineage("7-lld", "closed")
    app.sh("git add .; git commit -qm Lineage")
    app.merged("a", at=app.path / "vendor/a")
    app.done.mkdir()
    before, old = contents(app.path), app.path
    box.sweep()
    app.path = old.rename(box.root / "renamed")
    box.configure()
    box.sweep()
    box.cli("undo", "--sweep", 1)
    assert contents(app.path) == before and not old.exists()
    assert app.worktrees() == [app.path / "vendor/a"] and app.sh("git -C vendor/a status -sb") == "## a"


def test_tags_of_a_submodule_keep_it_only_if_they_were_made_here(box, app):
    add_submodules(app)
    tag_off_the_branch = "git tag {} $(git commit-tree -m {} HEAD^{{tree}})"
    box.sh(tag_off_the_branch.format("released", "released"), box.root / "outer")
    cloned, tagged, packed = map(app.merged, "abc")
    for tree in (cloned, tagged, packed):
        box.sh("git submodule -q update --init", tree)
    box.sh(tag_off_the_branch.format("mine", "mine"), tagged / "outer")
    box.sh(tag_off_the_branch.format("mine", "mine") + "; git gc -q", packed / "outer")
    items = box.sweep()
    assert [items[tree].reason for tree in (cloned, tagged, packed)] == ["merged", "dirty", "dirty"]


def test_undo_follows_a_home_directory_that_has_moved(box, app):
    before = state_of(box, app.merged("a", at=box.root / "code/trees/a"))
    box.sweep()
    app.path = (box.root / "code").rename(box.root / "moved") / "app"
    box.configure()
    box.cli("undo", "a")
    assert state_of(box, box.root / "moved/trees/a") == before and not (box.root / "code").exists()


def test_sparse_file_comes_back_sparse(box, app):
    app.sh("echo start > disk.img; truncate -s 4M disk.img; echo middle >> disk.img; truncate -s 8M disk.img")
    app.sh("git add .; git commit -qm Image")
    box.sh(f"cp --sparse=always {app.path}/disk.img new; mv new disk.img", tree := app.merged("a"))
    go_and_come_back(app, tree)
    assert (tree / "disk.img").stat().st_blocks * 512 < 1 << 20
