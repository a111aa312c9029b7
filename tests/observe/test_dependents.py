"""Worktrees that other checkouts need."""

import json

from tests.observe.scenes import bare_clone, sweep_with
from tests.support.box import contents

PACKAGES = "lib/python3.11/site-packages"


def reasons(items, trees):
    return {name: items[tree].reason for name, tree in trees.items()}


def test_link_near_the_top_of_a_checkout_that_stays_keeps_what_it_leads_into(box, app):
    links = {
        "top": ("ln -s {}/node_modules node_modules", "needed"),
        "deeper": ("mkdir -p apps/web; ln -sr {}/node_modules apps/web/node_modules", "needed"),
        "whole": ("ln -s {} current", "needed"),
        "file": ("ln -s {}/README .env", "needed"),
        "package": ("mkdir -p web/node_modules/@team; ln -sr {}/lib web/node_modules/@team/lib", "needed"),
        "onward": ("ln -s /usr {0}/vendor; ln -s {0}/vendor/bin tools", "needed"),
        "indirect": ("ln -s {}/lib ../hop; ln -s ../hop shared", "needed"),
        "dangling": ("ln -s {}/nothing broken", "merged"),
        "neighbour": ("mkdir {0}-2; ln -s {0}-2 other; ln -s $(dirname {0}) all; ln -s loop loop", "merged"),
        "itself": ("ln -s {0}/lib {0}/node_modules/self", "merged"),
    }
    (app.path / ".git/info/exclude").write_text("vendor\n")
    live, trees = app.open_pr("live"), {name: app.merged(name) for name in links}
    for name, (script, _) in links.items():
        (trees[name] / "node_modules").mkdir()
        box.sh(script.format(trees[name]), app.path if name == "file" else live)
    items = box.sweep()
    assert reasons(items, trees) == {name: reason for name, (_, reason) in links.items()}
    assert f"the symlink {live}/node_modules" in items[trees["top"]].detail
    assert box.json("log", "--outcome", "rolled-back") == [] and "KEEP  needed" in box.cli("why", trees["top"]).stdout


def test_editable_install_keeps_its_source(box, app):
    def origin(editable):
        return json.dumps({"url": "file://TREE", "dir_info": {"editable": editable}})

    installs = {
        "pth": (".venv", "app.pth", "# note\nimport os\nTREE/lib\r\n", "needed"),
        "finder": ("services/api/venv", "__editable___app_finder.py", "MAPPING: dict = {'app': 'TREE/lib'}", "needed"),
        "egg": (".venv", "app.egg-link", "TREE\n.", "needed"),
        "origin": (".venv", "app-1.dist-info/direct_url.json", origin(True), "needed"),
        "copied": (".venv", "copy-1.dist-info/direct_url.json", origin(False), "merged"),
        "damaged": (".venv", "bad-1.dist-info/direct_url.json", "[TREE", "merged"),
        "linked-venv": ("../venvs/app", "app.pth", "TREE", "needed"),
    }
    trees = {name: app.merged(name) for name in installs}
    for name, (environment, file, text, _) in installs.items():
        path = app.path / environment / PACKAGES / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace("TREE", str(trees[name])))
        (app.path / environment / "pyvenv.cfg").touch()
    (app.path / "env").symlink_to("../venvs/app")
    items = box.sweep()
    assert reasons(items, trees) == {name: case[-1] for name, case in installs.items()}
    assert f"editable install {app.path}/.venv/{PACKAGES}/app.pth" in items[trees["pth"]].detail


def link(source, target):
    (source / ".env").symlink_to(target / "README")


def test_checkouts_that_all_go_do_not_keep_each_other(box, app):
    trees = {name: app.merged(name) for name in ("one", "two", "first", "second", "dirty")}
    for source, target in (("one", "two"), ("two", "one"), ("second", "first"), ("dirty", "second")):
        link(trees[source], trees[target])
    (trees["dirty"] / "notes").touch()
    assert box.sweep(trees["one"])[trees["one"]].reason == "needed"
    expected = {"one": "merged", "two": "merged", "first": "needed", "second": "needed", "dirty": "dirty"}
    assert reasons(box.sweep(dry_run=True), trees) == reasons(box.sweep(), trees) == expected


def test_checkout_that_drops_out_late_keeps_what_it_needs(box, app):
    trees = {name: app.merged(name) for name in ("a", "needs-a", "b", "needs-b", "c")}
    link(trees["needs-a"], trees["a"]), link(trees["needs-b"], trees["b"])
    box.configure("""[hooks]\nbefore_remove = ["sh", "-c", "[ $CLEANUPD_BRANCH != needs-b ]"]""")
    before = contents(trees["a"])

    def write_once_it_is_in_the_trash():
        for tree in app.path.glob(".git/cleanupd/*/tree/pr102.txt"):
            tree.write_text("late")

    items = sweep_with(box, lambda: link(app.path, trees["c"]), on_clock=write_once_it_is_in_the_trash)
    assert reasons(items, trees) == dict.fromkeys("abc", "needed") | {"needs-a": "dirty", "needs-b": "hook-failed"}
    assert contents(trees["a"]) == before


def test_bare_repo_never_loses_its_last_worktree(box, app):
    bare_clone(app, box.root / "app.git")
    trees = {name: app.merged(name) for name in ("oldest", "b", "c")}
    expected = {"oldest": "protected", "b": "merged", "c": "merged"}
    assert reasons(box.sweep(dry_run=True), trees) == reasons(box.sweep(), trees) == expected
    assert "last worktree" in box.sweep(trees["oldest"])[trees["oldest"]].detail


def test_directory_named_like_a_trunk_stays(box, app):
    box.configure('trunks = ["main*", "release/*"]')
    places = {"main": "protected", "release/1.0": "protected", "main-trees/a": "merged", "domain": "merged"}
    trees = {place: app.merged(f"topic-{n}", at=box.root / "layout" / place) for n, place in enumerate(places)}
    assert reasons(box.sweep(), trees) == places
