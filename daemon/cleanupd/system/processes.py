"""Which processes are using a directory, read from /proc."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from cleanupd.model.facts import Process, Users

DAEMON_PID_VARIABLE = "CLEANUPD_DAEMON_PID"

# Every login has these two, and nobody may read them.
_ALWAYS_HIDDEN = ("systemd", "(sd-pam)")
_CLOCK_ERROR = 2.0  # seconds, in the time at which a process started


def find_users(directories: Iterable[Path], proc: Path = Path("/proc"), closely: bool = False) -> dict[Path, Users]:
    """One pass over all processes, however many directories are asked about.

    `closely` also finds a program that runs from there with no file open: by its arguments, and by what it has loaded.
    """
    real = {directory: os.path.realpath(directory) for directory in directories}
    if not real:
        return {}
    wanted = set(real.values())
    prefixes = tuple(wanted)
    users: dict[str, dict[int, None]] = defaultdict(dict)
    own = {str(os.getpid()), os.environ.get(DAEMON_PID_VARIABLE)}
    others = readable = hidden = 0
    for pid in _pids(proc):
        try:
            paths = _paths_in_use(f"{proc}/{pid}")
            if closely:
                paths += _paths_run(f"{proc}/{pid}", cwd=paths[0])
        except PermissionError:
            paths = None
        except (OSError, IndexError):
            continue  # it has exited
        for path in paths or ():
            for parent in _and_parents(path) if path.startswith(prefixes) else ():
                if parent in wanted:
                    users[parent][pid] = None
        others += str(pid) not in own
        if str(pid) not in own and _is_the_users(proc, pid):
            readable += paths is not None
            hidden += paths is None
    # In a sandbox, either no other process shows or none of the user's can be read.
    blind = not others or (hidden > 0 and not readable)
    ours = set(_self_and_ancestors(proc)) if users else set()
    found = {path: tuple(Process(pid, _name(proc, pid), pid in ours) for pid in pids) for path, pids in users.items()}
    return {directory: Users(found.get(path, ()), blind) for directory, path in real.items()}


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
    places = [os.path.realpath(checkout) for checkout in checkouts]
    for process in psutil.process_iter():
        try:
            if not _is_git(process.name()) or process.create_time() > made_at + _CLOCK_ERROR:
                continue
            cwd, words = process.cwd(), [*process.cmdline(), process.environ().get("GIT_DIR", "")]
        except psutil.NoSuchProcess:
            continue
        except psutil.AccessDenied:
            return True
        named = [os.path.realpath(os.path.join(cwd, word.removeprefix("--git-dir="))) for word in words]
        if any(f"{path}/".startswith(f"{place}/") for place in places for path in (cwd, *named)):
            return True
    return False


def _is_git(name: str) -> bool:
    return name == "git" or name.startswith("git-")


def _self_and_ancestors(proc: Path) -> Iterator[int]:
    pid = os.getpid()
    with contextlib.suppress(OSError):
        while pid:
            yield pid
            pid = int(Path(proc, str(pid), "stat").read_bytes().rpartition(b")")[2].split()[1])


def _pids(proc: Path) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(proc) if name.isdigit())
    except OSError:
        return []


def _paths_in_use(process: str) -> list[str]:
    # Links are only read, never followed: a dead network mount cannot hang this.
    try:
        paths = [os.readlink(f"{process}/cwd")]
    except FileNotFoundError:  # its first thread has ended, but another may run on
        process += f"/task/{os.listdir(f'{process}/task')[-1]}"
        paths = [os.readlink(f"{process}/cwd")]
    for link in ("exe", *(f"fd/{number}" for number in os.listdir(f"{process}/fd"))):
        with contextlib.suppress(OSError):
            paths.append(os.readlink(f"{process}/{link}"))
    return paths


def _paths_run(process: str, cwd: str) -> list[str]:
    words, mappings = (os.fsdecode(Path(process, name).read_bytes()) for name in ("cmdline", "maps"))
    places = (os.path.split(os.path.join(cwd, word)) for word in re.split("[\0=]", words) if "/" in word)
    named = [os.path.join(os.path.realpath(folder), name) for folder, name in places]  # a venv's `python` is a link
    return [*named, *{line[line.index("/") :] for line in mappings.split("\n") if "/" in line}]


def _and_parents(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _is_the_users(proc: Path, pid: int) -> bool:
    try:
        return os.stat(f"{proc}/{pid}").st_uid == os.geteuid() and _name(proc, pid) not in _ALWAYS_HIDDEN
    except OSError:
        return False


def _name(proc: Path, pid: int) -> str:
    try:
        with open(f"{proc}/{pid}/comm", "rb") as file:
            return os.fsdecode(file.read()).rstrip("\n")
    except OSError:
        return "an exited process"
