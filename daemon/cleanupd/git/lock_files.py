"""Git's lock files. One that a power cut leaves behind blocks the user's git and ours until it is deleted."""

import math
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.git.config import config_file
from cleanupd.git.layout import ref_directory
from cleanupd.git.rewriting import drop_draft
from cleanupd.git.worktrees import admin_directories
from cleanupd.model.repo import repo_path
from cleanupd.system import durable
from cleanupd.system.processes import is_from_an_earlier_boot, may_be_held

_SECONDS_TO_LET_GO = 1.0  # a program that only updates a ref is done long before


def locks_for(git_dir: Path, refs: Iterable[str]) -> list[Path]:
    """Those that git takes to change these refs, and their config."""
    names = [*(f"{ref}.lock" for ref in refs), "packed-refs.lock", "reftable/tables.list.lock"]
    home = ref_directory(git_dir)
    return [*(home / name for name in names), git_dir / "shallow.lock", Path(f"{config_file(git_dir)}.lock")]


def checkout_locks(admin: Path) -> list[Path]:
    """Those that git takes to change one checkout's HEAD or index."""
    home = ref_directory(admin)
    return [home / "HEAD.lock", admin / "index.lock", home / "reftable/tables.list.lock"]


def refuse_locks(locks: Sequence[Path]) -> None:
    give_up = time.monotonic() + _SECONDS_TO_LET_GO
    while present := [lock for lock in locks if os.path.lexists(lock)]:
        if time.monotonic() >= give_up:
            raise StepError(f"{present[0]} exists. If no git is running there, delete it.")
        time.sleep(0.05)


def clear_abandoned(git_dir: Path, locks: Iterable[Path], cut_off_by: float = math.inf) -> None:
    """Only for the locks around an action of ours that was cut off. Any that somebody may hold is left."""
    for file in (config_file(git_dir), git_dir / "shallow"):
        drop_draft(file)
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
    time.sleep(min(max(seen.st_ctime + _SECONDS_TO_LET_GO - time.time(), 0), _SECONDS_TO_LET_GO))
    if may_be_held(lock, seen.st_ctime, [repo_path(git_dir), *admin_directories(git_dir)]):
        return False
    now = os.lstat(lock)
    return (now.st_ino, now.st_ctime_ns) == (seen.st_ino, seen.st_ctime_ns)
