"""Which hosts are forges, and what their repos are called."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from cleanupd.config.schema import Config, ForgeSettings
from cleanupd.forges.kinds import FORGE_KINDS, ForgeKind
from cleanupd.model.facts import PullRef
from cleanupd.model.questions import RepoName
from cleanupd.model.repo import Remote

_SCP_LIKE = re.compile(r"((?:[^/:[]*@)?(?:\[[^]/]+\]|[^/:@]+)):(?!:)(.+)")
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/]*)([^?#]*).*")
_HOST = re.compile(r"\[?([^:\[\]]+)\]?(?::[0-9]*\]?)?|\[([0-9A-Fa-f:.]+)\](?::[0-9]*)?")
PLAIN_NAME = re.compile(r"[\w.~-]+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Hosts:
    config: Config
    knows_all: bool = False  # each host counts as known, with GitHub's ways: for the caller's own forge, or for none

    def forge(self, host: str) -> ForgeSettings | None:
        if configured := next((forge for forge in self.config.forge if forge.hostname == host), None):
            return configured
        public = (name for name, kind in FORGE_KINDS.items() if host and kind.is_public(host))
        return next((ForgeSettings(host, name) for name in public), None)

    def knows(self, host: str) -> bool:
        return bool(host) and (self.knows_all or self.forge(host) is not None)

    def remotes(self, git_config: Mapping[str, tuple[str, ...]], ssh_host: Callable[[str], str]) -> list[Remote]:
        found = []
        for name, url in remote_urls(git_config):
            host, path, over_ssh = split_url(url)
            if over_ssh and not self.knows(host):
                host = ssh_host(host)
            if repo := self.repo(host, path if over_ssh else self._below_root(host, path)):
                found.append(Remote(name, repo, self.knows(repo.host), self._kind(repo.host).pull_refs))
        fetched = {remote.name: remote for remote in reversed(found)}  # the URLs to fetch from come first
        homes = {it.repo.host for name, it in fetched.items() if name in ("origin", "upstream") and it.on_known_forge}
        return [replace(it, on_known_forge=False) if self._is_left_out(it.repo.host, homes) else it for it in found]

    def repo(self, host: str, path: str) -> RepoName | None:
        """Without subgroups, owner and name are the last two parts, as a forge may be served below a path."""
        host = self._proper(host)
        parts = path.lower().strip("/").removesuffix(".git").split("/")
        *owner, name = parts if self._kind(host).has_subgroups else parts[-2:]
        if owner and all(PLAIN_NAME.fullmatch(part) and part.strip(".") and part != "-" for part in (*owner, name)):
            return RepoName(host, "/".join(owner), name)
        return None

    def pull_of_url(self, url: str) -> PullRef | None:
        repo, number = self._read_page(url)
        return PullRef(repo, number) if repo and number else None

    def repo_of_url(self, url: str) -> RepoName | None:
        """Of a repo's, an issue's or a PR's web address."""
        return self._read_page(url)[0]

    def _read_page(self, url: str) -> tuple[RepoName | None, int]:
        host, path, _ = split_url(url.strip())
        if not host or not url.strip().lower().startswith(("http://", "https://")):
            return None, 0
        path = self._below_root(host, path)
        # Of a host that is not known, any kind's address is understood, so that the error can be about the host.
        for kind in [self._kind(self._proper(host)), *FORGE_KINDS.values()]:
            pages = rf"(.+?)/(?:({kind.pull_pages})|{kind.issue_pages})/([0-9]{{1,9}})(?:[/.].*)?"
            page = re.fullmatch(pages, path)
            if page and (repo := self.repo(host, page[1])):
                return repo, int(page[3]) if page[2] else 0
        return self.repo(host, path), 0

    def _is_left_out(self, host: str, homes: set[str]) -> bool:
        is_configured = any(forge.hostname == host for forge in self.config.forge)
        return bool(homes) and host not in homes and not is_configured and not self._kind(host).asks_mirrors

    def _proper(self, host: str) -> str:
        host = host.lower()
        if not host or self.forge(host):
            return host
        return next((kind.host_aliases[host] for kind in FORGE_KINDS.values() if host in kind.host_aliases), host)

    def _kind(self, host: str) -> ForgeKind:
        """GitHub's ways are the usual ones."""
        forge = None if self.knows_all else self.forge(host)
        return FORGE_KINDS[forge.kind if forge else "github"]

    def _below_root(self, host: str, path: str) -> str:
        """With subgroups, only `api_url` tells a path that the forge is served below from a group."""
        forge = self.forge(host.lower())
        if forge and forge.api_url and self._kind(forge.hostname).has_subgroups:
            return path.removeprefix(urlsplit(forge.api_url).path.rpartition("/api/")[0] + "/")
        return path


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
