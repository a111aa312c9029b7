"""Ignored files that nothing could make again."""

import os

from tests.observe.scenes import later
from tests.support.builds import cargo_build, npm_install, write

NO_WORK = {
    "cache": "mkdir node_modules; echo x > node_modules/x",
    "output": "mkdir -p vendor/{dist,a.egg-info}; echo x | tee vendor/{dist/app.js,a.egg-info/PKG-INFO,run.log}",
    "stray": "mkdir vendor; echo x > vendor/.DS_Store",
    "disposable": "mkdir vendor; echo x > vendor/a.tmp",
    "lineage": "mkdir -p docs/lineage/active/7-lld; echo x > docs/lineage/active/7-lld/001-lld.md",
    "symlink": "ln -s README .env",
    "empty": "touch .env",
    "copy": "cp ../../code/app/.env .",
}
WORK = {
    "plan": "mkdir -p vendor/.context; echo x > vendor/.context/plan.md",
    "edited": "echo KEY=2 > .env",
    "loose": "mkdir -p docs/lineage/active; echo x > docs/lineage/active/notes.md",
    "key": "mkdir -p vendor/target/deploy; echo x > vendor/target/deploy/key.json",
}


def test_empty_leaves_a_worktree_with_ignored_work_for_park(box, app):
    (app.path / ".env").write_text("KEY=1\n")
    trees = {name: app.worktree(name) for name in NO_WORK | WORK}
    cargo_build(trees["key"] / "vendor/target")
    for name, script in (NO_WORK | WORK).items():
        box.sh(script, trees[name])
    box.configure('disposable = ["**/*.tmp"]\n[idle]\nempty = "1d"\npark = "9d"')
    with later(days=2):
        items = box.sweep()
    assert {name for name, tree in trees.items() if tree.exists()} == WORK.keys()
    assert "ignored work: vendor/.context/plan.md" in items[trees["plan"]].detail
    with later(days=10):
        items = box.sweep()
    assert {items[trees[name]].reason for name in WORK} == {"parked"}


def test_primarys_link_into_the_worktree_is_no_copy(box, app):
    write(tree := app.worktree("a"), {"vendor/a/b/c/plan.md": "mine"})
    app.sh(f"mkdir -p vendor/a/b; ln -s {tree}/vendor/a/b/c vendor/a/b/c")
    box.configure('[idle]\nempty = "0s"')
    assert "ignored work" in box.sweep()[tree].detail and tree.exists()


def test_merged_worktree_goes_and_the_report_names_its_ignored_work_and_the_purge(box, app):
    tree = app.merged("a")
    npm_install(tree / "node_modules")
    paths = [f"vendor/{number:02}" for number in range(25)]
    write(tree, dict.fromkeys(paths, "mine"))
    assert "25 ignored files" in box.json("du")["items"][0]["work"]
    day = box.sh("date -u -d '30 days' +%F")
    for options in (["--dry-run"], []):
        (item,) = box.json("sweep", "--once", *options)["items"]
        assert item["ignored_work"] == paths[:20] and f"is purged on {day}" in item["detail"]
    assert not os.path.lexists(tree) and "ignored work (vendor/00" in box.json("du")["items"][0]["work"]
