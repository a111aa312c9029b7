"""Formats and parses counts, sizes, durations and times, and escapes text from repos and forges.

A time is seconds since the epoch, and is written as UTC in ISO 8601.
"""

import fnmatch
import math
import re
import shlex
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache

_SPANS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|[smhdw]) ?")
_LONGEST = 100 * 365 * 86400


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


def parse_duration(text: str, *, allow_forever: bool = False) -> float:
    if allow_forever and text == "forever":
        return math.inf
    if not re.fullmatch(f"(?:{_PART.pattern})+", text.strip()):
        forever = ', or "forever"' if allow_forever else ""
        raise ValueError(f'"{text}" is not a duration. Write one like "90s", "10m", "1h30m" or "14d"{forever}')
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if seconds > _LONGEST:
        raise ValueError(f'"{text}" is over 100 years. Write a shorter duration')
    return seconds


def parse_moment(text: str, now: float, *, end_of_day: bool = False) -> float:
    """A duration back from `now`, or an ISO date or time, in UTC unless it has an offset."""
    try:
        return now - parse_duration(text)
    except ValueError:
        pass
    try:
        moment = from_iso(text)
        to_iso(moment)  # raises if the year is out of range
    except (ValueError, OverflowError):
        raise ValueError(f'"{text}" is not a time. Write one like "2h", "7d" or "2031-04-05"') from None
    return moment + 86399 if end_of_day and len(text) <= len("2031-04-05") else moment


def from_iso(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def to_iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
