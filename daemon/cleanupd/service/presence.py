"""Lets `status` and `doctor` see whether a daemon is running, with its pid and the time of its next sweep."""

import contextlib
import json
import os
from pathlib import Path

from msgspec import Struct

from cleanupd.system.durable import write_atomically
from cleanupd.system.locks import is_locked

DAEMON_LOCK = "daemon.lock"
_FILE = "daemon.json"


class Presence(Struct, frozen=True):
    pid: int | None
    next_sweep: float | None


def publish_presence(state: Path, next_sweep: float) -> None:
    with contextlib.suppress(OSError):  # a full disk must not end the daemon
        write_atomically(state / _FILE, json.dumps([os.getpid(), next_sweep]).encode(), state / f"{_FILE}.new")


def read_presence(state: Path) -> Presence | None:
    """Returns the running daemon's details, or None. The lock decides, since unlike a pid it cannot be stale."""
    if not is_locked(state / DAEMON_LOCK):
        return None
    try:
        return Presence(*json.loads((state / _FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return Presence(None, None)
