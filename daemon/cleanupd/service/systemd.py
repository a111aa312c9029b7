"""Installs and controls the service as a systemd user unit. This module implements `Manager`."""

import os
import re
import shlex
from functools import partial
from importlib.resources import files
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.paths import config_directory
from cleanupd.service.definition import OWNER_MARK, NoUserSession, run_manager_command
from cleanupd.service.environment import env_file_path

NAME = "systemd"
LOG_COMMAND = "journalctl --user -u cleanupd"
REMINDER = "It stops when you log out, unless you run `loginctl enable-linger`."

_UNIT = "cleanupd.service"
_HEADER = f"# {OWNER_MARK}, which rewrites it. Make changes with `systemctl --user edit cleanupd`.\n"

_systemctl = partial(run_manager_command, "systemctl", "--user")


def definition_path() -> Path:
    return config_directory().parent / "systemd/user" / _UNIT


def definition(command: list[str], variables: dict[str, str]) -> bytes:
    settings = {
        "ExecStart": " ".join([_quoted(command[0]), *(_quoted(word.replace("$", "$$")) for word in command[1:])]),
        "Environment": " ".join(_quoted(f"{name}={value}") for name, value in variables.items()),
        "EnvironmentFile": "-" + str(env_file_path()).replace("%", "%%"),
    }
    template = files("cleanupd").joinpath("templates", _UNIT).read_text()
    unit = re.sub(r"^(\w+)=(.*)$", lambda line: f"{line[1]}={settings.get(line[1], line[2])}", template, flags=re.M)
    return os.fsencode(_HEADER + unit)


def start() -> None:
    _systemctl("daemon-reload", on_failure=NoUserSession)
    _systemctl("enable", _UNIT)
    _systemctl("restart", _UNIT)


def stop() -> None:
    _systemctl("disable", "--now", _UNIT)
    definition_path().unlink()
    _systemctl("daemon-reload")


def failure() -> str | None:
    shown = _show("ActiveState,SubState,Result,ExecMainStatus")
    if shown.get("ActiveState") == "failed" or shown.get("SubState", "").startswith("auto-restart"):
        return f"its unit has failed ({shown.get('Result')}, status {shown.get('ExecMainStatus')})"
    return None


def service_path() -> str | None:
    variables = shlex.split(_show("Environment").get("Environment", ""))
    return next((it.removeprefix("PATH=") for it in reversed(variables) if it.startswith("PATH=")), None)


def is_outdated() -> bool:
    """Tells whether the unit still has the restrictions of an earlier version, which break some hooks."""
    return b"\nNoNewPrivileges=" in definition_path().read_bytes()


def _show(properties: str) -> dict[str, str]:
    try:
        lines = _systemctl("show", f"--property={properties}", _UNIT).splitlines()
    except StepError:
        return {}
    return {name: value for name, _, value in (line.partition("=") for line in lines)}


def _quoted(word: str) -> str:
    """Quotes and escapes one word for a unit file."""
    word = word.replace("%", "%%")
    if re.fullmatch(r"[\w/.:=@%$+-]+", word):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
