"""Recognises a husk: what a dev server makes again at a removed worktree's path, only caches and empty directories."""

from contextlib import suppress
from pathlib import Path

from cleanupd.config.settings import TrashSettings
from cleanupd.observe.cache_parts import parts_made_by_tool
from cleanupd.observe.caches import is_build_directory, looks_like_cache
from cleanupd.observe.hand_edits import find_hand_edits
from cleanupd.observe.inspection import scan_tree
from cleanupd.system.disk import is_real_directory, walk
from cleanupd.system.filesystems import paths_within, read_mounts


def is_husk(directory: Path, settings: TrashSettings) -> bool:
    """Tells whether deleting a directory would lose nothing. It is False in any doubt."""
    if not is_real_directory(directory) or paths_within(directory, read_mounts()):
        return False
    with suppress(OSError):
        caches: dict[str, Path] = {}
        for path, entry in walk(directory, skip=caches):
            if looks_like_cache(path, entry, settings) or is_build_directory(entry, settings):
                caches[path] = directory / path
            elif not (entry.is_dir(follow_symlinks=False) or entry.name == ".DS_Store"):
                return False
        scan, _ = scan_tree(directory, tracked=(), skip=())
        are_all_generated = all(parts_made_by_tool(path, place) == [path] for path, place in caches.items())
        return are_all_generated and not (scan.repos or scan.unreadable or find_hand_edits(caches))
    return False
