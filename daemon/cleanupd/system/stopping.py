"""Tells whether a process looks forgotten, and ends processes."""

import contextlib
import os
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from cleanupd.model.facts import Process
from cleanupd.paths import real_path
from cleanupd.system.platforms import current as platform
from cleanupd.text import glob_matcher

_EXIT_WAIT_SECONDS = 5.0  # seconds to wait for processes to exit after each signal
# These run without a terminal too, and may have unsaved text or whole sessions. In lower case.
_EDITORS_AND_SESSIONS = (
    *("code*", "cursor*", "windsurf*", "electron", "zed*", "sublime*", "*vim", "neovide", "emacs*", "kate", "gedit"),
    *("gnome-text*", "idea*", "pycharm*", "webstorm*", "goland*", "clion*", "rustrover*", "xcode", "soffice*"),
    *("tmux*", "screen*", "zellij", "jupyter*", "claude*"),
)


def looks_forgotten(process: Process, directory: Path, started_by: float) -> bool:
    """Tells whether a process is the user's own, old enough, works in a directory, and is tied to no terminal."""
    if process.ours or not process.stoppable or glob_matcher(_EDITORS_AND_SESSIONS)(process.program.lower()):
        return False
    try:
        running = psutil.Process(process.pid)
        is_own = set(running.uids()) == {os.geteuid()}
        works_there = Path(running.cwd()).is_relative_to(real_path(directory))
        if running.create_time() > started_by or any("ipykernel" in word for word in running.cmdline()):
            return False  # a notebook's kernel has its results only in memory
        family = (running, *running.children(recursive=True))
        return is_own and works_there and not any(platform.has_terminal(it.pid) for it in family)
    except (psutil.Error, OSError):
        return False


def stop_processes(processes: Sequence[Process]) -> list[Process]:
    """Sends SIGTERM, and then SIGKILL to the processes that outlast the wait. Returns those that outlast both."""
    running = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            running.append(psutil.Process(process.pid))
    for send in (psutil.Process.terminate, psutil.Process.kill):
        for target in running:
            with contextlib.suppress(psutil.Error):
                send(target)
        deadline = time.monotonic() + _EXIT_WAIT_SECONDS
        while (running := [target for target in running if _is_alive(target)]) and time.monotonic() < deadline:
            time.sleep(0.02)
    return [process for process in processes if any(target.pid == process.pid for target in running)]


def _is_alive(process: psutil.Process) -> bool:
    """Tells whether any thread is left. The main one may be a zombie while another still frees the memory."""
    try:
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False
