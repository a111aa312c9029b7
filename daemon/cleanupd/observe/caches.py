"""Finds a worktree's caches. They are deleted for good, so whatever is in doubt is none."""

import fnmatch
import os
import re
from collections.abc import Collection
from pathlib import Path

from cleanupd.config.schema import TrashSettings
from cleanupd.git.layout import read_small
from cleanupd.model.facts import Caches, Interior
from cleanupd.observe.contents import FileListing
from cleanupd.system.disk import parents_of, walk

_TAG = "Signature: 8a477f597d28d172789f06886806bc55"


def find_caches(
    tree: Path, listing: FileListing, interior: Interior, mounts: Collection[str], settings: TrashSettings
) -> Caches:
    """`mounts` are relative."""
    is_named = re.compile("|".join(fnmatch.translate(glob.strip("/")) for glob in settings.caches) or "(?!)").match
    tracked = _with_parents({*listing.tracked, *listing.changed})
    untracked = _with_parents(listing.untracked)
    foreign = {
        **dict.fromkeys(listing.lineage, "is lineage"),
        **dict.fromkeys(listing.unlisted, "is a submodule that is not initialised"),
        **dict.fromkeys(interior.unreadable, "cannot be read"),
        **dict.fromkeys(interior.repos, "is a repo"),
        **dict.fromkeys(mounts, "is a mount"),
    }
    holders = {holder: f"{path} {what}" for path, what in foreign.items() for holder in _with_parents([path])}
    skip = {*listing.pointers, *foreign}
    paths, spared = [], []
    for path, found in walk(tree, skip, skip_unreadable=True):
        if path in listing.tracked and not found.is_dir(follow_symlinks=False):
            continue
        marked = settings.detect_caches and path not in skip and _is_marked(found)
        if not (marked or is_named(found.name) or is_named(path)) or found.is_symlink() or found.name == ".git":
            continue
        skip.add(path)  # also if it has to stay: to take the caches inside it would leave half of it
        if path in tracked:
            continue
        if path in holders:
            spared.append(f"{path} is no cache, as {holders[path]}")
        elif path not in untracked:  # whatever is neither, and holds nothing that is, is ignored
            paths.append(path)
        elif found.is_dir():
            spared.append(f"{path} is no cache, as git does not ignore all of it")
    return Caches(tuple(sorted(paths)), tuple(sorted(spared)))


def _is_marked(found: os.DirEntry[str]) -> bool:
    if not found.is_dir(follow_symlinks=False):
        return False
    tag = f"{found.path}/CACHEDIR.TAG"
    environment = f"{found.path}/pyvenv.cfg"
    return _is_plain_file(environment) or (_is_plain_file(tag) and (read_small(Path(tag)) or "").startswith(_TAG))


def _is_plain_file(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def _with_parents(paths: Collection[str]) -> set[str]:
    return {*paths, *parents_of(paths)}
