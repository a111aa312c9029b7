"""Wording, and keeping text from repos and forges inert."""

import fnmatch
import re
import shlex
from collections.abc import Callable, Sequence
from functools import cache

_SPANS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


def printable(text: str) -> str:
    """`text` on one line, with control characters and bytes that are not UTF-8 spelled out."""
    return text if text.isprintable() else "".join(map(_spelled_out, text))


def _spelled_out(character: str) -> str:
    if character.isprintable():
        return character
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def as_typed(name: str) -> str:
    """Quoted for a shell, which still expands a leading `~/`."""
    return f"~/{shlex.quote(name[2:])}" if name.startswith("~/") else shlex.quote(name)


@cache
def glob_matcher(globs: tuple[str, ...]) -> Callable[[str], object]:
    """Compiles globs into one test of a name. `*` also matches `/`."""
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)").match


def is_utf8(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")


def size(byte_count: int) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if byte_count >= scale:
            return f"{byte_count / scale:.1f} {unit}"
    return f"{byte_count} B"


def parse_size(text: str) -> int:
    """`10GB` and `10G` are decimal, and `10GiB` is binary."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?(?:([kmgt])(i?)b?|b)|0", text.strip().lower())
    if match is None:
        raise ValueError(f'"{text}" is not a size. Write one like "500MB", "10GB" or "10 GiB"')
    power = " kmgt".index(match[2] or " ")
    return int(float(match[1] or 0) * (1024 if match[3] else 1000) ** power)


def span(seconds: float) -> str:
    unit, length = next((entry for entry in _SPANS if seconds >= entry[1]), _SPANS[-1])
    return count(int(max(seconds, 0) // length), unit)


def ago(moment: float, now: float) -> str:
    return "just now" if now - moment < 5 else f"{span(now - moment)} ago"
