"""Reads and writes trash entries. Only a directory with our manifest counts as one."""

import contextlib
import os
import re
import secrets
from pathlib import Path

from cleanupd.errors import STEP_FAILURES, StepError, describe
from cleanupd.model.manifest import Entry, Manifest
from cleanupd.model.repo import repo_path
from cleanupd.system.disk import write_whole

MANIFEST = "manifest.json"

_ENTRY_NAME = re.compile(r"([0-9]{1,15})-[0-9a-f]{8}")


def new_entry(git_dir: Path, manifest: Manifest) -> Entry:
    """Not yet on disk. The random part keeps names apart after a lost ledger has restarted the numbers."""
    return Entry(git_dir / "cleanupd" / f"{manifest.action}-{secrets.token_hex(4)}", manifest)


def highest_action(git_dir: Path) -> int:
    return max((number for number, _ in _entry_paths(git_dir)), default=0)


def save(entry: Entry) -> None:
    entry.path.parent.mkdir(exist_ok=True)
    entry.path.mkdir(mode=0o700, exist_ok=True)
    write_whole(entry.path / MANIFEST, entry.manifest.to_json().encode(), entry.path / "scratch", durable=True)


def load(path: Path) -> Entry | None:
    try:
        entry = Entry(path, Manifest.from_json((path / MANIFEST).read_text()))
    except FileNotFoundError:
        return None
    except (ValueError, RecursionError) as error:
        raise StepError(
            f"the trash entry {path} is left alone: {error}. Upgrade cleanupd, or see to it by hand."
        ) from None
    if entry.manifest.repo != (repo := str(repo_path(entry.git_dir))):
        entry.manifest.follow_repo(repo)
    return entry


def read_entries(git_dir: Path, problems: list[str]) -> list[Entry]:
    """Oldest first."""
    entries = []
    try:
        paths = _entry_paths(git_dir)
    except OSError as error:
        paths = []
        problems.append(f"cannot read the trash: {describe(error)}")
    for _, path in paths:
        try:
            entries.append(load(path))
        except STEP_FAILURES as error:
            problems.append(describe(error))
    return [entry for entry in entries if entry]


def discard(entry: Entry) -> None:
    """Removes an entry that holds nothing of the user's any more. It deletes no directory that has content."""
    if os.path.lexists(entry.tree) or os.path.lexists(entry.admin):
        raise StepError(f"the trash entry {entry.path} still holds files. See to it by hand.")
    for folder in (entry.annex, entry.path) if entry.manifest.aside else (entry.path,):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for name in sorted(os.listdir(folder), key=lambda name: name == MANIFEST):
                os.unlink(folder / name)
            os.rmdir(folder)


def _entry_paths(git_dir: Path) -> list[tuple[int, Path]]:
    try:
        with os.scandir(git_dir / "cleanupd") as listing:
            names = [entry.name for entry in listing if entry.is_dir(follow_symlinks=False)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted((int(m[1]), git_dir / "cleanupd" / m[0]) for m in map(_ENTRY_NAME.fullmatch, names) if m)
