"""Locks files and directories against other processes. A lock ends with its last holder, so a crash leaves none."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cleanupd.errors import LedgerError, LockTimeout, StepError


@contextmanager
def lock_file(path: Path, timeout: float) -> Iterator[int]:
    """Locks a file, creating it if needed, and yields the descriptor for child processes to inherit."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise LedgerError(f"cannot open {path}: {error.strerror}. Make {path.parent} writable.") from None
    try:
        _acquire(descriptor, path, timeout)
        yield descriptor
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


@contextmanager
def lock_directory(path: Path, timeout: float) -> Iterator[None]:
    """Locks a directory without creating a file. This keeps apart cleanupds that have different state directories."""
    with ExitStack() as stack:
        try:
            stack.enter_context(hold_directory(path, timeout))
        except LockTimeout as error:
            raise StepError(str(error)) from None  # stops the work on this directory, and not the whole run
        yield


@contextmanager
def hold_directory(path: Path, timeout: float, shared: bool = False) -> Iterator[None]:
    """Locks a directory, alone or along with others that share the lock. It raises LockTimeout if it cannot."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with suppress(OSError):  # NFS cannot lock a directory
            _acquire(descriptor, path, timeout, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _acquire(descriptor: int, path: Path, timeout: float, mode: int = fcntl.LOCK_EX) -> None:
    deadline = time.monotonic() + timeout
    while not _try_lock(descriptor, mode):
        if time.monotonic() >= deadline:
            raise LockTimeout(f"another cleanupd still holds the lock on {path}. Try again, or raise lock_timeout.")
        time.sleep(0.02)


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except OSError:
        return False


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
