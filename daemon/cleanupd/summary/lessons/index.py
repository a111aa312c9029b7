"""Keeps a full-text index of the archived folders in SQLite. The index is a cache, and is rebuilt if damaged."""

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
_DIGEST_VERSION = 2  # raise this when a change makes the same files give a different digest
_BUSY_TIMEOUT_SECONDS = 5


class Index:
    """Searches the archived folders. `paths` maps each folder's id to its path, ordered by archive and issue."""

    def __init__(self, connection: sqlite3.Connection, archives: Sequence[Path]) -> None:
        self._sql = connection.execute
        self.notes: list[str] = []
        self.paths: dict[int, str] = {}
        for statement in _SCHEMA:
            self._sql(statement)
        self._refresh([folder for archive in dict.fromkeys(archives) for folder in self._folders(archive)])

    def digests(self, ids: Collection[int]) -> dict[int, Digest]:
        decode = msgspec.msgpack.Decoder(Digest).decode
        query = "SELECT digest FROM digests WHERE id = ?"
        return {folder_id: decode(self._sql(query, [folder_id]).fetchone()[0]) for folder_id in ids}

    def ids_with_word(self, word: str, *, in_title: bool = False) -> set[int]:
        """Returns the folders that contain `word` as a whole word, in any inflection."""
        query = f"title : {_fts_phrase(word)}" if in_title else _fts_phrase(word)
        rows = self._sql("SELECT rowid FROM texts WHERE texts MATCH ?", [query])
        return {folder_id for (folder_id,) in rows} & self.paths.keys()

    def ids_with_substring(self, text: str) -> dict[int, bool]:
        """Returns the folders that contain `text`, even inside a word, each with whether its title does."""
        query = "SELECT rowid, instr(title, ?1) > 0 FROM texts WHERE instr(title, ?1) OR instr(body, ?1)"
        return dict(self._sql(query, [normalize(text)]))

    def relevance(self, words: Sequence[str]) -> dict[int, float]:
        """Returns the BM25 score of each folder that has any of the words. A higher score is a better match."""
        query = "SELECT rowid, -bm25(texts, 5, 1) FROM texts WHERE texts MATCH ?"
        return dict(self._sql(query, [" OR ".join(map(_fts_phrase, words))]))

    def _folders(self, archive: Path) -> list[str]:
        try:
            with os.scandir(archive) as listing:
                found = [entry for entry in listing if entry.is_dir(follow_symlinks=False) and entry.name[0] != "."]
        except FileNotFoundError:
            return []
        except OSError as error:
            self.notes.append(f"left out an archive that cannot be read. {describe(error)}")
            return []
        return [entry.path for entry in sorted(found, key=lambda entry: (issue_number(entry.name) or 0, entry.name))]

    def _refresh(self, folders: list[str]) -> None:
        rows = self._sql("SELECT path, id, stamp, is_deep FROM folders")
        known = {os.fsdecode(path): (folder_id, stamp, is_deep) for path, folder_id, stamp, is_deep in rows}
        for folder in folders:
            folder_id, stamp, is_deep = known.pop(folder, (None, None, True))
            try:
                if folder_id is None:
                    folder_id = self._add(folder)
                elif stamp != _fingerprint(folder, is_deep):
                    self._delete(folder_id)
                    folder_id = self._add(folder)
            except OSError as error:
                self.notes.append(f"left out a lineage folder that cannot be read. {describe(error)}")
                continue
            self.paths[folder_id] = folder
        for folder, (folder_id, _, _) in known.items():
            if not os.path.isdir(folder):  # a folder that still exists belongs to another repo
                self._delete(folder_id)

    def _add(self, folder: str) -> int:
        # Take the fingerprints first, so that a change made during the reading is noticed next time.
        stamps = {is_deep: _fingerprint(folder, is_deep) for is_deep in (False, True)}
        digest, body = read_digest(Path(folder))
        is_deep = digest.is_read_from_artifacts
        row = [os.fsencode(folder), stamps[is_deep], is_deep]
        folder_id = self._sql("INSERT INTO folders VALUES (NULL, ?, ?, ?)", row).lastrowid
        assert folder_id is not None
        self._sql("INSERT INTO digests VALUES (?, ?)", [folder_id, msgspec.msgpack.encode(digest)])
        title = f"{os.path.basename(folder)} {digest.title or ''}"
        lines = "\n".join(map(normalize, body.split("\n")))
        self._sql("INSERT INTO texts (rowid, title, body) VALUES (?, ?, ?)", [folder_id, normalize(title), lines])
        return folder_id

    def _delete(self, folder_id: int) -> None:
        for table in ("folders", "digests", "texts"):
            self._sql(f"DELETE FROM {table} WHERE rowid = ?", [folder_id])


def query_index(archives: Sequence[Path], cache: Path | None, query: Callable[[Index], T]) -> T:
    """Refreshes the index and returns `query(index)`. If `cache` is unusable, the index is built in memory."""
    if cache:
        try:
            cache.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            return _run_query(archives, cache, query)
        except Exception as error:  # a damaged cache can raise anything. Any other error recurs in memory below.
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                with suppress(OSError):
                    cache.unlink()
    return _run_query(archives, ":memory:", query)


def normalize(text: str) -> str:
    """Returns the text as the index stores it: printable, case-folded and with forward slashes."""
    return printable(text).casefold().replace("\\", "/")


def _run_query(archives: Sequence[Path], database: Path | str, query: Callable[[Index], T]) -> T:
    with closing(sqlite3.connect(database, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        answer = query(Index(connection, archives))
        connection.execute("COMMIT")
    return answer


def _fts_phrase(word: str) -> str:
    return '"' + normalize(word).replace('"', '""') + '"'


def _fingerprint(folder: str, is_deep: bool) -> bytes:
    """Returns a hash that changes when a stored summary changes or, if `is_deep`, when any artifact does."""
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
