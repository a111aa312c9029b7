"""Removes merged git worktrees and archives finished lineage, reversibly."""

import os
from collections.abc import Iterable

from cleanupd.errors import CleanupdError, LedgerError, LockTimeout, UsageError
from cleanupd.model.report import Item, Report

__version__ = "0.2.0"
__all__ = ["CleanupdError", "Item", "LedgerError", "LockTimeout", "Report", "UsageError", "__version__", "sweep"]

_Path = str | os.PathLike[str]


def sweep(
    targets: _Path | Iterable[_Path] = (),
    *,
    repos: _Path | Iterable[_Path] = (),
    config: _Path | None = None,
    dry_run: bool = False,
    stop_processes: bool = False,
) -> Report:
    """One sweep, as `cleanupd sweep --once` makes it. It prints nothing.

    A step that fails is in the report's `errors`. Only what stops the whole sweep is raised, as a CleanupdError.
    """
    from cleanupd.config.load import load_config
    from cleanupd.model.request import Request
    from cleanupd.session import Setup
    from cleanupd.sweeper import run_sweep

    return run_sweep(Setup(load_config(config)), Request(_texts(targets), _texts(repos), dry_run, stop_processes))


def _texts(paths: _Path | Iterable[_Path]) -> tuple[str, ...]:
    return (os.fspath(paths),) if isinstance(paths, str | os.PathLike) else tuple(os.fspath(path) for path in paths)
