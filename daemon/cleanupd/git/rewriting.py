"""Replaces one of git's own files as git would, under its lock, but durably."""

from collections.abc import Callable
from pathlib import Path

from cleanupd.git.run import GitError
from cleanupd.system import durable

_ATTEMPTS = 3


def rewrite(file: Path, edit: Callable[[Path], object]) -> None:
    """`edit` changes a copy. The lock is held only to put that in place, so a kill is unlikely to leave it."""
    draft = _draft_of(file)
    lock = file.with_name(f"{file.name}.lock")
    try:
        for _ in range(_ATTEMPTS):
            drop_draft(file)
            original = _read(file)
            draft.touch(0o600 if file.exists() else 0o666)  # a config may hold a password
            draft.write_bytes(original)
            edit(draft)
            durable.flush([draft])
            try:
                lock.touch(exist_ok=False)
            except FileExistsError:
                raise GitError(f"{lock} exists. If no git is running there, delete it.") from None
            try:
                if _read(file) == original:
                    durable.replace(draft, file)
                    return
            finally:
                durable.remove(lock)
        raise GitError(f"{file} keeps changing")
    finally:
        drop_draft(file)


def drop_draft(file: Path) -> None:
    for draft in (_draft_of(file), Path(f"{_draft_of(file)}.lock")):
        draft.unlink(missing_ok=True)


def _draft_of(file: Path) -> Path:
    return file.with_name(f".cleanupd-{file.name}")


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.exists() else b""
