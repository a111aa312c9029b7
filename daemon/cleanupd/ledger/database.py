"""Opens the ledger, and turns whatever SQLite says into a message with the file and the remedy.

SQLAlchemy takes about as long to import as a forge takes to answer. So the few tables that a sweep reads first are read
with `rows`, and the modules that it loads import SQLAlchemy only in the functions that use it.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cleanupd import locations
from cleanupd.errors import LedgerError

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

VERSION = 1

_LONGEST_WAIT = 10.0
_REPLACE = "Move it aside: a new one is started, without its history and holds. `undo` works from the trash alone."
_ALLOW_WRITES = "Make it, its directory and the files beside it writable."
_WHEN_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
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
_to_wrap: ContextVar[sqlite3.Connection] = ContextVar("to_wrap")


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
            address = ":memory:" if blank else path.absolute().as_uri() + ("?immutable=1" if frozen else "")
            # The driver's own transactions would skip DDL.
            self._sqlite = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
        self._connection: Connection | None = None
        try:
            with self._explained():
                self._prepare(min(timeout, _LONGEST_WAIT), writes=not read_only)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._sqlite.close()

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """Of one plain statement. A name that is stored as bytes comes as text."""
        with self._explained():
            rows = self._sqlite.execute(query).fetchall()
        return [tuple(os.fsdecode(value) if isinstance(value, bytes) else value for value in row) for row in rows]

    def reading(self) -> AbstractContextManager["Connection"]:
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager["Connection"]:
        return self._transaction("BEGIN IMMEDIATE")

    def check(self) -> None:
        """Reads every page, which opening does not."""
        if self.rows("PRAGMA quick_check(1)") != [("ok",)]:
            raise LedgerError(f"the ledger {self.path} is corrupt. {_REPLACE}")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator["Connection"]:
        from sqlalchemy.exc import DBAPIError

        try:
            if self._connection is None:
                _to_wrap.set(self._sqlite)
                self._connection = _engine().connect()
            with self._explained(), self._connection.begin():
                self._connection.exec_driver_sql(begin)
                yield self._connection
        except DBAPIError as error:
            raise self._explain(error.orig) from None

    def _prepare(self, timeout: float, writes: bool) -> None:
        self.rows(f"PRAGMA busy_timeout = {int(timeout * 1000)}")
        [(version,)] = self.rows("PRAGMA user_version")
        if version not in (0, VERSION):
            raise LedgerError(
                f"the ledger {self.path} is from a newer version of cleanupd (format {version}; this one reads "
                f"{VERSION}). Upgrade cleanupd."
            )
        if version == 0:
            self._create()
        if writes:
            self.rows("PRAGMA journal_mode = WAL")
            self.rows("PRAGMA synchronous = FULL")  # an intent must be durable before its action
            self.rows("PRAGMA fullfsync = ON")  # which that takes on macOS
            self.rows("DELETE FROM unfinished WHERE 0")  # so that not even recovery acts with nowhere to record it

    def _create(self) -> None:
        from cleanupd.ledger import schema

        with self.writing() as connection:
            if connection.exec_driver_sql("PRAGMA user_version").scalar():
                return  # another process was quicker
            if connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar():
                raise LedgerError(f"{self.path} is a database, but no cleanupd ledger. {_REPLACE}")
            schema.metadata.create_all(connection, checkfirst=False)
            connection.exec_driver_sql(schema.AUDIT_VIEW)
            connection.exec_driver_sql(f"PRAGMA user_version = {VERSION}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._explain(error) from None
        except OSError as error:
            raise LedgerError(f"cannot use the ledger {self.path}: {error.strerror}. Check its directory.") from None

    def _explain(self, error: BaseException | None) -> LedgerError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        remedy = _REMEDIES.get(code, "Try again. `cleanupd doctor` tells whether the file is sound.")
        kind = OutOfSpace if code in _WHEN_FULL else LedgerError
        return kind(f"cannot use the ledger {self.path}: {error}. {remedy}")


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


def load_sqlalchemy() -> None:
    """For a time at which there is nothing else to do."""
    import_module("cleanupd.ledger.schema")
    _engine()


@cache
def _engine() -> "Engine":
    """Kept for its compiled statements. It wraps the connection that it is handed, and holds none."""
    from sqlalchemy import NullPool, create_engine

    return create_engine("sqlite://", creator=lambda: _to_wrap.get(), poolclass=NullPool)
