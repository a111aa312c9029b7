import json
import secrets
import signal
import socket
import threading

import psutil
import pytest

from tests.support.box import CLEANUPD, eventually
from tests.support.terminal import open_terminal, read_terminal


class Running:
    def __init__(self, box, cwd=None):
        self.log = box.root / "daemon.log"
        with self.log.open("w") as log:
            self.process = box.spawn([*CLEANUPD, "sweep"], cwd, stderr=log)

    def logged(self, event, times=1):
        def matching():
            lines = [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]
            return [line for line in lines if line["event"].startswith(event)][times - 1 :]

        return eventually(matching)[0]

    def sweep_now(self):
        self.process.send_signal(signal.SIGHUP)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0


@pytest.fixture
def stalled_forge(box):
    answer = threading.Event()
    box.github.intercept = lambda call: answer.wait(120) and None
    yield answer
    answer.set()


def test_sweeps_on_schedule_and_reports_to_systemd(box, app, monkeypatch):
    name = secrets.token_hex(8)
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    monkeypatch.setenv("WATCHDOG_USEC", "400000")
    first, second = app.merged("a"), app.open_pr("b")
    box.configure('interval = "1s"')
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(60)
        daemon, heard = Running(box, cwd=first), []
        while not (heard and heard[-1].startswith("STATUS=Sweep 1: 1 done, 1 kept")) and len(heard) < 1000:
            heard.append(systemd.recv(4096).decode())
    assert heard[0] == "READY=1" and "WATCHDOG=1" in heard and "Next sweep at" in heard[-1]
    assert daemon.logged("done")["target"] == str(first) and second.exists()
    app.hosted.pulls[1].state = "MERGED"
    eventually(lambda: not second.exists())
    daemon.stop()


def test_outlives_a_broken_config_and_rereads_it_on_sighup(box, app):
    daemon = Running(box)
    daemon.logged("sweep finished")
    status = box.json("status")
    assert status["daemon"] == {"running": True, "pid": daemon.process.pid} and status["next_sweep"]
    assert "next sweep in" in box.cli("status").stdout and "daemon is running" in box.cli("doctor").stdout
    assert box.spawn([*CLEANUPD, "sweep"]).wait(60) == 3

    tree = app.merged("a")
    box.configure("nonsense = 1")
    daemon.sweep_now()
    assert "nonsense" in daemon.logged("sweep failed")["error"] and tree.exists()
    box.configure('cron = "@yearly"\nroots = ["/no/such/root"]')
    daemon.sweep_now()
    assert "/no/such/root" in daemon.logged("step failed")["error"] and not tree.exists()
    assert box.json("status")["next_sweep"][5:10] in ("01-01", "12-31")
    daemon.stop()
    assert not box.json("status")["daemon"]["running"]


def test_outlives_a_sweep_that_is_killed(box, app, stalled_forge):
    tree, daemon = app.merged("a"), Running(box)
    eventually(lambda: box.github.calls)
    psutil.Process(daemon.process.pid).children()[0].kill()
    assert daemon.logged("sweep was cut off")["status"] == -signal.SIGKILL
    stalled_forge.set()
    daemon.sweep_now()
    eventually(lambda: not tree.exists())
    daemon.stop()


def test_ends_a_sweep_that_hangs(box, app, stalled_forge):
    app.merged("a")
    box.configure('sweep_timeout = "1s"')
    daemon = Running(box)
    (child,) = eventually(psutil.Process(daemon.process.pid).children)
    # Suspended before its exec, it would hold up the daemon's own Popen.
    eventually(lambda: child.cmdline() != psutil.Process(daemon.process.pid).cmdline())
    child.suspend()
    assert [daemon.logged("sweep is over", times)["signal"] for times in (1, 2)] == ["SIGTERM", "SIGKILL"]
    daemon.logged("sweep was cut off")
    daemon.stop()


def test_sigterm_does_not_wait_for_the_forge(box, app, stalled_forge):
    tree = app.merged("a")
    box.configure(forge='timeout = "5m"')
    daemon = Running(box)
    eventually(lambda: box.github.calls)
    daemon.stop()
    assert tree.exists()


def test_never_sweeps_its_own_directory_and_logs_for_people_on_a_terminal(box, app, monkeypatch):
    tree = app.merged("a")
    box.projects.clear()
    box.configure()
    monkeypatch.chdir(app.path)
    daemon, screen = open_terminal("daemon", NO_COLOR="1")
    shown = read_terminal(screen, until="sweep finished")
    daemon.send_signal(signal.SIGINT)
    read_terminal(screen)
    assert daemon.wait(60) == 0 and "[info" in shown and "{" not in shown and tree.exists()


def test_stop_as_a_sweep_begins_is_no_error(box, app):
    daemon = Running(box)
    eventually(psutil.Process(daemon.process.pid).children)
    daemon.stop()
    assert '"error"' not in daemon.log.read_text()


@pytest.mark.parametrize("form", ["", "json"])
def test_journal_gets_priorities_and_says_why_a_hook_failed(box, app, monkeypatch, form):
    tree, journal = app.merged("a"), box.root / "journal"
    hooks = '[hooks]\nbefore_remove = ["sh", "-c", "echo still deployed; exit 3"]\nafter_sweep = ["false"]'
    box.configure(hooks)
    with journal.open("w") as stream:
        monkeypatch.setenv("JOURNAL_STREAM", f"{journal.stat().st_dev}:{journal.stat().st_ino}")
        monkeypatch.setenv("CLEANUPD_LOG_FORMAT", form)
        daemon = box.spawn([*CLEANUPD, "sweep"], stderr=stream)
        eventually(lambda: "Sweep 1" in journal.read_text())
        daemon.terminate()
        daemon.wait(60)
        (kept,) = box.json("status")["kept"]
        box.configure("nonsense = 1")
        box.spawn([*CLEANUPD, "sweep"], stderr=stream).wait(60)
    assert kept["detail"].endswith("the before_remove hook exited 3: still deployed")
    *lines, bad_config = journal.read_text().splitlines()
    assert [(line[:3], json.loads(line[3:])["message"] if form else line[3:]) for line in lines[1:-1]] == [
        ("<3>", f"Kept {tree}: {kept['detail']}"),
        ("<3>", "the after_sweep hook exited 1"),
        ("<6>", "Sweep 1: 0 done, 1 kept, 1 error."),
    ]
    assert bad_config.startswith("<3>error: ")
