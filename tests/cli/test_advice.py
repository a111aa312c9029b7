"""Tests that the advice about a worktree is true, and that the names and commands shown work when typed."""

import re
import shlex

from tests.observe.scenes import later
from tests.support.terminal import on_terminal


def test_each_worktree_without_a_pr_is_told_apart_and_its_command_ends_it(box, app):
    names = ("empty", "already merged", "abandoned", "live")
    trees = {name: app.worktree(name.replace(" ", "-"), at=box.root / f"it's {name}") for name in names}
    app.commit(trees["already merged"], "work"), app.sh("git merge --squash already-merged; git commit -qm Squash")
    (trees["abandoned"] / "notes").touch()
    process = box.spawn(["sleep", "600"], trees["live"])
    with later(days=3):
        items = box.sweep()
    process.kill(), process.wait()
    verbs = []
    for name, tree in trees.items():
        assert re.search(f"it (is|looks) {name}", items[tree].detail)
        _, *words = shlex.split(re.search("`(cleanupd .*)`", items[tree].detail)[1])
        box.cli(*words), verbs.append(words[0])
    assert (verbs, app.worktrees()) == (["discard", "discard", "park", "park"], [])


def test_names_tell_worktrees_apart_and_work_as_targets(box, app):
    codex = box.home / ".codex/worktrees"
    trees = [app.worktree(name, at=codex / name / "app") for name in ("a1", "b2")]
    trees += [app.worktree("c", at=box.root / "trees/42"), app.worktree("d", at=box.root / "trees/c")]
    names = re.findall(r"`cleanupd\s+discard\s+(\S+)`", on_terminal("sweep", "--once", columns=200))
    assert sorted(names) == ["a1/app", "b2/app", "trees/42", "trees/c"]
    for name in names:
        box.cli("discard", name), box.cli("why", name), box.cli("undo", name), box.cli("release", name)
    assert sorted(app.worktrees()) == sorted(trees)


def test_why_knows_what_is_gone(box, app):
    app.merged("merged"), app.worktree("parked")
    box.sweep(), box.cli("park", "parked")
    assert re.search(r"PR #101 merged.*`cleanupd undo 1` takes it back, until", box.cli("why", "merged").stdout, re.S)
    assert "`cleanupd undo 2` takes it back." in box.cli("why", "app-parked").stdout
    box.cli("trash", "purge", "--yes")
    assert "cannot be taken back" in box.cli("why", "app-merged").stdout


def test_dry_run_names_every_worktree_before_it_folds_lineage(box, app):
    for number in range(1, 24):
        app.merged(f"w{number}"), app.lineage(f"{number}-lld", "closed")
    worktrees, folded = on_terminal("sweep", "--once", "--dry-run").partition("Would go")[2].split("-lld", 1)
    assert len(re.findall(r"app-w\d+", worktrees)) == 23 and "and 3 more" in folded


def test_branch_of_a_parked_worktree_leads_to_it(box, app):
    app.worktree("a"), box.cli("park", "a")
    assert "`cleanupd undo 1`" in box.cli("why", "a").stdout
    assert "stays parked. `cleanupd trash purge 1`" in box.cli("discard", "a").stderr
    assert "(action 1), a (action 2)" in box.cli("why", "a", code=2).stderr


def test_path_of_the_primary_checkout_never_names_a_worktree_that_ends_like_it(box, app, monkeypatch):
    tree = app.worktree("a", at=box.home / ".codex/worktrees/a1/app")
    monkeypatch.chdir(app.path.parent)
    assert "primary checkout" in box.cli("discard", "app", code=2).stderr and tree.exists()


def test_worktree_that_cannot_be_parked_is_told_what_to_mend(box, app):
    (tree := app.worktree("a")).joinpath(".git").unlink()
    said = box.cli("sweep", "--once").stdout
    assert "git worktree repair" in said and not re.search(r"\b(park|discard)\b", said)
    app.sh("git worktree repair"), box.cli("park", tree)
