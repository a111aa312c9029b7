"""A full-text index of the archived folders. It is a cache: whatever is wrong with it, it is made again."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from cleanupd import __version__
from cleanupd.errors import describe
from cleanupd.summary.artifacts import SUMMARY_STEM, issue_number
from cleanupd.summary.lessons.digest import Digest, read_digest
from cleanupd.summary.model import FORMAT
from cleanupd.text import printable

T = TypeVar("T")

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS folders (id INTEGER PRIMARY KEY, path BLOB UNIQUE, stamp BLOB, is_deep INTEGER)",
    "CREATE TABLE IF NOT EXISTS digests (id INTEGER PRIMARY KEY, digest BLOB)",
    "CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5(title, body, tokenize = 'porter unicode61')",
)
_DIGEST_VERSION = 1  # raise it when the same files give another digest
_SECONDS_TO_WAIT = 5


class Index:
    """Folders are known by their ids. `paths` has them in the order of their archives and issues."""

    def __init__(self, connection: sqlite3.Connection, archives: Sequence[Path]) -> None:
        self._sql = connection.execute
        self.notes: list[str] = []
        self.paths: dict[int, str] = {}
        for statement in _SCHEMA:
            self._sql(statement)
        self._refresh([folder for archive in dict.fromkeys(archives) for folder in self._folders(archive)])

    def digests(self, ids: Collection[int]) -> dict[int, Digest]:
        decode = msgspec.msgpack.Decoder(Digest).decode
        return {key: decode(self._sql("SELECT digest FROM digests WHERE id = ?", [key]).fetchone()[0]) for key in ids}

    def with_word(self, word: str, *, in_title: bool = False) -> set[int]:
        """As a whole word, in any of its forms."""
        query = f"title : {_phrase(word)}" if in_title else _phrase(word)
        return {key for (key,) in self._sql("SELECT rowid FROM texts WHERE texts MATCH ?", [query])} & self.paths.keys()

    def with_text(self, text: str) -> dict[int, bool]:
        """Anywhere, even inside a word; and whether that is in the title."""
        query = "SELECT rowid, instr(title, ?1) > 0 FROM texts WHERE instr(title, ?1) OR instr(body, ?1)"
        return dict(self._sql(query, [folded(text)]))

    def relevance(self, words: Sequence[str]) -> dict[int, float]:
        query = "SELECT rowid, -bm25(texts, 5, 1) FROM texts WHERE texts MATCH ?"
        return dict(self._sql(query, [" OR ".join(map(_phrase, words))]))

    def _folders(self, archive: Path) -> list[str]:
        try:
            with os.scandir(archive) as listing:
                found = [entry for entry in listing if entry.is_dir(follow_symlinks=False) and entry.name[0] != "."]
        except FileNotFoundError:
            return []
        except OSError as error:
            self.notes.append(f"left out an archive. {describe(error)}")
            return []
        return [entry.path for entry in sorted(found, key=lambda entry: (issue_number(entry.name) or 0, entry.name))]

    def _refresh(self, folders: list[str]) -> None:
        rows = self._sql("SELECT path, id, stamp, is_deep FROM folders")
        known = {os.fsdecode(path): (key, stamp, is_deep) for path, key, stamp, is_deep in rows}
        for folder in folders:
            key, stamp, is_deep = known.pop(folder, (None, None, True))
            try:
                if key is None or stamp != _stamp(folder, is_deep):
                    self._forget(key)
                    key = self._add(folder)
            except OSError as error:
                self.notes.append(f"left out a folder. {describe(error)}")
                continue
            self.paths[key] = folder
        for folder, (key, _, _) in known.items():
            if not os.path.isdir(folder):  # otherwise it is another repo's
                self._forget(key)

    def _add(self, folder: str) -> int:
        # Stamped first, so that a change during the reading shows next time.
        stamps = {is_deep: _stamp(folder, is_deep) for is_deep in (False, True)}
        digest, body = read_digest(Path(folder))
        is_deep = digest.is_read_from_artifacts
        row = [os.fsencode(folder), stamps[is_deep], is_deep]
        key = self._sql("INSERT INTO folders VALUES (NULL, ?, ?, ?)", row).lastrowid
        assert key is not None
        self._sql("INSERT INTO digests VALUES (?, ?)", [key, msgspec.msgpack.encode(digest)])
        title = f"{os.path.basename(folder)} {digest.title or ''}"
        lines = "\n".join(map(folded, body.split("\n")))
        self._sql("INSERT INTO texts (rowid, title, body) VALUES (?, ?, ?)", [key, folded(title), lines])
        return key

    def _forget(self, key: int | None) -> None:
        if key is None:
            return
        for table in ("folders", "digests", "texts"):
            self._sql(f"DELETE FROM {table} WHERE rowid = ?", [key])


def consult(archives: Sequence[Path], cache: Path | None, question: Callable[[Index], T]) -> T:
    """Where the cache cannot be used, such as on a full disk, the index is made in memory."""
    if cache:
        try:
            cache.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            return _consult(archives, cache, question)
        except Exception as error:  # damage can show as anything. A fault of another kind is raised again below.
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                with suppress(OSError):
                    cache.unlink()
    return _consult(archives, ":memory:", question)


def folded(text: str) -> str:
    return printable(text).casefold().replace("\\", "/")


def _consult(archives: Sequence[Path], database: Path | str, question: Callable[[Index], T]) -> T:
    with closing(sqlite3.connect(database, timeout=_SECONDS_TO_WAIT, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        answer = question(Index(connection, archives))
        connection.execute("COMMIT")
    return answer


def _phrase(word: str) -> str:
    return '"' + folded(word).replace('"', '""') + '"'


def _stamp(folder: str, is_deep: bool) -> bytes:
    """It changes with the stored summaries and, if `is_deep`, with any artifact."""
    files: list[tuple[str, int, int]] = []
    directories = [folder]
    for directory in directories:
        with os.scandir(directory) as listing:
            for entry in listing:
                if is_deep or entry.name.startswith(SUMMARY_STEM):
                    status = entry.stat(follow_symlinks=False)
                    files.append((entry.path, status.st_size, status.st_ctime_ns))
                    if is_deep and entry.is_dir(follow_symlinks=False) and os.access(entry, os.R_OK | os.X_OK):
                        directories.append(entry.path)
    return hashlib.sha256(ascii((__version__, FORMAT, _DIGEST_VERSION, sorted(files))).encode()).digest()
