"""File locks. They end with their last holder, so a crash leaves none behind."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cleanupd.errors import LedgerError, LockTimeout, StepError


@contextmanager
def exclusive(path: Path, timeout: float) -> Iterator[int]:
    """Yields the descriptor, for children to inherit."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise LedgerError(f"cannot open {path}: {error.strerror}. Make {path.parent} writable.") from None
    try:
        _wait_for(descriptor, path, timeout)
        yield descriptor
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


@contextmanager
def exclusive_directory(path: Path, timeout: float) -> Iterator[None]:
    """Creates nothing. It keeps apart two cleanupds that have different state directories."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            _wait_for(descriptor, path, timeout)
        except LockTimeout as error:
            raise StepError(str(error)) from None  # it stops only the work on this one
        except OSError:
            pass  # NFS cannot lock a directory
        yield
    finally:
        os.close(descriptor)


def _wait_for(descriptor: int, path: Path, timeout: float) -> None:
    give_up = time.monotonic() + timeout
    while not _try(descriptor, fcntl.LOCK_EX):
        if time.monotonic() >= give_up:
            raise LockTimeout(f"another cleanupd still holds the lock on {path}. Try again, or raise lock_timeout.")
        time.sleep(0.02)


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _try(file.fileno(), fcntl.LOCK_SH)
    except OSError:
        return False


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
