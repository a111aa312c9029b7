"""Runs the daemon's main loop, which starts sweeps on schedule and handles signals.

Each sweep runs in a child process, so the daemon stays small and survives a sweep that crashes.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Literal

import structlog

from cleanupd import __version__
from cleanupd.config.loading import load_config
from cleanupd.errors import LockTimeout, UsageError, describe
from cleanupd.paths import absolute, explicit_config_path, state_directory
from cleanupd.service import sd_notify
from cleanupd.service.presence import DAEMON_LOCK, publish_presence
from cleanupd.service.schedule import Schedule
from cleanupd.system.locks import lock_file
from cleanupd.system.processes import DAEMON_PID_VARIABLE
from cleanupd.text import to_iso

_Event = Literal["due", "reload", "stop", "finished", "tick"]
_MAX_SLEEP = 30.0
_TIME_TO_FINISH_AN_ACTION = 60.0

_log = structlog.get_logger()


@dataclass
class _Child:
    process: "subprocess.Popen[bytes]"
    deadline: float
    overdue: bool = False  # it was sent SIGTERM for running over `sweep_timeout`
    summary: str = ""  # the status line that it printed


class Daemon:
    def __init__(self, config_option: str | None, repos: tuple[str, ...], verbose: bool) -> None:
        named = explicit_config_path(config_option)
        self._config_option = str(named) if named else None
        self._config = load_config(self._config_option)
        self._state = state_directory()
        arguments = [self._config_option or "", "verbose" if verbose else "", *(str(absolute(repo)) for repo in repos)]
        self._command = [sys.executable, "-P", "-m", "cleanupd.service.child", *arguments]
        self._events: SimpleQueue[_Event] = SimpleQueue()  # unlike Queue, this is safe in a signal handler
        self._child: _Child | None = None

    def run(self) -> None:
        try:
            with (
                lock_file(self._state / DAEMON_LOCK, timeout=1),
                closing(Schedule(lambda: self._events.put("due"))) as schedule,
            ):
                os.chdir("/")  # or a worktree that the daemon was started in would count as in use for ever
                signal.signal(signal.SIGHUP, lambda *_: self._events.put("reload"))
                for number in (signal.SIGTERM, signal.SIGINT):
                    signal.signal(number, lambda *_: self._events.put("stop"))
                schedule.follow(self._config)
                _log.info("started", version=__version__, pid=os.getpid())
                sd_notify.notify("READY=1")
                self._loop(schedule)
        except LockTimeout:
            raise LockTimeout("the daemon is running already. For one sweep by hand, add --once.") from None
        _log.info("stopped")

    def _loop(self, schedule: Schedule) -> None:
        sweep_wanted, stopping = True, False
        while self._child or not stopping:
            if sweep_wanted and not (self._child or stopping):
                sweep_wanted = False
                self._reload(schedule)
                self._start_sweep()
            match self._next_event():
                case "due":
                    sweep_wanted = sweep_wanted or self._child is None
                case "reload":
                    sweep_wanted = True
                case "stop":
                    stopping = True
                    sd_notify.notify("STOPPING=1")
                    self._signal_child(signal.SIGTERM)
                case "finished":
                    self._finish_sweep(schedule, stopping)
                case "tick":
                    schedule.wake_up()
            self._end_overdue_sweep()

    def _next_event(self) -> _Event:
        """Pings systemd's watchdog and waits for an event. Returns "tick" if none comes in time."""
        ping = sd_notify.watchdog_interval()
        if ping:
            sd_notify.notify("WATCHDOG=1")
        left = self._child.deadline - time.monotonic() if self._child else _MAX_SLEEP
        try:
            return self._events.get(timeout=max(min(_MAX_SLEEP, ping or _MAX_SLEEP, left), 0.05))
        except Empty:
            return "tick"

    def _reload(self, schedule: Schedule) -> None:
        # If the config is broken, the old schedule stays. The child then logs the fault and touches nothing.
        with suppress(UsageError):
            self._config = load_config(self._config_option)
        schedule.follow(self._config)
        publish_presence(self._state, schedule.next_due())

    def _start_sweep(self) -> None:
        env = {name: value for name, value in os.environ.items() if name not in sd_notify.VARIABLES}
        env[DAEMON_PID_VARIABLE] = str(os.getpid())
        try:
            process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=env, start_new_session=True
            )
        except OSError as error:
            _log.error("sweep could not start", error=describe(error))
            return
        child = _Child(process, time.monotonic() + self._config.sweep_timeout)
        self._child = child
        sd_notify.notify("STATUS=Sweeping")

        def wait() -> None:
            child.summary = process.communicate()[0].decode(errors="replace").strip()
            self._events.put("finished")

        threading.Thread(target=wait, daemon=True).start()

    def _finish_sweep(self, schedule: Schedule, stopping: bool) -> None:
        assert self._child
        summary = self._child.summary
        status = self._child.process.returncode
        self._child = None
        if stopping and status == -signal.SIGTERM:  # the signal came while the child had no handler for it
            summary = summary or "The last sweep was stopped."
        if not summary:
            summary = "The last sweep was cut off."
            _log.error("sweep was cut off; the next one recovers", status=status)
        publish_presence(self._state, schedule.next_due())
        sd_notify.notify(f"STATUS={summary} Next sweep at {to_iso(schedule.next_due())}.")

    def _end_overdue_sweep(self) -> None:
        """Sends SIGTERM to a sweep that is over `sweep_timeout`, and SIGKILL if it then does not finish."""
        child = self._child
        if child and time.monotonic() >= child.deadline:
            _log.error("sweep is over sweep_timeout", signal="SIGKILL" if child.overdue else "SIGTERM")
            self._signal_child(signal.SIGKILL if child.overdue else signal.SIGTERM)
            child.deadline = time.monotonic() + min(_TIME_TO_FINISH_AN_ACTION, self._config.sweep_timeout)
            child.overdue = True

    def _signal_child(self, number: int) -> None:
        if self._child:
            self._child.process.send_signal(number)
