"""Writes the summaries that an action owes, after it is done. One that fails stays owed for a later sweep."""

import hashlib
import os
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from cleanupd.errors import ErrorBoundary
from cleanupd.git.run import Git
from cleanupd.model.entry import DirectoryEntry, OwedSummary
from cleanupd.model.facts import Proof
from cleanupd.observe.ignored import withheld_from_summary
from cleanupd.observe.stuck import record_trouble
from cleanupd.session import Session
from cleanupd.summary.artifacts import SUMMARY_STEM
from cleanupd.system import durable
from cleanupd.system.disk import is_real_directory, writable
from cleanupd.text import to_iso
from cleanupd.trash import store

D = TypeVar("D", bound=DirectoryEntry)


def has_summary(folder: Path) -> bool:
    return os.path.lexists(folder / f"{SUMMARY_STEM}.md")


def summary_to_write(
    source: Path, destination: Path, why: Proof, target: float | None = None, withheld: tuple[str, ...] = ()
) -> OwedSummary:
    from cleanupd.summary.stored import free_stem

    completed = to_iso(why.at) if why.at else None
    return OwedSummary(str(destination), free_stem(source), why.reason, why.detail, completed, target, withheld)


def write_summaries(session: Session, entry: D, quietly: bool = False) -> D:
    """One that keeps failing in the same way is an error only the first time."""
    problems = []
    for owed in entry.owed_summaries:
        with ErrorBoundary() as boundary:  # artifacts can hold anything, and none of it may harm the archive
            if is_real_directory(Path(owed.folder)):
                files = render_summary(_rescreened(session.git, owed))
                digests = {str(path): _digest(content) for path, content in files.items()}
                entry = store.amend(entry, summary_digests=entry.summary_digests | digests)
                _write(entry, Path(owed.folder), files)
            entry = store.amend(entry, owed_summaries=tuple(other for other in entry.owed_summaries if other != owed))
        if boundary.error:
            problems.append(f"no summary yet for {owed.folder}: {boundary.error}. A later sweep tries again.")
    if problems and not quietly and record_trouble(session, entry, " ".join(problems)):
        session.errors += problems
    return entry


def remove_summaries(entry: DirectoryEntry, folder: Path) -> None:
    """Only those that this action wrote and nobody has edited since."""
    (folder / entry.hidden_name).unlink(missing_ok=True)
    for written_as, digest in entry.summary_digests.items():
        path = folder / os.path.basename(written_as)
        if os.path.isfile(path) and _digest(path.read_bytes()) == digest:
            durable.remove(path)


def _rescreened(git: Git, owed: OwedSummary) -> OwedSummary:
    """By now, a rule of ours may have the summary ignored along with the rest."""
    if not owed.withheld:
        return owed
    still = withheld_from_summary(git, Path(owed.folder), owed.withheld)
    return owed if still else structs.replace(owed, withheld=())


def render_summary(owed: OwedSummary) -> dict[Path, bytes]:
    from cleanupd.summary.model import ArchiveNote
    from cleanupd.summary.stored import render

    folder = Path(owed.folder)
    rendered = render(
        folder, ArchiveNote(owed.reason, owed.detail, owed.completed_at), owed.coverage_target, owed.withheld
    )
    files = {folder / (owed.stem + suffix): content for suffix, content in rendered.items()}
    return {path: content for path, content in files.items() if not os.path.lexists(path)}


def _write(entry: DirectoryEntry, folder: Path, files: dict[Path, bytes]) -> None:
    scratch = folder / entry.hidden_name
    with writable(folder):
        try:
            for path, content in files.items():
                durable.write_new(path, content, scratch)
        finally:
            scratch.unlink(missing_ok=True)
    durable.flush([folder])  # its mode


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
