"""Finds the files in node_modules that were edited or added after their install, judging by their times alone."""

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

BURST_GAP = 2.0  # seconds without a write that end one burst of writes, such as an install

_PACKAGE = re.compile(r"(?:.*/node_modules/)?(?:@[^/]+/)?[^/]+/")
_INSTALL_SCRIPTS = {"preinstall", "install", "postinstall"}
_SOURCE_SUFFIXES = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx", "/package.json")
_SHIM = b"#!/bin/sh\nbasedir="  # pnpm writes such scripts into `.bin` after its install marker


def find_node_edits(files: Mapping[str, str], links: Mapping[str, str]) -> Iterator[tuple[str, float]]:
    """Yields each edited or added file with its time. `files` and `links` map each path to where it is now."""
    markers = [files[name] for name in NODE_INSTALL_MARKS if name in files]
    # Bun writes no install marker, and no tool writes one in the packages of a workspace.
    markers = markers or [*links.values(), *(file for path, file in files.items() if path.endswith("/package.json"))]
    if not markers:
        return
    last_install = max(map(os.lstat, markers), key=lambda info: info.st_mtime)
    stats = {path: os.lstat(file) for path, file in files.items()}
    earlier_edits = set(_edits_between_installs(files, stats, last_install.st_mtime))
    is_tool_file = glob_matcher(NODE_TOOL_FILES)
    for path, info in stats.items():
        was_written = info.st_mtime > last_install.st_mtime or path in earlier_edits
        # `mv` and `cp -a` keep an old mtime. The ctime of a hard link says nothing, as each new link changes it.
        was_moved_in = info.st_nlink == 1 and info.st_ctime > last_install.st_ctime + BURST_GAP
        if (was_written or was_moved_in) and not is_tool_file(path) and not _is_shim(path, files[path]):
            yield path, info.st_mtime if was_written else info.st_ctime


def _edits_between_installs(
    files: Mapping[str, str], stats: Mapping[str, os.stat_result], last_install: float
) -> Iterator[str]:
    """Yields the files written well after their own package was installed. A later install renews the marker."""
    times = sorted(info.st_mtime for info in stats.values())
    burst_starts = [later for earlier, later in pairwise(times) if later - earlier > BURST_GAP]
    burst_at = partial(bisect_right, burst_starts)  # the number of the burst that a time falls in
    packages = defaultdict(list)
    for path in stats if burst_starts else ():
        if match := _PACKAGE.match(path):
            packages[match[0]].append(path)
    for package, paths in packages.items():
        if manifest := stats.get(f"{package}package.json"):
            # The manifest may be edited too, and deleting a package store moves each ctime. So take the earliest.
            installed_in = burst_at(min(manifest.st_mtime, *(stats[path].st_ctime for path in paths)))
            later = [path for path in paths if burst_at(stats[path].st_mtime) > installed_in]
            if later and _has_install_script(files, package):  # the script writes its output in a later burst
                sources = (path for path in later if path.endswith(_SOURCE_SUFFIXES))
                later = [path for path in sources if burst_at(stats[path].st_mtime) < burst_at(last_install)]
            yield from later


def _has_install_script(files: Mapping[str, str], package: str) -> bool:
    with suppress(OSError, ValueError, TypeError, LookupError, RecursionError):
        if f"{package}binding.gyp" in files:
            return True
        manifest = json.loads(Path(files[f"{package}package.json"]).read_bytes())
        return not _INSTALL_SCRIPTS.isdisjoint(manifest["scripts"])
    return False


def _is_shim(path: str, file: str) -> bool:
    with suppress(OSError):
        return os.path.basename(os.path.dirname(path)) == ".bin" and read_first_bytes(file, len(_SHIM)) == _SHIM
    return False
