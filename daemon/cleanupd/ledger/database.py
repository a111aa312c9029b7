"""Opens the ledger, runs its SQL, and turns each SQLite error into a message with the file and the remedy.

Every statement goes through a `Ledger`. SQLAlchemy defines the tables, in `schema.py`.
"""

import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from cleanupd.errors import LedgerError
from cleanupd.paths import LEDGER, state_directory
from cleanupd.text import is_utf8

VERSION = 1

_MAX_WAIT_SECONDS = 10.0
_REPLACE = "Move it aside: a new one is started, without its history and holds. `undo` works from the trash alone."
_ALLOW_WRITES = "Make it, its directory and the files beside it writable."
_DISK_FULL_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
_REMEDIES = {
    sqlite3.SQLITE_CORRUPT: f"It is corrupt. {_REPLACE}",
    sqlite3.SQLITE_NOTADB: f"It is corrupt. {_REPLACE}",
    sqlite3.SQLITE_PERM: _ALLOW_WRITES,
    sqlite3.SQLITE_NOMEM: "Free some memory.",
    sqlite3.SQLITE_BUSY: "Close the program that has it open for writing, then try again.",
    sqlite3.SQLITE_READONLY: _ALLOW_WRITES,
    sqlite3.SQLITE_CANTOPEN: _ALLOW_WRITES,
    sqlite3.SQLITE_FULL: "Free some disk space.",
    sqlite3.SQLITE_IOERR: "Check that its disk has space and is sound.",
}


class OutOfSpace(LedgerError):
    """Is raised when the disk seems to be full. SQLite reports most failures to grow a file only as I/O errors."""


class Ledger:
    def __init__(
        self, path: Path, timeout: float = _MAX_WAIT_SECONDS, *, read_only: bool = False, frozen: bool = False
    ) -> None:
        """Opens the ledger. With `read_only`, a missing ledger is not created, and reads as empty.

        With `frozen`, SQLite needs no `-wal` or `-shm` file, which suits a full disk, but sees no later write.
        """
        self.path = path
        blank = read_only and not (os.path.exists(path) and os.path.getsize(path))
        with self._explained():
            if not read_only:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            address = ":memory:" if blank else path.absolute().as_uri() + ("?immutable=1" if frozen else "")
            # Transactions are explicit, because those that the driver starts would leave out CREATE statements.
            self._sqlite = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
        try:
            with self._explained():
                self._prepare(min(timeout, _MAX_WAIT_SECONDS), writes=not read_only)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._sqlite.close()

    def execute(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        """Runs one statement and returns its rows."""
        return list(self.stream(sql, *values))

    def stream(self, sql: str, *values: object) -> Iterator[tuple[Any, ...]]:
        """Runs one statement and yields its rows, for results that are too large to hold."""
        with self._explained():
            for row in self._sqlite.execute(sql, _to_stored(values)):
                yield tuple(os.fsdecode(value) if isinstance(value, bytes) else value for value in row)

    def insert(self, table: str, rows: Sequence[Mapping[str, object]], *, or_replace: bool = False) -> None:
        """Inserts rows that all have the same columns."""
        if rows:
            verb = "INSERT OR REPLACE" if or_replace else "INSERT"
            sql = f"{verb} INTO {table} ({', '.join(rows[0])}) VALUES ({placeholders(rows[0])})"
            with self._explained():
                self._sqlite.executemany(sql, (_to_stored(row.values()) for row in rows))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commits the statements of the block together, or none of them."""
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        finally:
            with self._explained():
                self._sqlite.rollback()  # does nothing after a commit

    def check(self) -> None:
        """Raises if the file is corrupt. This reads every page, which opening the ledger does not."""
        if self.execute("PRAGMA quick_check(1)") != [("ok",)]:
            raise LedgerError(f"the ledger {self.path} is corrupt. {_REPLACE}")

    def _prepare(self, timeout: float, writes: bool) -> None:
        self.execute(f"PRAGMA busy_timeout = {int(timeout * 1000)}")
        [(version,)] = self.execute("PRAGMA user_version")
        if version not in (0, VERSION):
            raise LedgerError(
                f"the ledger {self.path} is from a newer version of cleanupd (format {version}; this one reads "
                f"{VERSION}). Upgrade cleanupd."
            )
        if version == 0:
            self._create()
        if writes:
            self.execute("PRAGMA journal_mode = WAL")
            self.execute("PRAGMA synchronous = FULL")  # an intent must be durable before its action
            self.execute("PRAGMA fullfsync = ON")  # macOS needs this too for a durable write
            self.execute("DELETE FROM unfinished WHERE 0")  # a read-only ledger must fail here, before any action

    def _create(self) -> None:
        statements = Path(__file__).with_name("schema.sql").read_text().split(";\n")[:-1]
        with self.transaction():
            if self.execute("PRAGMA user_version") != [(0,)]:
                return  # another process was quicker
            if self.execute("SELECT count(*) FROM sqlite_master") != [(0,)]:
                raise LedgerError(f"{self.path} is a database, but not a cleanupd ledger. {_REPLACE}")
            for statement in statements:
                self.execute(statement)
            self.execute(f"PRAGMA user_version = {VERSION}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._explain(error) from None
        except OSError as error:
            raise LedgerError(f"cannot use the ledger {self.path}: {error.strerror}. Check its directory.") from None

    def _explain(self, error: sqlite3.Error) -> LedgerError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        remedy = _REMEDIES.get(code, "Try again. `cleanupd doctor` tells whether the file is sound.")
        kind = OutOfSpace if code in _DISK_FULL_CODES else LedgerError
        return kind(f"cannot use the ledger {self.path}: {error}. {remedy}")


@contextmanager
def read_ledger(state: Path | None = None) -> Iterator[Ledger]:
    """Opens the ledger for reading, without cleanupd's lock, and even on a full disk."""
    path = (state or state_directory()) / LEDGER
    try:
        ledger = Ledger(path, read_only=True)
    except OutOfSpace:
        wal = path.with_name(f"{path.name}-wal")
        if wal.exists() and wal.stat().st_size:  # a frozen ledger would miss the writes that are still in this file
            raise
        ledger = Ledger(path, read_only=True, frozen=True)
    with closing(ledger):
        yield ledger


def placeholders(values: Collection[object]) -> str:
    """Returns one `?` for each value, as in `?, ?, ?`."""
    return ", ".join("?" * len(values))


def _to_stored(values: Iterable[object]) -> list[object]:
    """Encodes the file names that are not UTF-8, which SQLite can store only as bytes."""
    return [os.fsencode(value) if isinstance(value, str) and not is_utf8(value) else value for value in values]
