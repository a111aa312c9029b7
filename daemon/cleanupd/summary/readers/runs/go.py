"""Parses the output of `go test`. Without `-v`, go names and counts only the tests that fail."""

import re
from collections.abc import Iterable

from cleanupd.summary.readers.runs.run_log import RunLog

SIGNATURE = (
    r"(?:ok|FAIL) \S+ (?:[0-9.]+s\b|\(cached\)|\[(?:build|setup) failed\])"
    r"|\? \S+ \[no test files\]|=== RUN \w|--- FAIL: \S+ \([0-9.]+s\)"
)

_PACKAGE = re.compile(r"(ok|FAIL|\?) (\S+) (?:[0-9.]+s\b|\(cached\)|\[(build|setup|no test) \w+\])")
_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \(")
_RUNNING = re.compile(r"=== (?:RUN|CONT|NAME) (\S+)")
_MESSAGE = re.compile(r"\S+\.go:[0-9]+: (.+)|Error: (.+)|(panic: .+?)(?: \[recovered.*)?")
_COMPILER_ERROR = re.compile(r"\S+\.go:[0-9]+:[0-9]+: .+")
_COVERAGE = re.compile(r"coverage: ([0-9]{1,3}\.[0-9])% of statements")
_MAX_TESTS = 1000


def read(lines: Iterable[str], log: RunLog) -> None:
    tests = _TestResults()
    packages = {"ok": 0, "FAIL": 0, "?": 0}
    coverages = list[float]()
    coverage = None
    compiler_error, is_mid_package = "", False
    for line in lines:
        if measured := _COVERAGE.search(line):
            coverage = float(measured[1])
        if package := _PACKAGE.match(line):
            packages["?" if line.endswith("[no tests to run]") else package[1]] += 1
            if coverage is not None and len(coverages) < 2:
                coverages.append(coverage)
            coverage, is_mid_package = None, False
            if package[3] in ("build", "setup"):
                log.add_failure(package[2], compiler_error)
                log.set_problem("collection-error")
        elif line.startswith("panic: test timed out"):
            log.set_problem("timeout", line)
        elif _COMPILER_ERROR.fullmatch(line):
            compiler_error = compiler_error or line
        else:
            is_mid_package = tests.feed(line) or is_mid_package
    if len(coverages) == 1:  # the percentages of several packages cannot be added up
        log.coverage.exact = coverages[0]
    tests.add_to(log)
    if packages["FAIL"] and not log.failed:
        log.set_problem("crash", tests.last_message)
    elif is_mid_package:
        log.set_problem("no-result")
    if not tests.is_verbose and (packages["ok"] or packages["FAIL"]):
        log.passed = None


class _TestResults:
    def __init__(self) -> None:
        self.is_verbose, self.last_message = False, ""
        self._counts = {"PASS": 0, "FAIL": 0, "SKIP": 0}
        self._messages: dict[str, str] = {}
        self._failed: list[str] = []
        self._current = ""

    def feed(self, line: str) -> bool:
        """Reads a line, and tells whether it starts or ends a test.

        With `-v` a test's messages come before its result, and otherwise after.
        """
        if running := _RUNNING.match(line):
            self.is_verbose = True
            self._current = running[1]
        elif result := _RESULT.match(line):
            self._record_result(result[1], result[2])
        elif message := _MESSAGE.fullmatch(line):
            self.last_message = message[message.lastindex or 0]
            if self._current in self._messages or len(self._messages) < _MAX_TESTS:
                self._messages[self._current] = self.last_message
        return bool(running or line.startswith("--- "))

    def add_to(self, log: RunLog) -> None:
        log.add_tally(passed=self._counts["PASS"], failed=self._counts["FAIL"], skipped=self._counts["SKIP"])
        for test in self._failed:
            log.add_failure(test, self._messages.get(test))

    def _record_result(self, result: str, test: str) -> None:
        self._current = test
        self._counts[result] += 1
        if result != "FAIL":
            self._messages.pop(test, None)
        elif len(self._failed) < _MAX_TESTS:
            if self._failed and test.startswith(f"{self._failed[-1]}/"):  # count the subtest, not its parent
                self._failed.pop()
                self._counts["FAIL"] -= 1
            self._failed.append(test)
