"""One host's rate limit, remembered across sweeps."""

import email.utils
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from cleanupd.model.state import Memos
from cleanupd.text import to_iso

RESERVE = 0.1  # of the budget, which the user's other tools share
REMAINING_HEADER = "x-ratelimit-remaining"  # a forge that does not send it has no budget kept for it
_DEFAULT_WAIT = 60
_LONGEST_WAIT = 86400


@dataclass(frozen=True, slots=True)
class RateLimit:
    host: str
    memos: Memos
    clock: Callable[[], float]
    reset_header: str

    def in_force(self) -> str | None:
        until, why = self.memos.get(f"rate-limit {self.host}", tuple[float, str]) or (0, "")
        # The upper bound frees us from a wait that was set while the clock was wrong.
        waiting = 0 < until - self.clock() <= _LONGEST_WAIT
        return f"{why}. It is not asked again before {to_iso(until)}." if waiting else None

    def exceeded(self, headers: Mapping[str, str]) -> str:
        why = "its rate limit is reached"
        # While points remain it is a secondary limit, which does not last until they are reset.
        is_secondary = bool(_number(headers, REMAINING_HEADER)) and not self.in_force()
        self._wait(self._retry_after(headers) or (_DEFAULT_WAIT if is_secondary else self._until_reset(headers)), why)
        return self.in_force() or f"{why}."

    def note_budget(self, headers: Mapping[str, str]) -> None:
        remaining = _number(headers, REMAINING_HEADER)
        limit = _number(headers, "x-ratelimit-limit")
        if remaining is not None and limit and remaining < limit * RESERVE:
            self._wait(self._until_reset(headers), "the rest of the rate limit is left to your other tools")

    def _wait(self, seconds: float, why: str) -> None:
        self.memos.put(f"rate-limit {self.host}", (self.clock() + min(seconds, _LONGEST_WAIT), why))

    def _retry_after(self, headers: Mapping[str, str]) -> float:
        if (seconds := _number(headers, "retry-after")) is not None:
            return max(seconds, 1)
        try:
            date = email.utils.parsedate_tz(headers.get("retry-after", ""))
            return max(email.utils.mktime_tz(date) - self.clock(), 0) if date else 0
        except (ValueError, OverflowError):
            return 0

    def _until_reset(self, headers: Mapping[str, str]) -> float:
        seconds = (_number(headers, self.reset_header) or 0) - self.clock()
        return seconds if seconds > 0 else _DEFAULT_WAIT


def _number(headers: Mapping[str, str], name: str) -> int | None:
    value = headers.get(name, "").strip()
    return int(value) if value.isascii() and value.isdigit() and len(value) < 15 else None
