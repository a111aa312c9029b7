"""The errors of failing tests: shortening one, and telling when two are the same."""

import re

from cleanupd.summary.model import Failure
from cleanupd.summary.phrases import LONGEST_QUOTE, inert

OWN_NAME = "<test>"

_PADDING = (
    (re.compile(r"(<module '[^']*') from '[^']*'>"), r"\1>"),
    (re.compile(r" (?:object )?at 0x[0-9a-fA-F]+| id='[0-9]+'"), ""),
    (re.compile(r"(?<![\w.~:/\\-])(?:[A-Za-z]:|~)?(?:[/\\]++[\w.@-]++){2,}(?=[/\\]++[\w.@-]++(?![/\\]))"), "…"),
    (re.compile(r"(?<![\w./\\-])(?:\w++\.){2,}(?=\w++\.\w++(?!\.\w))"), "…"),
)
_TEST_FUNCTION = re.compile(r"(?:::|\.|/|^)(\w+)(?:\[.*)?$")
_UNWRITTEN = re.compile(
    r"not (?:yet )?(?:been )?(?:implemented|written)|unwritten|unimplemented|implementation pending|\bTDD\b"
    r"|: (?:todo|placeholder|stub)(?: test)?\W*$",
    re.IGNORECASE,
)
_UNWRITTEN_IF_NAMED = re.compile(r"\b(?:todo|placeholder|stub|pending|scaffold|implement|NotImplementedError)\b", re.I)
_DELIBERATE = re.compile(r"(?:AssertionError|Failed|Error): (?!assert |expected )")
_COMPARISON = re.compile(r"\b(?:assert|expected)\b|[!=]=", re.IGNORECASE)


def quote_error(text: str) -> str:
    return abridge(inert(text), LONGEST_QUOTE)


def abridge(error: str, longest: int) -> str:
    """Addresses and the start of long paths go first, then the middle: an error often makes its point last."""
    for padding, shorter in _PADDING:
        if len(error) > longest:
            error = padding.sub(shorter, error)
    if len(error) <= longest:
        return error
    head = longest * 2 // 5
    return f"{error[:head].rstrip()}…{error[head + 1 - longest :].lstrip()}"


def template(failure: Failure) -> str | None:
    """The error, with the test's own name taken out."""
    name = _TEST_FUNCTION.search(failure.test)
    if not (failure.error and name and "test" in name[1].lower() and name[1] in failure.error):
        return failure.error
    return re.sub(rf"(?<![\w/\\]){name[1]}(?![\w/\\]|\.py)", OWN_NAME, failure.error)


def by_error(failures: list[Failure]) -> list[tuple[str | None, list[str]]]:
    """The tests that fail with each error, the commonest first."""
    groups: dict[str | None, list[Failure]] = {}
    for failure in failures:
        groups.setdefault(template(failure), []).append(failure)
    ranked = sorted(groups.items(), key=lambda group: -len(group[1]))
    return [(error if len(same) > 1 else same[0].error, [one.test for one in same]) for error, same in ranked]


def placeholders(failures: list[Failure], *, any_passed: bool) -> list[Failure]:
    """The failures of tests that were never written, and fail on purpose whatever the code does."""
    errors = [template(failure) or "" for failure in failures]
    is_the_only_error = len(errors) > 1 and len(set(errors)) == 1 and not any_passed

    def is_placeholder(error: str) -> bool:
        if _COMPARISON.search(error):
            return False
        named = OWN_NAME in error
        deliberate = _DELIBERATE.match(error) is not None
        if named and (_UNWRITTEN_IF_NAMED.search(error) or (deliberate and is_the_only_error)):
            return True
        # A NotImplementedError that does not name the test is more likely the code's than the test's.
        is_the_tests_own = named or (deliberate and not error.startswith("Error"))
        return is_the_tests_own and _UNWRITTEN.search(error) is not None

    return [failure for failure, error in zip(failures, errors, strict=True) if is_placeholder(error)]
