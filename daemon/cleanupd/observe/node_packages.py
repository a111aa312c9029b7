"""Finds the files in node_modules that were edited or added after their install. Only their times can tell."""

import json
import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

from cleanupd.model.build_tools import NODE_INSTALL_MARKS, NODE_TOOL_FILES
from cleanupd.system.disk import read_first_bytes
from cleanupd.text import glob_matcher

PAUSE = 2.0  # seconds without a write, which part one run of a tool from whatever came next

_PACKAGE = re.compile(r"(?:.*/node_modules/)?(?:@[^/]+/)?[^/]+/")
_INSTALL_SCRIPTS = {"preinstall", "install", "postinstall"}
_SOURCE_SUFFIXES = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx", "/package.json")
_SHIM = b"#!/bin/sh\nbasedir="  # pnpm writes these into `.bin` after its mark


def find_node_edits(files: Mapping[str, str], links: Mapping[str, str]) -> Iterator[tuple[str, float]]:
    """Yields each file that came later, and when. `files` and `links` have each path, and where it lies now."""
    marks = [files[name] for name in NODE_INSTALL_MARKS if name in files]
    # Bun writes no mark, and nor does any tool in the packages of a workspace.
    marks = marks or [*links.values(), *(place for path, place in files.items() if path.endswith("/package.json"))]
    if not marks:
        return
    last_install = max(map(os.lstat, marks), key=lambda about: about.st_mtime)
    stats = {path: os.lstat(place) for path, place in files.items()}
    earlier_edits = set(_edits_between_installs(files, stats, last_install.st_mtime))
    is_tools = glob_matcher(NODE_TOOL_FILES)
    for path, about in stats.items():
        was_written = about.st_mtime > last_install.st_mtime or path in earlier_edits
        # `mv` and `cp -a` keep an old mtime. The ctime of a hard link says nothing, as each new link changes it.
        was_moved_in = about.st_nlink == 1 and about.st_ctime > last_install.st_ctime + PAUSE
        if (was_written or was_moved_in) and not is_tools(path) and not _is_shim(path, files[path]):
            yield path, about.st_mtime if was_written else about.st_ctime


def _edits_between_installs(
    files: Mapping[str, str], stats: Mapping[str, os.stat_result], last_install: float
) -> Iterator[str]:
    """Yields the files that were written well after their own package came. Each install writes the mark anew."""
    times = sorted(about.st_mtime for about in stats.values())
    pauses = [later for earlier, later in pairwise(times) if later - earlier > PAUSE]
    run_at = partial(bisect_right, pauses)  # numbers the runs of writes that the pauses part
    packages = defaultdict(list)
    for path in stats if pauses else ():
        if match := _PACKAGE.match(path):
            packages[match[0]].append(path)
    for package, paths in packages.items():
        if manifest := stats.get(f"{package}package.json"):
            # The manifest may be edited too, and deleting a package store moves each ctime. So take the earliest.
            arrival = run_at(min(manifest.st_mtime, *(stats[path].st_ctime for path in paths)))
            later = [path for path in paths if run_at(stats[path].st_mtime) > arrival]
            if later and _has_install_script(files, package):  # which writes its output after a pause
                sources = (path for path in later if path.endswith(_SOURCE_SUFFIXES))
                later = [path for path in sources if run_at(stats[path].st_mtime) < run_at(last_install)]
            yield from later


def _has_install_script(files: Mapping[str, str], package: str) -> bool:
    with suppress(OSError, ValueError, TypeError, LookupError, RecursionError):
        if f"{package}binding.gyp" in files:
            return True
        return not _INSTALL_SCRIPTS.isdisjoint(
            json.loads(Path(files[f"{package}package.json"]).read_bytes())["scripts"]
        )
    return False


def _is_shim(path: str, place: str) -> bool:
    with suppress(OSError):
        return os.path.basename(os.path.dirname(path)) == ".bin" and read_first_bytes(place, len(_SHIM)) == _SHIM
    return False
