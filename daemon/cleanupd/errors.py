"""Defines the errors that a user can act on, and the boundary at which an error stops.

Each message is one line: the cause, then the remedy.
"""

import errno
from collections.abc import Callable
from contextlib import suppress
from typing import Self


class CleanupdError(Exception):
    """Is raised when cleanupd cannot do what was asked. It is the base of the other errors."""

    exit_code = 1


class UsageError(CleanupdError):
    """Is raised for a bad argument or config, before anything is changed."""

    exit_code = 2


class LockTimeout(CleanupdError):
    """Is raised when another cleanupd still holds the lock after `lock_timeout`, or a daemon is running already."""

    exit_code = 3


class LedgerError(CleanupdError):
    """Is raised when the ledger cannot be used. This ends a sweep, because no action may go unrecorded."""


class StepError(CleanupdError):
    """Is raised when one step fails for one item or repo. The run goes on with the other items."""


def describe(error: BaseException) -> str:
    """Returns the message to show the user for any exception."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, CleanupdError | OSError):
        return str(error) or type(error).__name__
    what = f"an unforeseen {type(error).__name__}"
    return f"{what} ({error})" if str(error) else what


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


class ErrorBoundary:
    """Catches the error of one item, so that the run goes on with the others. Code inside a boundary just raises.

    A LedgerError passes through, since no action may go unrecorded. Use it like this:

        with ErrorBoundary() as boundary:
            return act_on(item)
        return failure(item, boundary.error)
    """

    def __init__(self, on_error: Callable[[str], object] = lambda message: None) -> None:
        self.error = ""  # the message, once an error was caught
        self._on_error = on_error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception) or isinstance(error, LedgerError):
            return False
        log_traceback(error)
        self.error = describe(error)
        self._on_error(self.error)
        return True


def log_traceback(error: BaseException) -> None:
    """Logs where an error was raised: at ERROR level for a bug, and otherwise at DEBUG, for `--verbose`.

    The error's own message is left out, as a forge may have echoed a token in it.
    """
    import logging
    import traceback

    log = logging.getLogger("cleanupd")
    if log.hasHandlers():  # with no handler Python prints to stderr, which a library must not do
        level = logging.DEBUG if isinstance(error, CleanupdError | OSError) else logging.ERROR
        frames = "".join(traceback.format_tb(error.__traceback__))
        with suppress(OSError):  # the log's disk may be full
            log.log(level, "%s was raised at:\n%s", type(error).__name__, frames.rstrip())
