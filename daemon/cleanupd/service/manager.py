"""Chooses the service manager that keeps the daemon running: systemd, or launchd on macOS."""

import platform
from pathlib import Path
from typing import Protocol

from cleanupd.service import launchd, systemd


class Manager(Protocol):
    """Lists the names that the modules `systemd` and `launchd` both define."""

    NAME: str
    LOG_COMMAND: str  # the command that shows the service's log
    REMINDER: str  # printed after an install

    def definition_path(self) -> Path: ...

    def definition(self, command: list[str], variables: dict[str, str]) -> bytes:
        """Returns the content of the unit or plist."""

    def start(self) -> None:
        """Enables the service, and starts or restarts it."""

    def stop(self) -> None:
        """Stops the service and removes its definition."""

    def failure(self) -> str | None:
        """Returns why the daemon has failed, or None if it is running or somebody stopped it."""

    def service_path(self) -> str | None:
        """Returns the PATH that the installed service has."""

    def is_outdated(self) -> bool:
        """Tells whether the definition has a fault that an earlier version wrote into it."""


def current_manager() -> Manager:
    if platform.system() == "Darwin":
        return launchd
    return systemd
