"""Finds the token for a forge, and removes tokens from the environment that hooks get."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import urlsplit

from cleanupd.config.settings import Config, ForgeName, ForgeSettings
from cleanupd.errors import StepError
from cleanupd.forges.kinds import FORGE_KINDS, TokenProgram


def token_variables(forge: ForgeSettings) -> tuple[str, ...]:
    """Returns the environment variables that may hold a forge's token, in order of preference."""
    kind = FORGE_KINDS[forge.kind]
    if forge.token_env:
        return (forge.token_env,)
    return kind.public_token_variables if kind.is_public(forge.hostname) else kind.private_token_variables


def all_token_variables(config: Config) -> list[str]:
    """Returns the token variables of the public hosts and of every forge in the config."""
    names = [name for kind in FORGE_KINDS.values() for name in kind.public_token_variables]
    return list(dict.fromkeys([*names, *(name for forge in config.forge for name in token_variables(forge))]))


def find_token(
    forge: ForgeSettings, timeout: float = 10, configured: Sequence[ForgeSettings] = ()
) -> tuple[str, str] | None:
    """Returns a forge's token and where it came from, or None if the forge is to be asked without a token.

    Raises StepError if the token is malformed, or if the forge needs a token and has none.
    """
    kind = FORGE_KINDS[forge.kind]
    token = ""
    variables = [name for name in token_variables(forge) if not _belongs_to_another_host(name, forge, configured)]
    if source := next((name for name in variables if os.environ.get(name, "").strip()), None):
        token = os.environ[source].strip()
    elif program := kind.token_program:
        token = _ask_program(program, forge.hostname, timeout)
        source = f"`{program.name}`"
    if not (token and source):
        if kind.needs_token or forge.token_env:
            raise StepError(f"no token. {how_to_get_a_token(forge)}")
        return None
    if not re.fullmatch(r"[!-~]+", token):
        raise StepError(f"{source} gave a token with spaces or characters that no token has. Copy it again.")
    return token, source


def _ask_program(program: TokenProgram, host: str, timeout: float) -> str:
    """Returns the token that `gh` or the like has for this very host, or an empty string."""
    env = {name: value for name, value in os.environ.items() if name not in program.unset_variables}
    env.update(program.set_variables)
    command = [program.name, *program.arguments]
    token = _output_of([*command, host], timeout, env) or ""
    if token and program.has_fallback_token:
        # A token that is also printed for a made-up host is the fallback, and may belong to any server.
        fallback = _output_of([*command, "no-such-host.invalid"], timeout, env)
        if fallback is None or fallback == token:
            return ""
    return token


def _output_of(command: list[str], timeout: float, env: Mapping[str, str]) -> str | None:
    """Returns what a command prints, or None if the command is missing, fails or hangs."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, cwd="/", env=env)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout.decode(errors="replace").strip()


def _belongs_to_another_host(variable: str, forge: ForgeSettings, configured: Sequence[ForgeSettings]) -> bool:
    """Tells whether a variable holds the token of another host.

    People also use GitLab's usual variable for a server of their own, and that token must not go to the public host.
    """
    host_variables = FORGE_KINDS[forge.kind].host_variables
    if forge.token_env or not host_variables:
        return False
    hosts: set[str | None] = {other.hostname for other in configured if other.token_env == variable}
    for name in host_variables:
        if address := os.getenv(name):
            try:
                hosts.add(urlsplit(address if "//" in address else f"//{address}").hostname)
            except ValueError:  # whichever host was meant, it is not known to be this one
                return True
    return any(host != forge.hostname for host in hosts)


def how_to_get_a_token(forge: ForgeSettings) -> str:
    variables = token_variables(forge)
    program = FORGE_KINDS[forge.kind].token_program
    setting = f"Set {' or '.join(variables)}" if variables else "Name a token in token_env"
    return setting + (f", or run `{program.name} auth login --hostname {forge.hostname}`." if program else ".")


def without_tokens(config: Config, environment: dict[str, str], asked: Iterable[ForgeName] = ()) -> dict[str, str]:
    """Returns the environment without token variables, and without any other variable that contains a token.

    The token of a kind of forge that is not in use stays, for the hook's own use, unless that kind always needs one.
    """
    in_use = {*asked, *(forge.kind for forge in config.forge)}
    names = {forge.token_env for forge in config.forge}
    for name, kind in FORGE_KINDS.items():
        if kind.needs_token or name in in_use:
            names.update(kind.public_token_variables, kind.private_token_variables, kind.unused_token_variables)
    tokens = [value.strip() for name, value in environment.items() if name in names and len(value.strip()) >= 8]
    names.update(name for name, value in environment.items() if any(token in value for token in tokens))
    return {name: value for name, value in environment.items() if name not in names}
