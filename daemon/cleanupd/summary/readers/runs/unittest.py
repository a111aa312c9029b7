"""Parses the output of Python's unittest and of Django's test runner."""

import re
from collections.abc import Iterable

from cleanupd.summary.readers.runs.run_log import RunLog

SIGNATURE = r"Ran [0-9]+ tests? in [0-9.]+s$"

_RAN = re.compile(r"Ran ([0-9]{1,9}) tests? in ")
_RESULT_LINE = re.compile(r"(?:OK|FAILED|NO TESTS RAN)(?: \((.*)\))?")
_COUNT = re.compile(r"(?:^|, )([a-z ]{1,30})=([0-9]{1,9})")
_HEADING = re.compile(r"(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\w[\w.]*) \(([\w.]+)\)")
_EXCEPTION = re.compile(r"(?:\w+\.)*[A-Z]\w*(?:: .*)?")


def read(lines: Iterable[str], log: RunLog) -> None:
    ran, test, error, in_traceback = None, "", "", False
    last_method, repeats = "", 0  # unittest counts each failing subtest, so repeats are subtracted
    for line in lines:
        log.coverage.feed(line)  # `coverage report` often follows
        heading = _HEADING.match(line)
        ran_line = _RAN.match(line)
        if test and (heading or ran_line):
            log.add_failure(test, error)
            test = error = ""
        if heading:
            test = _test_name(heading, log)
            method = heading[1] + heading[2]
            if method == last_method:
                repeats += 1
            last_method = method
        elif ran_line:
            ran = int(ran_line[1])
        elif ran is not None and (result := _RESULT_LINE.fullmatch(line)):
            _add_tally(ran, result[1] or "", repeats, log)
            ran, last_method, repeats = None, "", 0
        elif line.startswith("Traceback (most recent call last)"):
            in_traceback = True
        elif test and in_traceback and _EXCEPTION.fullmatch(line):
            error = line  # the last of chained exceptions wins
            in_traceback = False
    if ran is not None:
        log.set_problem("no-result")


def _test_name(heading: re.Match[str], log: RunLog) -> str:
    method, owner = heading.groups()
    if "._FailedTest" in owner:
        log.set_problem("collection-error")
        return method
    # Before Python 3.11, the brackets hold only the class.
    return owner if owner.endswith(f".{method}") else f"{owner}.{method}"


def _add_tally(ran: int, details: str, repeats: int, log: RunLog) -> None:
    counts = {name: int(number) for name, number in _COUNT.findall(details)}
    failed = sum(counts.get(name, 0) for name in ("failures", "errors", "unexpected successes"))
    failed = max(failed - repeats, min(failed, 1))
    skipped = counts.get("skipped", 0)
    xfailed = counts.get("expected failures", 0)
    log.add_tally(passed=max(ran - failed - skipped - xfailed, 0), failed=failed, skipped=skipped, xfailed=xfailed)
