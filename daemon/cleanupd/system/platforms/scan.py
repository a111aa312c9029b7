"""What a look at all processes finds."""

from dataclasses import dataclass

SANDBOXED = "no other process can be seen from here (a sandbox?)"


@dataclass(frozen=True, slots=True)
class Scan:
    paths: dict[int, list[str]]  # that each process uses, as `comparable` gives them
    blindness: str  # why they cannot be trusted, if so


@dataclass(frozen=True, slots=True)
class CommandLine:
    words: tuple[str, ...]
    cwd: str | None  # None for another user's process


@dataclass(frozen=True, slots=True)
class BindMount:
    source: str  # as this process would name it
    mount_point: str  # in the namespace that has the mount
    pid: int  # of a process in that namespace
