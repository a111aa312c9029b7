"""Sorts a worktree's ignored files into caches, which a build can make again, and ignored work, which it cannot.

Caches are deleted for good, so anything doubtful is not a cache. Git's names are matched in any case and Unicode
form, because the disk may spell them differently.
"""

import filecmp
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from cleanupd.config.settings import TrashSettings
from cleanupd.git.layout import read_small_file
from cleanupd.model.build_tools import (
    CACHE_TAG,
    CACHE_TAG_SIGNATURE,
    LARGEST_EDIT,
    LAYOUTS,
    PYTHON_TOOL_FILES,
    USUAL_OUTPUT,
    CacheLayout,
)
from cleanupd.model.facts import Caches, TreeScan
from cleanupd.model.repo import Repo
from cleanupd.observe.contents import FileListing, is_dispensable
from cleanupd.observe.python_packages import RECORD_FILES, read_records
from cleanupd.paths import CaseInsensitiveSet, fold, real_path
from cleanupd.system.disk import is_real_directory, parents_of, paths_except, walk
from cleanupd.text import glob_matcher

MAX_IGNORED_WORK_FILES = 1000  # files of ignored work in one worktree


def find_caches(
    tree: Path, listing: FileListing, scan: TreeScan, mounts: Collection[str], settings: TrashSettings
) -> Caches:
    """Returns the caches, or parts of caches, that may be deleted. `mounts` are relative to `tree`."""
    protected = {
        **dict.fromkeys(listing.lineage, "is lineage"),
        **dict.fromkeys(listing.uninitialised, "is a submodule that is not initialised"),
        **dict.fromkeys(scan.unreadable, "cannot be read"),
        **dict.fromkeys(scan.repos, "is a repo"),
        **dict.fromkeys(mounts, "is a mount"),
    }
    blockers = {fold(it): f"{path} {what}" for path, what in protected.items() for it in (path, *parents_of([path]))}
    skip = CaseInsensitiveSet((*listing.dot_git_paths, *protected))
    paths, in_parts, spared = [], [], []
    for path, entry in walk(tree, skip, skip_unreadable=True):
        if path in listing.tracked and not entry.is_dir(follow_symlinks=False):
            continue
        if not looks_like_cache(path, entry, settings, may_enter=path not in skip):
            continue
        skip.add(path)  # even if it must stay, as deleting the caches inside it would leave it broken
        if path in listing.tracked_paths:
            continue
        if fold(path) in blockers:
            spared.append(f"{path} is not a cache, as {blockers[fold(path)]}")
        elif path not in listing.untracked_paths:  # neither tracked nor untracked, so all ignored
            parts = parts_made_by_tool(path, tree / path)
            if parts not in ([path], []):
                in_parts.append(path)
            paths += parts
        elif entry.is_dir():
            spared.append(f"{path} is not a cache, as git does not ignore all of it")
    return Caches(tuple(sorted(paths)), tuple(sorted(in_parts)), tuple(sorted(spared)))


def looks_like_cache(path: str, entry: os.DirEntry[str], settings: TrashSettings, may_enter: bool = True) -> bool:
    """Tells whether a file or directory has the name or the marker files of a cache. Git is not asked."""
    if entry.is_symlink() or entry.name == ".git":
        return False
    is_named = _name_matcher(settings.caches)
    if is_named(entry.name) or is_named(path):
        return True
    if not (settings.detect_caches and may_enter and entry.is_dir()):
        return False
    venv_config = f"{entry.path}/pyvenv.cfg"
    return (os.path.isfile(venv_config) and not os.path.islink(venv_config)) or bool(read_tag(entry.path))


@cache
def _name_matcher(globs: tuple[str, ...]) -> Callable[[str], object]:
    return glob_matcher(tuple(glob.strip("/") for glob in globs))


def parts_made_by_tool(path: str, location: Path) -> list[str]:
    """Returns the paths to delete for the cache `path`, which is now at `location`.

    The result is just `path`, unless a person has put something in the cache that must stay.
    """
    layout = layout_of(os.path.basename(path), location)
    kept = _find_kept(location, layout) if layout else []
    if layout and layout.packages == "python" and (kept or _may_hold_sources(location)):
        kept = _find_kept_in_environment(location, layout)
    return [f"{path}/{part}" for part in paths_except(location, kept)] if kept else [path]


def layout_of(name: str, directory: Path) -> CacheLayout | None:
    if not is_real_directory(directory):
        return None
    tag = read_tag(directory).lower()
    for layout in LAYOUTS:
        is_marked = any(os.path.lexists(directory / mark) for mark in layout.marks)
        if name in layout.names or is_marked or (layout.tag_word and layout.tag_word in tag):
            return layout
    return None


def read_tag(directory: str | Path) -> str:
    """Returns the text of a directory's CACHEDIR.TAG, or "" if there is no valid tag."""
    file = f"{directory}/{CACHE_TAG}"
    text = read_small_file(file) or ""
    return text if text.startswith(CACHE_TAG_SIGNATURE) and not os.path.islink(file) else ""


def _find_kept(directory: Path, layout: CacheLayout) -> list[str]:
    """Lists what the tool did not make and, if there is any, the tool's own files that must stay with it."""
    is_made = glob_matcher((*layout.tool_globs, *layout.keep_alongside, ".DS_Store"))
    kept = []
    for name in os.listdir(directory):
        if is_made(name) or _is_build_output(directory, name, layout) or _is_empty_directory(directory / name):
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
    if layout is None and any(layout_of(inner, folder / inner) for inner in os.listdir(folder)):
        layout = outer
    if layout is None or layout.packages:
        return [name]
    return [f"{name}/{path}" for path in _find_kept(folder, layout)]


def _is_build_output(directory: Path, name: str, layout: CacheLayout) -> bool:
    stems = (name.removesuffix(suffix) for suffix in layout.output_suffixes if name.endswith(suffix))
    return any(os.path.isfile(directory / f"{stem}.d") for stem in stems)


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


def find_ignored_work(
    tree: Path, listing: FileListing, excluded: Collection[str], repo: Repo, settings: TrashSettings
) -> tuple[str, ...]:
    """Returns up to `MAX_IGNORED_WORK_FILES` ignored files that nothing could make again, sorted.

    `excluded` are the paths not to search, such as mounts and other checkouts.
    """
    files = _ignored_files(tree, listing, excluded, repo, settings)
    work = (path for path in files if not is_dispensable(tree, path, repo.settings, settings.caches))
    return tuple(
        sorted(islice((path for path in work if not _primary_has_copy(repo, tree, path)), MAX_IGNORED_WORK_FILES))
    )


def _ignored_files(
    tree: Path, listing: FileListing, excluded: Collection[str], repo: Repo, settings: TrashSettings
) -> Iterator[str]:
    """Yields the ignored regular files, except for empty files, caches, usual build output and lineage folders."""
    is_output = glob_matcher(USUAL_OUTPUT)
    lineage_folders = set(listing.lineage) - set(repo.settings.lineage.stages)
    skip = {*listing.dot_git_paths, *excluded, *lineage_folders}
    for path, entry in walk(tree, skip, skip_unreadable=True):
        if path in skip or path in listing.tracked or path in listing.tracked_paths:
            continue
        if looks_like_cache(path, entry, settings) and path not in listing.untracked_paths:
            with suppress(PermissionError):
                skip.update(parts_made_by_tool(path, tree / path))
        elif is_output(entry.name):
            skip.add(path)
        elif entry.is_file(follow_symlinks=False) and path not in listing.untracked_paths and entry.stat().st_size:
            yield path


def _primary_has_copy(repo: Repo, tree: Path, path: str) -> bool:
    """Tells whether the primary checkout has the same bytes at `path`, other than by a link into this worktree."""
    if repo.primary is None:
        return False
    copy = repo.primary.path / path
    with suppress(OSError):
        is_same = filecmp.cmp(copy, tree / path, shallow=False)
        return is_same and not Path(real_path(copy)).is_relative_to(real_path(tree))
    return False
