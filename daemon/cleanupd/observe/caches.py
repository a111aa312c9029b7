"""Finds a worktree's caches. They are deleted for good, so whatever is in doubt is none.

The disk may spell a name in another case or Unicode form than git does, so git's names are matched in every spelling.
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

MOST_FOUND = 1000


def find_caches(
    tree: Path, listing: FileListing, scan: TreeScan, mounts: Collection[str], settings: TrashSettings
) -> Caches:
    """Returns what may be deleted, which of some caches is only a part. `mounts` are relative."""
    foreign = {
        **dict.fromkeys(listing.lineage, "is lineage"),
        **dict.fromkeys(listing.unlisted, "is a submodule that is not initialised"),
        **dict.fromkeys(scan.unreadable, "cannot be read"),
        **dict.fromkeys(scan.repos, "is a repo"),
        **dict.fromkeys(mounts, "is a mount"),
    }
    holders = {fold(it): f"{path} {what}" for path, what in foreign.items() for it in (path, *parents_of([path]))}
    skip = CaseInsensitiveSet((*listing.pointers, *foreign))
    paths, in_parts, spared = [], [], []
    for path, found in walk(tree, skip, skip_unreadable=True):
        if path in listing.tracked and not found.is_dir(follow_symlinks=False):
            continue
        if not looks_like_cache(path, found, settings, may_enter=path not in skip):
            continue
        skip.add(path)  # also if it has to stay: to take the caches inside it would leave half of it
        if path in listing.tracked_places:
            continue
        if fold(path) in holders:
            spared.append(f"{path} is no cache, as {holders[fold(path)]}")
        elif path not in listing.untracked_places:  # whatever is neither, and holds nothing that is, is ignored
            parts = parts_made_by_tool(path, tree / path)
            if parts not in ([path], []):
                in_parts.append(path)
            paths += parts
        elif found.is_dir():
            spared.append(f"{path} is no cache, as git does not ignore all of it")
    return Caches(tuple(sorted(paths)), tuple(sorted(in_parts)), tuple(sorted(spared)))


def looks_like_cache(path: str, found: os.DirEntry[str], settings: TrashSettings, may_enter: bool = True) -> bool:
    """Tells whether it has the name or the marks of a cache, whatever git knows of it."""
    if found.is_symlink() or found.name == ".git":
        return False
    is_named = _name_matcher(settings.caches)
    if is_named(found.name) or is_named(path):
        return True
    if not (settings.detect_caches and may_enter and found.is_dir()):
        return False
    environment = f"{found.path}/pyvenv.cfg"
    return (os.path.isfile(environment) and not os.path.islink(environment)) or bool(read_tag(found.path))


@cache
def _name_matcher(globs: tuple[str, ...]) -> Callable[[str], object]:
    return glob_matcher(tuple(glob.strip("/") for glob in globs))


def parts_made_by_tool(path: str, place: Path) -> list[str]:
    """Returns the paths to delete for the cache at `path`, which now lies at `place`.

    That is just `path`, unless a person has put something there that must stay.
    """
    layout = layout_of(os.path.basename(path), place)
    kept = list(_find_kept(place, layout)) if layout else []
    if layout and layout.packages == "python" and (kept or _hides_sources(place)):
        kept = _find_kept_in_shared_environment(place, layout)
    return [f"{path}/{part}" for part in paths_except(place, kept)] if kept else [path]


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
    text = read_small_file(file) or ""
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
    maybe_merged = [path for path, about in stats.items() if about.st_mtime < made_at or about.st_size > LARGEST_EDIT]
    return bool(maybe_merged) and not _installed_files(environment).issuperset(maybe_merged)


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


def find_ignored_work(
    tree: Path, listing: FileListing, not_its_own: Collection[str], repo: Repo, settings: TrashSettings
) -> tuple[str, ...]:
    """Returns up to `MOST_FOUND` of its paths, sorted. `not_its_own` are the mounts and other checkouts inside it."""
    files = _ignored_files(tree, listing, not_its_own, repo, settings)
    work = (path for path in files if not is_dispensable(tree, path, repo.settings, settings.caches))
    return tuple(sorted(islice((path for path in work if not _primary_has_copy(repo, tree, path)), MOST_FOUND)))


def _ignored_files(
    tree: Path, listing: FileListing, not_its_own: Collection[str], repo: Repo, settings: TrashSettings
) -> Iterator[str]:
    """Yields the ordinary ignored files that are not empty, and not cache, usual output or a lineage folder's."""
    is_output = glob_matcher(USUAL_OUTPUT)
    lineage_folders = set(listing.lineage) - set(repo.settings.lineage.stages)
    skip = {*listing.pointers, *not_its_own, *lineage_folders}
    for path, found in walk(tree, skip, skip_unreadable=True):
        if path in skip or path in listing.tracked or path in listing.tracked_places:
            continue
        if looks_like_cache(path, found, settings) and path not in listing.untracked_places:
            with suppress(PermissionError):
                skip.update(parts_made_by_tool(path, tree / path))
        elif is_output(found.name):
            skip.add(path)
        elif found.is_file(follow_symlinks=False) and path not in listing.untracked_places and found.stat().st_size:
            yield path


def _primary_has_copy(repo: Repo, tree: Path, path: str) -> bool:
    """Tells whether the primary checkout has the same bytes there, in a file that is no link into this worktree."""
    if repo.primary is None:
        return False
    copy = repo.primary.path / path
    with suppress(OSError):
        return filecmp.cmp(copy, tree / path, shallow=False) and not Path(real_path(copy)).is_relative_to(
            real_path(tree)
        )
    return False
