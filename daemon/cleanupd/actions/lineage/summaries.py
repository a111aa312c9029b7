"""Writes the learning summaries of archived folders, once the action that archived them is done.

Until a summary is written, its entry lists it in `owed_summaries`, so a later sweep retries one that fails.
"""

import hashlib
import os
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from cleanupd.errors import ErrorBoundary
from cleanupd.git.run import Git
from cleanupd.model.entry import DirectoryEntry, OwedSummary
from cleanupd.model.facts import Proof
from cleanupd.observe.ignored_lineage import withheld_from_summary
from cleanupd.observe.stuck_entries import record_trouble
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
    source: Path, destination: Path, proof: Proof, coverage_target: float | None = None, withheld: tuple[str, ...] = ()
) -> OwedSummary:
    from cleanupd.summary.stored import free_stem

    completed = to_iso(proof.at) if proof.at else None
    stem = free_stem(source)
    return OwedSummary(str(destination), stem, proof.reason, proof.detail, completed, coverage_target, withheld)


def write_summaries(session: Session, entry: D, quietly: bool = False) -> D:
    """Writes an entry's owed summaries. A failure that repeats is reported as an error only the first time."""
    problems = []
    for owed in entry.owed_summaries:
        with ErrorBoundary() as boundary:  # no malformed artifact may make the archiving fail
            if is_real_directory(Path(owed.folder)):
                files = render_summary(_recheck_withheld(session.git, owed))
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
    """Deletes the summaries that this action wrote, unless they have been edited since."""
    (folder / entry.hidden_name).unlink(missing_ok=True)
    for written_as, digest in entry.summary_digests.items():
        path = folder / os.path.basename(written_as)
        if os.path.isfile(path) and _digest(path.read_bytes()) == digest:
            durable.remove(path)


def render_summary(owed: OwedSummary) -> dict[Path, bytes]:
    """Returns the content of each summary file by its path, leaving out files that exist already."""
    from cleanupd.summary.model import ArchiveNote
    from cleanupd.summary.stored import render

    folder = Path(owed.folder)
    note = ArchiveNote(owed.reason, owed.detail, owed.completed_at)
    rendered = render(folder, note, owed.coverage_target, owed.withheld)
    files = {folder / (owed.stem + suffix): content for suffix, content in rendered.items()}
    return {path: content for path, content in files.items() if not os.path.lexists(path)}


def _recheck_withheld(git: Git, owed: OwedSummary) -> OwedSummary:
    """Lets a summary use ignored files if git now ignores the summary too, as a rule that cleanupd added can cause."""
    if not owed.withheld:
        return owed
    still_withheld = withheld_from_summary(git, Path(owed.folder), owed.withheld)
    return owed if still_withheld else structs.replace(owed, withheld=())


def _write(entry: DirectoryEntry, folder: Path, files: dict[Path, bytes]) -> None:
    scratch = folder / entry.hidden_name
    with writable(folder):
        try:
            for path, content in files.items():
                durable.write_new(path, content, scratch)
        finally:
            scratch.unlink(missing_ok=True)
    durable.flush([folder])  # `writable` has just restored its mode


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
