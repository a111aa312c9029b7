"""Writes the service's definition (a systemd unit or a launchd plist), and runs systemctl or launchctl."""

import os
import subprocess
from pathlib import Path

from cleanupd.errors import CleanupdError, StepError

OWNER_MARK = "Written by `cleanupd service install`"


class NoUserSession(StepError):
    """Is raised when the user's service manager cannot be reached at all."""


def check_definition_is_ours(path: Path) -> None:
    if path.exists() and OWNER_MARK.encode() not in path.read_bytes()[:400]:
        raise CleanupdError(f"{path} was not written by cleanupd, and is left alone. Move it away first.")


def write_definition(path: Path, content: bytes) -> None:
    check_definition_is_ours(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(path.stat().st_mode & ~0o022)  # launchd refuses a file that others may write


def run_manager_command(*command: str, on_failure: type[StepError] = StepError) -> str:
    """Runs a service manager's command and returns its output. Raises `on_failure` if the command fails."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=330)
    except (OSError, subprocess.TimeoutExpired):
        raise on_failure(f"{command[0]} is not installed, or does not answer") from None
    if done.returncode:
        cause = os.fsdecode(done.stderr).strip().partition("\n")[0].rstrip(".")
        raise on_failure(cause or f"{command[0]} exited {done.returncode}")
    return os.fsdecode(done.stdout)
