"""Finds the files of a virtual environment that differ from what was installed, by each package's RECORD."""

import base64
import csv
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cleanupd.model.build_tools import PYTHON_TOOL_FILES
from cleanupd.text import glob_matcher

RECORD_FILES = "lib*/*/site-packages/*.dist-info/RECORD"
_SECONDS_FOR_ACTIVATE_SCRIPTS = 1.0  # they are all written in one go


class InstalledFile(NamedTuple):
    digest: str  # as in `sha256=...`; empty if the installer gave none
    installed_at: float


def read_records(records: Mapping[str, str | Path]) -> dict[str, list[InstalledFile]]:
    """Returns what the RECORD files list, by path in the environment. Two packages may have installed one path.

    `records` has the path of each in the environment, and where it lies now.
    """
    listed = defaultdict(list)
    for path, place in records.items():
        packages = os.path.dirname(os.path.dirname(path))
        # A RECORD that cannot be read vouches for nothing.
        with suppress(OSError, ValueError, csv.Error), open(place, encoding="utf-8", newline="") as file:
            installed_at = os.fstat(file.fileno()).st_mtime
            for name, digest, *_ in filter(None, csv.reader(file)):
                listed[os.path.normpath(f"{packages}/{name}")].append(InstalledFile(digest, installed_at))
    return listed


def find_python_edits(files: Mapping[str, str], largest: int) -> Iterator[str]:
    """Yields those that were edited or added. `files` has each path in the environment, and where it lies now."""
    is_record = glob_matcher((RECORD_FILES,))
    is_tools = glob_matcher(PYTHON_TOOL_FILES)
    listed = read_records({path: place for path, place in files.items() if is_record(path)})
    for path, place in files.items():
        if not is_tools(path) and (path not in listed or _differs(place, listed[path], largest)):
            yield path
    # These are in no RECORD, and people add their own variables to them.
    scripts = {path: os.lstat(place).st_mtime for path, place in files.items() if path.startswith("bin/activate")}
    yield from (path for path, time in scripts.items() if time > min(scripts.values()) + _SECONDS_FOR_ACTIVATE_SCRIPTS)


def _differs(place: str, versions: Sequence[InstalledFile], largest: int) -> bool:
    about = os.lstat(place)
    if about.st_size > largest or max(about.st_mtime, about.st_ctime) < min(it.installed_at for it in versions):
        return False
    with suppress(OSError):
        content = Path(place).read_bytes()
        return not any(_has_digest(content, it.digest) for it in versions)
    return False


def _has_digest(content: bytes, digest: str) -> bool:
    algorithm, _, expected = digest.partition("=")
    if algorithm not in ("sha256", "sha384", "sha512"):
        return not digest
    actual = hashlib.new(algorithm, content)
    return expected.rstrip("=") in (base64.urlsafe_b64encode(actual.digest()).decode().rstrip("="), actual.hexdigest())
