"""Formats and parses counts, lists, sizes, durations and times. Also escapes, quotes and matches names.

A time is seconds since the epoch, and is written as UTC in ISO 8601.
"""

import fnmatch
import math
import os
import re
import shlex
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache

_DISPLAY_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|[smhdw]) ?")
_MAX_DURATION = 100 * 365 * 86400


def count(number: int, noun: str, plural: str = "") -> str:
    """Returns a number with its noun, such as "1 file" or "2 files"."""
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def format_list(names: Sequence[str], limit: int = 3) -> str:
    """Joins the first few names, as in "a, b, c and 2 more"."""
    rest = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {rest} more" if rest > 0 else "")


def format_size(byte_count: int) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if byte_count >= scale:
            return f"{byte_count / scale:.1f} {unit}"
    return f"{byte_count} B"


def parse_size(text: str) -> int:
    """Returns the bytes in a size. `10GB` and `10G` are decimal, and `10GiB` is binary."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?(?:([kmgt])(i?)b?|b)|0", text.strip().lower())
    if match is None:
        raise ValueError(f'"{text}" is not a size. Write one like "500MB", "10GB" or "10 GiB"')
    power = " kmgt".index(match[2] or " ")
    return int(float(match[1] or 0) * (1024 if match[3] else 1000) ** power)


def format_duration(seconds: float) -> str:
    """Formats a duration in its largest whole unit, such as "3 days"."""
    unit, length = next((entry for entry in _DISPLAY_UNITS if seconds >= entry[1]), _DISPLAY_UNITS[-1])
    return count(int(max(seconds, 0) // length), unit)


def ago(timestamp: float, now: float) -> str:
    return "just now" if now - timestamp < 5 else f"{format_duration(now - timestamp)} ago"


def parse_duration(text: str, *, allow_forever: bool = False) -> float:
    """Returns the seconds in a duration such as `90s` or `1h30m`."""
    if allow_forever and text == "forever":
        return math.inf
    if not re.fullmatch(f"(?:{_DURATION_PART.pattern})+", text.strip()):
        forever = ', or "forever"' if allow_forever else ""
        raise ValueError(f'"{text}" is not a duration. Write one like "90s", "10m", "1h30m" or "14d"{forever}')
    seconds = sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in _DURATION_PART.findall(text))
    if seconds > _MAX_DURATION:
        raise ValueError(f'"{text}" is over 100 years. Write a shorter duration')
    return seconds


def to_iso(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def parse_time(text: str, now: float, *, end_of_day: bool = False) -> float:
    """Parses a duration back from `now`, or an ISO date or time, which is in UTC unless it has an offset.

    With `end_of_day`, a bare date means the last second of that day.
    """
    try:
        return now - parse_duration(text)
    except ValueError:
        pass
    try:
        timestamp = _from_iso(text)
        to_iso(timestamp)  # raises if the year is out of range
    except (ValueError, OverflowError):
        raise ValueError(f'"{text}" is not a time. Write one like "2h", "7d" or "2031-04-05"') from None
    return timestamp + 86399 if end_of_day and len(text) <= len("2031-04-05") else timestamp


def _from_iso(text: str) -> float:
    parsed = datetime.fromisoformat(text)
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def printable(text: str) -> str:
    """Returns `text` on one line, with control characters and bytes that are not UTF-8 escaped."""
    return text if text.isprintable() else "".join(map(_escape, text))


def _escape(character: str) -> str:
    if character.isprintable():
        return character
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def is_utf8(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def with_tilde(path: str) -> str:
    """Writes the home directory at the start of a path as `~`."""
    home = os.path.expanduser("~").rstrip("/")
    return "~" + path.removeprefix(home) if home and path.startswith(f"{home}/") else path


def shell_quote(name: str) -> str:
    """Quotes a name for a shell, so that the shell still expands a leading `~/`."""
    return f"~/{shlex.quote(name[2:])}" if name.startswith("~/") else shlex.quote(name)


@cache
def glob_matcher(globs: tuple[str, ...]) -> Callable[[str], object]:
    """Compiles globs into one test of a name. `*` also matches `/`."""
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)").match
