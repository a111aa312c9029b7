"""Trimming primary checkouts."""

import pytest

from tests.observe.scenes import later
from tests.support.box import contents
from tests.support.builds import files_in, npm_install, pip_install, write


@pytest.fixture
def modules(app):
    npm_install(app.path / "node_modules")
    return app.path / "node_modules"


def test_nothing_touches_it_unless_asked(box, app, modules):
    box.configure('[idle]\ntrim = "0s"\npark = "0s"\nempty = "0s"')
    box.sweep(), box.cli("trim", "--idle", "0s", "--yes"), box.cli("free", "1GB", "--yes", code=1)
    assert "--checkouts" in box.cli("trim", app.path, code=2).stderr and modules.exists()


@pytest.mark.parametrize("selection", [["code/app"], ["app"], ["--idle", "0s"], ["--reason", "protected"]])
def test_by_hand_it_loses_only_its_own_caches(box, app, selection):
    inner = app.open_pr("inner", at=app.path / "vendor/inner")
    npm_install(inner / "node_modules"), box.cli("hold", inner)
    before = contents(app.path)
    npm_install(app.path / "node_modules")
    write(app.path, {"node_modules/left/index.js": "patched"})
    box.cli("trim", "--checkouts", *selection, "--yes")
    assert contents(app.path) == before
    assert box.cli("trash", "get", app.path, "node_modules/left/index.js").stdout == "patched"


def test_the_policy_waits_for_its_own_time_and_never_removes_it(box, app, modules):
    app.git("switch", "-qc", "feature")
    box.configure('[idle]\ntrim_checkouts = "30d"\ntrim = "0s"\npark = "0s"\nempty = "0s"')
    with later(days=29):
        assert box.sweep() == {}
    with later(days=31):
        assert box.sweep(dry_run=True)[app.path].bytes > 0 and modules.exists()
        assert [(it.kind, it.outcome) for it in box.report().items] == [("caches", "done")]
        assert box.sweep() == {}
    assert not modules.exists() and (app.path / "README").exists()


def test_a_process_that_was_seen_there_counts_as_activity(box, app, modules):
    box.configure('[idle]\ntrim_checkouts = "30d"')
    server = box.spawn(["sleep", 600], app.path)
    with later(days=20):
        box.sweep()
    server.kill(), server.wait()
    with later(days=40):
        assert box.sweep() == {}
    with later(days=51):
        assert box.sweep()[app.path].reason == "trimmed"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("ln -s {app}/node_modules {tree}/node_modules", "needed"),
        ("echo 'exec {app}/node_modules/.bin/lint' > .git/hooks/pre-commit", "needed"),
        ("mkdir ~/bin; ln -s {app}/node_modules/left/index.js ~/bin/left", "needed"),
        ("git config core.hooksPath .husky/_; echo ./node_modules/.bin/lint > .git/hooks/pre-commit", "trimmed"),
        ("ln -s {tree}/README {tree}/link; touch .git/hooks/real; ln -s real .git/hooks/pre-push", "trimmed"),
    ],
)
def test_what_depends_on_it_keeps_its_caches(box, app, modules, script, reason):
    tree = app.open_pr("inner", at=app.path / "vendor/inner")
    app.sh(script.format(app=app.path, tree=tree))
    (item,) = box.json("trim", "--checkouts", app.path, code=int(reason == "needed"))["items"]
    assert (item["reason"], modules.exists()) == (reason, reason == "needed")


@pytest.mark.parametrize(("place", "reason"), [("lib", "in-use"), (".git", "trimmed")])
def test_a_process_keeps_its_caches_unless_it_is_only_in_the_git_directory(box, app, modules, place, reason):
    box.spawn(["sleep", 600], app.path / place)
    assert box.json("trim", "--checkouts", app.path, code=None)["items"][0]["reason"] == reason


def test_a_repo_of_dotfiles_is_never_trimmed(box):
    box.sh("git init -q; echo '*' > .gitignore; git commit -q --allow-empty -m Start", box.home)
    pip_install(tool := box.home / ".local/pipx/tool")
    assert "your home" in box.cli("trim", "--checkouts", box.home, code=1).stderr
    assert box.json("du", box.home)["checkouts"] == [] and files_in(tool)


@pytest.mark.parametrize("layout", ["separate", "bare"])
def test_other_layouts(box, app, layout):
    if layout == "separate":
        box.sh(f"git clone -q --separate-git-dir store {app.path} top")
    else:
        box.sh(f"git clone -q --bare {app.path} store; git -C store worktree add -q ../top main")
    npm_install(box.root / "top/node_modules")
    box.cli("trim", "--checkouts", box.root / "top")
    assert not (box.root / "top/node_modules").exists()


def test_du_lists_it_apart_and_its_command_works(box, app, modules):
    disk = box.json("du")
    (row,) = disk["checkouts"]
    assert (disk["items"], disk["bytes"], row["repo"], row["target"]) == ([], 0, str(app.path), str(app.path))
    command = box.cli("du").stdout.partition("$ cleanupd ")[2].split()
    assert box.json(*command, "--dry-run")["items"][0]["bytes"] == row["cache_bytes"] > 0


def test_trimming_a_worktree_inside_it_warns_that_node_looks_upward(box, app, modules):
    inner, outer = app.open_pr("inner", at=app.path / "vendor/inner"), app.open_pr("outer")
    npm_install(inner / "node_modules"), npm_install(outer / "node_modules")
    (warning,) = box.json("trim", inner, outer)["warnings"]
    assert str(inner) in warning and str(modules) in warning
