"""Shortens the errors of failing tests, groups failures by error, and recognises placeholder tests."""

import re

from cleanupd.summary.model import Failure, Iteration
from cleanupd.summary.phrases import MAX_QUOTE_LENGTH, sanitize

_TEST_NAME_MARK = "<test>"

_SHORTENINGS = (
    (re.compile(r"(<module '[^']*') from '[^']*'>"), r"\1>"),
    (re.compile(r" (?:object )?at 0x[0-9a-fA-F]+| id='[0-9]+'"), ""),
    (re.compile(r"(?<![\w.~:/\\-])(?:[A-Za-z]:|~)?(?:[/\\]++[\w.@-]++){2,}(?=[/\\]++[\w.@-]++(?![/\\]))"), "…"),
    (re.compile(r"(?<![\w./\\-])(?:\w++\.){2,}(?=\w++\.\w++(?!\.\w))"), "…"),
)
_TEST_FUNCTION = re.compile(r"(?:::|\.|/|^)(\w+)(?:\[.*)?$")
_SAYS_UNWRITTEN = re.compile(
    r"not (?:yet )?(?:been )?(?:implemented|written)|unwritten|unimplemented|implementation pending|\bTDD\b"
    r"|: (?:todo|placeholder|stub)(?: test)?\W*$",
    re.IGNORECASE,
)
_HINTS_UNWRITTEN = re.compile(r"\b(?:todo|placeholder|stub|pending|scaffold|implement|NotImplementedError)\b", re.I)
_DELIBERATE_FAILURE = re.compile(r"(?:AssertionError|Failed|Error): (?!assert |expected )")
_COMPARISON = re.compile(r"\b(?:assert|expected)\b|[!=]=", re.IGNORECASE)


def quote_error(text: str) -> str:
    return shorten_error(sanitize(text), MAX_QUOTE_LENGTH)


def shorten_error(error: str, max_length: int) -> str:
    """Shortens an error to `max_length` characters.

    Memory addresses and the start of long paths are dropped first, then the middle: an error often ends with its point.
    """
    for pattern, shorter in _SHORTENINGS:
        if len(error) > max_length:
            error = pattern.sub(shorter, error)
    if len(error) <= max_length:
        return error
    head = max_length * 2 // 5
    return f"{error[:head].rstrip()}…{error[head + 1 - max_length :].lstrip()}"


def error_template(failure: Failure) -> str | None:
    """Returns the error with the test's own name replaced by `<test>`, so that errors of different tests compare."""
    name = _TEST_FUNCTION.search(failure.test)
    if not (failure.error and name and "test" in name[1].lower() and name[1] in failure.error):
        return failure.error
    return re.sub(rf"(?<![\w/\\]){name[1]}(?![\w/\\]|\.py)", _TEST_NAME_MARK, failure.error)


def group_by_error(failures: list[Failure]) -> list[tuple[str | None, list[str]]]:
    """Returns each distinct error with the tests that fail with it, the most common error first."""
    groups: dict[str | None, list[Failure]] = {}
    for failure in failures:
        groups.setdefault(error_template(failure), []).append(failure)
    ranked = sorted(groups.items(), key=lambda group: -len(group[1]))
    return [(error if len(same) > 1 else same[0].error, [failure.test for failure in same]) for error, same in ranked]


def placeholder_failures(iteration: Iteration) -> list[Failure]:
    """Returns the failures of tests that were never written, and that fail on purpose whatever the code does."""
    errors = [error_template(failure) or "" for failure in iteration.failures]
    is_the_only_error = len(errors) > 1 and len(set(errors)) == 1 and not iteration.any_passed

    def is_placeholder(error: str) -> bool:
        if _COMPARISON.search(error):
            return False
        names_the_test = _TEST_NAME_MARK in error
        deliberate = _DELIBERATE_FAILURE.match(error) is not None
        if names_the_test and (_HINTS_UNWRITTEN.search(error) or (deliberate and is_the_only_error)):
            return True
        # A NotImplementedError that does not name the test more likely comes from the code under test.
        is_raised_by_the_test = names_the_test or (deliberate and not error.startswith("Error"))
        return is_raised_by_the_test and _SAYS_UNWRITTEN.search(error) is not None

    return [failure for failure, error in zip(iteration.failures, errors, strict=True) if is_placeholder(error)]
