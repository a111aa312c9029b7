"""Tracks one host's rate limit, and remembers across sweeps how long the host must not be asked."""

import email.utils
from collections.abc import Callable, Mapping

from msgspec import Struct

from cleanupd.model.state import Memos
from cleanupd.text import to_iso

_RESERVE = 0.1  # the share of the limit that is left for the user's other tools
REMAINING_HEADER = "x-ratelimit-remaining"  # no reserve is kept on a forge that does not send this header
_DEFAULT_WAIT = 60
_MAX_WAIT = 86400


class RateLimit(Struct, frozen=True):
    host: str
    memos: Memos
    clock: Callable[[], float]
    reset_header: str

    def reason_to_wait(self) -> str | None:
        """Returns why the host must not be asked now, or None if it may be."""
        until, why = self.memos.get(f"rate-limit {self.host}", tuple[float, str]) or (0, "")
        # A wait longer than the maximum was set while the clock was wrong, and is ignored.
        waiting = 0 < until - self.clock() <= _MAX_WAIT
        return f"{why}. It is not asked again before {to_iso(until)}." if waiting else None

    def record_exceeded(self, headers: Mapping[str, str]) -> str:
        """Starts a wait after a reply that says that the limit is reached, and returns the message for the report."""
        why = "its rate limit is reached"
        # A refusal while points remain is a secondary limit, which ends before the points are reset.
        is_secondary = bool(_int_header(headers, REMAINING_HEADER)) and not self.reason_to_wait()
        seconds = self._retry_after(headers) or (_DEFAULT_WAIT if is_secondary else self._until_reset(headers))
        self._start_wait(seconds, why)
        return self.reason_to_wait() or f"{why}."

    def check_reserve(self, headers: Mapping[str, str]) -> None:
        """Starts a wait if a reply's headers show that only the reserve is left."""
        remaining = _int_header(headers, REMAINING_HEADER)
        limit = _int_header(headers, "x-ratelimit-limit")
        if remaining is not None and limit and remaining < limit * _RESERVE:
            why = "its rate limit is nearly used up, and the rest is left for your other tools"
            self._start_wait(self._until_reset(headers), why)

    def _start_wait(self, seconds: float, why: str) -> None:
        self.memos.put(f"rate-limit {self.host}", (self.clock() + min(seconds, _MAX_WAIT), why))

    def _retry_after(self, headers: Mapping[str, str]) -> float:
        if (seconds := _int_header(headers, "retry-after")) is not None:
            return max(seconds, 1)
        try:
            date = email.utils.parsedate_tz(headers.get("retry-after", ""))
            return max(email.utils.mktime_tz(date) - self.clock(), 0) if date else 0
        except (ValueError, OverflowError):
            return 0

    def _until_reset(self, headers: Mapping[str, str]) -> float:
        seconds = (_int_header(headers, self.reset_header) or 0) - self.clock()
        return seconds if seconds > 0 else _DEFAULT_WAIT


def _int_header(headers: Mapping[str, str], name: str) -> int | None:
    value = headers.get(name, "").strip()
    return int(value) if value.isascii() and value.isdigit() and len(value) < 15 else None
