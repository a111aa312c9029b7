"""How much disk something takes."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    bytes: int = 0  # that deleting all of it would free
    cache_bytes: int = 0  # that deleting its caches alone would free
    shared_bytes: int = 0  # in files that are also linked from outside, and so in neither figure
    newest: float = 0  # the last write to a file or directory
    unreadable: tuple[str, ...] = ()  # directories that could not be counted
