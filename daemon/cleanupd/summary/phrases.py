"""Quoting artifacts, and the small phrases that every part of a summary shares."""

from collections.abc import Sequence

from cleanupd.summary.privacy import redact
from cleanupd.text import printable, some

LONGEST_QUOTE = 300


def inert(text: str) -> str:
    """Text from an artifact as one line, with nothing private in it."""
    return printable(redact(" ".join(text.split())))


def quote(text: str, longest: int = LONGEST_QUOTE) -> str:
    return clip(inert(text[: longest * 4]), longest)


def file_name(path: str) -> str:
    """A prompt's name holds the path that it is about."""
    return printable(redact(path))


def clip(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1].rstrip() + "…"


def percent(figure: float) -> str:
    return f"{figure:g}%"


def cite(statement: str, *filenames: str) -> str:
    names = list(dict.fromkeys(filenames))
    sources = ", ".join(names) if len(names) < 4 else f"{names[0]}, {names[-1]} and {len(names) - 2} between"
    return f"{statement.rstrip('.')} ({sources})."


def numbered(noun: str, numbers: Sequence[int]) -> str:
    """`iteration 2`, or `iterations 2-4, 7`."""
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][-1] == number - 1:
            spans[-1][1:] = [number]
        else:
            spans.append([number])
    return f"{noun}{'s' if len(numbers) > 1 else ''} {some(['-'.join(map(str, span)) for span in spans], 6)}"


def short_name(test: str) -> str:
    """`test_total` for `tests/test_cart.py::test_total`."""
    return test.partition(".py::")[2] or test
