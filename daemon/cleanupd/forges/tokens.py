"""Where tokens come from, and keeping them from hooks."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import urlsplit

from cleanupd.config.schema import Config, ForgeName, ForgeSettings
from cleanupd.errors import StepError
from cleanupd.forges.kind import all_kinds, kind_named


def token_variables(forge: ForgeSettings) -> tuple[str, ...]:
    kind = kind_named(forge.kind)
    if forge.token_env:
        return (forge.token_env,)
    return kind.public_variables if re.fullmatch(kind.public_hosts, forge.hostname) else kind.private_variables


def all_token_variables(config: Config) -> list[str]:
    """Of the public hosts, and of those in the config."""
    names = [name for _, kind in all_kinds() for name in kind.public_variables]
    return list(dict.fromkeys([*names, *(name for forge in config.forge for name in token_variables(forge))]))


def find_token(
    forge: ForgeSettings, timeout: float = 10, configured: Sequence[ForgeSettings] = ()
) -> tuple[str, str] | None:
    """The token and where it came from. None for a forge that is to be asked without one."""
    kind = kind_named(forge.kind)
    token = ""
    variables = [name for name in token_variables(forge) if not _is_another_hosts(name, forge, configured)]
    if source := next((name for name in variables if os.environ.get(name, "").strip()), None):
        token = os.environ[source].strip()
    elif program := kind.token_program:
        token = program.ask(forge.hostname, timeout) or ""
        source = f"`{program.name}`"
    if not (token and source):
        if kind.needs_token or forge.token_env:
            raise StepError(f"no token. {how_to_get_a_token(forge)}")
        return None
    if not re.fullmatch(r"[!-~]+", token):
        raise StepError(f"{source} gave a token with spaces or odd characters. Copy it again.")
    return token, source


def _is_another_hosts(variable: str, forge: ForgeSettings, configured: Sequence[ForgeSettings]) -> bool:
    """For a kind whose usual variable people also use for a server of their own."""
    host_variables = kind_named(forge.kind).host_variables
    if forge.token_env or not host_variables:
        return False
    hosts: set[str | None] = {other.hostname for other in configured if other.token_env == variable}
    for name in host_variables:
        if address := os.getenv(name):
            hosts.add(urlsplit(address if "//" in address else f"//{address}").hostname)
    return any(host != forge.hostname for host in hosts)


def how_to_get_a_token(forge: ForgeSettings) -> str:
    variables = token_variables(forge)
    program = kind_named(forge.kind).token_program
    setting = f"Set {' or '.join(variables)}" if variables else "Name a token in token_env"
    return setting + (f", or run `{program.name} auth login --hostname {forge.hostname}`." if program else ".")


def without_tokens(config: Config, environment: dict[str, str], asked: Iterable[ForgeName] = ()) -> dict[str, str]:
    """Also drops any other variable that repeats a token. That of a forge which is not in use is the hook's own."""
    in_use = {*asked, *(forge.kind for forge in config.forge)}
    names = {forge.token_env for forge in config.forge}
    for name, kind in all_kinds():
        if kind.needs_token or name in in_use:
            names.update(kind.public_variables, kind.private_variables, kind.other_variables)
    tokens = [value.strip() for name, value in environment.items() if name in names and len(value.strip()) >= 8]
    return {n: v for n, v in environment.items() if n not in names and not any(token in v for token in tokens)}


def printed_by(command: list[str], timeout: float, env: Mapping[str, str] | None = None) -> str | None:
    """None if it is missing, fails or hangs."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, cwd="/", env=env)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout.decode(errors="replace").strip()
