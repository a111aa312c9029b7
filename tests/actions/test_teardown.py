"""The `teardown` hook runs once for each worktree that is gone."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from tests.observe.scenes import later
from tests.support.builds import write

NAMES = ("WORKTREE", "BRANCH", "COMMIT", "PR", "REASON", "REPO", "HOOK")


@pytest.fixture
def runs(box, app):
    """Returns the variables and the working directory of each run so far. The hook fails while `fail` exists."""
    log = box.root / "runs"
    log.touch()
    script = f"echo {':'.join(f'$CLEANUPD_{name}' for name in NAMES)}:$PWD >> {log}; ! test -e {box.root}/fail"
    box.configure(f'[hooks]\nteardown = ["sh", "-c", {json.dumps(script)}]')
    return lambda: [line.split(":") for line in log.read_text().splitlines()]


def test_once_for_each_whoever_removed_it(box, app, runs):
    merged, parked, theirs = app.merged("merged"), app.open_pr("parked"), app.open_pr("theirs")
    tips = {name: app.git("rev-parse", name) for name in ("merged", "parked", "theirs")}
    box.sweep(dry_run=True)
    assert runs() == []
    box.sweep(), box.cli("park", parked), app.git("worktree", "remove", theirs)
    box.ledger.unlink()
    box.sweep(), box.sweep()
    expected = [
        (merged, "merged", "101", "merged"),
        (parked, "parked", "102", "parked"),
        (theirs, "theirs", "103", "vanished"),
    ]
    repo = str(app.path)
    assert runs() == [
        [str(tree), name, tips[name], pr, why, repo, "teardown", repo] for tree, name, pr, why in expected
    ]


def test_again_after_an_undo_but_never_for_what_went_before_it_was_set(box, app, runs):
    config, early, tree = box.config.read_text(), app.merged("early"), app.open_pr("a")
    box.configure(), box.sweep(), box.config.write_text(config)
    box.cli("park", tree), box.cli("undo", tree), box.sweep(), box.cli("park", tree)
    assert [run[0] for run in runs()] == [str(tree)] * 2 and not early.exists()


@pytest.mark.parametrize(
    "script",
    [
        "git worktree move {tree} {tree}-moved",
        "mv {tree} {tree}-moved",
        "git worktree remove {tree}; git worktree add -q --detach {tree}",
        "rm -r .git/worktrees",
        "mv {tree.parent} {tree.parent}.off; git worktree prune",
    ],
)
def test_not_while_the_worktree_or_its_path_may_still_be_in_use(box, app, runs, script):
    tree = app.open_pr("a")
    box.sweep()
    app.sh(script.format(tree=tree))
    box.sweep(), box.sweep()
    assert runs() == []


@pytest.mark.parametrize("mended", [True, False])
def test_a_failure_is_a_warning_and_is_tried_again_for_a_day(box, app, runs, mended):
    app.merged("a"), (box.root / "fail").touch()
    report = box.report()
    assert report.success and "teardown hook exited 1" in report.warnings[0]
    box.cli("trash", "purge", "--yes")
    with later(hours=23):
        assert "try again" in box.report().warnings[0]
    if mended:
        (box.root / "fail").unlink()
    with later(hours=25):
        assert len(box.report().warnings) == (not mended) and box.report().warnings == ()
    assert [run[4] for run in runs()] == ["merged"] * 3


def test_a_damaged_list_is_a_warning_that_stops_no_removal(box, app, runs):
    tree = app.open_pr("a")
    box.sweep()
    (app.path / ".git/cleanupd/teardown.json").write_text("{")
    app.hosted.pulls[0].state = "MERGED"
    assert "is damaged" in box.report().warnings[0] and not tree.exists()


def test_the_recipe_in_the_docs_names_only_the_containers_started_in_that_worktree(box, app, monkeypatch):
    docs = (Path(__file__).parents[2] / "docs/config.md").read_text()
    recipe = tomllib.loads(re.search(r"```toml\n(\[hooks\]\nteardown.*?)```", docs, re.DOTALL)[1])["hooks"]["teardown"]
    write(box.root, {"bin/docker": '#!/bin/sh\nprintf "%s|" "$@" >> ~/calls; [ $1 != ps ] || echo c1'})
    (box.root / "bin/docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(box.root / "bin"), prepend=":")
    tree = app.merged("a", at=box.root / "my trees/app")
    box.configure(f"[hooks]\nteardown = {json.dumps(recipe)}")
    assert box.report().warnings == ()
    label = f"label=com.docker.compose.project.working_dir={tree}"
    assert (box.home / "calls").read_text() == f"ps|-aq|--filter|{label}|rm|-f|c1|"


def test_what_a_server_writes_at_the_path_stops_nothing_and_a_wait_gets_one_warning(box, app, runs):
    served, deep = app.open_pr("served"), app.open_pr("deep", at=box.root / "disk/deep")
    box.sweep()
    app.sh(f"git worktree remove {served}; git worktree remove {deep}; rmdir {deep.parent}")
    write(served, {"log/dev.log": "still here"})
    assert "may only be unmounted" in box.report().warnings[0] and box.report().warnings == ()
    deep.parent.mkdir(), box.sweep()
    assert [run[0] for run in runs()] == [str(served), str(deep)]
