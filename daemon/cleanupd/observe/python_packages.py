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
from cleanupd.system.usage import written_at
from cleanupd.text import glob_matcher

RECORD_FILES = ("lib*/*/site-packages/*.dist-info/RECORD", "conda-meta/*.json")
_ACTIVATE_SCRIPTS_SECONDS = 1.0  # creating an environment writes all of them within this time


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


def find_python_edits(files: Mapping[str, str]) -> Iterator[tuple[str, float]]:
    """Yields each edited or added file with its time. `files` maps each path to where it is now."""
    is_record = glob_matcher(RECORD_FILES)
    is_tool_file = glob_matcher(PYTHON_TOOL_FILES)
    listed = read_records({path: file for path, file in files.items() if is_record(path)})
    for path, file in files.items():
        if not is_tool_file(path) and (path not in listed or _differs(file, listed[path])):
            yield path, written_at(os.lstat(file))
    # No record lists the activate scripts, and people add their own variables to them.
    unlisted = (path for path in ACTIVATE_SCRIPTS if path in files and path not in listed)
    scripts = {path: os.lstat(files[path]).st_mtime for path in unlisted}
    for path, time in scripts.items():
        if time > min(scripts.values()) + _ACTIVATE_SCRIPTS_SECONDS:
            yield path, time


def _differs(file: str, versions: Sequence[InstalledFile]) -> bool:
    info = os.lstat(file)
    if info.st_size > LARGEST_EDIT or max(info.st_mtime, info.st_ctime) < min(it.installed_at for it in versions):
        return False
    with suppress(OSError):
        content = Path(file).read_bytes()
        return not any(_has_digest(content, it.digest) for it in versions)
    return False


def _has_digest(content: bytes, digest: str) -> bool:
    algorithm, _, expected = digest.partition("=")
    if algorithm not in ("sha256", "sha384", "sha512"):
        return not digest
    actual = hashlib.new(algorithm, content)
    return expected.rstrip("=") in (base64.urlsafe_b64encode(actual.digest()).decode().rstrip("="), actual.hexdigest())


def read_records(records: Mapping[str, str | Path]) -> dict[str, list[InstalledFile]]:
    """Returns the installed files by their path in the environment. Two packages may have installed the same path.

    `records` maps the path of each record in the environment to where the record is now.
    """
    listed = defaultdict(list)
    for record, file in records.items():
        with suppress(OSError, ValueError, csv.Error):  # an unreadable record proves nothing
            installed_at = os.lstat(file).st_mtime
            for path, digest in _read_conda_record(file) if record.endswith(".json") else _read_record(record, file):
                listed[path].append(InstalledFile(digest, installed_at))
    return listed


def _read_record(record: str, location: str | Path) -> Iterator[tuple[str, str]]:
    packages = os.path.dirname(os.path.dirname(record))
    with open(location, encoding="utf-8", newline="") as file:
        for name, digest, *_ in filter(None, csv.reader(file)):
            yield os.path.normpath(f"{packages}/{name}"), digest


def _read_conda_record(location: str | Path) -> Iterator[tuple[str, str]]:
    for file in msgspec.json.decode(Path(location).read_bytes(), type=_CondaPackage).paths_data.paths:
        digest = file.sha256_in_prefix or file.sha256
        yield file.path, f"sha256={digest}" if digest else ""
