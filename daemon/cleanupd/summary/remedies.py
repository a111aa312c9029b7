"""Finds the remedy that a reviewer gave with an objection, and shortens objections without losing it."""

import re

from cleanupd.summary.failing_tests import shorten_error

MAX_OBJECTION_LENGTH = 700

_LABEL = re.compile(r"[*_]{0,3}(?<![^\W_])(?:Recommendations?|(?:Recommended|Suggested) fix)[*_]{0,3}:[*_]{0,3}", re.I)
_LABEL_AT_END = re.compile(rf"{_LABEL.pattern}$", re.I)


def split_remedy(objection: str) -> tuple[str, str]:
    """Returns the text before and after `Recommendation:`. Without that label, the second part is empty."""
    fault, *remedies = (part.strip() for part in _LABEL.split(objection))
    return fault.rstrip("; "), " ".join(remedies)


def with_remedy(fault: str, remedy: str) -> str:
    return f"{fault} Recommendation: {remedy}".lstrip() if remedy else fault


def starts_with_remedy(line: str) -> bool:
    return _LABEL.match(line) is not None


def awaits_remedy(objection: str) -> bool:
    """Tells whether the text ends with the label, so that the remedy is on the next line."""
    return _LABEL_AT_END.search(objection[-30:]) is not None


def shorten_objection(objection: str, max_length: int = MAX_OBJECTION_LENGTH) -> str:
    """Shortens an objection. Its remedy is cut only once the rest is down to a fifth of `max_length`.

    Each part loses its middle, because a remedy with no label usually comes last.
    """
    if len(objection) <= max_length:
        return objection
    fault, remedy = split_remedy(objection)
    remedy_length = len(with_remedy(fault, remedy)) - len(fault)
    fault = shorten_error(fault, max(max_length - remedy_length, max_length // 5))
    excess = len(with_remedy(fault, remedy)) - max_length
    return with_remedy(fault, shorten_error(remedy, len(remedy) - excess))
