"""Installs and controls the service as a LaunchAgent on macOS. This module implements `Manager`."""

import os
import plistlib
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from xml.parsers.expat import ExpatError

from cleanupd.errors import StepError
from cleanupd.service.definition import OWNER_MARK, NoUserSession, run_manager_command
from cleanupd.service.environment import ENV_FILE_VARIABLE, env_file_path

_LABEL = "local.cleanupd"
_DOMAIN = f"gui/{os.getuid()}"
_SERVICE = f"{_DOMAIN}/{_LABEL}"
_LOG_FILE = "~/Library/Logs/cleanupd.log"
_SECONDS_TO_EXIT = 60  # the most that launchd allows

NAME = "launchd"
LOG_COMMAND = f"tail {_LOG_FILE}"
REMINDER = (
    "It runs while you are logged in at the desktop. For repos in Documents, Desktop or Downloads, or on another "
    "volume, give its Python Full Disk Access."
)

_launchctl = partial(run_manager_command, "launchctl")


def definition_path() -> Path:
    return Path.home() / "Library/LaunchAgents" / f"{_LABEL}.plist"


def definition(command: list[str], variables: dict[str, str]) -> bytes:
    agent = {
        "Label": _LABEL,
        "ProgramArguments": command,
        "EnvironmentVariables": variables | {ENV_FILE_VARIABLE: str(env_file_path())},
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": 60,  # launchd also restarts a daemon that exits over a bad config
        "ExitTimeOut": _SECONDS_TO_EXIT,
        "StandardErrorPath": os.path.expanduser(_LOG_FILE),
        "ProcessType": "Standard",  # "Background" would throttle git and the hooks until they time out
        "Nice": 10,
        "LowPriorityIO": True,
    }
    return plistlib.dumps(agent).replace(b"<plist ", f"<!-- {OWNER_MARK}, which rewrites it. -->\n<plist ".encode(), 1)


def start() -> None:
    _launchctl("print", _DOMAIN, on_failure=NoUserSession)
    Path(_LOG_FILE).expanduser().parent.mkdir(parents=True, exist_ok=True)
    _unload()  # a loaded agent keeps its old definition
    _launchctl("enable", _SERVICE)
    _launchctl("bootstrap", _DOMAIN, str(definition_path()))


def stop() -> None:
    _launchctl("print", _DOMAIN)  # raises if launchd cannot be reached, which `_unload` takes for "not loaded"
    _unload()
    definition_path().unlink()


def failure() -> str | None:
    return "its agent is loaded, but the daemon is not running" if _is_loaded() else None


def service_path() -> str | None:
    with suppress(ValueError, KeyError, ExpatError):
        return str(plistlib.loads(definition_path().read_bytes())["EnvironmentVariables"]["PATH"])
    return None


def is_outdated() -> bool:
    return False


def _unload() -> None:
    if not _is_loaded():
        return
    with suppress(StepError):  # launchctl may report an error while the daemon is still finishing
        _launchctl("bootout", _SERVICE)
    give_up = time.monotonic() + _SECONDS_TO_EXIT + 10
    while _is_loaded():
        if time.monotonic() > give_up:
            raise StepError("the daemon that was running did not stop in time")
        time.sleep(0.2)


def _is_loaded() -> bool:
    try:
        _launchctl("print", _SERVICE)
    except StepError:
        return False
    return True
