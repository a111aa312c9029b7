"""Reads the config file into a `Config`, or says what is wrong with the file. Start at `load_config`."""

import glob
import json
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect, structs

from cleanupd.config.settings import NEVER, Config, IdleSettings, RepoSettings, Retention, Size, Timeout, Wait
from cleanupd.errors import UsageError
from cleanupd.paths import config_path, explicit_config_path, real_path
from cleanupd.text import parse_duration, parse_size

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
