"""Finds the files of a Python environment that differ from what was installed, by pip's and conda's own records."""

import base64
import csv
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from cleanupd.model.build_tools import ACTIVATE_SCRIPTS, LARGEST_EDIT, PYTHON_TOOL_FILES
from cleanupd.system.disk import written_at
from cleanupd.text import glob_matcher

RECORD_FILES = ("lib*/*/site-packages/*.dist-info/RECORD", "conda-meta/*.json")
_SECONDS_FOR_ACTIVATE_SCRIPTS = 1.0  # they are all written in one go


class InstalledFile(NamedTuple):
    digest: str  # as in `sha256=...`; empty if the installer gave none
    installed_at: float


class _CondaFile(Struct):
    path: str = field(name="_path")
    sha256: str | None = None
    sha256_in_prefix: str | None = None  # after the environment's path was written into it


class _CondaFiles(Struct):
    paths: list[_CondaFile]


class _CondaPackage(Struct):
    paths_data: _CondaFiles


def read_records(records: Mapping[str, str | Path]) -> dict[str, list[InstalledFile]]:
    """Returns what the records list, by path in the environment. Two packages may have installed one path.

    `records` has the path of each in the environment, and where it lies now.
    """
    listed = defaultdict(list)
    for record, place in records.items():
        with suppress(OSError, ValueError, csv.Error):  # one that cannot be read vouches for nothing
            installed_at = os.lstat(place).st_mtime
            for path, digest in _read_conda_record(place) if record.endswith(".json") else _read_record(record, place):
                listed[path].append(InstalledFile(digest, installed_at))
    return listed


def _read_record(record: str, place: str | Path) -> Iterator[tuple[str, str]]:
    packages = os.path.dirname(os.path.dirname(record))
    with open(place, encoding="utf-8", newline="") as file:
        for name, digest, *_ in filter(None, csv.reader(file)):
            yield os.path.normpath(f"{packages}/{name}"), digest


def _read_conda_record(place: str | Path) -> Iterator[tuple[str, str]]:
    for file in msgspec.json.decode(Path(place).read_bytes(), type=_CondaPackage).paths_data.paths:
        digest = file.sha256_in_prefix or file.sha256
        yield file.path, f"sha256={digest}" if digest else ""


def find_python_edits(files: Mapping[str, str]) -> Iterator[tuple[str, float]]:
    """Yields each file that was edited or added, and when. `files` has each path, and where it lies now."""
    is_record = glob_matcher(RECORD_FILES)
    is_tools = glob_matcher(PYTHON_TOOL_FILES)
    listed = read_records({path: place for path, place in files.items() if is_record(path)})
    for path, place in files.items():
        if not is_tools(path) and (path not in listed or _differs(place, listed[path])):
            yield path, written_at(os.lstat(place))
    # These are in no record, and people add their own variables to them.
    unlisted = (path for path in ACTIVATE_SCRIPTS if path in files and path not in listed)
    scripts = {path: os.lstat(files[path]).st_mtime for path in unlisted}
    for path, time in scripts.items():
        if time > min(scripts.values()) + _SECONDS_FOR_ACTIVATE_SCRIPTS:
            yield path, time


def _differs(place: str, versions: Sequence[InstalledFile]) -> bool:
    about = os.lstat(place)
    if about.st_size > LARGEST_EDIT or max(about.st_mtime, about.st_ctime) < min(it.installed_at for it in versions):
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
