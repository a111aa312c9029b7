"""Removes merged git worktrees and archives finished lineage, reversibly.

This file names the public Python API, which is in `api.py`. To learn how a sweep works, read `sweeper.py` first.
"""

TYPE_CHECKING = False  # importing `typing` would double the time of `cleanupd hook`

__version__ = "0.3.0"
__all__ = [
    "CleanupdError",
    "Item",
    "LedgerError",
    "LockTimeout",
    "Report",
    "UsageError",
    "__version__",
    "discard",
    "park",
    "sweep",
    "trim",
]

if TYPE_CHECKING:
    from cleanupd.api import discard, park, sweep, trim
    from cleanupd.errors import CleanupdError, LedgerError, LockTimeout, UsageError
    from cleanupd.model.report import Item, Report
else:

    def __getattr__(name: str) -> object:
        """Imports a public name when it is first used."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from cleanupd import api, errors
        from cleanupd.model import report

        return next(getattr(module, name) for module in (api, errors, report) if hasattr(module, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
