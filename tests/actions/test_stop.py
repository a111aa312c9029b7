import os
import shlex
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime

import freezegun
import pytest

from tests.observe.scenes import items_of, later, sweep_with
from tests.support.box import CLEANUPD
from tests.support.builds import write


def trapping(box, tree, on_term):
    script = f"trap {shlex.quote(on_term)} TERM; echo ready; while :; do read -t 0.05; done"
    process = box.spawn(["bash", "-c", script], tree, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def test_only_the_processes_of_named_worktrees_are_ended_and_a_zombie_has_exited(box, app, monkeypatch):
    monkeypatch.setattr("cleanupd.system.stopping._EXIT_WAIT_SECONDS", 3600)
    named, other, folder = app.merged("named"), app.merged("other"), app.lineage("7-lld", "closed")
    processes = [box.spawn(["sleep", 600], place) for place in (named, named / "lib", other, folder)]
    assert box.sweep(named, stop_processes=True, dry_run=True)[named].outcome == "planned"
    assert [process.poll() for process in processes] == [None] * 4
    items = box.sweep(named, folder, stop_processes=True)
    assert (items[named].outcome, items[folder].reason) == ("done", "in-use")
    assert [process.poll() for process in processes] == [-signal.SIGTERM] * 2 + [None] * 2


def test_process_that_ignores_sigterm_is_killed(box, app, monkeypatch):
    monkeypatch.setattr("cleanupd.system.stopping._EXIT_WAIT_SECONDS", 0.5)
    tree = app.merged("a")
    process = trapping(box, tree, "")
    box.sweep(tree, stop_processes=True)
    assert process.wait(60) == -signal.SIGKILL


def test_work_saved_on_the_way_out_keeps_the_worktree(box, app):
    tree = app.merged("a")
    process = trapping(box, tree, "echo unsaved > notes; exit 0")
    assert box.sweep(tree, stop_processes=True)[tree].reason == "dirty"
    assert (process.wait(60), (tree / "notes").read_text()) == (0, "unsaved\n")


@pytest.mark.parametrize("when", ["before the plan", "after the plan", "in the hook"])
def test_no_process_is_ended_if_anything_else_keeps_the_worktree(box, app, when):
    cases = {
        "dirty": "touch notes",
        "locked": "git worktree lock .",
        "busy": "git bisect start",
        "nested-repo": "git init -q vendor/repo",
        "unmerged-commits": "git commit -q --allow-empty -m More",
    } | ({"hook-failed": "false"} if when == "in the hook" else {})
    trees = [app.merged(reason) for reason in cases]
    processes = [box.spawn(["sleep", 600], tree) for tree in trees]
    for tree, script in zip(trees, cases.values(), strict=True):
        (tree / ".env").write_text(script)

    def run_scripts():
        box.sh("for tree in trees/*; do (cd $tree; sh .env); done")

    if when == "after the plan":
        items = sweep_with(box, run_scripts, *trees, stop_processes=True)
    else:
        box.configure('[hooks]\nbefore_remove = ["sh", ".env"]') if when == "in the hook" else run_scripts()
        items = box.sweep(*trees, stop_processes=True)
    assert [items[tree].reason for tree in trees] == list(cases)
    assert [process.poll() for process in processes] == [None] * len(cases)


def test_shell_that_started_the_sweep_is_spared_and_so_is_everything_else(box, app):
    tree = app.merged("a")
    bystander = box.spawn(["sleep", 600], tree)
    output = box.sh(f"(cd /; exec {shlex.join(CLEANUPD)} sweep --once {tree} --stop-processes --json); true", tree)
    assert (items_of(output)[tree]["reason"], bystander.poll()) == ("in-use", None)


def test_sweep_does_not_end_itself(box, app):
    tree = app.merged("a")
    output = box.sh(f"exec {shlex.join(CLEANUPD)} sweep --once . --stop-processes --json", tree)
    assert items_of(output)[tree]["reason"] == "in-use"


def test_targets_must_be_named(box, app):
    process = box.spawn(["sleep", 600], app.merged("a"))
    assert "needs named targets" in box.cli("sweep", "--once", "--stop-processes", code=2).stderr
    assert process.poll() is None


def test_a_server_is_waited_for_until_its_last_thread_has_ended(box, app):
    server = (
        "import ctypes, signal, threading, time;"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]);"
        "threading.Thread(target=lambda: (signal.sigwait([signal.SIGTERM]), time.sleep(1))).start();"
        "print(flush=True); ctypes.CDLL(None).pthread_exit(0)"
    )
    tree = app.merged("a")
    box.spawn([sys.executable, "-c", server], cwd=tree, stdout=subprocess.PIPE).stdout.readline()
    assert box.sweep(tree, stop_processes=True)[tree].outcome == "done"


def server(box, cwd, *command, **options):
    return box.spawn(command or ["sleep", 600], cwd, stdin=subprocess.DEVNULL, start_new_session=True, **options)


def test_each_ended_process_is_an_audit_row_without_its_arguments(box, app):
    tree = app.merged("a")
    processes = [server(box, tree, "sleep", 600.123), server(box, tree / "lib", "sleep", 600.123)]
    assert "ended sleep" in box.sweep(tree, stop_processes=True)[tree].detail
    rows = box.json("log", "--kind", "process")
    assert sorted(row["detail"] for row in rows) == sorted(
        f"sleep (pid {it.pid}) was ended by --stop-processes" for it in processes
    )
    assert {(row["target"], row["outcome"], row["reason"], row["pr"]) for row in rows} == {
        (str(tree), "done", "stopped", 101)
    }
    assert "600.123" not in box.cli("log", "--json").stdout and "ended 2 processes" in box.cli("report").stdout


def test_the_policy_waits_for_writes_and_not_for_the_process(box, app):
    tree = app.merged("a")
    process = server(box, tree)
    with later(days=10):
        assert box.reason(tree) == "in-use"
    box.configure('[idle]\nstop = "3d"')
    with later(days=2):
        assert box.reason(tree) == "in-use"
    with later(days=4):
        assert "first it ends sleep" in box.sweep(dry_run=True)[tree].detail and process.poll() is None
        assert box.reason(tree) == "merged" and process.wait(60) == -signal.SIGTERM
    assert "as forgotten" in box.json("log", "--kind", "process")[0]["detail"]


def test_the_policy_sees_a_write_deep_in_a_cache(box, app):
    tree = app.merged("a")
    process = server(box, tree)
    box.configure('[idle]\nstop = "2s"')
    time.sleep(2.1)
    write(tree, {"node_modules/.vite/log": "served"})
    with freezegun.freeze_time(datetime.now(UTC)):
        assert box.reason(tree) == "in-use" and process.poll() is None


def test_the_policy_ends_nothing_unless_in_use_alone_keeps_a_merged_worktree(box, app):
    trees = {"pr-open": app.open_pr("open"), "no-pr": app.worktree("empty"), "dirty": app.merged("dirty")}
    trees |= {"in-use": app.merged("spared"), "needed": app.merged("needed")}
    box.sh(f"touch {trees['dirty']}/notes; ln -s {trees['needed']}/README {app.path}/link")
    processes = [server(box, tree) for tree in trees.values()]
    box.configure('[idle]\nstop = "0s"\nspare = ["*spared"]')
    items = box.sweep()
    assert [items[tree].outcome for tree in trees.values()] == ["kept"] * 5
    box.cli("park", trees["needed"], trees["dirty"], code=1)
    assert [process.poll() for process in processes] == [None] * 5 and box.json("log", "--kind", "process") == []


@pytest.mark.parametrize(
    "other", ["terminal", "child with a terminal", "open file", "editor", "kernel", "another user's", "late"]
)
def test_the_policy_ends_none_if_any_other_process_uses_it(box, app, other):
    tree = app.merged("a")
    processes = [server(box, tree)]
    box.configure('[idle]\nstop = "0s"')
    scripts = {
        "terminal": "import fcntl, os, termios; fcntl.ioctl(os.openpty()[1], termios.TIOCSCTTY); print(); input()",
        "child with a terminal": "import os, pty; p, t = pty.fork(); p and os.read(t, 1); os.chdir('.' if p else '/')"
        "; print(); input()",
        "open file": "import os; file = open('README'); os.chdir('/'); print(); input()",
        "editor": "open('/proc/self/comm', 'w').write('emacs'); print(); input()",
        "kernel": "print(); input()  # ipykernel_launcher",
        "another user's": "import os; os.setuid(65534); print(); input()",
    }
    if other == "another user's" and os.geteuid():
        pytest.skip("it takes root to start another user's process")

    def start():
        command = [sys.executable, "-uc", scripts.get(other, scripts["terminal"])]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes.append(box.spawn(command, tree, start_new_session=True, **pipes))
        assert processes[-1].stdout.readline()

    items = sweep_with(box, start) if other == "late" else start() or box.sweep()
    assert items[tree].reason == "in-use" and [process.poll() for process in processes] == [None, None]


def test_the_policy_spares_a_process_that_was_started_within_the_grace(box, app):
    tree = app.merged("a")
    box.configure('[idle]\nstop = "0s"', grace="3s")
    time.sleep(3.1)
    moment, process = datetime.now(UTC), server(box, tree)
    with freezegun.freeze_time(moment):
        assert box.reason(tree) == "in-use" and process.poll() is None
    with later(minutes=1):
        assert box.reason(tree) == "merged"
