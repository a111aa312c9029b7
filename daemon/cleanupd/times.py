"""Durations and moments. A moment is seconds since the epoch, and is written as UTC in ISO 8601."""

import math
import re
from datetime import UTC, datetime

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|[smhdw]) ?")
_LONGEST = 100 * 365 * 86400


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
