"""`--stop-processes`: ends the processes that alone keep a worktree."""

import contextlib
import time
from collections.abc import Sequence

import psutil

from cleanupd.model.facts import Process

_PATIENCE = 5.0


def stop_processes(processes: Sequence[Process]) -> None:
    running = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            running.append(psutil.Process(process.pid))
    for send in (psutil.Process.terminate, psutil.Process.kill):
        for target in running:
            with contextlib.suppress(psutil.Error):
                send(target)
        give_up = time.monotonic() + _PATIENCE
        while (running := [target for target in running if _is_alive(target)]) and time.monotonic() < give_up:
            time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
