"""macOS, through lsof and psutil. It has never run there, so each scan first has to find a process that is known.

psutil's own list of open files would miss directories, and all of a process that has one file that we may not stat.
"""

import contextlib
import errno
import fcntl
import os
import re
import subprocess
import unicodedata
from collections.abc import Container

import psutil

from cleanupd.paths import real_path
from cleanupd.system.platforms.scan import SANDBOXED, BindMount, CommandLine, Scan

_LSOF = ["lsof", "-n", "-P", "-w", "-F", "fn"]
_SECONDS_FOR_LSOF = 60
_UNREADABLE = (psutil.Error, OSError, RuntimeError, SystemError)  # psutil 7.2 raises the last for some arguments
_LOADED = ("mem", "DEL")
_PRIVATE_DIRECTORIES = ("~/Documents", "~/Desktop", "~/Downloads", "~/Library", "~/Pictures", "~/Music", "/Volumes")
_DATA_VOLUME = "/system/volumes/data/"
_ESCAPED_BYTE = re.compile(rb"\\x([0-9a-f]{2})")
# lsof's other escapes cannot be told from the same text in a name, so both are left out.
_AMBIGUOUS = re.compile(r"\\+[bfnrt]?|\^[@-_?]|[\0-\x1f\x7f]")


def scan_processes(ours: Container[int], closely: bool) -> Scan:
    try:
        known, files = _list_with_a_known_process()
    except (OSError, subprocess.SubprocessError) as error:
        return Scan({}, f"lsof cannot be run ({error})")
    seen = {comparable(path) for _, path in files.pop(known, [])}
    blindness = ""
    if not seen >= {comparable(real_path(__file__)), comparable(real_path(os.path.dirname(__file__)))}:
        blindness = "lsof does not show the directory and the open file of a process that is known"
    elif _is_sandboxed(files, ours, known):
        blindness = SANDBOXED
    paths = {
        pid: [comparable(path) for descriptor, path in opened if closely or descriptor not in _LOADED]
        for pid, opened in files.items()
    }
    return Scan(paths, blindness)


def read_command_lines() -> dict[int, CommandLine]:
    found = {}
    for process in psutil.process_iter():
        cwd = None
        with contextlib.suppress(*_UNREADABLE):
            cwd = process.cwd()
        with contextlib.suppress(*_UNREADABLE):
            found[process.pid] = CommandLine(tuple(process.cmdline()), cwd)
    return found


def read_bind_mounts() -> list[BindMount]:
    """Finds none: containers run in a virtual machine there, whose mounts cannot be seen."""
    return []


def untouchable_directories() -> list[str]:
    return [os.path.expanduser(folder) for folder in _PRIVATE_DIRECTORIES]


def read_uptime() -> tuple[str, float] | None:
    """Gives none, as psutil's boot time moves with the clock."""
    return None


def process_name(pid: int) -> str:
    try:
        return psutil.Process(pid).name()
    except _UNREADABLE:
        return "an exited process"


def parent_of(pid: int) -> int:
    try:
        return psutil.Process(pid).ppid()
    except _UNREADABLE:
        return 0


def read_mounts() -> list[str]:
    return [partition.mountpoint for partition in psutil.disk_partitions(all=True)]


def comparable(path: str) -> str:
    """APFS may ignore case and Unicode form, and has a second name for all that is on the data volume."""
    unescaped = os.fsdecode(_ESCAPED_BYTE.sub(lambda found: bytes.fromhex(found[1].decode()), os.fsencode(path)))
    plain = unicodedata.normalize("NFD", _AMBIGUOUS.sub("", unescaped)).casefold()
    return plain[len(_DATA_VOLUME) - 1 :] if plain.startswith(_DATA_VOLUME) else plain


def begin_flush(descriptor: int) -> None:
    """Does nothing, as macOS cannot start a write without waiting for it."""


def flush(descriptor: int) -> None:
    os.fsync(descriptor)


def flush_drive(descriptor: int) -> None:
    """Empties the cache of the whole drive, which is where fsync leaves the data on macOS."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full_sync)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY):
                raise


def _list_with_a_known_process() -> tuple[int, dict[int, list[tuple[str, str]]]]:
    """The pid of a child that sits in this directory with this file open, and each process's descriptors and paths."""
    environment = {"PATH": f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/bin:/bin", "LC_ALL": "C"}
    with (
        open(__file__, "rb") as file,
        subprocess.Popen(
            ["cat"], stdin=subprocess.PIPE, stdout=file, cwd=os.path.dirname(__file__), env=environment
        ) as known,
    ):
        try:
            # Its exit status is the same for an error as for a process that has gone.
            listed = subprocess.run(
                _LSOF,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd="/",
                env=environment,
                timeout=_SECONDS_FOR_LSOF,
            )
        finally:
            known.kill()
    if listed.returncode not in (0, 1):  # it was cut off
        listed.check_returncode()
    files: dict[int, list[tuple[str, str]]] = {}
    opened = list[tuple[str, str]]()
    descriptor = ""
    for line in os.fsdecode(listed.stdout).split("\n"):
        if re.fullmatch(r"p[0-9]+", line):
            opened = files.setdefault(int(line[1:]), [])
        elif line.startswith("f"):
            descriptor = line[1:]
        elif line.startswith("n/") and not line.startswith("n/proc/"):  # on Linux, that is what it could not read
            opened.append((descriptor, line[1:]))
    return known.pid, files


def _is_sandboxed(files: dict[int, list[tuple[str, str]]], ours: Container[int], known: int) -> bool:
    """No other process shows, or the user has some and none of them can be read."""
    others = [pid for pid in psutil.pids() if pid not in ours and pid != known]
    users = list(filter(_is_the_users, others))
    return not others or (bool(users) and not any(files.get(pid) for pid in users))


def _is_the_users(pid: int) -> bool:
    try:
        process = psutil.Process(pid)
        return process.uids().effective == os.geteuid() and process.status() != psutil.STATUS_ZOMBIE
    except _UNREADABLE:
        return False
