"""Works out which forge and repo a git remote or a web address refers to."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import unquote, urlsplit

from msgspec import Struct, structs

from cleanupd.config.settings import Config, ForgeSettings
from cleanupd.errors import UsageError
from cleanupd.forges.kinds import FORGE_KINDS, ForgeKind
from cleanupd.model.facts import PullRef
from cleanupd.model.questions import RepoName
from cleanupd.model.repo import Remote

_SCP_LIKE = re.compile(r"((?:[^/:[]*@)?(?:\[[^]/]+\]|[^/:@]+)):(?!:)(.+)")
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/]*)([^?#]*).*")
_HOST = re.compile(r"\[?([^:\[\]]+)\]?(?::[0-9]*\]?)?|\[([0-9A-Fa-f:.]+)\](?::[0-9]*)?")
_PLAIN_NAME = re.compile(r"[\w.~-]+", re.ASCII)


class Hosts(Struct, frozen=True):
    """Knows which hosts are forges: those with a [[forge]] in the config, and the public ones."""

    config: Config
    knows_all: bool = False  # treat every host as a GitHub, for when the caller brings a forge or none is asked

    def forge(self, host: str) -> ForgeSettings | None:
        """Returns a host's settings, or None if the host is no known forge."""
        if configured := next((forge for forge in self.config.forge if forge.hostname == host), None):
            return configured
        public = (name for name, kind in FORGE_KINDS.items() if host and kind.is_public(host))
        return next((ForgeSettings(host, name) for name in public), None)

    def knows(self, host: str) -> bool:
        return bool(host) and (self.knows_all or self.forge(host) is not None)

    def remotes(self, git_config: Mapping[str, tuple[str, ...]], ssh_host: Callable[[str], str]) -> list[Remote]:
        """Returns a Remote for each URL in a repo's git config that names a repo. `ssh_host` resolves SSH aliases."""
        found = []
        for name, url in _remote_urls(git_config):
            host, path, over_ssh = _split_url(url)
            if over_ssh and not self.knows(host):
                host = ssh_host(host)
            if repo := self.repo(host, path if over_ssh else self._strip_base_path(host, path)):
                found.append(Remote(name, repo, self.knows(repo.host), self._kind(repo.host).pull_refs))
        fetched = {remote.name: remote for remote in reversed(found)}  # the URLs to fetch from come first
        primary = [fetched[name] for name in ("origin", "upstream") if name in fetched]
        primary_hosts = {remote.repo.host for remote in primary if remote.on_known_forge}
        ignored = self._ignored_mirrors({remote.repo.host for remote in found}, primary_hosts)
        return [structs.replace(it, on_known_forge=False) if it.repo.host in ignored else it for it in found]

    def repo(self, host: str, path: str) -> RepoName | None:
        """Returns the repo at a host and path, or None if the path is no valid name.

        Without subgroups, the owner and name are the last two parts, since a forge may be served below a path.
        """
        host = self._canonical_host(host)
        parts = path.lower().strip("/").removesuffix(".git").split("/")
        *owner, name = parts if self._kind(host).has_subgroups else parts[-2:]
        if owner and all(_PLAIN_NAME.fullmatch(part) and part.strip(".") and part != "-" for part in (*owner, name)):
            return RepoName(host, "/".join(owner), name)
        return None

    def pull_from_url(self, url: str) -> PullRef | None:
        repo, number = self._parse_web_url(url)
        return PullRef(repo, number) if repo and number else None

    def require_pull(self, url: str) -> PullRef:
        """Returns the PR at a URL that the user gave, or raises. The URL may hold credentials, so it is not quoted."""
        pull = self.pull_from_url(url)
        if pull is None:
            raise UsageError("that is not the URL of a PR. Write one like https://github.com/OWNER/REPO/pull/12.")
        if not self.knows(pull.repo.host):
            raise UsageError(f"{pull.repo.host} is not a known forge. Add a [[forge]] for it to the config.")
        return pull

    def repo_from_url(self, url: str) -> RepoName | None:
        """Returns the repo that the web address of a repo, an issue or a PR belongs to."""
        return self._parse_web_url(url)[0]

    def _parse_web_url(self, url: str) -> tuple[RepoName | None, int]:
        """Returns the repo of a web address, and the PR's number, which is 0 for any other page."""
        host, path, _ = _split_url(url.strip())
        if not host or not url.strip().lower().startswith(("http://", "https://")):
            return None, 0
        path = self._strip_base_path(host, path)
        # Every kind's pattern is tried, so that an unknown host gets an error about the host and not the address.
        for kind in [self._kind(self._canonical_host(host)), *FORGE_KINDS.values()]:
            pages = rf"(.+?)/(?:({kind.pull_pages})|{kind.issue_pages})/([0-9]{{1,9}})(?:[/.].*)?"
            page = re.fullmatch(pages, path)
            if page and (repo := self.repo(host, page[1])):
                return repo, int(page[3]) if page[2] else 0
        return self.repo(host, path), 0

    def _ignored_mirrors(self, hosts: set[str], primary_hosts: set[str]) -> set[str]:
        """Returns the public hosts that are not asked, because the repo's origin or upstream is on another forge."""
        others = hosts - primary_hosts - {forge.hostname for forge in self.config.forge}
        return {host for host in others if primary_hosts and not self._kind(host).asks_mirrors}

    def _canonical_host(self, host: str) -> str:
        host = host.lower()
        if not host or self.forge(host):
            return host
        return next((kind.host_aliases[host] for kind in FORGE_KINDS.values() if host in kind.host_aliases), host)

    def _kind(self, host: str) -> ForgeKind:
        """Returns a host's kind of forge. An unknown host is read like GitHub."""
        forge = None if self.knows_all else self.forge(host)
        return FORGE_KINDS[forge.kind if forge else "github"]

    def _strip_base_path(self, host: str, path: str) -> str:
        """Strips the prefix that a forge is served below. Only `api_url` tells such a prefix from a group's name."""
        forge = self.forge(host.lower())
        if forge and forge.api_url and self._kind(forge.hostname).has_subgroups:
            return path.removeprefix(urlsplit(forge.api_url).path.rpartition("/api/")[0] + "/")
        return path


def resolve_ssh_alias(alias: str) -> str:
    """Returns the host that ssh would connect to for an alias. This opens no connection."""
    if not _PLAIN_NAME.fullmatch(alias):
        return alias  # a `Match exec` line would hand the alias to a shell
    config = os.path.expanduser("~/.ssh/config")
    command = ["ssh", "-G", "-oCanonicalizeHostname=no"]
    if os.path.isfile(config):  # without -F, ssh takes the home directory from the password file and not from $HOME
        command += ["-F", config]
    command += ["--", alias]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5, cwd="/")
    except (OSError, subprocess.TimeoutExpired):
        return alias
    found = re.search(r"^hostname (\S+)$", os.fsdecode(done.stdout), re.MULTILINE)
    return found[1] if found else alias


def _remote_urls(config: Mapping[str, tuple[str, ...]]) -> Iterator[tuple[str, str]]:
    """Yields each remote's name with each URL that git would use for it. Fetch URLs come before push URLs."""
    fetched = _config_values(config, "remote", "url")
    pushed = _config_values(config, "remote", "pushurl")
    rewrites = _config_values(config, "url", "insteadof")
    push_rewrites = _config_values(config, "url", "pushinsteadof")
    for name, url in (*fetched, *pushed):
        yield name, _rewrite_url(url, rewrites) or url
    for name, url in fetched:
        if name not in dict(pushed) and (push_url := _rewrite_url(url, push_rewrites)):
            yield name, push_url


def _config_values(config: Mapping[str, tuple[str, ...]], section: str, setting: str) -> list[tuple[str, str]]:
    """Returns NAME and the value for every `section.NAME.setting` in a git config."""
    keys = (key for key in config if key.startswith(f"{section}.") and key.endswith(f".{setting}"))
    return [(key[len(section) + 1 : -len(setting) - 1], value) for key in keys for value in config[key]]


def _rewrite_url(url: str, rewrites: list[tuple[str, str]]) -> str | None:
    """Applies git's `insteadOf` rules, if any matches. The longest prefix wins, and among equals the first."""
    matching = [(base, prefix) for base, prefix in rewrites if url.startswith(prefix)]
    if not matching:
        return None
    base, prefix = max(matching, key=lambda rewrite: len(rewrite[1]))
    return base + url.removeprefix(prefix)


def _split_url(url: str) -> tuple[str, str, bool]:
    """Returns a URL's host and path, and whether it uses SSH. For a local remote, the host and path are empty."""
    # urlsplit would refuse some passwords that git takes, and lower the case of an SSH alias.
    if full := _URL.fullmatch(url):
        scheme, authority, path = full[1].lower(), full[2], unquote(full[3])
    elif scp := _SCP_LIKE.fullmatch(url):
        scheme, authority, path = "ssh", scp[1], scp[2]
    else:
        return "", "", False
    host = _HOST.fullmatch(authority.rpartition("@")[2])
    if host is None or scheme == "file":
        return "", "", False
    return host[1] or host[2], path, "ssh" in scheme
