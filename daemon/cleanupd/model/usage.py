"""Defines the records of how much disk space something takes, and how much is free."""

from pathlib import Path

from msgspec import Struct

from cleanupd.text import format_size


class Usage(Struct, frozen=True):
    bytes: int = 0  # what deleting everything would free
    cache_bytes: int = 0  # what deleting only the caches would free
    shared_bytes: int = 0  # in files that are also hard-linked from outside, which count in neither figure
    newest: float = 0  # the last write to a file or directory
    unreadable: tuple[str, ...] = ()  # directories that could not be counted
    largest: tuple[int, str] = (0, "")  # the bytes and name of its largest top directory, without the caches in it
    largest_caches: tuple[tuple[int, str], ...] = ()  # the bytes and path of each of the first few
    noticed_a_name: bool = False  # the walk came across one of the `names_to_notice` given to `measure`


class Disk(Struct, frozen=True):
    device: int
    free: int
    size: int

    def has_less_free(self, wanted: int) -> bool:
        """Tells whether less than `wanted` is free. Returns False for a disk too small to ever have that much free."""
        return self.free < wanted <= self.size


class KnownSize(Struct, frozen=True):
    """Holds a worktree's size as it was last measured."""

    time: float
    bytes: int
    cache_bytes: int
    largest_caches: tuple[tuple[int, str], ...] = ()  # by these, `status` notices that caches have gone since


def size_key(admin: Path, born_ns: int) -> str:
    """Returns the key of the memo that has a worktree's `KnownSize`."""
    return f"size {admin} {born_ns}"


class LowDisk(Struct, frozen=True):
    """Describes a filesystem that has less free than `min_free`."""

    path: str  # its mount point
    free_bytes: int
    min_free: int

    def __str__(self) -> str:
        return f"{self.path} has {format_size(self.free_bytes)} free, under `min_free` ({format_size(self.min_free)})"
