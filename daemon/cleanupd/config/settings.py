"""Defines the config's keys, with their defaults and allowed values. Start at `Config`."""

import ipaddress
import math
import re
from pathlib import PurePosixPath
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

ForgeName = Literal["github", "gitea", "gitlab"]  # each has a row in `cleanupd.forges.kinds`
Text = Annotated[str, Meta(pattern=r"^[^\x00]+\Z")]
Arguments = tuple[Annotated[str, Meta(pattern=r"^[^\x00]*\Z")], ...]

DEFAULT_CACHES = (
    "node_modules",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".angular",
    ".turbo",
    ".parcel-cache",
    ".venv",
    "__pycache__",
    "*.pyc",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
    ".gradle",
    ".dart_tool",
    ".zig-cache",
    ".stack-work",
    "dist-newstyle",
)


class Duration(float):
    """Holds a number of seconds."""


class Timeout(Duration):
    """Holds a duration above zero."""


class Retention(Duration):
    """Holds a duration, or infinity for "forever"."""


class Wait(Duration):
    """Holds a duration, or infinity for "never"."""


class Size(int):
    """Holds a number of bytes."""


NEVER = Wait(math.inf)


class IdleSettings(Struct, frozen=True):
    empty: Wait = NEVER
    trim: Wait = NEVER
    trim_checkouts: Wait = NEVER
    park: Wait = NEVER
    stop: Wait = NEVER
    min_free: Size = Size(0)
    spare: tuple[Text, ...] = ()

    @property
    def removes_empty(self) -> bool:
        return self.empty != NEVER

    @property
    def removes_any(self) -> bool:
        return self.removes_empty or self.park != NEVER


class LineageSettings(Struct, frozen=True):
    dir: Text = "docs/lineage"
    tracked: Literal["move", "commit", "branch", "skip"] = "move"

    def __post_init__(self) -> None:
        path = PurePosixPath(self.dir)
        if path.is_absolute() or not path.parts or {"..", ".git", "~"} & set(path.parts):
            raise ValueError(f'dir = "{self.dir}" is not inside the repo. Write a path like "docs/lineage"')

    @property
    def stages(self) -> tuple[str, str]:
        """Returns the paths of `active` and `done`, relative to the repo."""
        return self.stage("active"), self.stage("done")

    def stage(self, name: Literal["active", "done"]) -> str:
        return str(PurePosixPath(self.dir, name))


class TrashSettings(Struct, frozen=True):
    compact_after: Duration = Duration(600)
    retention: Retention = Retention(30 * 86400)
    caches: tuple[Text, ...] = DEFAULT_CACHES
    detect_caches: bool = True
    external: bool = False


class SnapshotSettings(Struct, frozen=True):
    enabled: bool = False
    max_file: Size = Size(10_000_000)
    keep: Retention = Retention(7 * 86400)

    def __post_init__(self) -> None:
        if not self.max_file:
            raise ValueError('max_file must be above zero. Write a size like "10MB"')


class HookSettings(Struct, frozen=True):
    before_remove: Arguments = ()
    teardown: Arguments = ()
    after_sweep: Arguments = ()
    timeout: Timeout = Timeout(60)


class ForgeSettings(Struct, frozen=True):
    host: str
    kind: ForgeName
    api_url: str | None = None
    token_env: str | None = None
    timeout: Timeout = Timeout(30)
    ca_file: Text | None = None

    def __post_init__(self) -> None:
        # These messages quote no value: it may be a token that was pasted in the wrong place.
        if not re.fullmatch(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?", self.host):
            raise ValueError('host is not a host name. Write one like "git.example.com"')
        if self.token_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]{1,30}", self.token_env):
            raise ValueError('token_env must be the name of a variable, like "EXAMPLE_TOKEN", never a token')
        if self.api_url is not None:
            _check_api_url(self.api_url, carries_token=self.kind != "gitea" or self.token_env is not None)

    @property
    def hostname(self) -> str:
        """Returns `host` in lower case and without its port."""
        return urlsplit(f"//{self.host}").hostname or ""


class RepoSettings(Struct, frozen=True, kw_only=True):
    """Holds the settings that a [[repo]] may override."""

    grace: Duration = Duration(3600)
    trunks: tuple[Text, ...] = ("main", "master", "develop", "trunk", "release/*")
    protect: tuple[Text, ...] = ()
    disposable: tuple[Text, ...] = ()
    prune_branches: bool = False
    proof: Literal["forge", "git", "any"] = "forge"
    strays: bool = True
    idle: IdleSettings = IdleSettings()
    lineage: LineageSettings = LineageSettings()
    snapshots: SnapshotSettings = SnapshotSettings()
    hooks: HookSettings = HookSettings()


class RepoEntry(RepoSettings, frozen=True, kw_only=True):
    path: Text


class Config(RepoSettings, frozen=True, kw_only=True):
    interval: Duration = Duration(600)
    cron: str | None = None
    missing_grace: Duration = Duration(14 * 86400)
    lock_timeout: Duration = Duration(60)
    git_timeout: Timeout = Timeout(120)
    sweep_timeout: Timeout = Timeout(3600)
    roots: tuple[Text, ...] = ()
    trash: TrashSettings = TrashSettings()
    forge: tuple[ForgeSettings, ...] = ()
    repo: tuple[RepoEntry, ...] = ()


def _check_api_url(url: str, carries_token: bool) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.port != 0 and re.fullmatch(r"[!-~]+", url)
    except ValueError:
        valid = False
    if not valid or not parts.hostname or "@" in parts.netloc or parts.query:
        raise ValueError('api_url must be a URL with no credentials, like "https://git.example.com/api/v1"')
    if parts.scheme == "http" and carries_token and not _is_loopback(parts.hostname):
        raise ValueError("api_url would send the token over plain HTTP. Use https")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
