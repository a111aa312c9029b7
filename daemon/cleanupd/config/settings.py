"""Defines the config's keys, and reads and checks the config file. Start at `Config` and `load_config`."""

import glob
import ipaddress
import json
import math
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct, inspect, structs

from cleanupd.errors import UsageError
from cleanupd.paths import config_path, explicit_config_path, real_path
from cleanupd.text import parse_duration, parse_size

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

_MAX_FILE_BYTES = 1_000_000

# How msgspec's errors name a type, and what to tell the user instead.
_TYPE_NAMES = {
    "`array`": "a list",
    "`object`": "a table",
    "`str`": "text in quotes",
    "`str | null`": "text in quotes",
    "`bool`": "true or false",
    "`int`": "a number",
    "`float`": "a number",
}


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


def load_config(option: str | os.PathLike[str] | None = None) -> Config:
    """Returns the config from the named file or the default path. Only the default file may be missing."""
    path = config_path(option)
    if not explicit_config_path(option) and not os.path.lexists(path):
        return Config()
    try:
        return _parse(_read(path), path.parent)
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(f"{path}: no such config file. Check the path, or write one with `cleanupd init`.") from None
    except OSError as error:
        raise UsageError(f"{path}: cannot read the config: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}.") from None


def _read(path: Path) -> str:
    with path.open("rb") as file:
        raw = file.read(_MAX_FILE_BYTES + 1)
    if len(raw) > _MAX_FILE_BYTES:
        raise ValueError("the file is over 1 MB, too large for a config. Check the path")
    try:
        # UTF-8, -16 or -32. A code page is never guessed: a misread `protect` glob would protect nothing.
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8. Save the file as UTF-8") from None
    if "\0" in text:
        raise ValueError("the file holds NUL bytes, so it is binary. Check the path")
    return re.sub(r"\r+\n?", "\n", text)


def _parse(text: str, folder: Path) -> Config:
    import tomllib  # slow to import, and there may be no config file

    try:
        raw = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"not valid TOML: {error}. {_syntax_hint(text, str(error))}") from None
    _reject_unknown_keys(raw, inspect.type_info(Config), "")
    if "cron" in raw and "interval" in raw:
        raise ValueError("interval and cron are both set. Keep one of them")
    # The file is first checked as written, so that a bad default is not blamed on a repo that inherits it.
    _convert(raw)
    config = _convert(raw | {"repo": [_inherit(raw, entry) for entry in raw.get("repo", ())]})
    _check_cron(config.cron)
    config = _make_paths_absolute(config, folder)
    _reject_duplicates("forge", "host", [forge.hostname for forge in config.forge])
    _reject_duplicates("repo", "path", [repo.path for repo in config.repo])
    return config


def _syntax_hint(text: str, error: str) -> str:
    """Returns advice for a TOML error, which is often a pasted character. The line may hold a token: never quote it."""
    place = re.search(r"line (\d+), column (\d+)", error)
    character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    if character == "`":
        return "Remove the Markdown fence"
    return "Fix that line" if character.isascii() else f"Retype the {unicodedata.name(character, 'character').lower()}"


def _inherit(defaults: dict[str, Any], entry: dict[str, Any]) -> dict[str, Any]:
    """Returns a [[repo]] entry with the top-level settings filled in. Tables are merged key by key."""
    merged = dict(entry)
    for key in defaults.keys() & set(RepoSettings.__struct_fields__):
        default = defaults[key]
        merged[key] = default | entry.get(key, {}) if isinstance(default, dict) else entry.get(key, default)
    return merged


def _convert(raw: dict[str, Any]) -> Config:
    try:
        return msgspec.convert(raw, Config, dec_hook=_parse_quantity)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).rpartition(" - at `$.")
        raise ValueError(f"{key.rstrip('`')}: {_in_toml_terms(problem, key.rstrip('`'))}") from None


def _parse_quantity(kind: type, value: object) -> object:
    """Parses a size or a duration, as msgspec's hook for the types that it does not know."""
    if kind is Size:
        return Size(0 if value == "never" else parse_size(str(value)))
    if kind is Wait and value == "never":
        return NEVER
    seconds = parse_duration(str(value), allow_forever=kind is Retention)
    if kind is Timeout and not seconds:
        raise ValueError('a timeout must be above zero. Write one like "30s"')
    return kind(seconds)


def _in_toml_terms(problem: str, key: str) -> str:
    """Rewords an error from msgspec for somebody who is editing TOML."""
    if problem.startswith("Invalid enum value"):
        field = key.rpartition(".")[2]
        kind = next(kind for name, kind in _all_fields(inspect.type_info(Config)) if name.endswith(field))
        assert isinstance(kind, inspect.LiteralType)
        return f"{problem.removeprefix('Invalid enum value ')} is not one of {', '.join(map(repr, kind.values))}"
    if "matching regex" in problem:
        return "the text is empty or holds a NUL. Remove or fix it"
    if key in ("repo", "forge"):
        return f"expected a list of tables. Start each with [[{key}]]"
    for term, plain in _TYPE_NAMES.items():
        problem = problem.replace(term, plain)
    return problem.replace("Expected", "expected").replace("Object missing required field", "needs the key")


def _reject_unknown_keys(value: object, kind: inspect.Type, where: str) -> None:
    if isinstance(kind, inspect.VarTupleType) and isinstance(value, list):
        for index, item in enumerate(value):
            _reject_unknown_keys(item, kind.item_type, f"{where[:-1]}[{index}].")
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.name: field.type for field in kind.fields}
        for key, item in value.items():
            if key not in fields:
                raise ValueError(f"unknown key {where}{key}. {_suggest(key, list(fields))}")
            _reject_unknown_keys(item, fields[key], f"{where}{key}.")


def _suggest(key: str, valid: list[str]) -> str:
    """Returns advice for an unknown key: the table that it belongs in, or the nearest valid key."""
    import difflib

    for name, _ in _all_fields(inspect.type_info(Config)):
        table, _, last = name.rpartition(".")
        if last == key:
            return f"It belongs in the {table} table" if table else "It belongs above the first table"
    typed = key.lower()[:60]
    nearest = difflib.get_close_matches(typed, [name for name in valid if typed in name] or valid, n=1, cutoff=0)
    return f"The nearest valid key is {nearest[0]}"


def _all_fields(kind: inspect.Type, prefix: str = "") -> Iterator[tuple[str, inspect.Type]]:
    if isinstance(kind, inspect.VarTupleType):
        yield from _all_fields(kind.item_type, prefix)
    elif isinstance(kind, inspect.StructType):
        yield from ((prefix + field.name, field.type) for field in kind.fields)
        for field in kind.fields:
            yield from _all_fields(field.type, f"{prefix}{field.name}.")


def _check_cron(expression: str | None) -> None:
    if expression is not None:
        from cleanupd.config.cron import check_cron

        check_cron(expression)


def _make_paths_absolute(config: Config, folder: Path) -> Config:
    """Makes the config's paths and path globs absolute. A relative path starts from the config's folder."""

    def absolute(path: str) -> str:
        return os.path.abspath(folder / os.path.expanduser(path))

    def with_spare_expanded(idle: IdleSettings) -> IdleSettings:
        globs = (
            absolute(pattern) if "/" in pattern.rstrip("/") and not pattern.startswith("*") else pattern.rstrip("/")
            for pattern in idle.spare
        )
        return structs.replace(idle, spare=tuple(form for it in globs for form in _through_symlinks(it)))

    return structs.replace(
        config,
        idle=with_spare_expanded(config.idle),
        roots=tuple(map(absolute, config.roots)),
        repo=tuple(
            structs.replace(repo, path=absolute(repo.path), idle=with_spare_expanded(repo.idle)) for repo in config.repo
        ),
        forge=tuple(structs.replace(f, ca_file=f.ca_file and absolute(f.ca_file)) for f in config.forge),
    )


def _through_symlinks(pattern: str) -> list[str]:
    """Returns a glob, and globs for where its symlinks lead. Git knows a worktree only by its real path."""
    if not pattern.startswith("/"):
        return [pattern]
    parts = pattern.split("/")
    forms = [pattern]
    for length in range(2, len(parts) + 1):
        for path in glob.glob("/".join(parts[:length]), include_hidden=True):
            if (real := real_path(path)) != path:
                forms.append("/".join((glob.escape(real), *parts[length:])))
    return list(dict.fromkeys(forms))


def _reject_duplicates(table: str, key: str, values: list[str]) -> None:
    seen = set()
    for index, value in enumerate(values):
        if value in seen:
            raise ValueError(f"{table}[{index}].{key}: {value} has two [[{table}]] entries. Keep one of them")
        seen.add(value)
