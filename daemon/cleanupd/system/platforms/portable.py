"""Implements `Platform` for macOS, with lsof and psutil.

This has never run on a Mac, so each scan checks itself: it starts a probe process, and lsof must show the probe's
files. psutil's own list of open files would miss directories, and every file of a process if one may not be examined.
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
from cleanupd.system.platforms.records import SANDBOXED, BindMount, CommandLine, Scan

_LSOF = ["lsof", "-n", "-P", "-w", "-F", "fn"]
_LSOF_TIMEOUT = 60
_UNREADABLE = (psutil.Error, OSError, RuntimeError, SystemError)  # psutil 7.2 raises SystemError for some arguments
_MAPPED_DESCRIPTORS = ("mem", "DEL")
_PRIVATE_DIRECTORIES = ("~/Documents", "~/Desktop", "~/Downloads", "~/Library", "~/Pictures", "~/Music", "/Volumes")
_DATA_VOLUME = "/system/volumes/data/"
_ESCAPED_BYTE = re.compile(rb"\\x([0-9a-f]{2})")
# lsof's other escapes cannot be told from the same text in a name, so both are left out.
_AMBIGUOUS = re.compile(r"\\+[bfnrt]?|\^[@-_?]|[\0-\x1f\x7f]")


def scan_processes(ours: Container[int], include_mapped: bool) -> Scan:
    try:
        probe, files = _run_lsof_with_probe()
    except (OSError, subprocess.SubprocessError) as error:
        return Scan({}, f"lsof cannot be run ({error})")
    seen = {comparable(path) for _, path in files.pop(probe, [])}
    incomplete = ""
    if not seen >= {comparable(real_path(__file__)), comparable(real_path(os.path.dirname(__file__)))}:
        incomplete = "lsof does not show the directory and the open file of a process that is known"
    elif _is_sandboxed(files, ours, probe):
        incomplete = SANDBOXED
    paths = {
        pid: [
            comparable(path) for descriptor, path in opened if include_mapped or descriptor not in _MAPPED_DESCRIPTORS
        ]
        for pid, opened in files.items()
    }
    return Scan(paths, incomplete)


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
    """Returns no mounts: on macOS, containers run in a virtual machine, whose mounts cannot be seen."""
    return []


def directories_unsafe_to_stat() -> list[str]:
    return [os.path.expanduser(folder) for folder in _PRIVATE_DIRECTORIES]


def read_uptime() -> tuple[str, float] | None:
    """Returns None, because psutil's boot time moves when the clock is set."""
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


def has_terminal(pid: int) -> bool:
    """Asks `ps`, as psutil misses a terminal that was opened after its first look."""
    try:
        listed = subprocess.run(["ps", "-o", "tty=", "-p", str(pid)], capture_output=True, timeout=_LSOF_TIMEOUT)
    except (OSError, subprocess.SubprocessError):
        return True
    return listed.stdout.strip() not in (b"?", b"??")


def read_mounts() -> list[str]:
    return [partition.mountpoint for partition in psutil.disk_partitions(all=True)]


def comparable(path: str) -> str:
    """Folds case and Unicode form, which APFS may ignore, and drops the data volume's prefix and lsof's escapes."""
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


def _run_lsof_with_probe() -> tuple[int, dict[int, list[tuple[str, str]]]]:
    """Runs lsof, and returns the pid of a probe process and every process's descriptors and paths.

    The probe is a child that has this file open, and this file's directory as its working directory.
    """
    environment = {"PATH": f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/bin:/bin", "LC_ALL": "C"}
    with (
        open(__file__, "rb") as file,
        subprocess.Popen(
            ["cat"], stdin=subprocess.PIPE, stdout=file, cwd=os.path.dirname(__file__), env=environment
        ) as probe,
    ):
        try:
            # lsof exits with 1 both for an error and for a process that has gone.
            listed = subprocess.run(
                _LSOF,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd="/",
                env=environment,
                timeout=_LSOF_TIMEOUT,
            )
        finally:
            probe.kill()
    if listed.returncode not in (0, 1):  # lsof was cut off
        listed.check_returncode()
    files: dict[int, list[tuple[str, str]]] = {}
    opened = list[tuple[str, str]]()
    descriptor = ""
    for line in os.fsdecode(listed.stdout).split("\n"):
        if re.fullmatch(r"p[0-9]+", line):
            opened = files.setdefault(int(line[1:]), [])
        elif line.startswith("f"):
            descriptor = line[1:]
        elif line.startswith("n/") and not line.startswith("n/proc/"):  # on Linux, /proc marks an unreadable link
            opened.append((descriptor, line[1:]))
    return probe.pid, files


def _is_sandboxed(files: dict[int, list[tuple[str, str]]], ours: Container[int], probe: int) -> bool:
    """Tells whether no other process shows, or whether the user has other processes and none of them can be read."""
    others = [pid for pid in psutil.pids() if pid not in ours and pid != probe]
    user_pids = list(filter(_belongs_to_user, others))
    return not others or (bool(user_pids) and not any(files.get(pid) for pid in user_pids))


def _belongs_to_user(pid: int) -> bool:
    try:
        process = psutil.Process(pid)
        return process.uids().effective == os.geteuid() and process.status() != psutil.STATUS_ZOMBIE
    except _UNREADABLE:
        return False
