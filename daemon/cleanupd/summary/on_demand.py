"""Summarises a folder for `cleanupd summarize`, and saves the result beside the folder's earlier summaries."""

import os
from collections.abc import Collection
from pathlib import Path

from cleanupd.errors import CleanupdError, UsageError
from cleanupd.paths import real_path
from cleanupd.summary.analysis import summarise, summarise_again
from cleanupd.summary.model import Summary
from cleanupd.summary.readers.folder import SCRATCH_PREFIX
from cleanupd.summary.stored import encode, free_stem, load, stored_stems
from cleanupd.system import durable


def resolve_lineage_folder(argument: str) -> Path:
    """Returns the real path of the folder that the user named. Raises `UsageError` if it cannot be listed."""
    try:
        os.scandir(argument).close()
    except OSError as error:
        remedy = "Name one lineage folder, such as docs/lineage/done/180-testing."
        raise UsageError(f"cannot summarize '{argument}': {error.strerror}. {remedy}") from error
    return Path(real_path(argument))


def current_summary(folder: Path, withheld: Collection[str] = ()) -> Summary:
    """Summarises the folder again, keeping the archive note and target of its newest readable summary."""
    earlier = next(filter(None, (load(folder, stem) for stem in stored_stems(folder))), None)
    return summarise_again(folder, earlier, withheld) if earlier else summarise(folder, withheld=withheld)


def save(folder: Path, summary: Summary) -> tuple[Path, bool]:
    """Writes the summary unless it is already stored. Returns the Markdown's path, and whether a file was written."""
    newest = stored_stems(folder)[:1]
    stem = newest[0] if newest and load(folder, newest[0]) == summary else free_stem(folder)
    contents = encode(summary)
    # The JSON is written first, so after a crash the next run recognises the summary and adds the Markdown.
    missing = [suffix for suffix in (".json", ".md") if not os.path.lexists(folder / (stem + suffix))]
    try:
        for suffix in missing:
            scratch = folder / f"{SCRATCH_PREFIX}{os.urandom(6).hex()}"
            durable.write_unlocked(folder / (stem + suffix), contents[suffix], scratch)
    except OSError as error:
        remedy = "Fix that, or leave out --write to print it."
        raise CleanupdError(f"cannot write the summary in {folder}: {error.strerror}. {remedy}") from error
    return folder / f"{stem}.md", bool(missing)
