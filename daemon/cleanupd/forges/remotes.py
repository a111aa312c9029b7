"""From the many spellings of a remote to a host and a path."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

_SCP_LIKE = re.compile(r"((?:[^/:[]*@)?(?:\[[^]/]+\]|[^/:@]+)):(?!:)(.+)")
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/]*)([^?#]*).*")
_HOST = re.compile(r"\[?([^:\[\]]+)\]?(?::[0-9]*\]?)?|\[([0-9A-Fa-f:.]+)\](?::[0-9]*)?")
PLAIN_NAME = re.compile(r"[\w.~-]+", re.ASCII)


class Address(NamedTuple):
    host: str
    path: str
    over_ssh: bool


def resolve_ssh_alias(alias: str) -> str:
    """The host that ssh would connect to. This opens no connection."""
    if not PLAIN_NAME.fullmatch(alias):
        return alias  # a `Match exec` line would hand it to a shell
    config = os.path.expanduser("~/.ssh/config")
    command = ["ssh", "-G", "-oCanonicalizeHostname=no"]
    if os.path.isfile(config):  # left alone, ssh takes the home directory from the password file and not from $HOME
        command += ["-F", config]
    try:
        done = subprocess.run(
            [*command, "--", alias], stdin=subprocess.DEVNULL, capture_output=True, timeout=5, cwd="/"
        )
    except (OSError, subprocess.TimeoutExpired):
        return alias
    found = re.search(r"^hostname (\S+)$", os.fsdecode(done.stdout), re.MULTILINE)
    return found[1] if found else alias


def remote_urls(config: Mapping[str, tuple[str, ...]]) -> Iterator[tuple[str, str]]:
    """Each remote's name with each URL that git would use for it. Those to fetch from come first."""
    fetched = _section(config, "remote", "url")
    pushed = _section(config, "remote", "pushurl")
    rewrites = _section(config, "url", "insteadof")
    push_rewrites = _section(config, "url", "pushinsteadof")
    for name, url in (*fetched, *pushed):
        yield name, _rewritten(url, rewrites) or url
    for name, url in fetched:
        if name not in dict(pushed) and (push_url := _rewritten(url, push_rewrites)):
            yield name, push_url


def _section(config: Mapping[str, tuple[str, ...]], section: str, setting: str) -> list[tuple[str, str]]:
    """NAME and each value of every `section.NAME.setting`."""
    keys = (key for key in config if key.startswith(f"{section}.") and key.endswith(f".{setting}"))
    return [(key[len(section) + 1 : -len(setting) - 1], value) for key in keys for value in config[key]]


def _rewritten(url: str, rewrites: list[tuple[str, str]]) -> str | None:
    """The longest prefix wins, and among equals the first."""
    fitting = [(base, prefix) for base, prefix in rewrites if url.startswith(prefix)]
    if not fitting:
        return None
    base, prefix = max(fitting, key=lambda rewrite: len(rewrite[1]))
    return base + url.removeprefix(prefix)


def split_url(url: str) -> Address:
    """The host and path of a local remote are empty."""
    # Not urlsplit: it refuses some passwords that git takes, and lowers the case of an SSH alias.
    if full := _URL.fullmatch(url):
        scheme = full[1].lower()
        authority = full[2]
        path = unquote(full[3])
    elif scp := _SCP_LIKE.fullmatch(url):
        scheme = "ssh"
        authority = scp[1]
        path = scp[2]
    else:
        return Address("", "", False)
    host = _HOST.fullmatch(authority.rpartition("@")[2])
    if host is None or scheme == "file":
        return Address("", "", False)
    return Address(host[1] or host[2], path, "ssh" in scheme)
