"""Which processes are using a directory."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path

from cleanupd.model.facts import Process, Users
from cleanupd.paths import PathIndex, fold, real_path
from cleanupd.system.arguments import ArgumentReader, is_cleanupd, script_of
from cleanupd.system.platforms import current as platform

DAEMON_PID_VARIABLE = "CLEANUPD_DAEMON_PID"

_CLOCK_ERROR = 2.0  # seconds, in the time at which a process started


def find_users(
    directories: Iterable[Path],
    closely: bool = False,
    quickly: bool = False,
    former_paths: Mapping[Path, Path] | None = None,
) -> dict[Path, Users]:
    """Finds the processes that use each directory, in one pass however many are asked about.

    A process uses one if its working directory, its program or an open file is there, if it names a path there among
    its arguments, or if it has a bind mount of it. `quickly` leaves out the last two, and `closely` adds the files that
    a process has loaded. `former_paths` says where a directory was just moved from, as arguments still name that.
    """
    directories = list(directories)
    if not directories:
        return {}
    daemon = os.environ.get(DAEMON_PID_VARIABLE, "")
    scan = platform.scan_processes({os.getpid(), int(daemon) if daemon.isdecimal() else os.getpid()}, closely)
    ours = set(_self_and_ancestors())
    present = [(directory, directory) for directory in directories]
    index = _DirectoryIndex(present)
    found: dict[Path, dict[int, Process]] = {directory: {} for directory in directories}
    for pid, paths in scan.paths.items():
        for directory in index.holding(paths):
            found[directory][pid] = Process(pid, platform.process_name(pid), pid in ours)
    if not quickly:
        with_former = _DirectoryIndex([*present, *former_paths.items()]) if former_paths else index
        for directory, process in (*_find_by_arguments(with_former, ours), *_find_by_mounts(index)):
            found[directory].setdefault(process.pid, process)
    return {directory: Users(tuple(users.values()), scan.blindness) for directory, users in found.items()}


class _DirectoryIndex:
    """Tells which of many directories a path lies in."""

    def __init__(self, places: Iterable[tuple[Path, Path]]) -> None:
        """Each directory comes with a path that it goes by."""
        self._directories: dict[str, list[Path]] = defaultdict(list)
        for directory, path in places:
            self._directories[platform.comparable(real_path(path))].append(directory)
        self._paths = PathIndex(self._directories)
        self._prefixes = tuple(map(fold, self._directories))

    def holding(self, comparable_paths: Iterable[str]) -> set[Path]:
        found = set()
        for path in comparable_paths:
            if fold(path).startswith(self._prefixes):
                for known in filter(None, map(self._paths.find, _and_parents(path))):
                    found.update(self._directories[known])
        return found


def _find_by_arguments(index: _DirectoryIndex, ours: Set[int]) -> Iterator[tuple[Path, Process]]:
    lines = platform.read_command_lines()
    our_words = {lines[pid].words for pid in ours & lines.keys()}  # a subshell has the same as its parent
    reader = ArgumentReader(platform.untouchable_directories())
    for pid, line in lines.items():
        if line.words in our_words or is_cleanupd(line.words):
            continue
        for directory in index.holding(map(platform.comparable, reader.paths(line.words, line.cwd))):
            # One that only mentions it, as `tmux -c DIR` or an editor does, may be at work on much else.
            script = filter(os.path.isfile, reader.whole_paths(script_of(line.words), line.cwd))
            runs_a_file = directory in index.holding(map(platform.comparable, script))
            yield directory, Process(pid, platform.process_name(pid), how="by its arguments", stoppable=runs_a_file)


def _find_by_mounts(index: _DirectoryIndex) -> Iterator[tuple[Path, Process]]:
    for mount in platform.read_bind_mounts():
        for directory in index.holding([mount.source]):
            how = f"by a bind mount at {mount.mount_point}"
            yield directory, Process(mount.pid, platform.process_name(mount.pid), how=how, stoppable=False)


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

    users = find_users([lock], quickly=True)[lock]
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
