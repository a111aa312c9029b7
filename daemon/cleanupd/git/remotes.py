"""From the many spellings of a remote to a host, owner and name."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import unquote, urlsplit

from cleanupd.model.facts import PullRef
from cleanupd.model.questions import RepoName
from cleanupd.model.repo import Remote

_SCP_LIKE = re.compile(r"(?:[^/]*@)?(\[[^]/]+\]|[^/:@]+):(?!:)(.+)")
_NAME = re.compile(r"[\w.~-]+", re.ASCII)
_TICKET = re.compile(r"(.+?)/(pulls?|issues)/([0-9]{1,9})(?:[/.].*)?")
_SAME_HOST = {"ssh.github.com": "github.com", "www.github.com": "github.com"}


def read_remotes(
    config: Mapping[str, tuple[str, ...]], is_known: Callable[[str], bool], ssh_host: Callable[[str], str]
) -> Iterator[Remote]:
    rewrites = {
        prefix: key[len("url.") : -len(".insteadof")]
        for key, prefixes in config.items()
        if key.startswith("url.") and key.endswith(".insteadof")
        for prefix in prefixes
    }
    for suffix in (".url", ".pushurl"):
        for key, urls in config.items():
            for url in urls if key.startswith("remote.") and key.endswith(suffix) else ():
                if prefix := max((p for p in rewrites if url.startswith(p)), key=len, default=None):
                    url = rewrites[prefix] + url.removeprefix(prefix)
                host, path, over_ssh = _split(url)
                if over_ssh and not is_known(host):
                    host = ssh_host(host)
                if repo := repo_name(host, path):
                    yield Remote(key[len("remote.") : -len(suffix)], repo, is_known(repo.host))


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


def _parse_ticket_url(url: str) -> tuple[RepoName | None, str, int]:
    host, path, _ = _split(url.strip())
    if not host or not url.strip().lower().startswith(("http://", "https://")):
        return None, "", 0
    if ticket := _TICKET.fullmatch(path):
        return repo_name(host, ticket[1]), ticket[2], int(ticket[3])
    return repo_name(host, path), "", 0


def _split(url: str) -> tuple[str, str, bool]:
    """Host, path, and whether it is reached over SSH. The host and path of a local remote are empty."""
    if "://" not in url:
        scp = _SCP_LIKE.fullmatch(url)
        return (scp[1].strip("[]"), scp[2], True) if scp else ("", "", False)
    try:
        parts = urlsplit(url)
    except ValueError:
        return "", "", False
    if not parts.hostname or parts.scheme == "file":
        return "", "", False
    # An SSH alias keeps its case.
    typed = re.search(re.escape(parts.hostname), parts.netloc.rpartition("@")[2], re.IGNORECASE)
    return typed[0] if typed else parts.hostname, unquote(parts.path), "ssh" in parts.scheme
