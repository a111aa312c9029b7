"""Parses the output of jest and vitest, which print the same coverage table."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from cleanupd.summary.phrases import quote
from cleanupd.summary.readers.runs.coverage_table import MAX_FILE_GAPS, CoverageTable, FileGap
from cleanupd.summary.readers.runs.run_log import RunLog

JEST_SIGNATURE = (
    r"Test Suites: .*[0-9] total|No tests found, exiting|(?:PASS|FAIL) \S+\.[cm]?[jt]sx?(?: \([0-9.]+ s\))?$"
)
VITEST_SIGNATURE = r"Test Files [0-9]+ \w+.* \([0-9]+\)$|RUN v[0-9]+\.[0-9]+\.[0-9]+|No test files found, exiting"

_COUNT = re.compile(r"([0-9]{1,9}) (passed|failed|skipped|todo|expected fail)")
_FIGURE = r"([0-9]{1,3}(?:\.[0-9]{1,9})?)"
_ROW = re.compile(rf"([^|]+?) ?\| {_FIGURE} \|(?: [0-9.]+ \|){{3}} ?(.*)")
_JEST_THRESHOLD = re.compile(rf'Jest: "global" coverage threshold for (\w+) \({_FIGURE}%\) not met: {_FIGURE}%')
_VITEST_THRESHOLD = re.compile(rf"ERROR: Coverage for (\w+) \({_FIGURE}%\) does not meet global threshold \({_FIGURE}%")
_OTHER_THRESHOLD = re.compile(r"(?:Jest|ERROR): .*(?:threshold .*(?:not met|exceeded)|(?:not meet|exceed) .*threshold)")
_JEST_COMPARISON = re.compile(r"(?:Expected|Received)(?: [\w ]{1,30})?: |Error name: |Error message: |[-+] ")
_JEST_FAILURE_END = re.compile(r"(?:> )?[0-9]+ \||at \S|● |(?:PASS|FAIL|Test Suites:) ")
_JEST_NOT_A_FAILURE = re.compile(r"● (?:Console$|Validation |Deprecation |Cannot log after)")
_JEST_BROKEN_FILE = "● Test suite failed to run"
_VITEST_BROKEN_FILE = re.compile(r"(.+) \[ \1 \]")
_VITEST_UNHANDLED = re.compile(r"\W+ (?:Unhandled Rejection|Uncaught Exception|Unhandled Error) \W+")


def read_jest(lines: Iterable[str], log: RunLog) -> None:
    table = _TableParser(log.coverage)
    has_failing_file = False
    file = test = error = ""
    for line in lines:
        if test and not error:
            error = line.partition(" // ")[0]
        elif test and _JEST_FAILURE_END.match(line):
            log.add_failure(test, error)
            test = error = ""
        elif test and _JEST_COMPARISON.match(line) and not line.startswith(("- Expected", "+ Received")):
            error = error if len(error) >= 1000 else f"{error}; {line}"
        if line.startswith("FAIL "):
            file = line.split()[1].removeprefix("./")
        elif line.startswith("● ") and not _JEST_NOT_A_FAILURE.match(line):
            test = file if line == _JEST_BROKEN_FILE else f"{file} > {line[2:]}".replace("\u203a", ">")
            if line == _JEST_BROKEN_FILE:
                log.set_problem("collection-error")
        elif line.startswith("Test Suites: ") and "failed" in line:
            has_failing_file = True
        elif line.startswith("Tests: ") and line.endswith(" total"):
            _add_tally(line, log)
        elif line.startswith("No tests found"):
            log.add_tally(passed=0, failed=0)
        elif unmet := _JEST_THRESHOLD.match(line):
            table.record_missed_threshold(unmet[1], target=unmet[2], figure=unmet[3])
        else:
            table.feed(line)
    if has_failing_file and not log.failed:
        log.set_problem("collection-error")


def read_vitest(lines: Iterable[str], log: RunLog) -> None:
    table = _TableParser(log.coverage)
    has_failing_file = False
    tests = list[str]()
    unhandled = ""
    after_unhandled = False
    for line in lines:
        if line.startswith("FAIL "):
            broken = _VITEST_BROKEN_FILE.fullmatch(line[5:])
            tests = [*tests[-100:], broken[1] if broken else line[5:]]  # several tests can share one error
            if broken:
                log.set_problem("collection-error")
        elif tests:
            for test in tests:
                log.add_failure(test, line.partition(" // ")[0])
            tests = []
        elif after_unhandled:
            unhandled = unhandled or line
        elif re.match(r"Test Files [0-9]+ failed", line):
            has_failing_file = True
        elif re.match(r"Tests (?:[0-9].*\)|no tests)$|No test files found", line):
            _add_tally(line, log)
        elif re.fullmatch(r"Errors [0-9]+ errors?", line):
            log.set_problem("crash", unhandled or line)
        elif unmet := _VITEST_THRESHOLD.match(line):
            table.record_missed_threshold(unmet[1], target=unmet[3], figure=unmet[2])
        else:
            table.feed(line)
        after_unhandled = _VITEST_UNHANDLED.fullmatch(line) is not None
    if has_failing_file and not log.failed:
        log.set_problem("collection-error")


def _add_tally(line: str, log: RunLog) -> None:
    counts = {word: int(number) for number, word in _COUNT.findall(line)}
    log.add_tally(
        passed=counts.get("passed", 0),
        failed=counts.get("failed", 0),
        skipped=counts.get("skipped", 0) + counts.get("todo", 0),
        xfailed=counts.get("expected fail", 0),
    )


@dataclass(slots=True)
class _TableParser:
    """Parses the coverage table, which gives percentages but no count of statements."""

    coverage: CoverageTable
    directory: str = ""

    def feed(self, line: str) -> None:
        if _OTHER_THRESHOLD.match(line):
            self.coverage.reached = False
        row = _ROW.fullmatch(line) if "|" in line else None
        if row is None:
            return
        name, cover, lines = row[1], float(row[2]), row[3]
        gaps = self.coverage.gaps
        if name == "All files":
            self.coverage.rounded = cover
            self.coverage.gaps = []
            self.directory = ""
        elif not re.search(r"\w\.\w+$", name):
            self.directory = f"{name}/"
        elif lines:
            gaps.append(FileGap(quote(self.directory + name), 0, quote(lines), cover))
            gaps.sort(key=lambda gap: gap.cover)
            del gaps[MAX_FILE_GAPS:]

    def record_missed_threshold(self, measure: str, *, target: str, figure: str) -> None:
        """Takes a missed threshold as the target, preferring that for statements. A met threshold is not printed."""
        if self.coverage.target is None or measure == "statements":
            self.coverage.target = float(target)
            self.coverage.exact = float(figure)
            self.coverage.reached = False
            self.coverage.measure = measure
