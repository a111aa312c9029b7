"""Implements `Platform` for Linux, mostly by reading /proc."""

import contextlib
import os
import re
import time
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cleanupd.system.platforms.records import SANDBOXED, BindMount, CommandLine, Scan

# Every login session has these two processes, and even their owner may not read them.
_ALWAYS_HIDDEN = ("systemd", "(sd-pam)")
_REMOTE_FILESYSTEMS = ("nfs", "cifs", "smb", "ceph", "9p", "afs", "autofs", "fuse.")


class _Mount(NamedTuple):
    device: str
    root: str  # the directory within the filesystem that is mounted
    point: str
    filesystem: str


def scan_processes(ours: Container[int], include_mapped: bool, proc: str = "/proc") -> Scan:
    found: dict[int, list[str]] = {}
    hidden = []
    for pid in _pids(proc):
        try:
            paths = _paths_in_use(f"{proc}/{pid}")
            found[pid] = paths + _mapped_paths(f"{proc}/{pid}") if include_mapped else paths
        except PermissionError:
            hidden.append(pid)
        except (OSError, IndexError):
            continue  # the process has exited
    others = [pid for pid in found if pid not in ours]
    # In a sandbox, either no other process shows or none of the user's can be read.
    cannot_read_others = not any(_should_be_readable(pid, proc) for pid in others) and any(
        _should_be_readable(pid, proc) for pid in hidden if pid not in ours
    )
    is_alone = not others and all(pid in ours for pid in hidden)
    return Scan(found, SANDBOXED if is_alone or cannot_read_others else "")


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


def has_terminal(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[4] != b"0"
    except (OSError, IndexError):
        return True


def read_command_lines() -> dict[int, CommandLine]:
    found = {}
    for pid in _pids("/proc"):
        cwd = None
        with contextlib.suppress(OSError):
            cwd = os.readlink(f"/proc/{pid}/cwd")
        with contextlib.suppress(OSError):
            found[pid] = CommandLine(tuple(os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")), cwd)
    return found


def read_mounts() -> list[str]:
    return [mount.point for mount in _own_mounts()]


def read_bind_mounts() -> list[BindMount]:
    """Lists the bind mounts of every mount namespace, with the path that each source has in ours."""
    ours = _own_mounts()
    return [
        BindMount(source, mount.point, pid)
        for table, pid in _mount_tables().items()
        for mount in _parse_mounts(table)
        for source in _sources_of(mount, ours)
        if not (source == mount.point and mount in ours)  # a directory bound onto itself gains no second path
    ]


def _sources_of(mount: _Mount, ours: Iterable[_Mount]) -> Iterator[str]:
    """Yields the paths that a bind mount's source has for us, by way of our own mounts of the same device."""
    for own in ours if mount.root != "/" else ():
        above = own.root.rstrip("/")
        if own.device == mount.device and mount.root.startswith(f"{above}/"):
            yield own.point.rstrip("/") + mount.root.removeprefix(above)


def directories_unsafe_to_stat() -> list[str]:
    return [mount.point for mount in _own_mounts() if mount.filesystem.startswith(_REMOTE_FILESYSTEMS)]


def read_uptime() -> tuple[str, float] | None:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip(), time.clock_gettime(time.CLOCK_BOOTTIME)
    except OSError:
        return None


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
    except FileNotFoundError:  # the main thread has ended, but another thread may still run
        threads = os.listdir(f"{process}/task")
        process += f"/task/{threads[-1]}"
        paths = [os.readlink(f"{process}/cwd")]
    for link in ("exe", *(f"fd/{number}" for number in os.listdir(f"{process}/fd"))):
        with contextlib.suppress(OSError):
            paths.append(os.readlink(f"{process}/{link}"))
    return paths


def _mapped_paths(process: str) -> list[str]:
    mappings = os.fsdecode(Path(process, "maps").read_bytes())
    return list({line[line.index("/") :] for line in mappings.split("\n") if "/" in line})


def _own_mounts() -> list[_Mount]:
    return _parse_mounts(Path("/proc/self/mountinfo").read_bytes())


def _mount_tables() -> dict[bytes, int]:
    """Returns each distinct mount table, with a pid that has it. Any user may read any process's table."""
    tables: dict[bytes, int] = {}
    namespaces = set()
    for pid in _pids("/proc"):
        try:
            namespace = os.readlink(f"/proc/{pid}/ns/mnt") + os.readlink(f"/proc/{pid}/root")
        except OSError:  # another user's process, so only its mount table can identify the namespace
            namespace = str(pid)
        if namespace not in namespaces:
            with contextlib.suppress(OSError):
                tables.setdefault(Path(f"/proc/{pid}/mountinfo").read_bytes(), pid)
                namespaces.add(namespace)
    return tables


def _parse_mounts(table: bytes) -> list[_Mount]:
    mounts = []
    for line in table.split(b"\n")[:-1]:
        fields = line.split(b" ")
        mounts.append(_Mount(*map(_unescape, (*fields[2:5], fields[fields.index(b"-", 6) + 1]))))
    return mounts


def _unescape(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), field))


def _should_be_readable(pid: int, proc: str) -> bool:
    """Tells whether a process is the user's and has not made itself unreadable, as `gpg-agent` does."""
    try:  # root owns the entries of a process that has made itself unreadable
        is_owned_by_user = all(os.stat(f"{proc}/{pid}{entry}").st_uid == os.geteuid() for entry in ("", "/status"))
    except OSError:
        return False
    return is_owned_by_user and process_name(pid) not in _ALWAYS_HIDDEN
