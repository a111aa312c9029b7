"""Splits a cache into the parts that its tool made and those that a person put there, by `model/build_tools.py`."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from cleanupd.git.layout import read_small_file
from cleanupd.model.build_tools import (
    CACHE_TAG,
    CACHE_TAG_SIGNATURE,
    LARGEST_EDIT,
    LAYOUTS,
    PYTHON_TOOL_FILES,
    CacheLayout,
)
from cleanupd.observe.python_packages import RECORD_FILES, read_records
from cleanupd.system.disk import is_real_directory, paths_except, walk
from cleanupd.text import glob_matcher

_LIBRARY_VERSION = re.compile(r"(?<=\.so)(\.[0-9]+)+$")  # as in `libz.so.1.3`


def parts_made_by_tool(path: str, location: Path, moved_from: Path | None = None) -> list[str]:
    """Returns the paths to delete for the cache `path`, which is now at `location`.

    The result is just `path`, unless a person has put something in the cache that must stay.
    """
    layout = layout_of(os.path.basename(path), location, moved_from)
    kept = _find_kept(location, layout) if layout else []
    if layout and layout.packages == "python" and (kept or _may_hold_sources(location)):
        kept = _find_kept_in_environment(location, layout)
    return [f"{path}/{part}" for part in paths_except(location, kept)] if kept else [path]


def layout_of(name: str, directory: Path, moved_from: Path | None = None) -> CacheLayout | None:
    if not is_real_directory(directory):
        return None
    tag = read_tag(directory).lower()
    for layout in LAYOUTS:
        if fits(layout, name, directory, moved_from) or (layout.tag_word and layout.tag_word in tag):
            return layout
    return None


def fits(layout: CacheLayout, name: str, directory: str | Path, moved_from: Path | None = None) -> bool:
    """Tells whether a directory has the name or one of the marker files of a layout."""
    if layout.parent:
        return Path(moved_from or directory).parent.name == layout.parent and bool(glob_matcher(layout.names)(name))
    if name in layout.names:
        parent = os.path.dirname(moved_from or directory)
        return not layout.beside or any(os.path.lexists(f"{parent}/{file}") for file in layout.beside)
    return any(os.access(f"{directory}/{mark}", os.F_OK) for mark in layout.marks)


def read_tag(directory: str | Path) -> str:
    """Returns the text of a directory's CACHEDIR.TAG, or "" if there is no valid tag."""
    file = f"{directory}/{CACHE_TAG}"
    text = read_small_file(file) or ""
    return text if text.startswith(CACHE_TAG_SIGNATURE) and not os.path.islink(file) else ""


def _find_kept(directory: Path, layout: CacheLayout) -> list[str]:
    """Lists what the tool did not make and, if there is any, the tool's own files that must stay with it."""
    tagged_globs = layout.tagged_globs if read_tag(directory) else ()
    is_made = glob_matcher((*layout.tool_globs, *tagged_globs, *layout.keep_alongside, ".DS_Store"))
    outputs = _outputs_of_targets(directory, layout)
    kept = []
    for name in os.listdir(directory):
        if is_made(name) or name in outputs or _is_empty_directory(directory / name):
            continue
        if layout.has_nested_output and is_real_directory(directory / name):
            kept += _find_kept_in_subdirectory(directory, name, layout)
        else:
            kept.append(name)
    return [*kept, *layout.keep_alongside] if kept else []


def _find_kept_in_subdirectory(parent: Path, name: str, outer: CacheLayout) -> list[str]:
    """Lists what must stay in a directory such as Cargo's `debug`, or a platform's directory with its own `debug`."""
    folder = parent / name
    layout = layout_of(name, folder)
    if layout is None and read_tag(folder):
        return []
    if layout is None and outer.nested_mark:
        if any(entry.name == outer.nested_mark for _, entry in walk(folder, skip_unreadable=True)):
            layout = CacheLayout(tool_globs=(), has_nested_output=True, nested_mark=outer.nested_mark)
    elif layout is None and any(layout_of(inner, folder / inner) for inner in os.listdir(folder)):
        layout = outer
    if layout is None or layout.packages:
        return [name]
    return [f"{name}/{path}" for path in _find_kept(folder, layout)]


def _outputs_of_targets(directory: Path, layout: CacheLayout) -> set[str]:
    """Returns the names of the programs and libraries that the tool has built for its targets in a directory."""
    if not layout.target_mark:
        return set()
    before, after = layout.target_mark.split("{}")
    marks = glob.glob(f"{before}*{after}", root_dir=directory)
    # CMake also has a directory for a custom target, such as `run`, which builds no file of that name.
    compiled = (it for it in marks if os.path.isfile(directory / it) or any((directory / it).rglob("*.o")))
    targets = {mark.removeprefix(before).removesuffix(after) for mark in compiled}
    expected = {form.format(target) for target in targets for form in layout.target_outputs}
    outputs = (name for name in os.listdir(directory) if _LIBRARY_VERSION.sub("", name) in expected)
    # A directory that is named like a target, such as `results`, is not that target's program.
    return {name for name in outputs if not (name in targets and is_real_directory(directory / name))}


def _is_empty_directory(path: Path) -> bool:
    return is_real_directory(path) and not os.listdir(path)


def _may_hold_sources(environment: Path) -> bool:
    """Tells whether a person's file in `bin/` or the like is older than the environment, or too large to set aside."""
    if not any(environment.glob("lib*/*/site-packages")):  # no installer has made an environment around such files
        return False
    config = environment / "pyvenv.cfg"
    made_at = os.lstat(config).st_mtime if os.path.lexists(config) else 0
    stats = {path: os.lstat(environment / path) for path in _files_outside_site_packages(environment)}
    suspects = [path for path, info in stats.items() if info.st_mtime < made_at or info.st_size > LARGEST_EDIT]
    return bool(suspects) and not _installed_files(environment).issuperset(suspects)


def _find_kept_in_environment(environment: Path, layout: CacheLayout) -> list[str]:
    """Lists what must stay, file by file: after `uv venv .` even `bin/` and `lib/` may hold a person's sources."""
    kept = set(_files_outside_site_packages(environment)) - _installed_files(environment)
    return [*kept, *layout.keep_alongside] if kept else []


def _files_outside_site_packages(environment: Path) -> Iterator[str]:
    """Yields the files outside `site-packages`, except those that were written to create the environment."""
    packages = {str(folder.relative_to(environment)) for folder in environment.glob("lib*/*/site-packages")}
    is_tool_file = glob_matcher(PYTHON_TOOL_FILES)
    for path, entry in walk(environment, packages, skip_unreadable=True):
        if not (entry.is_dir(follow_symlinks=False) or is_tool_file(path)):
            yield path


def _installed_files(environment: Path) -> set[str]:
    records = (file for pattern in RECORD_FILES for file in environment.glob(pattern))
    return set(read_records({str(file.relative_to(environment)): file for file in records}))
