"""Any file as a stream of text, whatever its size, encoding and line ends."""

import codecs
import io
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
# With more code pages to choose from, one curly quote or degree sign is enough for a wrong choice.
_ENCODINGS = {
    "utf_8": "UTF-8",
    "utf_16": "UTF-16",
    "utf_16_le": "UTF-16LE",
    "utf_16_be": "UTF-16BE",
    "utf_32": "UTF-32",
    "cp1252": "Windows-1252",
    "cp1251": "Windows-1251",
}
_MOST_MESS = 3  # the default is for prose, and rejects the symbols of a test log
_LONG_ASCII = re.compile(rb"([\t-~]{8})(?:[\t-~]{2})+([\t-~]{8})")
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
    sample = _odd_bytes(file)
    encoding = _encoding_of(sample) if sample else "utf_8"
    if encoding != "utf_8":
        remark(f"is not UTF-8, and was read as {_ENCODINGS[encoding]}")
    file.seek(0)
    with io.TextIOWrapper(file, encoding, "replace", newline="") as text:
        for chunk in iter(partial(text.read, _CHUNK), ""):
            yield chunk.removeprefix("\ufeff")


def _odd_bytes(file: BinaryIO) -> bytes:
    """A sample from where the file stops being UTF-8 text. In a whole log, the few bytes that tell would be lost."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    for block in iter(partial(file.read, _CHUNK), b""):
        if b"\0" in block or not is_utf8(decoder.decode(block)):
            return _LONG_ASCII.sub(rb"\1\2", block.replace(b"\x1b", b" "))
    return b""


def _encoding_of(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(sample, threshold=_MOST_MESS, cp_isolation=list(_ENCODINGS), preemptive_behaviour=False).best()
    if match is None:
        raise Unreadable("is binary")
    return match.encoding
