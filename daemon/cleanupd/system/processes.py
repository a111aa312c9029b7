"""Which processes are using a directory."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from cleanupd.model.facts import Process, Users
from cleanupd.paths import real_path
from cleanupd.system.platforms import current as platform

DAEMON_PID_VARIABLE = "CLEANUPD_DAEMON_PID"

_CLOCK_ERROR = 2.0  # seconds, in the time at which a process started


def find_users(directories: Iterable[Path], closely: bool = False) -> dict[Path, Users]:
    """One pass over all processes, however many directories are asked about.

    `closely` also finds a program that runs from there with no file open: by its arguments, and by what it has loaded.
    """
    real = {directory: platform.comparable(real_path(directory)) for directory in directories}
    if not real:
        return {}
    wanted = set(real.values())
    prefixes = tuple(wanted)
    daemon = os.environ.get(DAEMON_PID_VARIABLE, "")
    scan = platform.scan_processes({os.getpid(), int(daemon) if daemon.isdecimal() else os.getpid()}, closely)
    users: dict[str, dict[int, None]] = defaultdict(dict)
    for pid, paths in scan.paths.items():
        for path in paths:
            if not path.startswith(prefixes):
                continue
            for parent in _and_parents(path):
                if parent in wanted:
                    users[parent][pid] = None
    ours = set(_self_and_ancestors()) if users else set()
    found = {
        path: tuple(Process(pid, platform.process_name(pid), pid in ours) for pid in pids)
        for path, pids in users.items()
    }
    return {directory: Users(found.get(path, ()), scan.blindness) for directory, path in real.items()}


def is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def is_from_an_earlier_boot(moment: float) -> bool:
    import psutil

    return moment < psutil.boot_time() - _CLOCK_ERROR


def may_be_held(lock: Path, made_at: float, checkouts: Iterable[Path]) -> bool:
    """Git closes a lock while it holds it, so any git in the repo that is older than the lock may be its owner."""
    import psutil

    users = find_users([lock])[lock]
    if users.processes or users.blind:
        return True
    places = [real_path(checkout) for checkout in checkouts]
    for process in psutil.process_iter():
        try:
            if not _is_git(process.name()) or process.create_time() > made_at + _CLOCK_ERROR:
                continue
            cwd = process.cwd()
            words = [*process.cmdline(), process.environ().get("GIT_DIR", "")]
        except psutil.NoSuchProcess:
            continue
        except (psutil.AccessDenied, OSError, RuntimeError, SystemError):
            return True
        named = [real_path(os.path.join(cwd, word.removeprefix("--git-dir="))) for word in words]
        if any(f"{path}/".startswith(f"{place}/") for place in places for path in (cwd, *named)):
            return True
    return False


def _is_git(name: str) -> bool:
    return name == "git" or name.startswith("git-")


def _self_and_ancestors() -> Iterator[int]:
    pid = os.getpid()
    while pid:
        yield pid
        pid = platform.parent_of(pid)


def _and_parents(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
