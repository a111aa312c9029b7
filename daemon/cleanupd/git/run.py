"""Runs git with a timeout, and without hooks, network access, optional locks or variables that name another repo."""

import logging
import os
import re
import selectors
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO, Any

from cleanupd.errors import CleanupdError, StepError
from cleanupd.system.concurrency import Deadline, terminate_process_group

OLDEST_VERSION = (2, 39)

# Never inherited: these override -C (see `rev-parse --local-env-vars`), or affect how refs and paths are read.
REPO_VARIABLES = frozenset(
    f"GIT_{name}"
    for names in (
        "DIR COMMON_DIR WORK_TREE IMPLICIT_WORK_TREE INDEX_FILE PREFIX INTERNAL_SUPER_PREFIX NAMESPACE",
        "OBJECT_DIRECTORY ALTERNATE_OBJECT_DIRECTORIES GRAFT_FILE SHALLOW_FILE NO_REPLACE_OBJECTS REPLACE_REF_BASE",
        "CONFIG CONFIG_PARAMETERS CONFIG_COUNT GLOB_PATHSPECS NOGLOB_PATHSPECS ICASE_PATHSPECS",
        "QUARANTINE_PATH ATTR_SOURCE REFERENCE_BACKEND",
    )
    for name in names.split()
)
_SETTINGS = (
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    # From 2.54 on, hooks can also be set in the config. These are the events that our commands can raise.
    "hook.reference-transaction.enabled=false",
    "hook.post-index-change.enabled=false",
    "hook.post-checkout.enabled=false",
    "protocol.allow=never",
    "gc.auto=0",
    "maintenance.auto=false",
    "log.showSignature=false",
    "i18n.logOutputEncoding=UTF-8",
    # By default git flushes no loose object, ref or index, so a power cut could leave a branch at an empty object.
    "core.fsync=all",
    "core.fsyncMethod=fsync",
)
_OPTIONS = ("--no-replace-objects", "--literal-pathspecs", *(word for pair in _SETTINGS for word in ("-c", pair)))
# Without GIT_OPTIONAL_LOCKS=0, `git status` takes the index lock and breaks the user's `git add`.
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}

_log = logging.getLogger(__name__)


class GitError(StepError):
    """Is raised when git fails or times out, or when one of its files cannot be changed."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # the exit status, or None if git did not exit by itself


@dataclass(frozen=True, slots=True)
class Git:
    """Runs git commands. Calling it returns the output as text; `ok` lists the exit statuses that do not raise."""

    timeout: float = 120
    deadline: Deadline = Deadline()  # noqa: RUF009
    lock: int | None = None  # a descriptor that git inherits, so recovery waits for a git that outlives a killed sweep
    place: tuple[str, ...] = ()  # the options that select the repo
    variables: tuple[tuple[str, str], ...] = ()  # added to the environment of every command

    def at(self, git_dir: Path, work_tree: Path | None = None) -> "Git":
        """Returns a copy that uses exactly this git directory and work tree."""
        tree = ("-C", str(work_tree), f"--work-tree={work_tree}") if work_tree else ()
        return replace(self, place=(*tree, f"--git-dir={git_dir}"))

    def within(self, directory: Path) -> "Git":
        """Returns a copy that runs in `directory`, and lets git find the repo from there."""
        return replace(self, place=("-C", str(directory)))

    def with_env(self, **variables: str | Path) -> "Git":
        return replace(self, variables=(*self.variables, *((name, str(value)) for name, value in variables.items())))

    def __call__(
        self, *args: str, stdin: str = "", ok: Collection[int] = (0,), env: Mapping[str, str] | None = None
    ) -> str:
        return os.fsdecode(self.raw(*args, stdin=stdin, ok=ok, env=env))

    def fields(
        self, *args: str, stdin: str = "", ok: Collection[int] = (0,), env: Mapping[str, str] | None = None
    ) -> list[str]:
        """Runs a command that ends each field of its output with a NUL, and returns the fields."""
        return self(*args, stdin=stdin, ok=ok, env=env).split("\0")[:-1]

    def raw(
        self, *args: str, stdin: str = "", ok: Collection[int] = (0,), env: Mapping[str, str] | None = None
    ) -> bytes:
        with self._running(args, ok, env) as (process, timeout, stderr_chunks):
            output, stderr = process.communicate(os.fsencode(stdin), timeout)
            stderr_chunks.append(stderr)
        return output

    def succeeds(self, *args: str, stdin: str = "", env: Mapping[str, str] | None = None) -> bool:
        """Tells whether a command exits with 0. Raises only if git cannot start, times out or is killed."""
        try:
            self.raw(*args, stdin=stdin, env=env)
        except GitError as error:
            if error.status is None:
                raise
            return False
        return True

    def feed(self, source: IO[bytes], *args: str) -> None:
        """Runs a command with a file as its input, which may be too large for memory."""
        with self._running(args, source=source) as (process, timeout, stderr_chunks):
            stderr_chunks.append(process.communicate(timeout=timeout)[1])

    def drain(self, sink: IO[bytes], *args: str) -> None:
        """Streams a command's output to `sink`. The timeout applies to each pause in the output, not to the whole."""
        with self._running(args, source=subprocess.DEVNULL) as (process, timeout, stderr_chunks):
            assert process.stdout and process.stderr
            with selectors.DefaultSelector() as pipes:
                pipes.register(process.stdout, selectors.EVENT_READ, sink.write)
                pipes.register(process.stderr, selectors.EVENT_READ, stderr_chunks.append)
                while pipes.get_map():
                    if not (ready := pipes.select(timeout)):
                        raise subprocess.TimeoutExpired("git", timeout)
                    for pipe, _ in ready:
                        if chunk := os.read(pipe.fd, 1 << 20):
                            pipe.data(chunk)
                        else:
                            pipes.unregister(pipe.fileobj)
            process.communicate(timeout=timeout)

    @contextmanager
    def _running(
        self,
        args: tuple[str, ...],
        ok: Collection[int] = (0,),
        env: Mapping[str, str] | None = None,
        source: IO[bytes] | int = subprocess.PIPE,
    ) -> Iterator[tuple["subprocess.Popen[bytes]", float, list[bytes]]]:
        """Starts git, and yields the process, the timeout for waiting on it, and a list to append its stderr to."""
        _log.debug("git %s", " ".join((*self.place, *args)))
        name = next(arg for arg in args if not arg.startswith(("-", "/")) and "=" not in arg)
        timeout = self.deadline.limit(self.timeout)
        stderr_chunks = list[bytes]()
        running = self._start(args, _ENVIRONMENT | dict(self.variables) | dict(env or {}), source)
        process: subprocess.Popen[bytes] = running.proc
        try:
            yield process, timeout, stderr_chunks
        except subprocess.TimeoutExpired:
            raise GitError(f"git {name} did not finish within {round(timeout, 1):g} s") from None
        finally:
            if process.returncode is None:
                terminate_process_group(process)
        if process.returncode not in ok:
            lines = os.fsdecode(b"".join(stderr_chunks)).splitlines() or [f"exit status {process.returncode}"]
            cause = next((line for line in lines if line.startswith(("fatal:", "error:"))), lines[-1])
            message = f"git {name} failed: {cause.removeprefix('fatal: ').removeprefix('error: ')}"
            raise GitError(message, process.returncode if process.returncode > 0 else None)

    def _start(self, args: tuple[str, ...], env: dict[str, str], source: IO[bytes] | int) -> Any:
        runner = _runner()
        # GitPython can add variables but not unset them, and a library must not edit os.environ.
        unset = [f"-u{name}" for name in REPO_VARIABLES if name in os.environ and name not in env]
        command = ["git", *_OPTIONS, *self.place, *args]
        if unset:
            command = ["env", *unset, *command]
        from git import GitCommandNotFound

        try:
            return runner.execute(
                command,
                istream=source,
                as_process=True,
                env=env,
                start_new_session=True,
                pass_fds=() if self.lock is None else (self.lock,),
            )
        except GitCommandNotFound as error:
            raise GitError(f"git could not be started: {error.__cause__}") from None


def lines_of(texts: Iterable[str]) -> str:
    return "".join(f"{text}\n" for text in texts)


def fields_of(texts: Iterable[str]) -> str:
    """Joins texts as the input of a command that takes `-z`."""
    return "".join(f"{text}\0" for text in texts)


def version() -> tuple[int, ...]:
    """Returns git's version. Raises if git is missing, broken or too old."""
    return tuple(_runner().version_info)


@cache
def _runner() -> Any:
    """Returns GitPython's command runner, after checking that git can be used."""
    advice = "Install git {}.{} or newer.".format(*OLDEST_VERSION)
    if shutil.which("git") is None:
        raise CleanupdError(f"git is not on PATH. {advice}")
    try:
        from git import Git as GitPython
        from git import GitError as GitPythonError
    except Exception as error:  # the import runs `git version`, and can raise a class that we cannot import
        cause = re.sub(r"\s+", " ", str(error))
        raise CleanupdError(f"git does not run ({cause[:120]}). {advice}") from None
    runner = GitPython("/")  # our working directory may be in a worktree, which git would then seem to be using
    try:
        found = runner.version_info
    except (GitPythonError, IndexError, ValueError):
        found = ()
    if found < OLDEST_VERSION:
        raise CleanupdError(f"git {'.'.join(map(str, found)) or 'of unknown version'} is too old. {advice}")
    return runner
