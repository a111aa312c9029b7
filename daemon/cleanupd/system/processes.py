"""Finds the processes that use a directory, and ends them on request."""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from cleanupd.model.facts import Process, ProcessScan
from cleanupd.paths import PathIndex, fold, follow_symlinks, real_path
from cleanupd.system.platforms import current as platform

if TYPE_CHECKING:
    import psutil

DAEMON_PID_VARIABLE = "CLEANUPD_DAEMON_PID"

_CLOCK_ERROR = 2.0  # seconds, in the time at which a process started

_SEPARATORS = re.compile(r"""[\s=:,;"']+""")
_SHORT_OPTION = re.compile(r"^-[A-Za-z]+(?=[/.])")  # as in `-I/usr/include`
_INTERPRETER = re.compile(r"python[0-9.]*|node|bun|ruby|perl|php|java|(ba|da|z)?sh", re.IGNORECASE)
_LONGEST_PATH = 4096

_PATIENCE = 5.0


def find_processes(
    directories: Iterable[Path],
    closely: bool = False,
    quickly: bool = False,
    former_paths: Mapping[Path, Path] | None = None,
) -> dict[Path, ProcessScan]:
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
    return {directory: ProcessScan(tuple(users.values()), scan.blindness) for directory, users in found.items()}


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

    users = find_processes([lock], quickly=True)[lock]
    if users.processes or users.incomplete:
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


class ArgumentReader:
    """Reads the command lines of one scan, in which the same directories come up again and again."""

    def __init__(self, untouchable: Sequence[str]) -> None:
        """Paths below the `untouchable` directories are taken as written, as a look there could hang or prompt."""
        self._untouchable = tuple(f"{folder}/" for folder in untouchable)
        self._resolve = lru_cache(None)(self._resolve_folder)

    def paths(self, words: Sequence[str], cwd: str | None) -> set[str]:
        """Returns each path, also one that is only a part of a word, as in `--require=PATH` or a class path."""
        parts = {part for word in words if "/" in word for part in (word, *word.split("="), *_SEPARATORS.split(word))}
        return self.whole_paths([_SHORT_OPTION.sub("", part) for part in parts], cwd)

    def whole_paths(self, words: Sequence[str], cwd: str | None) -> set[str]:
        """Returns the words that are paths as they stand. Without `cwd`, it passes over the relative ones."""
        found = set()
        for word in words:
            if "/" in word and len(word) < _LONGEST_PATH and (cwd or word.startswith("/")):
                folder, name = os.path.split(os.path.join(cwd or "/", word))
                # The last part is not followed: a virtual environment's `python` is a link that leads out of it.
                found.add(os.path.normpath(os.path.join(self._resolve(folder), name)))
        return found

    def _resolve_folder(self, folder: str) -> str:
        is_untouchable = f"{os.path.normpath(folder)}/".startswith(self._untouchable)
        return folder if is_untouchable else follow_symlinks(folder)


def script_of(words: Sequence[str]) -> list[str]:
    """Returns the one word that says what a command line runs: an interpreter's script or module, else the program."""
    if words and _INTERPRETER.fullmatch(os.path.basename(words[0])):
        return [word for word in words[1:] if not word.startswith("-")][:1]
    return list(words[:1])


def is_cleanupd(words: Sequence[str]) -> bool:
    """Tells whether a command line runs cleanupd, as a script or with `python -m`."""
    return [os.path.basename(word) for word in script_of(words)] == ["cleanupd"]


def stop_processes(processes: Sequence[Process]) -> None:
    import psutil

    running = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            running.append(psutil.Process(process.pid))
    for send in (psutil.Process.terminate, psutil.Process.kill):
        for target in running:
            with contextlib.suppress(psutil.Error):
                send(target)
        give_up = time.monotonic() + _PATIENCE
        while (running := [target for target in running if _is_alive(target)]) and time.monotonic() < give_up:
            time.sleep(0.02)


def _is_alive(process: "psutil.Process") -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
