"""From the many spellings of a remote to a host, owner and name."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import unquote

from cleanupd.model.facts import PullRef
from cleanupd.model.questions import RepoName
from cleanupd.model.repo import Remote

_SCP_LIKE = re.compile(r"((?:[^/:[]*@)?(?:\[[^]/]+\]|[^/:@]+)):(?!:)(.+)")
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/]*)([^?#]*).*")
_HOST = re.compile(r"\[?([^:\[\]]+)\]?(?::[0-9]*\]?)?|\[([0-9A-Fa-f:.]+)\](?::[0-9]*)?")
_NAME = re.compile(r"[\w.~-]+", re.ASCII)
_TICKET = re.compile(r"(.+?)/(pulls?|issues)/([0-9]{1,9})(?:[/.].*)?")
_SAME_HOST = {"ssh.github.com": "github.com", "www.github.com": "github.com"}


def read_remotes(
    config: Mapping[str, tuple[str, ...]], is_known: Callable[[str], bool], ssh_host: Callable[[str], str]
) -> Iterator[Remote]:
    for name, url in _urls(config):
        host, path, over_ssh = _split(url)
        if over_ssh and not is_known(host):
            host = ssh_host(host)
        if repo := repo_name(host, path):
            yield Remote(name, repo, is_known(repo.host))


def repo_name(host: str, path: str) -> RepoName | None:
    """A forge may be served below a path, so owner and name are the last two parts."""
    parts = path.lower().strip("/").removesuffix(".git").split("/")[-2:]
    if len(parts) == 2 and all(_NAME.fullmatch(part) and part.strip(".") for part in parts):
        return RepoName(_SAME_HOST.get(host.lower(), host.lower()), *parts)
    return None


def parse_pull_url(url: str) -> PullRef | None:
    repo, kind, number = _parse_ticket_url(url)
    return PullRef(repo, number) if repo and kind in ("pull", "pulls") and number else None


def repo_of_url(url: str) -> RepoName | None:
    """Of a repo's, an issue's or a PR's web address."""
    return _parse_ticket_url(url)[0]


def resolve_ssh_alias(alias: str) -> str:
    """The host that ssh would connect to. This opens no connection."""
    if not _NAME.fullmatch(alias):
        return alias  # a `Match exec` line would hand it to a shell
    config = os.path.expanduser("~/.ssh/config")
    # Left alone, ssh takes the home directory from the password file and not from $HOME.
    command = ["ssh", "-G", *(["-F", config] if os.path.isfile(config) else []), "-oCanonicalizeHostname=no"]
    try:
        done = subprocess.run(
            [*command, "--", alias], stdin=subprocess.DEVNULL, capture_output=True, timeout=5, cwd="/"
        )
    except (OSError, subprocess.TimeoutExpired):
        return alias
    found = re.search(r"^hostname (\S+)$", os.fsdecode(done.stdout), re.MULTILINE)
    return found[1] if found else alias


def _urls(config: Mapping[str, tuple[str, ...]]) -> Iterator[tuple[str, str]]:
    """Each remote's name with each URL that git would use for it. Those to fetch from come first."""
    fetched, pushed = _section(config, "remote", "url"), _section(config, "remote", "pushurl")
    rewrites, push_rewrites = _section(config, "url", "insteadof"), _section(config, "url", "pushinsteadof")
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


def _parse_ticket_url(url: str) -> tuple[RepoName | None, str, int]:
    host, path, _ = _split(url.strip())
    if not host or not url.strip().lower().startswith(("http://", "https://")):
        return None, "", 0
    if ticket := _TICKET.fullmatch(path):
        return repo_name(host, ticket[1]), ticket[2], int(ticket[3])
    return repo_name(host, path), "", 0


def _split(url: str) -> tuple[str, str, bool]:
    """Host, path, and whether it is reached over SSH. The host and path of a local remote are empty."""
    # Not urlsplit: it refuses some passwords that git takes, and lowers the case of an SSH alias.
    if full := _URL.fullmatch(url):
        scheme, authority, path = full[1].lower(), full[2], unquote(full[3])
    elif scp := _SCP_LIKE.fullmatch(url):
        scheme, authority, path = "ssh", scp[1], scp[2]
    else:
        return "", "", False
    host = _HOST.fullmatch(authority.rpartition("@")[2])
    return (host[1] or host[2], path, "ssh" in scheme) if host and scheme != "file" else ("", "", False)
