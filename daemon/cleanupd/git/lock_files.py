"""Waits for git's lock files, and deletes stale ones. A lock that a power cut leaves behind blocks every git."""

import math
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.git.atomic_edit import delete_draft
from cleanupd.git.config import config_file
from cleanupd.git.layout import ref_directory
from cleanupd.git.worktrees import admin_directories
from cleanupd.model.repo import repo_path
from cleanupd.system import durable
from cleanupd.system.processes import is_from_an_earlier_boot, may_be_held

_RELEASE_SECONDS = 1.0  # a program that only updates a ref is done long before


def ref_locks(git_dir: Path, refs: Iterable[str]) -> list[Path]:
    """Returns the lock files that git takes to change these refs and the repo's config."""
    names = [*(f"{ref}.lock" for ref in refs), "packed-refs.lock", "reftable/tables.list.lock"]
    ref_dir = ref_directory(git_dir)
    return [*(ref_dir / name for name in names), git_dir / "shallow.lock", Path(f"{config_file(git_dir)}.lock")]


def checkout_locks(admin: Path) -> list[Path]:
    """Returns the lock files that git takes to change one checkout's HEAD or index."""
    ref_dir = ref_directory(admin)
    return [ref_dir / "HEAD.lock", admin / "index.lock", ref_dir / "reftable/tables.list.lock"]


def require_unlocked(locks: Sequence[Path]) -> None:
    """Waits briefly for these lock files to go, and raises if any stays."""
    deadline = time.monotonic() + _RELEASE_SECONDS
    while present := [lock for lock in locks if os.path.lexists(lock)]:
        if time.monotonic() >= deadline:
            raise StepError(f"{present[0]} exists. If no git is running there, delete it.")
        time.sleep(0.05)


def delete_stale_locks(git_dir: Path, locks: Iterable[Path], cut_off_by: float = math.inf) -> None:
    """Deletes the lock files that an interrupted action of ours left. A lock that a process may hold stays.

    A lock that was made in this boot and after the time `cut_off_by` is not ours, and stays too.
    """
    for file in (config_file(git_dir), git_dir / "shallow"):
        delete_draft(file)
    for lock in locks:
        with suppress(FileNotFoundError, NotADirectoryError):
            if _is_abandoned(git_dir, lock, cut_off_by):
                if lock.name == "packed-refs.lock":
                    durable.remove(lock.with_suffix(".new"))  # git refuses to write over it
                durable.remove(lock)


def _is_abandoned(git_dir: Path, lock: Path, cut_off_by: float) -> bool:
    seen = os.lstat(lock)
    if is_from_an_earlier_boot(seen.st_ctime):
        return True
    if seen.st_ctime > cut_off_by:
        return False
    time.sleep(min(max(seen.st_ctime + _RELEASE_SECONDS - time.time(), 0), _RELEASE_SECONDS))
    if may_be_held(lock, seen.st_ctime, [repo_path(git_dir), *admin_directories(git_dir)]):
        return False
    now = os.lstat(lock)
    return (now.st_ino, now.st_ctime_ns) == (seen.st_ino, seen.st_ctime_ns)
