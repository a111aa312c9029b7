"""What arrives between the check and the move."""

import itertools

import pytest

from cleanupd.trash.notes import set_hold
from tests.observe.scenes import ADMIN, add_submodules, backdate, entries_of, merged_and_then, state_of, sweep_with
from tests.support.box import contents


def test_late_work_is_kept_and_the_rest_of_the_batch_goes(box, app):
    commit = "git commit -q --allow-empty -m Late"
    cases = {
        "untracked": ("touch notes", "dirty"),
        "modified": ("echo x >> README", "dirty"),
        "commit": (commit, "unmerged-commits"),
        "other-branch": ("git checkout -qb next", "unmerged-commits"),
        "lock": ("git worktree lock --reason mine .", "locked"),
        "bisect": ("git bisect start", "busy"),
        "index-lock": (f"touch {ADMIN}/index.lock", "busy"),
        "repo": ("git init -q vendor/repo", "nested-repo"),
        "worktree": ("git worktree add -q --detach vendor/tree; rm vendor/tree/.git", "nested-repo"),
        "process": (":", "in-use"),
    }
    trees, quiet, before = {name: app.merged(name) for name in cases}, app.merged("quiet"), {}

    def arrive():
        box.spawn(["sleep", 600], trees["process"])
        for name, (script, _) in cases.items():
            box.sh(script, trees[name])
            before[name] = state_of(box, trees[name])

    items = sweep_with(box, arrive)
    found = {name: (items[tree].outcome, items[tree].reason) for name, tree in trees.items()}
    assert found == {name: ("kept", reason) for name, (_, reason) in cases.items()}
    assert {name: state_of(box, tree) for name, tree in trees.items()} == before
    assert not quiet.exists() and len(entries_of(app)) == 1
    assert [line for line in app.sh("git worktree list --porcelain").split("\n") if "locked" in line] == ["locked mine"]


def test_late_submodule_work_is_kept(box, app):
    add_submodules(app)
    edited, stashed = merged_and_then(app, dict.fromkeys("ab", "git submodule -q update --init")).values()
    script = f"echo x >> {edited}/outer/file; cd {stashed}/outer; echo x >> file; git stash -q"
    assert [item.reason for item in sweep_with(box, lambda: box.sh(script)).values()] == ["dirty"] * 2
    assert box.sh("git status --porcelain", edited / "outer") == "M file"


def test_late_lineage_and_abandoned_commits_are_saved(box, app):
    tree, late = app.merged("a"), []

    def arrive():
        app.lineage("7-lld", checkout=tree)
        late.append(box.sh("git commit -q --allow-empty -m Late; git rev-parse HEAD; git reset -q HEAD^", tree))

    assert sweep_with(box, arrive)[tree].outcome == "done"
    assert (app.done / "7-lld/001-lld.md").exists()
    app.sh("git gc -q --prune=now")
    box.cli("undo", tree)
    assert app.sh(f"git gc -q --prune=now; git cat-file -t {late[0]}") == "commit"


@pytest.mark.parametrize(
    "swap",
    [
        "git worktree move {tree} {home}",
        "mv {tree} {home}; ln -s {home} {tree}",
        "git worktree remove {tree}; git worktree add -q -b next {tree}; ln -s {tree} {home}",
        "git worktree remove {tree}; git clone -q . {tree}; ln -s {tree} {home}",
        "git worktree move {tree} {tree}-old; git worktree add -q -b next {tree}; ln -s {tree} {home}",
    ],
    ids=["moved", "now a symlink", "added anew", "now a clone", "moved and its path reused"],
)
def test_worktree_swapped_at_the_last_moment_is_left_working(box, app, swap):
    tree, home, before = app.merged("a"), box.root / "now", []

    def arrive():
        app.sh(swap.format(tree=tree, home=home))
        before.extend((state_of(box, home.resolve()), app.branches()))

    assert sweep_with(box, arrive)[tree].outcome != "done"
    assert [state_of(box, home.resolve()), app.branches()] == before and entries_of(app) == []


def test_missing_directory_that_comes_back_is_kept(box, app):
    tree, away = app.merged("a"), box.root / "away"
    before = state_of(box, tree)
    tree.rename(away)
    box.configure('missing_grace = "0s"')
    assert sweep_with(box, lambda: away.rename(tree))[tree].outcome == "kept"
    assert state_of(box, tree) == before


def test_branch_that_is_moved_or_checked_out_is_kept(box, app):
    for name in ("moved", "used"):
        app.sh(f"git worktree remove {app.merged(name)}")
    box.configure("prune_branches = true")
    script = "git branch -f moved $(git commit-tree -p moved -m Late moved^{tree}); git checkout -q used"
    items = sweep_with(box, lambda: app.sh(script))
    assert (items["moved"].reason, items["used"].reason) == ("unmerged-commits", "in-use")
    assert app.branches() == ["main", "moved", "used"]


def test_folder_that_is_written_entered_or_deleted_is_not_archived(box, app):
    written, entered, deleted, quiet = (app.lineage(f"{n}-lld", "closed") for n in (1, 2, 3, 4))
    backdate(box, app.path / "docs", "yesterday")
    box.configure(grace="1h")

    def arrive():
        box.sh(f"touch {written}/002-draft.md; rm -r {deleted}")
        box.spawn(["sleep", 600], entered)

    before, items = contents(entered), sweep_with(box, arrive)
    assert (items[written].reason, items[entered].reason, items[deleted].outcome) == ("recent", "in-use", "failed")
    assert [path.name for path in app.done.iterdir()] == [quiet.name] and contents(entered) == before


def test_batch_that_fails_as_a_whole_does_not_stop_the_next_repo(box, app):
    tree, other = app.merged("a"), box.project("other").merged("a")
    items = sweep_with(box, lambda: (app.path / ".git/config").write_text("[broken"))
    assert (items[tree].outcome, items[other].outcome, tree.exists()) == ("failed", "done", True)


def test_commit_that_arrives_after_the_pin_keeps_the_worktree(box, app):
    tree, admin = app.merged("a"), app.path / ".git/worktrees/app-a"

    def commit_once_it_has_moved():
        if admin.exists() and not tree.exists():
            box.sh("git update-ref refs/worktree/late $(git commit-tree -m Late HEAD^{tree})", admin)

    assert sweep_with(box, lambda: None, on_clock=commit_once_it_has_moved)[tree].reason == "unmerged-commits"
    assert box.sh("git log --format=%s refs/worktree/late", tree) == "Late"


@pytest.mark.parametrize("moment", range(3))
def test_file_added_to_a_duplicate_folder_never_ends_in_the_trash(box, app, moment):
    folder, _, readings = app.lineage("7-lld", "closed"), app.lineage("7-lld", stage="done"), itertools.count()
    sweep_with(box, lambda: None, on_clock=lambda: next(readings) == moment and (folder / "late.md").touch())
    assert len(list(app.path.glob("docs/lineage/*/*/late.md"))) == 1


def test_branch_that_moves_after_the_last_check_is_not_deleted(box, app):
    tree = app.merged("a")
    late = app.sh("git commit-tree -p a -m Late a^{tree}")

    def move_it_unlogged():
        if not tree.exists():
            (app.path / ".git/refs/heads/a").write_text(f"{late}\n")

    assert sweep_with(box, lambda: None, on_clock=move_it_unlogged)[tree].outcome == "failed"
    assert app.sh("git rev-parse a") == late and app.worktrees() == [tree]


def test_removal_whose_pin_has_vanished_is_not_done(box, app):
    tree = app.merged("a")
    before = contents(tree)
    unpin = "git for-each-ref --format='delete %(refname)' refs/cleanupd | git update-ref --stdin"
    assert sweep_with(box, lambda: None, on_clock=lambda: app.sh(unpin))[tree].outcome == "failed"
    assert contents(tree) == before and box.sh("git status -sb", tree) == "## a"


def test_hold_from_another_ledger_while_the_sweep_observes_is_obeyed(box, app):
    trees, folder = [app.merged(name) for name in ("own", "by-branch", "alone")], app.lineage("7-lld", "closed")
    app.sh(f"git worktree remove {trees.pop()}")
    box.configure("prune_branches = true")
    holds = [("worktree", trees[0]), ("branch", "by-branch"), ("branch", "alone"), ("lineage", folder)]

    def hold_all(call):
        for kind, target in holds:
            set_hold(app.path / ".git", kind, str(target), True)

    box.github.intercept = hold_all
    assert [item.reason for item in box.sweep().values()] == ["held"] * 4
    assert sorted(app.worktrees()) == sorted(trees) and "alone" in app.branches() and folder.exists()
