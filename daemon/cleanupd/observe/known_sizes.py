"""Tells how full the disks are, and how large the worktrees were when last measured. It walks no directory."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cleanupd.git.worktrees import admin_directories, born_at
from cleanupd.model.repo import RepoLocation
from cleanupd.model.state import Memos
from cleanupd.model.usage import KnownSize, LowDisk, size_key
from cleanupd.system.disk import is_gone
from cleanupd.system.filesystems import disk_of, mount_point


def find_low_disks(locations: Iterable[RepoLocation]) -> list[LowDisk]:
    """Returns the filesystems of these repos and their worktrees that have less free than the repo's `min_free`."""
    found: dict[int, LowDisk] = {}
    for location in sorted(locations, key=lambda it: it.settings.idle.min_free):  # the highest is the one to report
        min_free = location.settings.idle.min_free
        with suppress(OSError):  # a sweep reports this error
            paths = (location.git_dir, *admin_directories(location.git_dir)) if min_free else ()
            low = {
                disk.device: (path, disk) for path in paths if (disk := disk_of(path)) and disk.has_less_free(min_free)
            }
            found |= {
                device: LowDisk(mount_point(path), disk.free, int(min_free)) for device, (path, disk) in low.items()
            }
    return list(found.values())


def known_size(memos: Memos, tree: Path, admin: Path) -> KnownSize | None:
    """Returns a worktree's last measured size, less the caches that have gone since. None if it was never measured."""
    known = memos.get(size_key(admin, born_at(admin) or 0), KnownSize)
    return without_deleted_caches(known, tree) if known and not is_gone(tree) else None


def without_deleted_caches(known: KnownSize, tree: Path) -> KnownSize:
    left = tuple((size, path) for size, path in known.largest_caches if not is_gone(tree / path))
    if left == known.largest_caches:
        return known
    gone = sum(size for size, _ in set(known.largest_caches) - set(left)) if left else known.cache_bytes
    return KnownSize(known.time, known.bytes - gone, known.cache_bytes - gone, left)
