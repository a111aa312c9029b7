import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.observe.scenes import items_of, unshared
from tests.support.box import CLEANUPD, eventually
from tests.support.builds import write


def test_process_keeps_the_worktree_or_folder_that_it_uses(box, app, monkeypatch):
    cwd, reading, running, own, prefix = map(app.merged, ("cwd", "reading", "running", "own", "cw"))
    folder = app.lineage("7-lld", "closed")
    (running / "vendor").mkdir()
    program = shutil.copy(shutil.which("bash"), running / "vendor")
    sleeper = box.spawn(["sleep", 600], cwd / "lib")
    box.spawn([program, "-c", "read"], stdin=-1)
    for path in (reading / "README", folder / "001-lld.md"):
        with path.open() as file:
            box.spawn(["sleep", 600], stdin=file)
    monkeypatch.chdir(own)
    items = box.sweep()
    assert {path for path, item in items.items() if item.reason == "in-use"} == {cwd, reading, running, own, folder}
    assert f"sleep (pid {sleeper.pid})" in items[cwd].detail and not prefix.exists()
    assert box.json("log", "--outcome", "rolled-back") == []


def test_blind_process_check_keeps_everything_and_says_so(box, app):
    tree, folder = app.merged("a"), app.lineage("7-lld", "closed")
    output = unshared(box, "-rpf --mount-proc", f"exec $CLEANUPD sweep --once {tree} {folder} --stop-processes --json")
    assert [(item["reason"], "cannot be checked" in item["detail"]) for item in items_of(output).values()] == [
        ("in-use", True)
    ] * 2
    assert "no other process can be seen" in output


def waiting(box, *arguments):
    process = box.spawn([sys.executable, "-c", "print(flush=True); input()", *arguments], stdin=-1, stdout=-1)
    process.stdout.readline()
    return process


def test_process_that_names_a_path_in_a_worktree_keeps_it(box, app):
    arguments = {
        "file": "{}/lib/core.py",
        "relative": "trees/app-relative/README",
        "option": "--config={}/settings.toml",
        "short": "-I{}/lib",
        "list": "/usr/lib:{}/lib",
        "script": "cd '{}' && make",
        "linked": "link/README",
        "beside": "{}-2/README",
    }
    trees = {name: app.merged(name) for name in arguments}
    (box.root / "link").symlink_to(trees["linked"])
    waiting(box, *(text.format(trees[name]) for name, text in arguments.items()))
    items = box.sweep()
    assert [name for name, tree in trees.items() if items[tree].reason != "in-use"] == ["beside"]
    assert "by its arguments" in items[trees["file"]].detail


def test_naming_a_worktree_to_cleanupd_does_not_keep_it(box, app):
    tree = app.merged("a")
    box.sh(f"{shlex.join(CLEANUPD)} sweep --once {tree} | cat; true")
    assert not tree.exists()


def test_stop_processes_ends_what_runs_there_but_nothing_that_only_mentions_it(box, app):
    served, started, edited = map(app.merged, "abc")
    write(served, {"vendor/serve.py": "print(flush=True); input()"})
    server = box.spawn([sys.executable, "-u", served / "vendor/serve.py"], stdin=-1, stdout=-1)
    shell = box.spawn(["bash", "-c", f"(cd {started}; echo; exec sleep 600); true"], stdout=-1)
    server.stdout.readline(), shell.stdout.readline()
    editor = waiting(box, edited / "README", edited)
    items = box.sweep(served, started, edited, stop_processes=True)
    assert [items[tree].reason for tree in (served, started, edited)] == ["merged", "merged", "in-use"]
    assert server.poll() is not None and editor.poll() is None


@pytest.mark.skipif(bool(os.environ.get("CLEANUPD_PORTABLE")), reason="only Linux shows bind mounts")
def test_bind_mount_in_another_namespace_keeps_its_source(box, app):
    whole, part, same_path, free = map(app.merged, ("whole", "part", "same", "free"))
    unshared(box, "-rm", "mkdir one two")
    mounts = f"mount --bind {whole} one; mount --bind {part}/lib two; mount --bind {same_path} {same_path}"
    container = box.spawn(["unshare", "-rm", "sh", "-ec", f"{mounts}; echo; exec sleep 600"], stdout=-1)
    eventually(lambda: Path(f"/proc/{container.pid}/comm").read_text() == "sleep\n")
    items = box.sweep(whole, part, same_path, free, stop_processes=True)
    assert [items[tree].reason for tree in (whole, part, same_path, free)] == ["in-use"] * 3 + ["merged"]
    assert f"bind mount at {box.root}/two" in items[part].detail and container.poll() is None


@pytest.mark.parametrize(("script", "reason"), [("[ -e {} ]", "merged"), ("test ! -d '{}' || ls {}", "in-use")])
def test_a_script_that_only_waits_for_a_worktree_to_go_does_not_use_it(box, app, script, reason):
    tree = app.merged("a")
    box.spawn(["sh", "-c", f"read line; {script.format(tree, tree)}"], stdin=subprocess.PIPE)
    assert box.reason(tree) == reason
