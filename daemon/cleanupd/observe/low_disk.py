"""Finds the filesystems that have less than `min_free`, and what takes the space on them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import structs

from cleanupd.model.entry import Entry
from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.usage import Disk, KnownSize, size_key
from cleanupd.observe.inspection import Inspector
from cleanupd.observe.known_sizes import without_deleted_caches
from cleanupd.session import Session
from cleanupd.system.filesystems import disk_of, has_less_free, mount_point
from cleanupd.system.usage import measure
from cleanupd.text import format_size
from cleanupd.trash.store import read_entries

_SIZE_MEMO_SECONDS = 86400
_MOST_NAMED = 3


def compactable_on_low_disk(repo: Repo, entries: Iterable[Entry]) -> list[Entry]:
    return [it for it in entries if it.can_compact and has_less_free(it.bulk_location, repo.settings.idle.min_free)]


def describe_low_disks(session: Session, repos: Sequence[Repo]) -> Iterator[str]:
    """Yields a warning for each filesystem that is still under `min_free`, which names the largest things on it."""
    disks: dict[int, tuple[Disk, Path]] = {}
    sizes: dict[int, list[tuple[int, str]]] = defaultdict(list)
    inspector = Inspector(session, repos, session.now())
    for repo in repos:
        min_free = repo.settings.idle.min_free
        if not min_free:
            continue
        for tree in repo.linked:
            if (disk := disk_of(tree.path)) and disk.has_less_free(min_free):
                disks[disk.device] = disk, tree.path
                sizes[disk.device].append((_size_of(session, inspector, tree), str(tree.path)))
        if not (sizes or has_less_free(repo.git_dir, min_free)):
            continue
        for entry in read_entries(repo.git_dir, []):  # afresh, as the sweep has changed them
            if (disk := disk_of(entry.bulk_location)) and disk.has_less_free(min_free):
                disks[disk.device] = disk, entry.bulk_location
                sizes[disk.device].append((entry.bytes, f"the trash of {entry.target}"))
    for device, (disk, path) in disks.items():
        largest = sorted(sizes[device], reverse=True)[:_MOST_NAMED]
        named = ", ".join(f"{name} ({format_size(size)})" for size, name in largest)
        yield (
            f"{mount_point(path)} has {format_size(disk.free)} free, under `min_free`, and no more can be "
            f"trimmed now. The largest things left are {named}. `cleanupd du` says what would free each, or what is "
            "in the way."
        )


def _size_of(session: Session, inspector: Inspector, tree: Worktree) -> int:
    """Returns a worktree's size in bytes, which is measured at most once a day."""
    key = size_key(tree.admin, tree.born_ns)
    known = session.memos.get(key, KnownSize)
    if known is None or not 0 <= inspector.now - known.time < _SIZE_MEMO_SECONDS:
        usage = measure(tree.path, skip=inspector.nested_checkouts_and_mounts(tree.path), also_deleted=[tree.admin])
        old = without_deleted_caches(known or KnownSize(0, 0, 0), tree.path)
        known = structs.replace(
            old, time=inspector.now, bytes=usage.bytes, cache_bytes=min(old.cache_bytes, usage.bytes)
        )
        session.memos.put(key, known)
    return known.bytes
