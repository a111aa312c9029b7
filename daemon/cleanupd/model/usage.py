"""How much disk something takes."""

from pathlib import Path

from msgspec import Struct


class Usage(Struct, frozen=True):
    bytes: int = 0  # that deleting all of it would free
    cache_bytes: int = 0  # that deleting its caches alone would free
    shared_bytes: int = 0  # in files that are also linked from outside, and so in neither figure
    newest: float = 0  # the last write to a file or directory
    unreadable: tuple[str, ...] = ()  # directories that could not be counted
    largest: tuple[int, str] = (0, "")  # the bytes and name of its largest top directory, without the caches in it
    noticed_a_name: bool = False  # of those in `names_to_notice`


class Disk(Struct, frozen=True):
    device: int
    free: int
    size: int

    def has_less_free(self, wanted: int) -> bool:
        """Tells whether it is short of that much. One that could never have so much free is not."""
        return self.free < wanted <= self.size


class KnownSize(Struct, frozen=True):
    """Of a worktree, when it was last measured."""

    time: float
    bytes: int
    cache_bytes: int


def size_key(admin: Path, born_ns: int) -> str:
    """Of the memo that has a worktree's `KnownSize`."""
    return f"size {admin} {born_ns}"
