"""Defines the functions of the public Python API."""

import os
from collections.abc import Iterable
from typing import Literal

from cleanupd.errors import UsageError
from cleanupd.model.report import Report

_Path = str | os.PathLike[str]


def sweep(
    targets: _Path | Iterable[_Path] = (),
    *,
    repos: _Path | Iterable[_Path] = (),
    config: _Path | None = None,
    dry_run: bool = False,
    stop_processes: bool = False,
) -> Report:
    """Runs one sweep, like `cleanupd sweep --once`, and prints nothing.

    A step that fails is in the report's `errors`. CleanupdError is raised only if the whole sweep cannot run.
    """
    from cleanupd.config.loading import load_config
    from cleanupd.model.sweep import Request
    from cleanupd.session import Setup
    from cleanupd.sweeper import run_sweep

    return run_sweep(
        Setup(load_config(config)), Request(_as_strings(targets), _as_strings(repos), dry_run, stop_processes)
    )


def park(
    targets: _Path | Iterable[_Path] = (),
    *,
    reasons: str | Iterable[str] = (),
    idle: str | None = None,
    repos: _Path | Iterable[_Path] = (),
    config: _Path | None = None,
    dry_run: bool = False,
) -> Report:
    """Parks worktrees, like `cleanupd park --yes`. A named target that is refused is in the report's `errors`."""
    return _run_command("park", targets, reasons, idle, repos, config, dry_run)


def discard(
    targets: _Path | Iterable[_Path] = (),
    *,
    reasons: str | Iterable[str] = (),
    idle: str | None = None,
    repos: _Path | Iterable[_Path] = (),
    config: _Path | None = None,
    dry_run: bool = False,
) -> Report:
    """Discards work, like `cleanupd discard --yes`. A named target that is refused is in the report's `errors`."""
    return _run_command("discard", targets, reasons, idle, repos, config, dry_run)


def trim(
    targets: _Path | Iterable[_Path] = (),
    *,
    reasons: str | Iterable[str] = (),
    idle: str | None = None,
    repos: _Path | Iterable[_Path] = (),
    config: _Path | None = None,
    dry_run: bool = False,
    checkouts: bool = False,
    external: bool = False,
) -> Report:
    """Deletes caches for good, like `cleanupd trim --yes`. A refused named target is in the report's `errors`."""
    return _run_command("trim", targets, reasons, idle, repos, config, dry_run, checkouts, external)


def _run_command(
    command: Literal["park", "discard", "trim"],
    targets: _Path | Iterable[_Path],
    reasons: str | Iterable[str],
    idle: str | None,
    repos: _Path | Iterable[_Path],
    config: _Path | None,
    dry_run: bool,
    checkouts: bool = False,
    external: bool = False,
) -> Report:
    from cleanupd.config.loading import load_config
    from cleanupd.operations.park import Selection, run_command
    from cleanupd.session import Setup
    from cleanupd.text import parse_duration

    try:
        seconds = None if idle is None else parse_duration(str(idle))
    except ValueError as error:
        raise UsageError(f"idle: {error}.") from None
    selection = Selection(
        _as_strings(targets), _as_strings(reasons), seconds, _as_strings(repos), checkouts=checkouts, external=external
    )
    return run_command(Setup(load_config(config)), command, selection, dry_run)


def _as_strings(values: _Path | Iterable[_Path]) -> tuple[str, ...]:
    return (os.fspath(values),) if isinstance(values, str | os.PathLike) else tuple(os.fspath(it) for it in values)
