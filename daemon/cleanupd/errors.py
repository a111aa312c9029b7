"""Failures that a person can act on. Each message is one line: the cause, then the remedy."""

import errno


class CleanupdError(Exception):
    """Something could not be done."""

    exit_code = 1


class UsageError(CleanupdError):
    """A bad argument or config. Nothing was touched."""

    exit_code = 2


class LockTimeout(CleanupdError):
    """Another cleanupd still held the lock after `lock_timeout`."""

    exit_code = 3


class LedgerError(CleanupdError):
    """The ledger cannot be used. This ends a sweep, because no action may go unrecorded."""


class StepError(CleanupdError):
    """One step on one item or repo failed. The others go on, as they do after any exception but a LedgerError."""


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, CleanupdError | OSError):
        return str(error) or type(error).__name__
    what = f"an unforeseen {type(error).__name__}"
    return f"{what} ({error})" if str(error) else what


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)
