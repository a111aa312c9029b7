"""Splits a cache into what its tool made and what a person put there, by the table in `model.build_tools`."""

import os
from collections.abc import Iterator
from pathlib import Path

from cleanupd.git.layout import read_small
from cleanupd.model.build_tools import (
    CACHE_TAG,
    CACHE_TAG_SIGNATURE,
    LARGEST_EDIT,
    LAYOUTS,
    PYTHON_TOOL_FILES,
    CacheLayout,
)
from cleanupd.observe.python_packages import RECORD_FILES, read_records
from cleanupd.system.disk import all_but, is_real_directory, walk
from cleanupd.text import glob_matcher


def parts_made_by_tool(path: str, place: Path) -> list[str]:
    """Returns the paths to delete for the cache at `path`, which now lies at `place`.

    That is just `path`, unless a person has put something there that must stay.
    """
    layout = layout_of(os.path.basename(path), place)
    kept = list(_find_kept(place, layout)) if layout else []
    if layout and layout.packages == "python" and (kept or _hides_sources(place)):
        kept = _find_kept_in_shared_environment(place, layout)
    return [f"{path}/{part}" for part in all_but(place, kept)] if kept else [path]


def layout_of(name: str, place: Path) -> CacheLayout | None:
    if not is_real_directory(place):
        return None
    tag = read_tag(place).lower()
    for layout in LAYOUTS:
        is_marked = any(os.path.lexists(place / mark) for mark in layout.marks)
        if name in layout.names or is_marked or (layout.tag_word and layout.tag_word in tag):
            return layout
    return None


def read_tag(directory: str | Path) -> str:
    """Returns the text of a directory's CACHEDIR.TAG, or nothing unless that is a valid one."""
    file = f"{directory}/{CACHE_TAG}"
    text = read_small(file) or ""
    return text if text.startswith(CACHE_TAG_SIGNATURE) and not os.path.islink(file) else ""


def _find_kept(place: Path, layout: CacheLayout) -> Iterator[str]:
    """Yields what the tool did not make and, if there is any, the tool's own files that must stay with it."""
    is_made = glob_matcher((*layout.makes, *layout.stays_too, ".DS_Store"))
    kept = []
    for name in os.listdir(place):
        if is_made(name) or _is_build_output(place, name, layout) or _is_empty_directory(place / name):
            continue
        if layout.nests and is_real_directory(place / name):
            kept += _find_kept_in_subdirectory(place, name, layout)
        else:
            kept.append(name)
    if kept:
        yield from (*kept, *layout.stays_too)


def _find_kept_in_subdirectory(place: Path, name: str, outer: CacheLayout) -> list[str]:
    """Looks into a directory such as `debug`, or one for a platform, which has a `debug` of its own."""
    folder = place / name
    layout = layout_of(name, folder)
    if layout is None and read_tag(folder):
        return []
    if layout is None and any(layout_of(inner, folder / inner) for inner in os.listdir(folder)):
        layout = outer
    if layout is None or layout.packages:
        return [name]
    return [f"{name}/{path}" for path in _find_kept(folder, layout)]


def _is_build_output(place: Path, name: str, layout: CacheLayout) -> bool:
    stems = (name.removesuffix(suffix) for suffix in layout.output_suffixes if name.endswith(suffix))
    return any(os.path.isfile(place / f"{stem}.d") for stem in stems)


def _is_empty_directory(path: Path) -> bool:
    return is_real_directory(path) and not os.listdir(path)


def _hides_sources(environment: Path) -> bool:
    """Tells whether a person's file in `bin/` or the like is older than the environment, or too large to set aside."""
    config = environment / "pyvenv.cfg"
    made_at = os.lstat(config).st_mtime if os.path.lexists(config) else 0
    stats = {path: os.lstat(environment / path) for path in _files_beside_packages(environment)}
    suspects = [path for path, about in stats.items() if about.st_mtime < made_at or about.st_size > LARGEST_EDIT]
    return bool(suspects) and not _installed_files(environment).issuperset(suspects)


def _find_kept_in_shared_environment(environment: Path, layout: CacheLayout) -> list[str]:
    """Goes file by file, since after `uv venv .` even `bin/` and `lib/` may hold a person's sources."""
    kept = set(_files_beside_packages(environment)) - _installed_files(environment)
    return [*kept, *layout.stays_too] if kept else []


def _files_beside_packages(environment: Path) -> Iterator[str]:
    """Yields all files outside `site-packages`, except those that make it an environment."""
    packages = {str(folder.relative_to(environment)) for folder in environment.glob("lib*/*/site-packages")}
    is_tools = glob_matcher(PYTHON_TOOL_FILES)
    for path, found in walk(environment, packages, skip_unreadable=True):
        if not (found.is_dir(follow_symlinks=False) or is_tools(path)):
            yield path


def _installed_files(environment: Path) -> set[str]:
    records = (file for pattern in RECORD_FILES for file in environment.glob(pattern))
    return set(read_records({str(file.relative_to(environment)): file for file in records}))
