"""Defines what a platform reports about processes and mounts."""

from msgspec import Struct

SANDBOXED = "no other process can be seen from here (a sandbox?)"


class Scan(Struct, frozen=True):
    """Holds the paths that all processes are using."""

    paths: dict[int, list[str]]  # by pid, in the form that `comparable` gives
    incomplete: str  # why the scan may have missed processes, or ""


class CommandLine(Struct, frozen=True):
    words: tuple[str, ...]
    cwd: str | None  # None for another user's process


class BindMount(Struct, frozen=True):
    source: str  # as this process would name it
    mount_point: str  # in the namespace that has the mount
    pid: int  # of a process in that namespace
