"""Finds the files in node_modules that were edited or added after their install. Only their times can tell."""

import json
import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

from cleanupd.model.build_tools import NODE_INSTALL_MARKS, NODE_TOOL_FILES
from cleanupd.system.disk import read_start
from cleanupd.text import glob_matcher

PAUSE = 2.0  # seconds without a write, which part one run of a tool from whatever came next

_PACKAGE = re.compile(r"(?:.*/node_modules/)?(?:@[^/]+/)?[^/]+/")
_INSTALL_SCRIPTS = {"preinstall", "install", "postinstall"}
_SHIM = b"#!/bin/sh\nbasedir="  # pnpm writes these into `.bin` after its mark


def find_node_edits(files: Mapping[str, str], links: Mapping[str, str]) -> Iterator[str]:
    """Yields those that came later. `files` and `links` have each path in node_modules, and where it lies now."""
    marks = [files[name] for name in NODE_INSTALL_MARKS if name in files]
    # Bun writes no mark, and nor does any tool in the packages of a workspace.
    marks = marks or [*links.values(), *(place for path, place in files.items() if path.endswith("/package.json"))]
    if not marks:
        return
    last_install = max(map(os.lstat, marks), key=lambda about: about.st_mtime)
    stats = {path: os.lstat(place) for path, place in files.items()}
    times = sorted(about.st_mtime for about in stats.values())
    pauses = [later for earlier, later in pairwise(times) if later - earlier > PAUSE]
    builds_itself = cache(lambda package: _has_install_script(files, package))

    def came_after_its_package(path: str) -> bool:
        """Finds an edit that is older than the mark, as each install writes the mark anew."""
        package = _PACKAGE.match(path)
        manifest = stats.get(f"{package[0]}package.json") if package else None
        if not (package and manifest):
            return False
        is_later_run = bisect_right(pauses, stats[path].st_mtime) > bisect_right(pauses, manifest.st_mtime)
        return is_later_run and not builds_itself(package[0])

    is_tools = glob_matcher(NODE_TOOL_FILES)
    for path, about in stats.items():
        # `mv` and `cp -a` keep an old mtime. The ctime of a hard link says nothing, as each new link changes it.
        was_put_there = about.st_nlink == 1 and about.st_ctime > last_install.st_ctime + PAUSE
        is_later = about.st_mtime > last_install.st_mtime or was_put_there or (pauses and came_after_its_package(path))
        if is_later and not is_tools(path) and not _is_shim(path, files[path]):
            yield path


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
        return os.path.basename(os.path.dirname(path)) == ".bin" and read_start(place, len(_SHIM)) == _SHIM
    return False
