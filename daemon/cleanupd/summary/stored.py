"""Names, encodes and loads the Markdown and JSON files in which a summary is stored."""

import codecs
import itertools
import os
import re
from collections.abc import Collection
from pathlib import Path

import msgspec

from cleanupd.summary.analysis import summarise
from cleanupd.summary.artifacts import SUMMARY_STEM
from cleanupd.summary.markdown import markdown_lines
from cleanupd.summary.model import ArchiveNote, Summary
from cleanupd.summary.readers.stream import Unreadable, open_file

_JSON_NAME = re.compile(rf"({SUMMARY_STEM}(?:-([0-9]+))?)\.json")
_MAX_JSON_BYTES = 8 << 20


def free_stem(folder: Path) -> str:
    """Returns the first of `learning-summary`, `learning-summary-2`, ... that no file in the folder uses yet."""
    stems = (SUMMARY_STEM + (f"-{number}" if number > 1 else "") for number in itertools.count(1))
    return next(it for it in stems if not any(os.path.lexists(folder / (it + suffix)) for suffix in (".md", ".json")))


def render(
    folder: Path, note: ArchiveNote | None = None, coverage_target: float | None = None, withheld: Collection[str] = ()
) -> dict[str, bytes]:
    """Summarises the folder, and returns the content of each summary file, keyed by suffix. See `summarise`."""
    return encode(summarise(folder, note, coverage_target, withheld))


def encode(summary: Summary) -> dict[str, bytes]:
    return {
        ".md": "\n".join([*markdown_lines(summary), ""]).encode(),
        ".json": msgspec.json.format(msgspec.json.encode(summary), indent=2) + b"\n",
    }


def stored_stems(folder: Path) -> list[str]:
    """Returns the names, without the suffix, of the folder's JSON summaries, newest first."""
    matches = filter(None, map(_JSON_NAME.fullmatch, os.listdir(folder)))
    return [stem for _, stem in sorted(((int(match[2] or 1), match[1]) for match in matches), reverse=True)]


def load(folder: Path, stem: str) -> Summary | None:
    """Returns a stored summary, or None if the file is damaged or has a format that this release does not know."""
    try:
        with open_file(folder / f"{stem}.json") as file:
            content = file.read(_MAX_JSON_BYTES)
        return msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=Summary)
    except (OSError, Unreadable, msgspec.DecodeError, UnicodeError, RecursionError):
        return None
