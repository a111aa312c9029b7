"""Failures that a person can act on. Each message is one line: the cause, then the remedy."""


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
    """One step on one item or repo failed. The others go on."""


STEP_FAILURES = (StepError, OSError)


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return str(error) or type(error).__name__
