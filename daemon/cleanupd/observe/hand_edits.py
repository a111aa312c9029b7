"""Finds the files that a person has edited or added among installed packages, so that they can be set aside."""

import os
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from cleanupd.git.layout import is_git_dir
from cleanupd.model.build_tools import ENVIRONMENT_MARKS, LARGEST_EDIT, SCRATCH_DIRECTORIES
from cleanupd.observe.cache_parts import layout_of
from cleanupd.observe.node_packages import BURST_GAP, find_node_edits
from cleanupd.observe.python_packages import find_python_edits
from cleanupd.system.disk import is_real_directory, walk

_MAX_EDITS_PER_CACHE = 200


def find_hand_edits(caches: Mapping[str, Path]) -> tuple[str, ...]:
    """Returns the edited files' paths in the worktree. `caches` maps each cache or part to where it is now."""
    edits = []
    for root, packages in set(_find_installs(caches)):
        files, links = _list_files(root, caches)
        suspects = find_node_edits(files, links) if packages == "node" else find_python_edits(files)
        times = {path: time for path, time in suspects if _can_be_set_aside(files[path])}
        edits += [f"{root}/{path}" for path in _without_bulk_writes(times)]
    return tuple(sorted(edits))


def _can_be_set_aside(file: str) -> bool:
    return os.access(file, os.R_OK) and os.lstat(file).st_size <= LARGEST_EDIT


def _find_installs(caches: Mapping[str, Path]) -> Iterator[tuple[str, str]]:
    """Yields each directory that packages were installed in, with "node" or "python"."""
    for path, location in caches.items():
        folder, name = os.path.split(path)
        layout = layout_of(name, location)
        if name in ENVIRONMENT_MARKS:  # a part of an environment that is not deleted whole
            yield folder, "python"
        elif layout and layout.packages == "python-below":
            yield from ((f"{path}/{mark.parent.name}", "python") for mark in location.glob("*/pyvenv.cfg"))
        elif layout and layout.packages:
            yield path, layout.packages


def _list_files(root: str, caches: Mapping[str, Path]) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the regular files and the symlinks of an install. Each maps a path below `root` to where it is now."""
    files, links = {}, {}
    for path, location in caches.items():
        if f"{root}/".startswith(f"{path}/"):
            prefix, top = "", location / os.path.relpath(root, path)
        elif path.startswith(f"{root}/"):
            prefix, top = f"{path.removeprefix(f'{root}/')}/", location
        else:
            continue
        if not is_real_directory(top):
            if os.path.isfile(top) and not os.path.islink(top):
                files[prefix.rstrip("/")] = str(top)
            continue
        if is_git_dir(top / ".git"):  # a cache has no repo in it but a downloaded clone, which has no edits
            continue
        skip = set[str]()
        for inside, entry in walk(top, skip, skip_unreadable=True):
            if entry.is_file(follow_symlinks=False):
                files[prefix + inside] = entry.path
            elif entry.is_symlink():
                links[prefix + inside] = entry.path
            elif entry.name in SCRATCH_DIRECTORIES or entry.name == ".git":
                skip.add(inside)
    return files, links


def _without_bulk_writes(times: Mapping[str, float]) -> list[str]:
    """Drops bursts of writes too large to be a person's, such as a whole copy. Edits from other times are kept."""
    paths = sorted(times, key=lambda path: times[path])
    bursts = [paths[:1]]
    for earlier, later in pairwise(paths):
        if times[later] - times[earlier] > BURST_GAP:
            bursts.append([])
        bursts[-1].append(later)
    kept: list[str] = []
    for burst in sorted(bursts, key=len):
        if len(kept) + len(burst) <= _MAX_EDITS_PER_CACHE:
            kept += burst
    return kept
