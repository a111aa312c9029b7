"""The collaborators that one run of cleanupd works with, while it holds the lock."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from cleanupd import locations
from cleanupd.config.schema import Config
from cleanupd.errors import LedgerError
from cleanupd.forges import Forge
from cleanupd.forges.registry import Forges
from cleanupd.git.run import Git, version
from cleanupd.ledger.database import Ledger, OutOfSpace
from cleanupd.ledger.memos import load_memos, save_memos
from cleanupd.model.memos import Memos
from cleanupd.system import locks, reserve
from cleanupd.system.children import Deadline
from cleanupd.system.interrupts import Interrupts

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
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def config(self) -> Config:
        return self.setup.config

    @property
    def should_stop(self) -> bool:
        """No further action is to be begun."""
        return self.setup.interrupts.received is not None or self.setup.deadline.passed

    def now(self) -> float:
        return self.setup.clock()


@contextmanager
def open_session(setup: Setup) -> Iterator[Session]:
    config, state = setup.config, setup.state
    version()
    setup.progress("Waiting for the lock")
    with (
        locks.exclusive(state / locations.LOCK, setup.wait_deadline.limit(config.lock_timeout)) as lock,
        reserve.spare_room(state / locations.RESERVE, _RESERVE_BYTES),
        closing(_open_ledger(state, config.lock_timeout)) as ledger,
    ):
        git, memos = Git(config.git_timeout, setup.deadline, lock), load_memos(ledger)
        with closing(
            Forges(config, git, memos, setup.clock, setup.wait_deadline, setup.retries, setup.forge)
        ) as forges:
            yield Session(setup, ledger, git, forges, memos)
        with suppress(LedgerError):  # memos are safe to lose, and all else is recorded by now
            save_memos(ledger, memos, setup.clock())


def _open_ledger(state: Path, timeout: float) -> Ledger:
    try:
        return Ledger(state / locations.LEDGER, timeout)
    except OutOfSpace:
        reserve.give_up(state / locations.RESERVE)  # under a quota, the filesystem itself has room
        return Ledger(state / locations.LEDGER, timeout)
