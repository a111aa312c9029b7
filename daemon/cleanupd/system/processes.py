"""Finds the processes that use a directory or may hold a git lock.

The module in `platforms/` lists each process's open paths, arguments and mounts. This module matches them against
directories, which includes finding the paths in a command line.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cleanupd.model.facts import Process, ProcessScan
from cleanupd.paths import PathIndex, fold, follow_symlinks, real_path
from cleanupd.system.platforms import current as platform

DAEMON_PID_VARIABLE = "CLEANUPD_DAEMON_PID"

_CLOCK_ERROR = 2.0  # seconds by which the reported start of a process or of the boot may be off

_SEPARATORS = re.compile(r"""[\s=:,;"']+""")
_SHORT_OPTION = re.compile(r"^-[A-Za-z]+(?=[/.])")  # as in `-I/usr/include`
_EXISTENCE_TEST = re.compile(r"""(?:\[|\btest) +(?:! +)?-[def] +(?:"[^"]*"|'[^']*'|[^\s;&|]+)""")  # as in `[ -e PATH ]`
_INTERPRETER = re.compile(r"python[0-9.]*|node|bun|ruby|perl|php|java|(ba|da|z)?sh", re.IGNORECASE)
_MAX_PATH_LENGTH = 4096


def find_processes(
    directories: Iterable[Path],
    include_mapped: bool = False,
    open_files_only: bool = False,
    former_paths: Mapping[Path, Path] | None = None,
) -> dict[Path, ProcessScan]:
    """Finds the processes that use each directory, in one scan for all of the directories.

    A process uses a directory if its working directory, its program or an open file is there, if its arguments name a
    path there, or if it has a bind mount of the directory. `open_files_only` leaves out arguments and bind mounts.
    `include_mapped` adds memory-mapped files, such as libraries. `former_paths` says where a directory was just moved
    from, because arguments still name the old path.
    """
    directories = list(directories)
    if not directories:
        return {}
    daemon = os.environ.get(DAEMON_PID_VARIABLE, "")
    scan = platform.scan_processes({os.getpid(), int(daemon) if daemon.isdecimal() else os.getpid()}, include_mapped)
    ours = set(_self_and_ancestors())
    present = [(directory, directory) for directory in directories]
    index = _DirectoryIndex(present)
    found: dict[Path, dict[int, Process]] = {directory: {} for directory in directories}
    for pid, paths in scan.paths.items():
        for directory in index.containing(paths):
            found[directory][pid] = Process(pid, platform.process_name(pid), pid in ours)
    if not open_files_only:
        with_former = _DirectoryIndex([*present, *former_paths.items()]) if former_paths else index
        for directory, process in (*_find_by_arguments(with_former, ours), *_find_by_mounts(index)):
            found[directory].setdefault(process.pid, process)
    return {directory: ProcessScan(tuple(by_pid.values()), scan.incomplete) for directory, by_pid in found.items()}


def _self_and_ancestors() -> Iterator[int]:
    pid = os.getpid()
    while pid:
        yield pid
        pid = platform.parent_of(pid)


class _DirectoryIndex:
    """Tells which of many directories a path lies in."""

    def __init__(self, pairs: Iterable[tuple[Path, Path]]) -> None:
        """Takes pairs of a directory and a path that stands for it: its own path, or a former one."""
        self._directories: dict[str, list[Path]] = defaultdict(list)
        for directory, path in pairs:
            self._directories[platform.comparable(real_path(path))].append(directory)
        self._paths = PathIndex(self._directories)
        self._prefixes = tuple(map(fold, self._directories))

    def containing(self, comparable_paths: Iterable[str]) -> set[Path]:
        found = set()
        for path in comparable_paths:
            if fold(path).startswith(self._prefixes):
                for known in filter(None, map(self._paths.find, _path_and_parents(path))):
                    # A primary checkout has the git directory in it, which its worktrees and cleanupd use too.
                    if not f"{path}/".startswith(f"{known}/.git/") or not os.path.isdir(f"{known}/.git"):
                        found.update(self._directories[known])
        return found


def _path_and_parents(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _find_by_mounts(index: _DirectoryIndex) -> Iterator[tuple[Path, Process]]:
    for mount in platform.read_bind_mounts():
        for directory in index.containing([mount.source]):
            how = f"by a bind mount at {mount.mount_point}"
            yield directory, Process(mount.pid, platform.process_name(mount.pid), how=how, stoppable=False)


def _find_by_arguments(index: _DirectoryIndex, ours: Set[int]) -> Iterator[tuple[Path, Process]]:
    lines = platform.read_command_lines()
    our_words = {lines[pid].words for pid in ours & lines.keys()}  # a subshell has its parent's command line
    reader = ArgumentReader(platform.directories_unsafe_to_stat())
    for pid, line in lines.items():
        if line.words in our_words or _is_cleanupd(line.words):
            continue
        for directory in index.containing(map(platform.comparable, reader.paths(line.words, line.cwd))):
            # Do not stop a process that only names the directory, like `tmux -c DIR`: it may have other work.
            script = filter(os.path.isfile, reader.whole_paths(_script_of(line.words), line.cwd))
            runs_a_file = directory in index.containing(map(platform.comparable, script))
            yield directory, Process(pid, platform.process_name(pid), how="by its arguments", stoppable=runs_a_file)


class ArgumentReader:
    """Finds the paths in command lines. It caches directories, which come up again and again in one scan."""

    def __init__(self, unsafe_to_stat: Sequence[str]) -> None:
        """Takes the directories below which symlinks are not followed, because a `stat` there could hang or prompt."""
        self._unsafe_prefixes = tuple(f"{folder}/" for folder in unsafe_to_stat)
        self._resolve = lru_cache(None)(self._resolve_folder)

    def paths(self, words: Sequence[str], cwd: str | None) -> set[str]:
        """Returns each path, also one that is only a part of a word, as in `--require=PATH` or a class path.

        A path whose existence a shell script only tests is left out: the script may be waiting for it to go.
        """
        words = [_EXISTENCE_TEST.sub("", word) for word in words]
        parts = {part for word in words if "/" in word for part in (word, *word.split("="), *_SEPARATORS.split(word))}
        return self.whole_paths([_SHORT_OPTION.sub("", part) for part in parts], cwd)

    def whole_paths(self, words: Sequence[str], cwd: str | None) -> set[str]:
        """Returns the words that are paths as they stand. Without `cwd`, relative paths are skipped."""
        found = set()
        for word in words:
            if "/" in word and len(word) < _MAX_PATH_LENGTH and (cwd or word.startswith("/")):
                folder, name = os.path.split(os.path.join(cwd or "/", word))
                # The last part is not followed: a virtual environment's `python` is a symlink to somewhere else.
                found.add(os.path.normpath(os.path.join(self._resolve(folder), name)))
        return found

    def _resolve_folder(self, folder: str) -> str:
        is_unsafe = f"{os.path.normpath(folder)}/".startswith(self._unsafe_prefixes)
        return folder if is_unsafe else follow_symlinks(folder)


def _script_of(words: Sequence[str]) -> list[str]:
    """Returns the one word that says what a command line runs: an interpreter's script or module, else the program."""
    if words and _INTERPRETER.fullmatch(os.path.basename(words[0])):
        return [word for word in words[1:] if not word.startswith("-")][:1]
    return list(words[:1])


def _is_cleanupd(words: Sequence[str]) -> bool:
    """Tells whether a command line runs cleanupd, as a script or with `python -m`."""
    return [os.path.basename(word) for word in _script_of(words)] == ["cleanupd"]


def find_activated_environments() -> Iterator[tuple[Path, Process]]:
    """Yields each process that was started in an activated Python environment, after that environment."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, RuntimeError, SystemError):
            if os.path.isabs(environment := process.environ().get("VIRTUAL_ENV", "")):
                yield Path(real_path(environment)), Process(process.pid, process.name(), how="by VIRTUAL_ENV")


def may_be_held(lock: Path, made_at: float, checkouts: Iterable[Path]) -> bool:
    """Tells whether a running process may own one of git's lock files.

    Git closes a lock file while it still holds the lock, so any git in the repo that is older than the file may own it.
    """
    import psutil

    scan = find_processes([lock], open_files_only=True)[lock]
    if scan.processes or scan.incomplete:
        return True
    roots = [real_path(checkout) for checkout in checkouts]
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
        if any(f"{path}/".startswith(f"{root}/") for root in roots for path in (cwd, *named)):
            return True
    return False


def _is_git(name: str) -> bool:
    return name == "git" or name.startswith("git-")


def is_from_an_earlier_boot(timestamp: float) -> bool:
    import psutil

    return timestamp < psutil.boot_time() - _CLOCK_ERROR


def is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
