"""Finds the files that a person has edited or added among installed packages, so that they can be set aside."""

import os
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from cleanupd.model.build_tools import ENVIRONMENT_MARKS, LARGEST_EDIT, SCRATCH_DIRECTORIES
from cleanupd.observe.caches import layout_of
from cleanupd.observe.node_packages import PAUSE, find_node_edits
from cleanupd.observe.python_packages import find_python_edits
from cleanupd.system.disk import is_real_directory, walk

_MOST_FILES = 200  # in one cache


def find_hand_edits(caches: Mapping[str, Path]) -> tuple[str, ...]:
    """Returns their paths in the worktree. `caches` has the path of each cache or part, and where it lies now."""
    edits = []
    for root, packages in set(_find_installs(caches)):
        files, links = _list_files(root, caches)
        maybe_merged = find_node_edits(files, links) if packages == "node" else find_python_edits(files)
        times = {path: time for path, time in maybe_merged if _can_be_set_aside(files[path])}
        edits += [f"{root}/{path}" for path in _without_bulk(times)]
    return tuple(sorted(edits))


def _can_be_set_aside(place: str) -> bool:
    return os.access(place, os.R_OK) and os.lstat(place).st_size <= LARGEST_EDIT


def _find_installs(caches: Mapping[str, Path]) -> Iterator[tuple[str, str]]:
    """Yields the path of each directory that packages were installed in, and their kind."""
    for path, place in caches.items():
        folder, name = os.path.split(path)
        layout = layout_of(name, place)
        if name in ENVIRONMENT_MARKS:  # an environment that goes in parts
            yield folder, "python"
        elif layout and layout.packages == "python-below":
            yield from ((f"{path}/{mark.parent.name}", "python") for mark in place.glob("*/pyvenv.cfg"))
        elif layout and layout.packages:
            yield path, layout.packages


def _list_files(root: str, caches: Mapping[str, Path]) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the ordinary files and the symlinks of an install, each by its path below `root`."""
    files, links = {}, {}
    for path, place in caches.items():
        if f"{root}/".startswith(f"{path}/"):
            prefix, top = "", place / os.path.relpath(root, path)
        elif path.startswith(f"{root}/"):
            prefix, top = f"{path.removeprefix(f'{root}/')}/", place
        else:
            continue
        if not is_real_directory(top):
            if os.path.isfile(top) and not os.path.islink(top):
                files[prefix.rstrip("/")] = str(top)
            continue
        skip = set[str]()
        for inside, found in walk(top, skip, skip_unreadable=True):
            if found.is_file(follow_symlinks=False):
                files[prefix + inside] = found.path
            elif found.is_symlink():
                links[prefix + inside] = found.path
            elif found.name in SCRATCH_DIRECTORIES:
                skip.add(inside)
    return files, links


def _without_bulk(times: Mapping[str, float]) -> list[str]:
    """Leaves out what only a tool could have written, such as a whole copy. An edit from another time still counts."""
    paths = sorted(times, key=lambda path: times[path])
    bursts = [paths[:1]]
    for earlier, later in pairwise(paths):
        if times[later] - times[earlier] > PAUSE:
            bursts.append([])
        bursts[-1].append(later)
    kept: list[str] = []
    for burst in sorted(bursts, key=len):
        if len(kept) + len(burst) <= _MOST_FILES:
            kept += burst
    return kept
