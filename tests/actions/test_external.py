"""What tools keep outside a worktree is deleted only where it provably belongs to that one path."""

import os
import shutil
import subprocess
import sys

import pytest

from cleanupd.actions.kinds import external
from tests.observe.scenes import later
from tests.support import builds
from tests.support.box import contents
from tests.support.builds import PACKAGES, bazel_output, files_in, pipenv_output, poetry_output, write
from tests.support.terminal import on_terminal
from tests.support.users import run_obeying_modes

TOOLS = {tool: getattr(builds, f"{tool}_output") for tool in ("bazel", "poetry", "pipenv", "hatch", "xcode")}


@pytest.fixture
def gone(box, app):
    """The path of a worktree that a sweep has removed."""
    tree = app.merged("gone")
    box.sweep()
    return tree


def rows(box):
    return {row["target"]: row for row in box.json("du")["external"]}


def trim(box, *args, code=0):
    return {it["target"]: it for it in box.json("trim", "--external", "--yes", *args, code=code)["items"]}


@pytest.mark.parametrize("below", ["", "lib"])
def test_each_tools_output_is_shown_and_goes_only_with_its_owner(box, app, below):
    merged, opened = app.merged("merged"), app.open_pr("opened")
    app.commit(opened, "lib/pyproject.toml")
    made = {
        (tool, it): build(box.home, it / below) for tool, build in TOOLS.items() for it in (merged, opened, app.path)
    }
    box.sweep()
    shown = rows(box)
    assert {path: (row["tool"], row["owner"], row["owner_exists"]) for path, row in shown.items()} == {
        str(output): (tool, str(owner), owner != merged) for (tool, owner), output in made.items()
    }
    planned, done = trim(box, "--dry-run"), trim(box)
    assert {owner for (_, owner), output in made.items() if not output.exists()} == {merged} and len(done) == len(TOOLS)
    for sizes in ([report[path]["bytes"] for report in (shown, planned, done)] for path in done):
        assert min(sizes) > 0 and max(sizes) - min(sizes) <= 8192  # a directory or two
    assert [it["reason"] for it in box.json("log", "--kind", "caches")] == ["external"] * len(TOOLS) and trim(box) == {}
    trim(box, opened)
    assert {owner for (_, owner), output in made.items() if output.exists()} == {app.path}
    trim(box, "--checkouts", "--idle", "0s")
    assert rows(box) == {} and box.json("verify")["clean"]


@pytest.mark.parametrize("record", ["", "trees/app-gone", "/", "//", "{gone}/..", "{gone}\0", "\xff\n\n"])
def test_a_record_that_is_damaged_relative_or_the_root_ties_nothing(box, gone, record):
    outputs = [TOOLS[tool](box.home, gone) for tool in ("bazel", "pipenv", "xcode")]
    for output, name in zip(outputs, ("DO_NOT_BUILD_HERE", ".project", "info.plist"), strict=True):
        (output / name).write_text(record.format(gone=gone))
    before = contents(box.home / ".cache"), contents(box.home / ".local/share"), contents(box.home / "Library")
    assert rows(box) == trim(box) == {}
    assert (
        contents(box.home / ".cache"),
        contents(box.home / ".local/share"),
        contents(box.home / "Library"),
    ) == before


def test_a_record_that_contradicts_the_name_or_is_virtualenvwrappers_ties_nothing(box, app, gone):
    write(bazel_output(box.home, app.path), {"DO_NOT_BUILD_HERE": str(gone)})
    write(pipenv_output(box.home, gone), {"bin/postactivate": "export MINE=1"})
    assert rows(box) == trim(box) == {}


def test_a_path_that_was_never_a_worktree_is_only_reported(box, app, gone):
    output = bazel_output(box.home, gone.with_name("app-gone-2"))
    assert "no worktree is on record" in rows(box)[str(output)]["obstacle"] and "yourself" in box.cli("du").stdout
    assert trim(box) == {} and output.exists()


@pytest.mark.parametrize(
    ("script", "goes"),
    [
        ("git worktree remove {tree}", True),
        ("git worktree remove {tree}; mkdir -p {tree}/.next", True),
        ("rm -r {tree}", False),
        ("mv {tree.parent} {tree.parent}.off; git worktree prune", False),
        ("git worktree remove {tree}; git clone -q . {tree}", False),
        ("git worktree remove {tree}; git worktree add -q --detach {tree}", False),
    ],
)
def test_a_worktree_that_something_else_removed(box, app, script, goes):
    output = bazel_output(box.home, tree := app.open_pr("a"))
    box.sweep()
    app.sh(script.format(tree=tree))
    trim(box)
    assert output.exists() != goes


def test_an_unmounted_disk_is_no_removal_even_after_a_prune(box, app):
    (disk := box.root / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "none", disk]).returncode:
        pytest.skip("cannot mount a tmpfs here")
    try:
        output = bazel_output(box.home, app.open_pr("a", at=disk / "a"))
        box.sweep()
    finally:
        subprocess.run(["umount", "--lazy", disk])
    app.git("worktree", "prune")
    assert trim(box) == {} and "not mounted" in rows(box)[str(output)]["obstacle"]


def test_what_uses_it_or_lies_in_it_keeps_it(box, app):
    trees = {reason: app.merged(reason) for reason in ("in-use", "needed", "nested-repo")}
    outputs = {reason: poetry_output(box.home, tree) for reason, tree in trees.items()}
    box.sweep()
    box.spawn(["sleep", 600], outputs["in-use"])
    box.sh(f"mkdir ~/bin; ln -s {outputs['needed']}/bin/six ~/bin; git init -q {outputs['nested-repo']}/src/mine")
    before, items = contents(box.home / ".cache"), trim(box)
    assert [items[str(output)]["reason"] for output in outputs.values()] == list(outputs)
    assert contents(box.home / ".cache") == before


def test_a_mount_inside_keeps_it(box, gone):
    output = bazel_output(box.home, gone)
    if subprocess.run(["mount", "-t", "tmpfs", "none", output / "execroot"]).returncode:
        pytest.skip("cannot mount a tmpfs here")
    try:
        assert trim(box)[str(output)]["reason"] == "mount"
    finally:
        subprocess.run(["umount", "--lazy", output / "execroot"])


def test_no_symlink_is_followed_and_bazels_own_oddities_stop_nothing(box, app, gone):
    output, linked = bazel_output(box.home, gone), poetry_output(box.home, gone)
    box.sh(f"ln -s {app.path}/.git {app.path}/lib {output}/execroot; mkdir -m 000 {output}/inaccessibleHelperDir")
    shutil.move(linked, elsewhere := box.root / "elsewhere"), linked.symlink_to(elsewhere)
    before = contents(app.path), contents(elsewhere)
    assert run_obeying_modes("trim", "--external", "--yes").returncode == 0
    assert not output.exists() and (contents(app.path), contents(elsewhere)) == before


def test_a_persons_files_in_an_environment_stay_or_are_set_aside_while_it_is_parked(box, app):
    output = poetry_output(box.home, tree := app.open_pr("a"))
    write(output, {"notes.md": "mine", f"{PACKAGES}/six/moves.py": "patched"})
    box.cli("park", tree)
    (path,) = trim(box, "a")[str(output)]["set_aside"]
    assert files_in(output) == {"notes.md", ".gitignore"} and trim(box) == {}
    with later(days=40):
        box.sweep()
    for target, name in ((output, path), (output, output.parent / path), (tree, path)):
        assert box.cli("trash", "get", target, name).stdout == "patched"


@pytest.mark.parametrize("script", ["cleanupd hold", "git worktree lock"])
def test_what_stops_a_trim_keeps_the_output_too(box, app, script):
    output = bazel_output(box.home, tree := app.open_pr("a"))
    box.cli("hold", tree) if "hold" in script else app.sh(f"{script} {tree}")
    trim(box, tree, code=1), trim(box, "--idle", "0s")
    assert output.exists()


def test_a_checkout_that_arrives_after_the_plan_keeps_it(box, app, gone, monkeypatch):
    output, real = bazel_output(box.home, gone), external.lock_repo
    monkeypatch.setattr(external, "lock_repo", lambda *args: (app.worktree("new", at=gone), real(*args))[1])
    assert trim(box)[str(output)]["outcome"] == "kept" and output.exists()


def test_it_asks_first(box, app, gone):
    output, own = bazel_output(box.home, gone), bazel_output(box.home, app.open_pr("a"))
    box.cli("trim", "--external", code=2)
    assert "Trim 1 item" in on_terminal("trim", "--external", typed="n\n") and output.exists()
    on_terminal("trim", "--external", typed="y\n")
    assert not output.exists() and own.exists()
    on_terminal("trim", "--external", "--idle", "0s", typed="y\n")
    assert not own.exists()


@pytest.mark.parametrize("command", ["trash compact", "sweep --once"])
def test_it_goes_with_compacting_only_if_the_config_says_so(box, app, gone, command):
    output, other = poetry_output(box.home, gone), app.merged("other")
    box.configure('[trash]\ncompact_after = "0s"')
    box.cli(*command.split())
    assert output.exists()
    box.configure('[trash]\ncompact_after = "0s"\nexternal = true')
    assert box.sweep(dry_run=True)[output].bytes > 0 and output.exists()
    box.sweep(other) if other.exists() else None
    app.worktree("again", at=other), box.cli("hold", other)
    reused, user = bazel_output(box.home, other), box.spawn(["sleep", 600], output)
    box.cli(*command.split())
    assert output.exists()
    user.kill(), user.wait()
    box.cli(*command.split())
    assert not output.exists() and reused.exists()


def test_it_stays_while_an_undo_would_still_bring_the_caches_back(box, gone):
    output = bazel_output(box.home, gone)
    box.configure("[trash]\nexternal = true")
    box.sweep()
    assert output.exists()
    with later(hours=1):
        assert box.sweep()[output].outcome == "done"


def test_the_link_to_a_running_interpreter_does_not_keep_an_environment_that_goes_in_parts(box, app):
    tree = app.open_pr("a")
    environments = [poetry_output(box.home, tree), tree / "env"]
    builds.pip_install(environments[1])
    for environment in environments:
        write(environment, {"bin/mine.sh": "mine", "notes.md": "mine"})
        (environment / "bin/python").symlink_to(sys.executable)
    trim(box, tree)
    assert [files_in(it) for it in environments] == [{".gitignore", "bin/mine.sh", "notes.md"}] * 2


def test_an_activated_environment_is_in_use_and_du_suggests_only_what_works(box, app, gone):
    held = app.open_pr("held")
    active, free, of_held = (
        builds.hatch_output(box.home, gone),
        bazel_output(box.home, gone),
        bazel_output(box.home, held),
    )
    box.cli("hold", held)
    box.spawn(["sleep", 600], env=os.environ | {"VIRTUAL_ENV": str(active / "test")})
    assert {path for path, row in rows(box).items() if row["obstacle"]} == {str(active), str(of_held)}
    assert "stop-processes" not in box.cli("trim", "--external", "--yes").stdout
    assert active.exists() and not free.exists()
