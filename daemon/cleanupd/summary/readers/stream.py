"""Any file as a stream of text, whatever its size, encoding and line ends."""

import codecs
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

LONGEST_LINE = 4000

_CHUNK = 1 << 16
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"),  # starts with UTF-16's mark, so it goes first
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
)
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_CONTROL = re.compile(r"[\x00-\x07\x0e-\x1a\x1c-\x1f]")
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
        raise Unreadable("is empty")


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
    block = file.read(_CHUNK)
    wide = _wide_encoding(block)
    sample = block.decode(wide or "latin-1", "replace")
    if len(_CONTROL.findall(sample)) > len(sample) / 20:
        raise Unreadable("is binary")
    if wide:
        remark(f"is not UTF-8, and was read as {wide}")
    decoder = codecs.getincrementaldecoder(wide or "utf-8-sig")("replace" if wide else "surrogateescape")
    while block:
        following = file.read(_CHUNK)
        yield _mend(decoder.decode(block, final=not following), remark)
        block = following


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 3 and min(even, odd) < len(start) / 20:
        return "UTF-16LE" if odd > even else "UTF-16BE"
    return None


def _mend(text: str, remark: Callable[[str], None]) -> str:
    """Only the bytes that are not UTF-8 become Windows-1252, because one log can mix the two."""
    position = len(text) if text.isascii() else 0
    while stray := _NOT_UTF8.search(text, position):
        remark("is not UTF-8, and was read as Windows-1252")
        text = text.replace(stray[0], stray[0].encode(errors="surrogateescape").decode("cp1252", "replace"))
        position = stray.end()
    return text
