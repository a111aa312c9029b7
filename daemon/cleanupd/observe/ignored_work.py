"""Finds ignored work: files that git ignores, but that nothing could make again, such as `.env` or an agent's plan."""

import filecmp
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from cleanupd.config.schema import TrashSettings
from cleanupd.model.build_tools import USUAL_OUTPUT
from cleanupd.model.repo import Repo
from cleanupd.observe.cache_parts import parts_made_by_tool
from cleanupd.observe.caches import looks_like_cache
from cleanupd.observe.contents import FileListing, is_dispensable
from cleanupd.paths import real_path
from cleanupd.system.disk import walk
from cleanupd.text import glob_matcher

MOST_FOUND = 1000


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
