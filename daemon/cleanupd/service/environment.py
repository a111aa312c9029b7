"""Provides what the service is started with: its command, its variables, and the env file that holds its tokens."""

import os
import re
import shlex
from pathlib import Path

from cleanupd.config.settings import Config
from cleanupd.errors import UsageError
from cleanupd.paths import cleanupd_command, config_directory, explicit_config_path

ENV_FILE_VARIABLE = "CLEANUPD_ENV_FILE"  # names the env file, for a service manager that cannot read it itself

_NETWORK_VARIABLES = ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR")
_USUAL_PATH = ("~/.local/bin", "~/.cargo/bin", "~/go/bin", "~/bin", "/usr/local/bin", "/usr/bin", "/bin")


def service_command(config_option: str | None) -> list[str]:
    named = explicit_config_path(config_option)
    options = ["--config", str(named)] if named else []
    return [*cleanupd_command(), *options, "sweep"]


def service_variables() -> dict[str, str]:
    """Returns the service's variables: this shell's PATH with the usual directories added, and its XDG directories.

    Hooks then find the same programs, and the service and the shell share one ledger, lock and config.
    """
    folders = [*filter(os.path.isabs, os.get_exec_path()), *map(os.path.expanduser, _USUAL_PATH)]
    shared = {name: os.environ[name] for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME") if os.environ.get(name)}
    return {"PATH": ":".join(dict.fromkeys(folders)), **shared}


def env_file_path() -> Path:
    return config_directory() / "env"


def write_env_file(config: Config, copy: bool) -> list[str]:
    """Creates the env file if needed, and with `copy` appends this shell's tokens and proxy settings.

    Whatever the file holds is kept. Returns the variables that are set in this shell but not for the service.
    """
    from cleanupd.forges.tokens import all_token_variables

    path = env_file_path()
    tokens = all_token_variables(config)
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600), errors="surrogateescape") as file:
        os.fchmod(file.fileno(), 0o600)
        file.seek(0)
        present = file.read()
        if not present:
            file.write("# Tokens and proxies for the service. After a change, run `cleanupd service install` again.\n")
            file.writelines(f"# {name}=\n" for name in tokens)
        names = dict.fromkeys((*tokens, *_NETWORK_VARIABLES))
        absent = [name for name in names if os.environ.get(name) and not re.search(rf"^\s*{name}\s*=", present, re.M)]
        if not copy:
            return absent
        for name in absent:
            value = re.sub(r'([\\"])', r"\\\1", os.environ[name].strip())
            file.write(f'\n{name}="{value}"\n')
    return []


def read_env_file(path: Path) -> dict[str, str]:
    variables = {}
    lines = path.read_text("utf-8-sig", "surrogateescape").splitlines() if path.is_file() else []
    for number, line in enumerate(lines, 1):
        if setting := re.fullmatch(r"\s*(\w+)\s*=(.*)", line):
            try:
                variables[setting[1]] = " ".join(shlex.split(setting[2]))
            except ValueError:  # the line is not quoted back: it may hold a token
                raise UsageError(f"{path}: line {number} has a quote that is not closed. Close it.") from None
    return variables


def load_env_file() -> None:
    """Adds the env file that CLEANUPD_ENV_FILE names, if any, to this process's environment."""
    os.environ.update(read_env_file(Path(os.environ.get(ENV_FILE_VARIABLE, ""))))
