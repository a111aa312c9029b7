"""The collaborators that one run of cleanupd works with. A run that may change something holds the lock."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from cleanupd import locations
from cleanupd.config.schema import Config
from cleanupd.errors import ErrorBoundary, LedgerError, LockTimeout
from cleanupd.forges import Forge
from cleanupd.forges.registry import Forges
from cleanupd.git.run import Git, version
from cleanupd.git.worktrees import WorktreeIndex
from cleanupd.ledger.database import Ledger, OutOfSpace, read_ledger
from cleanupd.ledger.state import load_memos, save_memos
from cleanupd.model.state import Memos
from cleanupd.system import locks
from cleanupd.system.disk import disk_reserve, free_reserve
from cleanupd.system.signals import Deadline, Interrupts
from cleanupd.trash.store import TrashCache

_RESERVE_BYTES = 2 << 20


@dataclass(frozen=True)
class Setup:
    """What the caller provides."""

    config: Config
    clock: Callable[[], float] = lambda: time.time()
    progress: Callable[[str], None] = lambda _: None
    interrupts: Interrupts = field(default_factory=Interrupts)
    state: Path = field(default_factory=locations.state_directory)
    forge: Forge | None = None
    retries: bool = True
    deadline: Deadline = field(default_factory=Deadline)
    wait_deadline: Deadline = field(default_factory=Deadline)  # for the lock and the forge


@dataclass
class Session:
    setup: Setup
    ledger: Ledger
    git: Git
    forges: Forges
    memos: Memos
    trash: TrashCache = field(default_factory=TrashCache)
    registry: WorktreeIndex = field(default_factory=WorktreeIndex)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def config(self) -> Config:
        return self.setup.config

    @property
    def is_read_only(self) -> bool:
        return self.git.lock is None

    @property
    def should_stop(self) -> bool:
        """No further action is to be begun."""
        return self.setup.interrupts.received is not None or self.setup.deadline.passed

    def reporting_errors(self, subject: str) -> ErrorBoundary:
        """Returns a boundary that adds any error to the run's errors, as in "SUBJECT: cause"."""
        return ErrorBoundary(lambda error: self.errors.append(f"{subject}: {error}"))

    def now(self) -> float:
        return self.setup.clock()


@contextmanager
def open_session(setup: Setup) -> Iterator[Session]:
    version()
    setup.progress("Waiting for the lock")
    with _locked(setup, setup.wait_deadline.limit(setup.config.lock_timeout)) as (lock, ledger):
        with _session(setup, ledger, lock) as session:
            yield session
        with suppress(LedgerError):  # memos are safe to lose, and all else is recorded by now
            save_memos(ledger, session.memos, setup.clock())


@contextmanager
def open_read_only(setup: Setup) -> Iterator[Session]:
    """It waits for no sweep. What it has learnt is remembered only if none is running."""
    version()
    with read_ledger(setup.state) as ledger, _session(setup, ledger, None) as session:
        if locks.is_held(setup.state / locations.LOCK):
            session.warnings.append("another cleanupd is at work, so some of this may be out of date.")
        yield session
    if session.memos.written:
        with suppress(LedgerError, LockTimeout), _locked(setup, 0) as (_, ledger):
            save_memos(ledger, session.memos, setup.clock())


@contextmanager
def _locked(setup: Setup, timeout: float) -> Iterator[tuple[int, Ledger]]:
    with (
        locks.exclusive(setup.state / locations.LOCK, timeout) as lock,
        disk_reserve(setup.state / locations.RESERVE, _RESERVE_BYTES),
        closing(_open_ledger(setup.state, timeout)) as ledger,
    ):
        yield lock, ledger


@contextmanager
def _session(setup: Setup, ledger: Ledger, lock: int | None) -> Iterator[Session]:
    git = Git(setup.config.git_timeout, setup.deadline, lock)
    memos = load_memos(ledger)
    forges = Forges(setup.config, git, memos, setup.clock, setup.wait_deadline, setup.retries, setup.forge)
    with closing(forges):
        yield Session(setup, ledger, git, forges, memos)


def _open_ledger(state: Path, timeout: float) -> Ledger:
    try:
        return Ledger(state / locations.LEDGER, timeout)
    except OutOfSpace:
        free_reserve(state / locations.RESERVE)  # under a quota, the filesystem itself has room
        return Ledger(state / locations.LEDGER, timeout)
