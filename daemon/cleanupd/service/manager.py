"""Whatever keeps the daemon running: systemd or launchd. Each is a module with these names."""

import platform
from pathlib import Path
from typing import Protocol

from cleanupd.service import launchd, systemd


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
    if platform.system() == "Darwin":
        return launchd
    return systemd
