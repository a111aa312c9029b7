"""Which hosts are forges, and where their tokens come from."""

import os
import re
import subprocess

from cleanupd.config.schema import Config, ForgeSettings
from cleanupd.errors import StepError

_GITHUB_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN")
_ENTERPRISE_VARIABLES = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


def forge_for(config: Config, host: str) -> ForgeSettings | None:
    configured = next((forge for forge in config.forge if forge.hostname == host), None)
    return configured or (ForgeSettings(host, "github") if is_run_by_github(host) else None)


def is_run_by_github(host: str) -> bool:
    return bool(re.fullmatch(r"github\.com|[a-z0-9-]+\.ghe\.com", host))


def token_variables(forge: ForgeSettings) -> tuple[str, ...]:
    if forge.token_env or forge.kind != "github":
        return (forge.token_env,) if forge.token_env else ()
    return _GITHUB_VARIABLES if is_run_by_github(forge.hostname) else _ENTERPRISE_VARIABLES


def find_token(forge: ForgeSettings, timeout: float = 10) -> tuple[str, str] | None:
    """The token and where it came from. None for a forge that is to be asked without one."""
    variables = token_variables(forge)
    if not variables:
        return None
    source = next((name for name in variables if os.environ.get(name, "").strip()), None)
    token = os.environ[source].strip() if source else _ask_gh(forge.hostname, timeout) if forge.kind == "github" else ""
    if not token:
        login = f", or run `gh auth login --hostname {forge.hostname}`" if forge.kind == "github" else ""
        raise StepError(f"no token. Set {' or '.join(variables)}{login}.")
    if not re.fullmatch(r"[!-~]+", token):
        raise StepError(f"{source or 'gh'} gave a token with spaces or odd characters. Copy it again.")
    return token, source or "`gh auth token`"


def without_tokens(config: Config, environment: dict[str, str]) -> dict[str, str]:
    """Also drops any other variable that repeats a token."""
    names = {*_GITHUB_VARIABLES, *_ENTERPRISE_VARIABLES, *(forge.token_env for forge in config.forge)}
    tokens = [value.strip() for name, value in environment.items() if name in names and len(value.strip()) >= 8]
    return {n: v for n, v in environment.items() if n not in names and not any(token in v for token in tokens)}


def _ask_gh(host: str, timeout: float) -> str:
    command = ["gh", "auth", "token", "--hostname", host]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, cwd="/")
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout.decode(errors="replace").strip()
