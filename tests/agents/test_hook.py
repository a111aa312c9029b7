"""`cleanupd hook`, as a real process."""

import json
import shutil
import subprocess
import sys

import pytest

from cleanupd.system.locks import lock_directory, lock_file
from tests.support.box import CLEANUPD, contents
from tests.support.work import at_work, destroy, snapshot_ids, state_of


def hook(event, *options):
    text = event if isinstance(event, bytes) else json.dumps(event).encode()
    done = subprocess.run([*CLEANUPD, "hook", *options], input=text, capture_output=True, timeout=60)
    assert done.returncode == 0 and b"Traceback" not in done.stderr, done.stderr
    return done


def shell(cwd, command):
    return {"hook_event_name": "PreToolUse", "cwd": str(cwd), "tool_name": "Bash", "tool_input": {"command": command}}


def targets(box):
    return sorted(it["target"] for it in box.json("snapshot", "list"))


def test_a_harmless_command_loads_almost_nothing(box, app):
    event = json.dumps(shell(at_work(app), "git status && ls"))
    command = [sys.executable, "-X", "importtime", *CLEANUPD[1:], "--config", box.config, "hook"]
    imports = subprocess.run(command, input=event, capture_output=True, text=True).stderr.split()
    assert "cleanupd.agents.hook" in imports and not {"click", "typing", "msgspec", "tree_sitter"} & set(imports)
    assert snapshot_ids(box) == []


def test_work_comes_back_after_a_reset_in_a_subdirectory(box, app):
    files = contents(tree := at_work(app))
    assert hook(shell(tree / "notes", ["bash", "-lc", "git reset --hard && git clean -xfd"])).stdout == b""
    box.sh("git reset -q --hard; git clean -qxfd", tree)
    hook(shell(tree, "git reset --hard"))
    box.cli("snapshot", "restore", snapshot_ids(box, tree)[1], "--to", "again")
    assert contents(box.root / "again") == files


def test_it_follows_a_command_to_the_checkouts_at_risk(box, app):
    inner, beside, far = (
        at_work(app, at=place, branch=place.name)
        for place in (app.path / "vendor/w/in", box.root / "trees/b", box.root / "far")
    )
    app.worktree("clean")
    hook(shell(app.path, "rm -rf vendor"))
    assert targets(box) == [str(inner)]
    box.sh("git init -q; echo '*' > .gitignore")  # as a repo of dotfiles would be
    box.configure('disposable = ["*"]', repo="disposable = []")
    hook(shell(box.home, "rm -rf ../trees"))
    assert targets(box) == [str(inner), str(beside)]
    before = state_of(app, far)
    hook(shell(app.path, "git worktree remove --force far"))
    destroy(app, far, "far")
    box.cli("undo", far)
    assert state_of(app, far) == before


def test_old_snapshots_expire_without_any_sweep(box, app):
    box.configure('[snapshots]\nkeep = "0s"')
    for text in "ab":
        app.sh(f"echo {text} > notes")
        hook(shell(app.path, "git clean -f"))
    assert len(snapshot_ids(box)) == 1 and len(list(app.path.glob(".git/cleanupd/snapshots/objects/*/*"))) == 2


def test_no_input_and_no_option_makes_it_fail(box):
    odd = [shell(cwd, command) for cwd in ("/nowhere", "\0", "") for command in ("rm -rf 'unclosed", 7, None)]
    for event in (b"", b"\xff\xfe{", b"[]", b"[" * 100_000, {"hook_event_name": []}, {"tool_input": 1}, *odd[::2]):
        assert hook(event, "--unheard-of", "extra").stdout == b""


def test_it_takes_the_snapshot_despite_a_bad_config_a_bad_ledger_and_the_locks(box, app):
    tree = at_work(app)
    box.config.write_text("nonsense")
    with lock_file(box.state / "lock", 0), lock_directory(app.path / ".git", 0):
        box.ledger.write_text("junk" * 1000)
        assert b"the defaults apply" in hook(shell(tree, "git reset --hard")).stderr
    box.configure()
    box.ledger.unlink()
    assert targets(box) == [str(tree)]


def test_it_says_why_it_could_take_none(box, app):
    tree = at_work(app)
    (app.path / ".git/cleanupd").write_text("in the way")
    assert b"has no new snapshot" in hook(shell(tree, "git reset --hard")).stderr


@pytest.mark.parametrize("obstacle", ["stdin", "git"])
def test_it_gives_up_on_what_never_ends(box, app, monkeypatch, obstacle):
    event = json.dumps(shell(at_work(app), "git reset --hard")).encode()
    (box.root / "bin").mkdir()
    (box.root / "bin/git").write_text(
        f'#!/bin/sh\ncase "$*" in *status*) sleep 8;; esac\nexec {shutil.which("git")} "$@"\n'
    )
    (box.root / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", str(box.root / "bin"), prepend=":")
    process = box.spawn([*CLEANUPD, "hook"], stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    if obstacle == "git":
        process.stdin.write(event)
        process.stdin.close()
    assert b"gave up" in process.stderr.read() and process.wait() == 0


def test_a_session_starts_with_the_lessons_of_its_own_repo_if_there_are_any(box, app):
    other = box.project("other")
    review = json.dumps(
        {
            "verdict": "REVISE",
            "blocking_issues": [{"issue": "No test covers a lost connection", "severity": "BLOCKING"}],
        }
    )
    for number in (7, 8, 9):
        app.lineage(f"{number}-lld", files={"002-verdict.md": review}, stage="done")
    other.lineage("1-lld", stage="done")
    start = {"hook_event_name": "SessionStart"}
    answer = json.loads(hook(start | {"cwd": str(app.worktree("a"))}).stdout)["hookSpecificOutput"]
    assert answer["hookEventName"] == "SessionStart" and "lost connection" in answer["additionalContext"]
    assert [hook(start | {"cwd": str(cwd)}).stdout for cwd in (other.path, box.home)] == [b"", b""]
