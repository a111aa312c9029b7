"""Writes the summaries that an action owes, after it is done. One that fails stays owed for a later sweep."""

import contextlib
import hashlib
import os
from pathlib import Path

from cleanupd.errors import describe
from cleanupd.model.facts import Proof
from cleanupd.model.manifest import Entry, Manifest, OwedSummary
from cleanupd.session import Session
from cleanupd.system.disk import is_real_directory, rename_new, writable
from cleanupd.times import to_iso
from cleanupd.trash import store


def has_summary(folder: Path) -> bool:
    return os.path.lexists(folder / "learning-summary.md")


def owe_summary(manifest: Manifest, source: Path, destination: Path, why: Proof, target: float | None = None) -> None:
    from cleanupd.summary.files import free_stem

    completed = to_iso(why.at) if why.at else None
    if str(destination) not in (owed.folder for owed in manifest.owed_summaries):
        manifest.owed_summaries += (
            OwedSummary(str(destination), free_stem(source), why.reason, why.detail, completed, target),
        )


def write_summaries(session: Session, entry: Entry) -> None:
    manifest = entry.manifest
    for owed in manifest.owed_summaries:
        try:
            if is_real_directory(Path(owed.folder)):
                _write(entry, owed)
            manifest.owed_summaries = tuple(other for other in manifest.owed_summaries if other != owed)
            store.save(entry)
        except Exception as error:  # artifacts can hold anything, and none of it may harm the archive
            session.errors.append(f"no summary yet for {owed.folder}: {describe(error)}. A later sweep tries again.")


def remove_summaries(entry: Entry, folder: Path) -> None:
    """Only those that this action wrote and nobody has edited since."""
    (folder / entry.hidden_name).unlink(missing_ok=True)
    for path, digest in entry.manifest.summary_digests.items():
        if os.path.isfile(path) and _digest(Path(path).read_bytes()) == digest:
            os.unlink(path)


def _write(entry: Entry, owed: OwedSummary) -> None:
    from cleanupd.summary.files import ArchiveNote, render

    folder = Path(owed.folder)
    rendered = render(folder, ArchiveNote(owed.reason, owed.detail, owed.completed_at), owed.coverage_target)
    files = {folder / (owed.stem + suffix): content for suffix, content in rendered.items()}
    files = {path: content for path, content in files.items() if not os.path.lexists(path)}
    entry.manifest.summary_digests |= {str(path): _digest(content) for path, content in files.items()}
    store.save(entry)
    scratch = folder / entry.hidden_name
    with writable(folder):
        try:
            for path, content in files.items():
                scratch.write_bytes(content)
                rename_new(scratch, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                scratch.unlink()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
