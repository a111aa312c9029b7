"""Checks that an installed hook still works, by sending it an event that changes nothing."""

import json
import os
import subprocess
from collections.abc import Sequence

from cleanupd.agents.hook import PROBE_EVENT
from cleanupd.agents.install import TOOLS
from cleanupd.errors import describe

_TIMEOUT_SECONDS = 10


def why_hook_fails(command: Sequence[str]) -> str | None:
    """Runs a hook's command line, and returns what is wrong with it, if anything."""
    event = json.dumps({"hook_event_name": PROBE_EVENT, "cwd": "/"}).encode()
    program = os.path.expandvars(os.path.expanduser(command[0]))
    try:
        done = subprocess.run([program, *command[1:]], input=event, capture_output=True, timeout=_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return f"did not answer within {_TIMEOUT_SECONDS} s"
    except OSError as error:
        return f"cannot be started ({describe(error)})"
    if done.returncode == 0 and done.stdout == PROBE_EVENT.encode():
        return None
    last_line = os.fsdecode(done.stderr).strip().rpartition("\n")[2]
    return f"does not work ({last_line or f'it exited {done.returncode} with no answer'})"


def codex_trusts_no_hook() -> bool:
    """Tells whether Codex has yet to be told to trust any hook for its commands. Until then it skips ours silently."""
    codex = TOOLS["codex"]
    try:
        return f"{codex.settings_name}:pre_tool_use:".encode() not in (codex.home / "config.toml").read_bytes()
    except OSError:
        return True
