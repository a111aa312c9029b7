"""Tests `sweep --once`, and what all commands share: output, signals, help and errors."""

import json
import re
import signal
import subprocess
import threading

import pytest

from tests.support.box import CLEANUPD, eventually
from tests.support.github import TOKEN
from tests.support.terminal import on_terminal, open_terminal, read_terminal


def test_output_leads_with_what_was_done_then_what_needs_a_person(box, app):
    waiting, merged, dirty = app.open_pr("a"), app.merged("b"), app.merged("c")
    (dirty / "notes.md").touch()
    assert box.cli("sweep", "--once", "--dry-run").stdout.startswith("Dry run: would remove 1 worktree (")
    output = box.cli("sweep", "--once").stdout
    assert re.match(
        r"Removed 1 worktree \(.+ to the trash\); kept 2\.\nTo take it back: cleanupd undo --sweep 1\n", output
    )
    assert output.index(str(dirty)) < output.index(str(merged)) < output.index(str(waiting))
    assert re.search(r"PR #103 merged \d+ days ago, .* 1 untracked file: notes.md", output)
    assert box.cli("sweep", "--once").stdout.startswith("Nothing to clean; kept 2.")


def test_terminal_output_is_folded_wrapped_and_can_be_plain(box, app):
    for number in range(200):
        app.lineage(f"notes-{number}")
    app.lineage("7-" + "long" * 15, "open")
    plain = on_terminal("sweep", "--once", NO_COLOR="1", TERM="dumb")
    assert max(map(len, plain.splitlines())) <= 80 and len(plain.splitlines()) < 20
    assert "and 195 more" in plain and "\x1b" not in plain
    assert "\x1b[1m" not in on_terminal("status", NO_COLOR="1")
    unfolded = on_terminal("status", "--all", columns=140)
    assert "\x1b[1m" in unfolded and unfolded.count("notes-") == 200
    assert box.cli("sweep", "--once").stdout.count(str(app.path)) == 201


def test_slow_sweep_shows_progress_and_ctrl_c_ends_it_at_once(box, app):
    tree, release = app.merged("a"), threading.Event()
    box.github.intercept = lambda call: release.wait(60) and None
    process, screen = open_terminal("sweep", "--once")
    assert "Asking about 1 item" in read_terminal(screen, until="Asking about 1 item")
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in read_terminal(screen) and process.wait() == 130
    release.set()
    assert tree.exists()


def test_signal_during_an_action_lets_it_finish_and_begins_no_other(box):
    first, second = box.project("first").merged("a"), box.project("second").merged("a")
    hook = ["sh", "-c", f"touch {box.root}/asked; until [ -e {box.root}/go ]; do sleep 0.02; done"]
    box.configure(f"[hooks]\nbefore_remove = {json.dumps(hook)}")
    sweep = box.spawn([*CLEANUPD, "sweep", "--once", "--json"], stdout=subprocess.PIPE)
    eventually((box.root / "asked").exists)
    sweep.terminate()
    (box.root / "go").touch()
    assert [item["outcome"] for item in json.loads(sweep.communicate()[0])["items"]] == ["done", "planned"]
    assert (sweep.returncode, first.exists(), second.exists()) == (143, False, True)


def test_verbose_logs_json_to_stderr_without_secrets(box, app):
    app.merged("a")
    app.sh("git remote set-url origin https://me:hunter2@hub.test/team/app")
    done = subprocess.run([*CLEANUPD, "sweep", "--once", "-v", "--json"], capture_output=True, text=True, check=True)
    assert any("worktree list" in json.loads(line)["event"] for line in done.stderr.splitlines())
    assert json.loads(done.stdout)["success"]
    stored = b"".join(file.read_bytes() for file in box.state.rglob("*") if file.is_file()).decode(errors="replace")
    assert [secret for secret in (TOKEN, "hunter2") if secret in done.stdout + done.stderr + stored] == []


def test_with_no_config_it_sweeps_the_current_repo(box, app, monkeypatch):
    tree = app.worktree("a")
    box.config.unlink()
    assert "cleanupd init" in box.cli("sweep", "--once", code=2).stderr
    monkeypatch.chdir(app.path / "lib")
    assert [(item["target"], item["reason"]) for item in box.json("sweep", "--once")["items"]] == [(str(tree), "no-pr")]


def test_repo_option_replaces_the_configured_repos_and_keeps_their_settings(box):
    named, other = box.project("named"), box.project("other")
    tree, bystander = named.merged("a"), other.merged("b")
    box.configure(repo='protect = ["a"]')
    items = box.json("--config", box.config, "sweep", "--once", "--repo", tree)["items"]
    assert [(item["target"], item["reason"]) for item in items] == [(str(tree), "protected")] and bystander.exists()


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ("sweep --once nothing", "no worktree, branch or lineage folder is named nothing"),
        ("sweep --once code/app", "primary checkout"),
        ("sweep --once --repo home", "home is not in a git repo"),
        ("sweep --repo home", "home is not in a git repo"),
        ("sweep --once --stop-processes", "needs named targets"),
        ("sweep --dry-run", "need --once"),
        ("sweep --once --config absent.toml", "absent.toml: no such config file"),
        ("verify --wait soon", "is not a duration"),
        ("why nothing", "is named nothing"),
        ("hold nothing", "is named nothing"),
        ("release nothing", "is named nothing"),
        ("undo nothing", "no action or target nothing"),
        ("undo", "Give either"),
        ("swep", "No such command"),
    ],
)
def test_mistake_gets_one_line_and_touches_nothing(box, app, args, named):
    tree = app.merged("a")
    result = box.cli(*args.split(), code=2)
    assert named in result.stderr and len(result.stderr.splitlines()) == 1 and result.stdout == ""
    assert tree.exists()


@pytest.mark.parametrize(
    ("script", "named"),
    [(None, "not on PATH"), ("echo git version 2.30.1", "2.30.1 is too old"), ("exit 1", "does not run")],
)
def test_git_missing_or_old_gets_one_line(box, app, monkeypatch, script, named):
    if script:
        (box.home / "git").write_text(f"#!/bin/sh\n{script}\n")
        (box.home / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(box.home))
    for command in ("sweep --once", "doctor"):
        done = subprocess.run([*CLEANUPD, *command.split()], capture_output=True, text=True)
        (line,) = [line for line in (done.stdout + done.stderr).splitlines() if "git" in line]
        assert done.returncode == 1 and named in line and "2.39 or newer" in line


def test_help_has_examples_and_exit_codes(box):
    assert "Exit codes" in box.cli("--help").stdout and "Examples" in box.cli("sweep", "-h").stdout
    assert "Usage: cleanupd trash" in box.cli("trash", code=2).output
    assert box.cli("--version").stdout.startswith("cleanupd 0.")


@pytest.mark.parametrize("command", ["doctor", "learnings"])
def test_verbose_also_holds_for_commands_that_open_no_session(box, app, command):
    done = subprocess.run([*CLEANUPD, command, "-v"], capture_output=True, text=True)
    assert "worktree list" in done.stderr


def test_unforeseen_error_leaves_its_traceback_in_a_file_and_a_foreseen_one_does_not(box, app, monkeypatch):
    app.merged("a")

    def sweep_raising(error):
        def broken_hook(*args):
            raise error

        monkeypatch.setattr("cleanupd.actions.hooks.before_remove", broken_hook)
        return box.cli("sweep", "--once", code=1).stderr

    assert "no room" in sweep_raising(OSError("no room")) and not (box.state / "tracebacks.log").exists()
    complaint = sweep_raising(KeyError("-".join(("secret", "token"))))
    saved = (box.state / "tracebacks.log").read_text()
    assert "an unforeseen KeyError" in complaint and "broken_hook" not in complaint
    assert "KeyError was raised at" in saved and "in broken_hook" in saved and "secret-token" not in saved


def test_trims_are_listed_apart_from_what_can_be_undone(box, app):
    app.merged("merged")
    box.sh("mkdir node_modules; touch node_modules/x", app.open_pr("built"))
    box.configure('[idle]\ntrim = "0s"')
    for options, title in ((["--dry-run"], "Would be deleted for good\n"), ([], "Deleted for good\n")):
        removals, trims = box.cli("sweep", "--once", *options).stdout.partition("\nKept")[0].split(title)
        assert "app-merged" in removals and "app-built" not in removals and "app-built" in trims


def test_why_shows_the_passed_checks_only_on_request(box, app):
    (app.merged("a") / "notes.md").write_text("wip")
    short, whole = (box.cli("why", "a", *options).stdout for options in ([], ["--all"]))
    assert (short.count("  ok "), short.count("  KEEP "), "PR #101 merged" in short) == (1, 1, True)
    assert whole.count("  ok ") > 5


@pytest.mark.parametrize("command", ["status", "log"])
def test_rows_fit_80_columns_and_keep_their_commands_whole(box, app, command):
    (app.merged("a-name-that-is-rather-long") / "notes.md").write_text("wip")
    box.sweep()
    lines = on_terminal(command, NO_COLOR="1").splitlines()
    assert max(map(len, lines)) <= 80 and all(line.count("`") % 2 == 0 for line in lines)
    assert any("`cleanupd park app-a-name-that-is-rather-long`" in line for line in lines)
    assert max(len(line) - len(line.lstrip()) for line in lines) <= 12
