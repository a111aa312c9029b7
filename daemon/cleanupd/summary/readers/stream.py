"""Any file as a stream of text, whatever its size, encoding and line ends."""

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

LONGEST_LINE = 4000
EMPTY = "is empty"

_CHUNK = 1 << 16
_CODE_PAGES = {"cp1252": "Windows-1252", "cp1251": "Windows-1251"}
_STRAY_WORD = re.compile("[\udc80-\udcff]{3,40}")  # a lone accent or quote tells nothing of its code page
_COLOUR = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\(B)")


class Unreadable(Exception):
    """The message follows the file's name: `is empty`."""


def check_file(path: Path) -> None:
    try:
        status = os.lstat(path)
    except OSError as error:
        raise cannot_read(error) from error
    if stat.S_ISLNK(status.st_mode):
        raise Unreadable("is a symlink, which is not followed")
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable("is not a regular file")
    if not status.st_size:
        raise Unreadable(EMPTY)


def cannot_read(error: OSError) -> Unreadable:
    return Unreadable(f"cannot be read ({error.strerror})")


def open_file(path: Path) -> BinaryIO:
    check_file(path)
    # The flags hold even if a symlink or FIFO has taken the file's place since the check.
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK))


def read_chunks(path: Path, remark: Callable[[str], None]) -> Iterator[str]:
    try:
        with open_file(path) as file:
            yield from _decode(file, remark)
    except OSError as error:
        raise cannot_read(error) from error


def split_lines(chunks: Iterable[str]) -> Iterator[str]:
    """The lines that are not blank, without colour codes. An overlong one loses its middle."""
    unfinished = ""
    for chunk in chunks:
        *whole, unfinished = (unfinished + chunk).replace("\r", "\n").split("\n")
        unfinished = _shortened(unfinished)
        yield from filter(None, map(_tidied, filter(None, whole)))
    if last := _tidied(unfinished):
        yield last


def _tidied(line: str) -> str:
    line = _shortened(line)
    return (_COLOUR.sub("", line) if "\x1b" in line else line).rstrip()


def _shortened(line: str) -> str:
    half = LONGEST_LINE // 2
    return line if len(line) <= LONGEST_LINE else f"{line[: half - 1]}…{line[-half:]}"


def _decode(file: BinaryIO, remark: Callable[[str], None]) -> Iterator[str]:
    encoding = json.detect_encoding(os.pread(file.fileno(), 4, 0))
    is_wide = not encoding.startswith("utf-8")
    if is_wide:
        remark(f"is not UTF-8, and was read as {encoding.upper()}")
    with io.TextIOWrapper(file, encoding, "replace" if is_wide else "surrogateescape", newline="") as text:
        for chunk in iter(partial(text.read, _CHUNK), ""):
            yield chunk if is_utf8(chunk) else _with_stray_bytes_read(chunk, remark)


def _with_stray_bytes_read(text: str, remark: Callable[[str], None]) -> str:
    """Only the bytes that are not UTF-8 are read by a code page, because one log can mix the two."""
    from charset_normalizer import from_bytes

    words = " ".join(_STRAY_WORD.findall(text)[:200]).encode(errors="surrogateescape")
    guess = from_bytes(words, cp_isolation=list(_CODE_PAGES)).best()
    code_page = guess.encoding if guess and guess.encoding in _CODE_PAGES else "cp1252"
    remark(f"is not UTF-8, and was read as {_CODE_PAGES[code_page]}")
    return text.translate(dict(enumerate(bytes(range(128, 256)).decode(code_page, "replace"), 0xDC80)))
