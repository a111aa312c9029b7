"""Linux, through /proc."""

import contextlib
import os
import re
from collections.abc import Container
from pathlib import Path

from cleanupd.system.platforms.scan import SANDBOXED, Scan, paths_in_arguments

# Every login has these two, and nobody may read them.
_ALWAYS_HIDDEN = ("systemd", "(sd-pam)")


def scan_processes(ours: Container[int], closely: bool, proc: str = "/proc") -> Scan:
    found: dict[int, list[str]] = {}
    hidden = []
    for pid in _pids(proc):
        try:
            paths = _paths_in_use(f"{proc}/{pid}")
            found[pid] = paths + _paths_run(f"{proc}/{pid}", cwd=paths[0]) if closely else paths
        except PermissionError:
            hidden.append(pid)
        except (OSError, IndexError):
            continue  # it has exited
    others = [pid for pid in found if pid not in ours]
    # In a sandbox, either no other process shows or none of the user's can be read.
    is_walled_in = not any(_should_be_readable(pid, proc) for pid in others) and any(
        _should_be_readable(pid, proc) for pid in hidden if pid not in ours
    )
    is_alone = not others and all(pid in ours for pid in hidden)
    return Scan(found, SANDBOXED if is_alone or is_walled_in else "")


def process_name(pid: int) -> str:
    try:
        return os.fsdecode(Path(f"/proc/{pid}/comm").read_bytes()).rstrip("\n")
    except OSError:
        return "an exited process"


def parent_of(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    except OSError:
        return 0


def read_mounts() -> list[str]:
    lines = Path("/proc/self/mountinfo").read_bytes().split(b"\n")[:-1]
    points = (re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), line.split(b" ")[4]) for line in lines)
    return [os.fsdecode(point) for point in points]


def comparable(path: str) -> str:
    return path


def begin_flush(descriptor: int) -> None:
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def flush(descriptor: int) -> None:
    os.fsync(descriptor)


def flush_drive(descriptor: int) -> None:
    """Does nothing, as fsync has already reached the drive on Linux."""


def _pids(proc: str) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(proc) if name.isdigit())
    except OSError:
        return []


def _paths_in_use(process: str) -> list[str]:
    # Links are only read, never followed: a dead network mount cannot hang this.
    try:
        paths = [os.readlink(f"{process}/cwd")]
    except FileNotFoundError:  # its first thread has ended, but another may run on
        threads = os.listdir(f"{process}/task")
        process += f"/task/{threads[-1]}"
        paths = [os.readlink(f"{process}/cwd")]
    for link in ("exe", *(f"fd/{number}" for number in os.listdir(f"{process}/fd"))):
        with contextlib.suppress(OSError):
            paths.append(os.readlink(f"{process}/{link}"))
    return paths


def _paths_run(process: str, cwd: str) -> list[str]:
    words, mappings = (os.fsdecode(Path(process, name).read_bytes()) for name in ("cmdline", "maps"))
    loaded = {line[line.index("/") :] for line in mappings.split("\n") if "/" in line}
    return [*paths_in_arguments(words.split("\0"), cwd), *loaded]


def _should_be_readable(pid: int, proc: str) -> bool:
    """It is the user's, and has not closed itself to its owner as `gpg-agent` does: then root owns its entries."""
    try:
        is_open_to_us = all(os.stat(f"{proc}/{pid}{entry}").st_uid == os.geteuid() for entry in ("", "/status"))
    except OSError:
        return False
    return is_open_to_us and process_name(pid) not in _ALWAYS_HIDDEN
