"""Edits one of git's own files, such as `config`, under git's lock for that file, and flushes the result to disk."""

from collections.abc import Callable
from pathlib import Path

from cleanupd.git.run import GitError
from cleanupd.system import durable

_ATTEMPTS = 3


def edit_atomically(file: Path, edit: Callable[[Path], object]) -> None:
    """Lets `edit` change a draft copy of a file, and then renames the draft over the file.

    Git's lock is held only for the rename, so a kill is unlikely to leave the lock behind. If the file has changed in
    the meantime, the edit starts again.
    """
    draft = _draft_of(file)
    lock = file.with_name(f"{file.name}.lock")
    try:
        for _ in range(_ATTEMPTS):
            delete_draft(file)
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
        delete_draft(file)


def delete_draft(file: Path) -> None:
    """Deletes the draft of a file, and any lock that git left on the draft."""
    for draft in (_draft_of(file), Path(f"{_draft_of(file)}.lock")):
        draft.unlink(missing_ok=True)


def _draft_of(file: Path) -> Path:
    return file.with_name(f".cleanupd-{file.name}")


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.exists() else b""
