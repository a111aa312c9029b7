"""Tests `status`, `why` and `verify`."""

import subprocess
import threading
from contextlib import ExitStack

import pytest
from freezegun import freeze_time

from cleanupd.system.locks import lock_file
from tests.support.box import CLEANUPD, contents, eventually
from tests.support.server import Response


def test_status_tells_what_is_kept_and_since_when_without_the_forge(box, app):
    assert "none yet" in box.cli("status").stdout
    _, dirty, held = app.merged("a"), app.merged("b"), app.open_pr("c")
    (dirty / "notes.md").touch()
    app.sh("git remote add mirror https://elsewhere.test/team/app")
    for day in ("2031-04-05", "2031-04-07"):
        with freeze_time(day):
            box.sweep()
    box.cli("hold", held)
    asked = len(box.github.calls)
    status = box.json("status")
    assert [(it["reason"], it["since"]) for it in status["kept"] if it["target"] == str(dirty)] == [
        ("dirty", "2031-04-05T00:00:00Z")
    ]
    assert (status["daemon"]["running"], status["last_sweep"]["sweep"], status["held"]) == (False, 2, [str(held)])
    assert status["unknown_hosts"] == {str(app.path): ["elsewhere.test"]}
    assert status["trash"]["entries"] == 1 and status["trash"]["bytes"] > 0
    with freeze_time("2031-04-08"):
        text = box.cli("status").stdout
    assert [
        part for part in ("not running", "1 day ago", "kept for 3 days", "elsewhere.test", "Held") if part not in text
    ] == []
    assert len(box.github.calls) == asked


def test_status_forgets_what_the_user_removed_and_shows_the_last_errors(box, app):
    gone, _ = app.open_pr("a"), app.open_pr("b")
    box.sweep()
    app.sh(f"git worktree remove {gone}")
    box.github.intercept = lambda call: Response(status=401)
    box.sweep(errors=True)
    text = box.cli("status").stdout
    assert str(gone) not in text and "1 error" in text and "HTTP 401" in text


def test_status_shows_a_move_until_it_is_committed(box):
    app = box.project(ignore_lineage=False)
    folder = app.lineage("7-lld", "closed")
    app.sh("git add .; git commit -qm Lineage")
    printed = box.cli("sweep", "--once").stdout
    (move,) = box.json("status")["awaiting_commit"]
    assert (
        move["targets"] == [str(folder)] and move["command"] in printed and move["command"] in box.cli("status").stdout
    )
    box.sh(move["command"])
    assert box.json("status")["awaiting_commit"] == []


def test_why_shows_every_check_that_fails_and_changes_nothing(box, app):
    tree = app.merged("fix/a")
    (tree / "notes.md").touch()
    app.sh(f"git worktree lock --reason 'agent at work' {tree}")
    before = contents(app.path / ".git")
    text = box.cli("why", "fix/a").stdout
    assert [line.split()[1] for line in text.splitlines() if "KEEP" in line] == ["locked", "dirty"]
    assert all(part in text for part in ("PR #101 merged", "agent at work", "notes.md", "It stays: locked", "unlock"))
    assert contents(app.path / ".git") == before and box.json("log") == []


def test_why_explains_a_target_before_and_after_its_removal(box, app):
    tree, folder = app.merged("a"), app.lineage("7-lld", "closed")
    assert "the next sweep removes it" in box.cli("why", tree).stdout
    assert "the next sweep archives it" in box.cli("why", folder).stdout
    action = box.sweep()[tree].action
    assert f"cleanupd undo {action}" in box.cli("why", tree).stdout


def test_why_knows_what_only_a_real_sweep_can_find(box, app):
    refused = app.merged("a")
    app.sh(f"git worktree remove {app.merged('b')}")
    box.configure('[hooks]\nbefore_remove = ["false"]')
    box.sweep()
    assert "It stays: hook-failed" in box.cli("why", refused).stdout
    assert "`prune_branches` is off" in box.cli("why", "b").stdout


def test_verify_says_what_is_left_and_changes_nothing(box, app):
    tree, _ = app.merged("a"), app.open_pr("b")
    assert f"would remove {tree}" in box.cli("verify", code=1).stdout
    assert box.json("verify", "--wait", "10ms", code=1)["pending"][0]["target"] == str(tree)
    assert tree.exists() and box.json("log") == []
    box.sweep()
    assert box.cli("verify").stdout.startswith("Clean")
    box.github.intercept = lambda call: Response(status=401)
    assert "Not known" in box.cli("verify", code=1).stdout


def test_verify_waits_for_a_sweep(box, app):
    app.merged("a")
    waiting = box.spawn([*CLEANUPD, "verify", "--wait", "2m"], stdout=subprocess.DEVNULL)
    eventually(lambda: len(box.github.calls) >= 2)
    assert waiting.poll() is None
    box.sweep()
    assert waiting.wait(60) == 0


def test_verify_waits_out_a_sweep_that_outlasts_the_lock_timeout(box, app):
    box.configure('lock_timeout = "0s"')
    with ExitStack() as sweep:
        sweep.enter_context(lock_file(box.state / "lock", 0))
        box.cli("verify", code=3)
        threading.Timer(0.3, sweep.close).start()
        assert box.json("verify", "--wait", "2m")["clean"]


def test_a_low_disk_shows_in_status_and_doctor(box, app):
    app.worktree("a")
    assert box.json("status")["low_disks"] == []
    (disk,) = box.json("du")["filesystems"]
    box.configure(f'[idle]\nmin_free = "{disk["bytes"]}B"')
    assert [(it["path"], it["min_free"]) for it in box.json("status")["low_disks"]] == [(disk["path"], disk["bytes"])]
    assert all("under `min_free`" in box.cli(command).stdout for command in ("status", "doctor"))


@pytest.mark.parametrize("how", ["by hand", "by compacting"])
def test_caches_that_have_gone_are_not_counted(box, app, how):
    tree = app.worktree("a")
    box.sh("for d in node_modules lib/node_modules; do mkdir $d; head -c 1M /dev/urandom > $d/x; done", tree)
    box.cli("du")
    if how == "by hand":
        box.sh("rm -r node_modules", tree)
    else:
        box.cli("park", tree), box.cli("trash", "compact"), box.cli("undo", tree)
    sizes = box.json("status")["worktrees"]
    assert [sizes[name] >> 20 for name in ("bytes", "cache_bytes")] == [int(how == "by hand")] * 2


def test_what_was_kept_at_a_path_is_not_said_of_the_next_worktree_there(box, app):
    box.cli("park", tree := app.worktree("a"))
    app.open_pr("b", at=tree), box.sweep()
    assert [it["reason"] for it in box.json("status")["kept"]] == ["pr-open"]
    app.sh(f"git worktree remove {tree}")
    assert box.json("status")["kept"] == []
    box.cli("undo", "a")
    assert (box.json("status")["kept"], box.json("status")["held"]) == ([], [str(tree)])


@pytest.mark.parametrize("command", ["park", "discard", "trim"])
def test_a_command_does_not_replace_the_last_sweep(box, app, command):
    tree = app.worktree("a")
    box.github.close()
    box.sweep(errors=True), box.sweep(errors=True)
    last = box.json("status")["last_sweep"]
    assert box.json(command, tree)["sweep"] == last["sweep"] + 1
    assert last["errors"] and box.json("status")["last_sweep"] == last and box.report().sweep == last["sweep"] + 2
