"""Reads any file as a stream of text, whatever its size, encoding and line endings."""

import io
import json
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from cleanupd.text import is_utf8

MAX_LINE_LENGTH = 4000
EMPTY_REASON = "is empty"

_CHUNK_SIZE = 1 << 16
_CODE_PAGES = {"cp1252": "Windows-1252", "cp1251": "Windows-1251"}
_NON_UTF8_WORD = re.compile("[\udc80-\udcff]{3,40}")  # a lone accent or quote does not reveal its code page
_COLOUR = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\(B)")


class Unreadable(Exception):
    """Is raised when a file cannot be read. The message, such as `is empty`, is worded to follow the file's name."""


def check_file(path: Path) -> None:
    """Raises `Unreadable` unless the path is a regular file that is not empty."""
    try:
        status = os.lstat(path)
    except OSError as error:
        raise cannot_read(error) from error
    if stat.S_ISLNK(status.st_mode):
        raise Unreadable("is a symlink, which is not followed")
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable("is not a regular file")
    if not status.st_size:
        raise Unreadable(EMPTY_REASON)


def cannot_read(error: OSError) -> Unreadable:
    return Unreadable(f"cannot be read ({error.strerror})")


def open_file(path: Path) -> BinaryIO:
    check_file(path)
    # The flags keep the open safe if a symlink or FIFO has replaced the file since the check.
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK))


def read_chunks(path: Path, add_note: Callable[[str], None]) -> Iterator[str]:
    try:
        with open_file(path) as file:
            yield from _decode(file, add_note)
    except OSError as error:
        raise cannot_read(error) from error


def split_lines(chunks: Iterable[str]) -> Iterator[str]:
    """Yields the lines that are not blank, without colour codes. An overlong line loses its middle."""
    unfinished = ""
    for chunk in chunks:
        *complete, unfinished = (unfinished + chunk).replace("\r", "\n").split("\n")
        unfinished = _shorten_line(unfinished)
        yield from filter(None, map(_clean_line, filter(None, complete)))
    if last := _clean_line(unfinished):
        yield last


def _clean_line(line: str) -> str:
    line = _shorten_line(line)
    return (_COLOUR.sub("", line) if "\x1b" in line else line).rstrip()


def _shorten_line(line: str) -> str:
    half = MAX_LINE_LENGTH // 2
    return line if len(line) <= MAX_LINE_LENGTH else f"{line[: half - 1]}…{line[-half:]}"


def _decode(file: BinaryIO, add_note: Callable[[str], None]) -> Iterator[str]:
    encoding = json.detect_encoding(os.pread(file.fileno(), 4, 0))
    is_wide = not encoding.startswith("utf-8")
    if is_wide:
        add_note(f"is not UTF-8, and was read as {encoding.upper()}")
    with io.TextIOWrapper(file, encoding, "replace" if is_wide else "surrogateescape", newline="") as text:
        for chunk in iter(partial(text.read, _CHUNK_SIZE), ""):
            yield chunk if is_utf8(chunk) else _decode_stray_bytes(chunk, add_note)


def _decode_stray_bytes(text: str, add_note: Callable[[str], None]) -> str:
    """Decodes just the bytes that are not UTF-8 by a guessed code page, because one log can mix encodings."""
    from charset_normalizer import from_bytes

    words = " ".join(_NON_UTF8_WORD.findall(text)[:200]).encode(errors="surrogateescape")
    guess = from_bytes(words, cp_isolation=list(_CODE_PAGES)).best()
    code_page = guess.encoding if guess and guess.encoding in _CODE_PAGES else "cp1252"
    add_note(f"is not UTF-8, and was read as {_CODE_PAGES[code_page]}")
    return text.translate(dict(enumerate(bytes(range(128, 256)).decode(code_page, "replace"), 0xDC80)))
