"""A summary as a pair of files."""

import itertools
import os
from pathlib import Path

from cleanupd.summary.model import ArchiveNote

__all__ = ["ArchiveNote", "free_stem", "render"]


def free_stem(folder: Path) -> str:
    stems = ("learning-summary" + (f"-{n}" if n > 1 else "") for n in itertools.count(1))
    return next(s for s in stems if not any(os.path.lexists(folder / (s + suffix)) for suffix in (".md", ".json")))


def render(folder: Path, note: ArchiveNote | None = None, coverage_target: float | None = None) -> dict[str, bytes]:
    """The content of each file, by suffix. The analysis is still to come."""
    return {".md": b"# Learning summary\n", ".json": b'{"format": 1}\n'}
