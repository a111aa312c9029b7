"""Opens the session of one run of cleanupd, which holds its config, ledger, git and forges.

A run that changes anything holds the global lock (`open_session`), and also locks each repo it changes (`lock_repo`).
"""

import atexit
import gc
import os
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from cleanupd.config.settings import Config
from cleanupd.errors import ErrorBoundary, LedgerError, LockTimeout
from cleanupd.forges import Forge
from cleanupd.forges.hosts import Hosts
from cleanupd.git.run import Git, version
from cleanupd.git.worktrees import WorktreeIndex
from cleanupd.ledger.database import Ledger, OutOfSpace, read_ledger
from cleanupd.ledger.state import load_memos, save_memos, update_kept_items
from cleanupd.model.report import Item, Report
from cleanupd.model.state import Memos
from cleanupd.paths import LEDGER, LOCK, RESERVE, state_directory
from cleanupd.system.concurrency import Deadline, Interrupts
from cleanupd.system.filesystems import disk_reserve, free_reserve
from cleanupd.system.locks import is_locked, lock_directory, lock_file
from cleanupd.trash import store
from cleanupd.trash.store import TrashCache

if TYPE_CHECKING:
    from cleanupd.forges.registry import Forges

_RESERVE_BYTES = 2 << 20
_REPO_RESERVE_BYTES = 256 << 10


@dataclass(frozen=True)
class Setup:
    """Holds what the caller provides for a run: the config, clock, deadlines and so on."""

    config: Config
    clock: Callable[[], float] = lambda: time.time()
    progress: Callable[[str], None] = lambda _: None
    interrupts: Interrupts = field(default_factory=Interrupts)
    state: Path = field(default_factory=state_directory)
    forge: Forge | None = None
    retries: bool = True
    deadline: Deadline = field(default_factory=Deadline)
    wait_deadline: Deadline = field(default_factory=Deadline)  # for the lock and the forge


@dataclass
class Session:
    """Holds the collaborators of one run, and collects its errors and warnings."""

    setup: Setup
    ledger: Ledger
    git: Git
    memos: Memos
    trash: TrashCache = field(default_factory=TrashCache)
    worktree_index: WorktreeIndex = field(default_factory=WorktreeIndex)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)
    connected_forges: "Forges | None" = None  # None until `forges` is first used

    @property
    def config(self) -> Config:
        return self.setup.config

    @property
    def is_read_only(self) -> bool:
        return self.git.lock is None

    @property
    def should_stop(self) -> bool:
        """Tells whether a signal or the deadline forbids beginning another action."""
        return self.setup.interrupts.received is not None or self.setup.deadline.passed

    @property
    def hosts(self) -> Hosts:
        return Hosts(self.config, knows_all=self.setup.forge is not None)

    @property
    def forges(self) -> "Forges":
        if self.connected_forges is None:
            from cleanupd.forges.registry import Forges

            setup = self.setup
            self.connected_forges = Forges(
                setup.config, self.git, self.memos, setup.clock, setup.wait_deadline, setup.retries, setup.forge
            )
        return self.connected_forges

    def report(self, number: int | None, items: Iterable[Item], to_commit: Iterable[str] = ()) -> Report:
        """Builds the report of this run. A dry run has no number."""
        return Report(
            sweep=number,
            dry_run=number is None,
            duration_ms=round((time.monotonic() - self.started) * 1000),
            requests=self.connected_forges.requests if self.connected_forges else 0,
            errors=tuple(dict.fromkeys(self.errors)),
            warnings=tuple(dict.fromkeys(self.warnings)),
            items=tuple(items),
            to_commit=tuple(to_commit),
        )

    def finish(
        self, number: int, items: Sequence[Item], to_commit: Iterable[str] = (), whole_repos: Collection[str] = ()
    ) -> Report:
        """Records what a run that has acted has kept, and returns its report. `items` covers all of `whole_repos`."""
        self.errors += [f"{item.target}: {item.detail}" for item in items if item.outcome == "failed"]
        update_kept_items(self.ledger, number, [it for it in items if it.kind != "caches"], whole_repos, self.now())
        return self.report(number, items, to_commit)

    def reporting_errors(self, subject: str) -> ErrorBoundary:
        """Returns a boundary that adds any error to the run's errors, as in "SUBJECT: cause"."""
        return ErrorBoundary(lambda error: self.errors.append(f"{subject}: {error}"))

    def now(self) -> float:
        return self.setup.clock()


@contextmanager
def open_session(setup: Setup) -> Iterator[Session]:
    """Waits for the global lock, and yields a session that may change things."""
    version()
    setup.progress("Waiting for the lock")
    with _lock_and_open_ledger(setup, setup.wait_deadline.limit(setup.config.lock_timeout)) as (lock, ledger):
        with _new_session(setup, ledger, lock) as session:
            yield session
        with suppress(LedgerError):  # memos are safe to lose, and all else is recorded by now
            save_memos(ledger, session.memos, setup.clock())


@contextmanager
def open_read_only(setup: Setup) -> Iterator[Session]:
    """Yields a session that only looks, without waiting for the lock. Its memos are saved only if the lock is free."""
    version()
    with read_ledger(setup.state) as ledger, _new_session(setup, ledger, None) as session:
        if is_locked(setup.state / LOCK):
            session.warnings.append("another cleanupd is at work, so some of this may be out of date.")
        yield session
    if session.memos.written:
        with suppress(LedgerError, LockTimeout), _lock_and_open_ledger(setup, 0) as (_, ledger):
            save_memos(ledger, session.memos, setup.clock())


@contextmanager
def lock_repo(session: Session, git_dir: Path) -> Iterator[None]:
    """Locks a repo while it is changed. A repo on another filesystem than the ledger gets a disk reserve of its own."""
    reserve = git_dir / "cleanupd/reserve"
    with lock_directory(git_dir, session.config.lock_timeout), ExitStack() as stack:
        if os.stat(git_dir).st_dev != os.stat(session.setup.state).st_dev and _has_space_to_free(git_dir):
            stack.enter_context(disk_reserve(reserve, _REPO_RESERVE_BYTES))
        yield
        stack.close()
        if not _has_space_to_free(git_dir):
            free_reserve(reserve)


@cache
def tune_for_one_run() -> None:
    """Speeds up a process that does one job and exits. As a library, cleanupd does none of this."""
    # Imports make many objects and no garbage, so collect rarely, and skip the collection at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Block httpx's optional command line, which would import rich and pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


@contextmanager
def _lock_and_open_ledger(setup: Setup, timeout: float) -> Iterator[tuple[int, Ledger]]:
    with (
        lock_file(setup.state / LOCK, timeout) as lock,
        disk_reserve(setup.state / RESERVE, _RESERVE_BYTES),
        closing(_open_ledger(setup.state, timeout)) as ledger,
    ):
        yield lock, ledger


@contextmanager
def _new_session(setup: Setup, ledger: Ledger, lock: int | None) -> Iterator[Session]:
    session = Session(setup, ledger, Git(setup.config.git_timeout, setup.deadline, lock), load_memos(ledger))
    try:
        yield session
    finally:
        if session.connected_forges:
            session.connected_forges.close()


def _open_ledger(state: Path, timeout: float) -> Ledger:
    try:
        return Ledger(state / LEDGER, timeout)
    except OutOfSpace:
        free_reserve(state / RESERVE)  # a quota can be used up while the filesystem still has room
        return Ledger(state / LEDGER, timeout)


def _has_space_to_free(git_dir: Path) -> bool:
    return any(git_dir.glob("worktrees/*")) or store.highest_action(git_dir) > 0
