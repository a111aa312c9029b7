"""Installs the systemd user unit."""

import os
import re
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import platformdirs

from cleanupd import locations
from cleanupd.config.schema import Config
from cleanupd.errors import CleanupdError, StepError
from cleanupd.forges.tokens import all_token_variables

UNIT = "cleanupd.service"

_HEADER = (
    "# Written by `cleanupd service install`, which rewrites it. Make changes with `systemctl --user edit cleanupd`.\n"
)
_NETWORK_VARIABLES = ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR")


def unit_path() -> Path:
    return platformdirs.user_config_path("systemd") / "user" / UNIT


def environment_path() -> Path:
    return platformdirs.user_config_path("cleanupd") / "env"


def write_unit(config_option: str | None) -> None:
    check_unit_is_ours()
    named = locations.named_config(config_option)
    command = [*locations.own_command(), *(["--config", str(named)] if named else []), "sweep"]
    tools = [os.path.dirname(os.path.abspath(found)) for found in map(shutil.which, ("git", "gh", "ssh")) if found]
    variables = {
        "PATH": ":".join(
            dict.fromkeys((*tools, str(Path.home() / ".local/bin"), "/usr/local/bin", "/usr/bin", "/bin"))
        ),
        # So that the service and this shell share one ledger, lock and config.
        **{name: os.environ[name] for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME") if os.environ.get(name)},
    }
    settings = {
        "ExecStart": " ".join([_quoted(command[0]), *(_quoted(word.replace("$", "$$")) for word in command[1:])]),
        "Environment": " ".join(_quoted(f"{name}={value}") for name, value in variables.items()),
        "EnvironmentFile": "-" + str(environment_path()).replace("%", "%%"),
    }
    template = files("cleanupd").joinpath("templates", UNIT).read_text()
    unit = re.sub(r"^(\w+)=(.*)$", lambda line: f"{line[1]}={settings.get(line[1], line[2])}", template, flags=re.M)
    unit_path().parent.mkdir(parents=True, exist_ok=True)
    unit_path().write_bytes(os.fsencode(_HEADER + unit))


def check_unit_is_ours() -> None:
    if unit_path().exists() and not unit_path().read_bytes().startswith(_HEADER[:40].encode()):
        raise CleanupdError(f"{unit_path()} was not written by cleanupd, and is left alone. Move it away first.")


def write_environment(config: Config, copy: bool) -> list[str]:
    """Keeps whatever the file holds. Returns the variables that are set in this shell but not for the service."""
    path = environment_path()
    tokens = all_token_variables(config)
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600), errors="surrogateescape") as file:
        os.fchmod(file.fileno(), 0o600)
        file.seek(0)
        present = file.read()
        if not present:
            file.write("# Tokens and proxies for the service. After a change: systemctl --user restart cleanupd\n")
            file.writelines(f"# {name}=\n" for name in dict.fromkeys(tokens))
        names = dict.fromkeys((*tokens, *_NETWORK_VARIABLES))
        absent = [name for name in names if os.environ.get(name) and not re.search(rf"^\s*{name}\s*=", present, re.M)]
        for name in absent if copy else ():
            value = re.sub(r'([\\"$`])', r"\\\1", os.environ[name].strip())
            file.write(f'\n{name}="{value}"\n')
    return [] if copy else absent


def systemctl(*args: str) -> None:
    try:
        done = subprocess.run(
            ["systemctl", "--user", *args], stdin=subprocess.DEVNULL, capture_output=True, timeout=120
        )
    except (OSError, subprocess.TimeoutExpired):
        raise StepError("systemctl is not installed, or does not answer") from None
    if done.returncode:
        raise StepError(
            os.fsdecode(done.stderr).strip().partition("\n")[0].rstrip(".") or f"systemctl exited {done.returncode}"
        )


def _quoted(word: str) -> str:
    word = word.replace("%", "%%")
    if re.fullmatch(r"[\w/.:=@%$+-]+", word):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
