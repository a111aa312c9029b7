"""Quotes text from artifacts safely, and formats the small phrases that all parts of a summary share."""

from collections.abc import Iterable, Sequence

from cleanupd.summary.redaction import redact
from cleanupd.text import format_list, printable

MAX_QUOTE_LENGTH = 300


def sanitize(text: str) -> str:
    """Returns the text as one printable line, with secrets and login names removed."""
    return printable(redact(" ".join(text.split())))


def quote(text: str, max_length: int = MAX_QUOTE_LENGTH) -> str:
    """Returns text from an artifact in a form that is safe to store: sanitized and truncated."""
    return truncate(sanitize(text[: max_length * 4]), max_length)


def truncate(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1].rstrip() + "…"


def percent(figure: float) -> str:
    return f"{figure:g}%"


def cite(statement: str, *filenames: str) -> str:
    """Returns the statement as a sentence that ends with its source files in brackets."""
    names = list(dict.fromkeys(filenames))
    sources = ", ".join(names) if len(names) < 4 else f"{names[0]}, {names[-1]} and {len(names) - 2} between"
    return f"{statement.rstrip('.')} ({sources})."


def with_numbers(noun: str, numbers: Sequence[int]) -> str:
    """Returns the noun with its numbers, such as `iteration 2` or `iterations 2-4, 7`."""
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][-1] == number - 1:
            spans[-1][1:] = [number]
        else:
            spans.append([number])
    return f"{noun}{'s' if len(numbers) > 1 else ''} {format_list(['-'.join(map(str, span)) for span in spans], 6)}"


def short_name(test: str) -> str:
    """Returns a test's name without its file: `test_total` for `tests/test_cart.py::test_total`."""
    return test.partition(".py::")[2] or test


def list_tests(tests: Iterable[str], limit: int = 3) -> str:
    return format_list([truncate(short_name(test), 80) for test in tests], limit)
