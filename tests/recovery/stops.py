"""Stops cleanupd at its n-th change to the world, by watching the interpreter from outside the shipped code.

A step is a change to a file or directory, the flush of one, a git command that writes, or a ledger transaction.
"""

import errno
import gc
import os
import re
import signal
import sqlite3
import sys
import traceback
import warnings
from contextlib import contextmanager, suppress
from functools import cache, partial

from cleanupd.errors import CleanupdError

_CHANGES = {"os.rename", "os.link", "os.symlink", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.utime"}
_WATCHED = {*_CHANGES, "open", "subprocess.Popen"}
_GIT_WRITES = {"update-ref", "hash-object", "read-tree", "symbolic-ref", "add", "--add", "--remove-section", "--move"}
_GIT_WRITES |= {"pack-objects", "index-pack", "update-index", "commit", "commit-tree"}
_LOOSE_OBJECT = re.compile(r"/objects/[0-9a-f]{2}(?:/[0-9a-f]+)?$")

_listeners = []


def steps_of(action):
    """Runs it undisturbed."""
    steps = []
    with _watching(steps.append):
        action()
    return steps


def before_each_step(callback, action):
    """What the callback does counts as no step."""

    def on_step(step):
        with _watching(lambda _: None):
            callback(step)

    with _watching(on_step):
        return action()


def kill_at(number, action):
    """A real SIGKILL, just before that step."""
    passed = []

    def on_step(step):
        if len(passed) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        passed.append(step)

    def doomed():
        with _watching(on_step):
            action()

    assert was_killed(start(doomed)), f"it has no step {number}"


def fail_once_at(number, action):
    _fail(action, lambda step: step == number, errno.EIO)


def fill_disk_at(number, action):
    """That step fails and so does each later one, which leaves no way to roll back."""
    _fail(action, lambda step: step >= number, errno.ENOSPC)


def start(action):
    """In a fork, which has nothing to import. It never runs exit handlers, so it writes no coverage data."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # it uses none of our threads
        pid = os.fork()
    if pid:
        return pid
    try:
        sys.settrace(None)
        gc.disable()
        action()
        os._exit(0)
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(1)


def was_killed(pid):
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL), f"it ended with status {code}"
    return code != 0


def _fail(action, fails, code):
    passed = []

    def on_step(step):
        passed.append(step)
        if not fails(len(passed) - 1):
            return
        kind, subject = step
        if kind == "ledger":
            cause = sqlite3.OperationalError(os.strerror(code))
            cause.sqlite_errorcode = sqlite3.SQLITE_FULL if code == errno.ENOSPC else sqlite3.SQLITE_IOERR
            raise cause
        # It is the writing that fails, after the file has been made or emptied.
        if kind == "write" and not subject.endswith(".lock"):
            with _watching(lambda _: None), open(subject, "wb"):
                pass
        raise OSError(code, os.strerror(code), subject)

    # The command line reports these two in one line. Anything else is a bug.
    with _watching(on_step), suppress(CleanupdError, OSError):
        action()
    assert any(map(fails, range(len(passed)))), "it never came to that step"


@contextmanager
def _watching(listener):
    was_loose = False

    def on_step(step):
        # How many directories hold the new objects goes by their ids, and so by the clock. All count as one step.
        nonlocal was_loose
        is_loose = step[0] == "sync" and _LOOSE_OBJECT.search(step[1]) is not None
        is_same_step, was_loose = is_loose and was_loose, is_loose
        if not is_same_step:
            listener(step)

    _install()
    _listeners.append(on_step)
    try:
        yield
    finally:
        _listeners.pop()


@cache
def _install():
    """An audit hook cannot be removed, so there is one, which is idle while nobody listens."""

    def on_audit(name, args):
        if _listeners and name in _WATCHED and (step := _as_step(name, args)):
            _listeners[-1](step)

    sys.addaudithook(on_audit)
    sqlite3.connect = partial(sqlite3.connect, factory=_WatchedConnection)


class _WatchedConnection(sqlite3.Connection):
    def execute(self, statement, *values):
        self._announce(statement)
        return super().execute(statement, *values)

    def executemany(self, statement, rows):
        self._announce(statement)
        return super().executemany(statement, rows)

    def _announce(self, statement):
        # A transaction is whole or absent, so to stop at its start is to stop anywhere in it.
        if _listeners and not self.in_transaction and statement.startswith(("BEGIN IMMEDIATE", "INSERT", "UPDATE")):
            _listeners[-1](("ledger", "commit"))


def _as_step(name, args):
    if name == "subprocess.Popen":
        return next((("git", word) for word in args[1] if word in _GIT_WRITES), None)
    if isinstance(args[0], int) or "__pycache__" in (path := os.fsdecode(args[0])):
        return None
    if name == "open":
        mode, flags = args[1:]
        if flags & (os.O_TRUNC | os.O_EXCL) and path != os.devnull:
            return "write", path
        syncs = mode is None and flags == os.O_RDONLY | os.O_CLOEXEC and os.path.exists(path)
        return ("sync", path) if syncs else None
    exists = os.path.lexists(path)
    changes_nothing = exists if name == "os.mkdir" else name == "os.remove" and not exists
    return None if changes_nothing else (name.removeprefix("os."), path)
