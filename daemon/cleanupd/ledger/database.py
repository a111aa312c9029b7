"""Opens the ledger, and turns whatever SQLite says into a message with the file and the remedy."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, delete, false
from sqlalchemy.exc import DBAPIError

from cleanupd import locations
from cleanupd.errors import LedgerError
from cleanupd.ledger import schema

_LONGEST_WAIT = 10.0
_REPLACE = "Move it aside: a new one is started, without its history and holds. `undo` works from the trash alone."
_ALLOW_WRITES = "Make it, its directory and the files beside it writable."
_WHEN_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
_REMEDIES = {
    sqlite3.SQLITE_BUSY: "Close the program that has it open for writing, then try again.",
    sqlite3.SQLITE_READONLY: _ALLOW_WRITES,
    sqlite3.SQLITE_CANTOPEN: _ALLOW_WRITES,
    sqlite3.SQLITE_FULL: "Free some disk space.",
    sqlite3.SQLITE_IOERR: "Check that its disk has space and is sound.",
}


class OutOfSpace(LedgerError):
    """Or so it seems: SQLite reports most failures to grow a file as I/O errors."""


class Ledger:
    def __init__(
        self, path: Path, timeout: float = _LONGEST_WAIT, *, read_only: bool = False, frozen: bool = False
    ) -> None:
        """A reader creates nothing: where there is no ledger yet, it sees an empty one.

        One that is `frozen` does without SQLite's side files, and so sees no later write.
        """
        self.path = path
        blank = read_only and not (os.path.exists(path) and os.path.getsize(path))
        with self._explained():
            if not read_only:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._connection = _engine(None if blank else str(path), frozen).connect()
        try:
            with self._explained():
                self._prepare(min(timeout, _LONGEST_WAIT), writes=not read_only)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._explained(), self._connection.begin():
            self._connection.exec_driver_sql("BEGIN")
            yield self._connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._explained(), self._connection.begin():
            self._connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield self._connection

    def check(self) -> None:
        """Reads every page, which opening does not."""
        with self.reading() as connection:
            if connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
                raise LedgerError(f"the ledger {self.path} is corrupt. {_REPLACE}")

    def _prepare(self, timeout: float, writes: bool) -> None:
        self._pragma(f"busy_timeout = {int(timeout * 1000)}")
        version = self._pragma("user_version")
        if version not in (0, schema.VERSION):
            raise LedgerError(
                f"the ledger {self.path} is from a newer version of cleanupd (format {version}; this one reads "
                f"{schema.VERSION}). Upgrade cleanupd."
            )
        if version == 0:
            self._create()
        if writes:
            self._pragma("journal_mode = WAL")
            self._pragma("synchronous = FULL")  # an intent must be durable before its action
            self._pragma("fullfsync = ON")  # which that takes on macOS
            with self.writing() as connection:  # now, so that not even recovery acts with nowhere to record it
                connection.execute(delete(schema.unfinished).where(false()))

    def _create(self) -> None:
        with self.writing() as connection:
            if connection.exec_driver_sql("PRAGMA user_version").scalar():
                return  # another process was quicker
            if connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar():
                raise LedgerError(f"{self.path} is a database, but no cleanupd ledger. {_REPLACE}")
            schema.metadata.create_all(connection, checkfirst=False)
            connection.exec_driver_sql(schema.AUDIT_VIEW)
            connection.exec_driver_sql(f"PRAGMA user_version = {schema.VERSION}")

    def _pragma(self, text: str) -> object:
        with self._connection.begin():
            result = self._connection.exec_driver_sql(f"PRAGMA {text}")
            return result.scalar() if result.returns_rows else None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
            remedy = _REMEDIES.get(code, f"It is corrupt. {_REPLACE}")
            kind = OutOfSpace if code in _WHEN_FULL else LedgerError
            raise kind(f"cannot use the ledger {self.path}: {error.orig}. {remedy}") from None
        except OSError as error:
            raise LedgerError(f"cannot use the ledger {self.path}: {error.strerror}. Check its directory.") from None


@contextmanager
def read_ledger(state: Path | None = None) -> Iterator[Ledger]:
    """Needs no lock."""
    path = (state or locations.state_directory()) / locations.LEDGER
    try:
        ledger = Ledger(path, read_only=True)
    except OutOfSpace:
        log = path.with_name(f"{path.name}-wal")
        if log.exists() and log.stat().st_size:  # then the file itself lacks the latest writes
            raise
        ledger = Ledger(path, read_only=True, frozen=True)
    with closing(ledger):
        yield ledger


@cache
def _engine(path: str | None, frozen: bool) -> Engine:
    """Kept for its compiled statements; it holds no connection. The driver's own transactions would skip DDL."""
    url = URL.create("sqlite", database=path)
    if path and frozen:
        url = URL.create("sqlite", database=Path(path).as_uri(), query={"immutable": "1", "uri": "true"})
    return create_engine(url, poolclass=NullPool, connect_args={"isolation_level": None})
