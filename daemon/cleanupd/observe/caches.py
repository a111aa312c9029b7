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
from cleanupd.model.build_tools import BUILD_DIRECTORIES, USUAL_OUTPUT
from cleanupd.model.entry import HIDDEN_PREFIX
from cleanupd.model.facts import Caches, TreeScan
from cleanupd.model.repo import Repo
from cleanupd.observe.cache_parts import fits, parts_made_by_tool, read_tag
from cleanupd.observe.contents import FileListing, is_dispensable
from cleanupd.paths import CaseInsensitiveSet, fold, real_path
from cleanupd.system.disk import parents_of, walk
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
    skip = CaseInsensitiveSet((*listing.dot_git_paths, *protected, *scan.clones))
    paths, in_parts, spared = [], [], []
    for path, entry in walk(tree, skip, skip_unreadable=True):
        if path in listing.tracked and not entry.is_dir(follow_symlinks=False):
            continue
        if entry.name.startswith(HIDDEN_PREFIX):  # the files of another action
            skip.add(path)
            continue
        # A build among tracked sources leaves its marks there too, and the caches below those must still be found.
        is_build = path not in skip and path not in listing.tracked_paths and is_build_directory(entry, settings)
        if not (is_build or looks_like_cache(path, entry, settings, may_enter=path not in skip)):
            continue
        skip.add(path)  # even if it must stay, as deleting the caches inside it would leave it broken
        if path in listing.tracked_paths:
            continue
        if fold(path) in blockers:
            spared.append(f"{path} is not a cache, as {blockers[fold(path)]}")
        elif path not in listing.untracked_paths:  # neither tracked nor untracked, so all ignored
            parts = deletable_parts(path, tree / path, scan.clones)
            if parts not in ([path], []):
                in_parts.append(path)
            paths += parts
        elif entry.is_dir():
            spared.append(f"{path} is not a cache, as git does not ignore all of it")
    return Caches(tuple(sorted(paths)), tuple(sorted(in_parts)), tuple(sorted(spared)))


def deletable_parts(path: str, location: Path, clones: Collection[str]) -> list[str]:
    """Returns the parts of a cache that its tool made, and the downloaded clones in the rest of it."""
    parts = {*parts_made_by_tool(path, location), *(clone for clone in clones if clone.startswith(f"{path}/"))}
    return sorted(part for part in parts if parts.isdisjoint(parents_of([part])))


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


def is_build_directory(entry: os.DirEntry[str], settings: TrashSettings) -> bool:
    """Tells whether a directory has the marks of a build by Cargo, CMake, Maven or the like. Git is not asked."""
    is_directory = settings.detect_caches and entry.is_dir(follow_symlinks=False)
    return is_directory and any(fits(layout, entry.name, entry.path) for layout in BUILD_DIRECTORIES)


@cache
def _name_matcher(globs: tuple[str, ...]) -> Callable[[str], object]:
    return glob_matcher(tuple(glob.strip("/") for glob in globs))


def find_ignored_work(
    tree: Path,
    listing: FileListing,
    excluded: Collection[str],
    repo: Repo,
    settings: TrashSettings,
    is_downloaded: Callable[[str], object] = lambda path: False,
) -> tuple[str, ...]:
    """Returns up to `MAX_IGNORED_WORK_FILES` of the files from `each_ignored_work`, sorted."""
    work = each_ignored_work(tree, listing, excluded, repo, settings, is_downloaded)
    return tuple(sorted(islice(work, MAX_IGNORED_WORK_FILES)))


def each_ignored_work(
    tree: Path,
    listing: FileListing,
    excluded: Collection[str],
    repo: Repo,
    settings: TrashSettings,
    skips_repo: Callable[[str], object],
) -> Iterator[str]:
    """Yields the ignored files that nothing could make again.

    `excluded` are the paths not to search, such as mounts and other checkouts. `skips_repo` is asked about each repo
    that turns up.
    """
    for path in each_ignored_file(tree, listing, excluded, repo, settings, skips_repo):
        if not (is_dispensable(tree, path, repo.settings, settings.caches) or _primary_has_copy(repo, tree, path)):
            yield path


def each_ignored_file(
    tree: Path,
    listing: FileListing,
    excluded: Collection[str],
    repo: Repo,
    settings: TrashSettings,
    skips_repo: Callable[[str], object],
) -> Iterator[str]:
    """Yields the ignored regular files, except for empty files, caches, usual output, downloads and lineage folders."""
    is_output = glob_matcher(USUAL_OUTPUT)
    lineage_folders = set(listing.lineage) - set(repo.settings.lineage.stages)
    skip = {*listing.dot_git_paths, *excluded, *lineage_folders}
    for path, entry in walk(tree, skip, skip_unreadable=True):
        if path in skip or path in listing.tracked or path in listing.tracked_paths:
            continue
        is_cache = looks_like_cache(path, entry, settings) or is_build_directory(entry, settings)
        if is_cache and path not in listing.untracked_paths:
            with suppress(PermissionError, FileNotFoundError):
                skip.update(parts_made_by_tool(path, tree / path))
        elif is_output(entry.name) or (entry.is_dir() and os.path.isdir(f"{entry.path}/.git") and skips_repo(path)):
            skip.add(path)
        elif entry.is_file(follow_symlinks=False) and path not in listing.untracked_paths and _has_content(entry):
            yield path


def _has_content(file: os.DirEntry[str]) -> bool:
    try:
        return file.stat().st_size > 0
    except FileNotFoundError:  # it has just been deleted
        return False


def _primary_has_copy(repo: Repo, tree: Path, path: str) -> bool:
    """Tells whether the primary checkout has the same bytes at `path`, other than by a link into this worktree."""
    if repo.primary is None or repo.primary.path == tree:
        return False
    copy = repo.primary.path / path
    with suppress(OSError):
        is_same = filecmp.cmp(copy, tree / path, shallow=False)
        return is_same and not Path(real_path(copy)).is_relative_to(real_path(tree))
    return False
