"""Writes the file that defines the service, and runs the service manager's own command."""

import os
import subprocess
from pathlib import Path

from cleanupd.errors import CleanupdError, StepError

MARK = "Written by `cleanupd service install`"


class NoSession(StepError):
    """The manager cannot be reached at all."""


def check_definition_is_ours(path: Path) -> None:
    if path.exists() and MARK.encode() not in path.read_bytes()[:400]:
        raise CleanupdError(f"{path} was not written by cleanupd, and is left alone. Move it away first.")


def write_definition(path: Path, content: bytes) -> None:
    check_definition_is_ours(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(path.stat().st_mode & ~0o022)  # launchd refuses one that others may write


def control(*command: str) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=330)
    except (OSError, subprocess.TimeoutExpired):
        raise StepError(f"{command[0]} is not installed, or does not answer") from None
    if done.returncode:
        cause = os.fsdecode(done.stderr).strip().partition("\n")[0].rstrip(".")
        raise StepError(cause or f"{command[0]} exited {done.returncode}")
    return os.fsdecode(done.stdout)
