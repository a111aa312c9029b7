"""Finds a worktree's caches. They are deleted for good, so whatever is in doubt is none.

The disk may spell a name in another case or Unicode form than git does, so git's names are matched in every spelling.
"""

import os
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path

from cleanupd.config.schema import TrashSettings
from cleanupd.model.facts import Caches, Interior
from cleanupd.observe.cache_parts import parts_made_by_tool, read_tag
from cleanupd.observe.contents import FileListing
from cleanupd.paths import FoldedSet, fold
from cleanupd.system.disk import parents_of, walk
from cleanupd.text import glob_matcher


def find_caches(
    tree: Path, listing: FileListing, interior: Interior, mounts: Collection[str], settings: TrashSettings
) -> Caches:
    """Returns what may be deleted, which of some caches is only a part. `mounts` are relative."""
    foreign = {
        **dict.fromkeys(listing.lineage, "is lineage"),
        **dict.fromkeys(listing.unlisted, "is a submodule that is not initialised"),
        **dict.fromkeys(interior.unreadable, "cannot be read"),
        **dict.fromkeys(interior.repos, "is a repo"),
        **dict.fromkeys(mounts, "is a mount"),
    }
    holders = {fold(it): f"{path} {what}" for path, what in foreign.items() for it in (path, *parents_of([path]))}
    skip = FoldedSet((*listing.pointers, *foreign))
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
