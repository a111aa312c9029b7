"""Whatever keeps the daemon running: systemd or launchd. Each is a module with these names."""

import os
import platform
import subprocess
from pathlib import Path
from typing import Protocol

from cleanupd.errors import CleanupdError, StepError

MARK = "Written by `cleanupd service install`"


class NoSession(StepError):
    """The manager cannot be reached at all."""


class Manager(Protocol):
    NAME: str
    LOG: str  # the command that shows it
    REMINDER: str

    def definition_path(self) -> Path: ...

    def definition(self, command: list[str], variables: dict[str, str]) -> bytes: ...

    def start(self) -> None: ...

    def stop(self) -> None:
        """Stops the service and removes its definition."""

    def failure(self) -> str | None:
        """Why the daemon is not running, unless that is because somebody stopped it."""

    def service_path(self) -> str | None:
        """The PATH that the installed service has."""

    def is_outdated(self) -> bool:
        """Whether an earlier version wrote the definition, with a fault."""


def current_manager() -> Manager:
    from cleanupd.service import launchd, systemd

    if platform.system() == "Darwin":
        return launchd
    return systemd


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
