"""The output of pytest."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cleanupd.summary.failing_tests import quote_error
from cleanupd.summary.model import Problem
from cleanupd.summary.phrases import quote
from cleanupd.summary.readers.runs.pytest_failures import FailureList, node_id
from cleanupd.summary.readers.runs.run_log import MOST_FAILURES, RunLog

_NO_DATA = ("No data was collected", "No data to report")
_NEVER_IMPORTED = re.compile(r"Module (\S{1,200}) was never imported")
_TALLY = r"[0-9]{1,9} (?:subtests )?[a-z]+"
_RESULT = re.compile(rf"(?:=+ )?(no tests ran|{_TALLY}(?:, {_TALLY})*)(?:( in [0-9][0-9.]* ?s)| =+$|$)")
_RESULT_WORDS = {"passed", "failed", "error", "errors", "skipped", "deselected", "xfailed", "xpassed"}
_SECTIONS = ("test session starts", "FAILURES", "ERRORS")
_PROGRESS = re.compile(r"([.sxXFE]*+) ?(?:\[ ?([0-9]+)%\])?")
_COLLECTION = re.compile(r"_+ ERROR collecting |!+ Interrupted: [0-9]+ errors? during coll|ImportError while loading c")
_INTERRUPTION = re.compile(r"!+ (?:KeyboardInterrupt|_pytest\.outcomes\.Exit)|INTERNALERROR>")
_USAGE_ERROR = re.compile(r"\S*(?:pytest|__main__)\S*: error: |python\S* -m pytest: error: ")
_XFAILED = re.compile(r"(?:\[gw[0-9]+\] \[ ?[0-9]+%\] )?XFAIL (.+?)(?: - .*)?|(.+?) XFAIL\b.*")
_SKIPPED = re.compile(r"SKIPPED \[[0-9]+\] \S+ (.+)|\S+ SKIPPED \((.+)\)(?: \[.{1,4}\])?")
TIMEOUT = re.compile(r"timed out|(?<![\w:/\[-])timeout(?:expired|error)?\b(?!-|: [0-9.]+s$)", re.IGNORECASE)


@dataclass(slots=True)
class _Signs:
    tally: dict[str, int] | None = None
    has_header: bool = False
    is_mid_run: bool = False
    passed_marks: int = 0
    failed_marks: int = 0
    marks_complete: bool = False
    collection_error: bool = False
    interruption: str = ""
    usage_error: str = ""
    skip_reason: str = ""
    last_line: str = ""


class PytestReader:
    """Is fed line by line, so that the same pass can look for other runners."""

    def __init__(self) -> None:
        self.log = RunLog()
        self._signs = _Signs()
        self._failures = FailureList()

    @property
    def is_mid_run(self) -> bool:
        """What comes now may be something that a test printed."""
        return self._signs.is_mid_run

    @property
    def has_ended(self) -> bool:
        return self._signs.tally is not None

    def feed(self, line: str) -> None:
        self.log.coverage.feed(line)
        self._failures.feed(line)
        _note_signs(line, self._signs)
        has_room = len(self.log.xfailed_tests) < MOST_FAILURES * 20
        if "XFAIL" in line and has_room and (marked := _XFAILED.fullmatch(line)):
            self.log.xfailed_tests.update(node_id(test) for test in marked.groups() if test and "::" in test)
        elif "SKIPPED" in line and (skipped := _SKIPPED.fullmatch(line)):
            self._signs.skip_reason = skipped[1] or skipped[2]

    def finish(self) -> RunLog | None:
        """None if nothing was pytest's."""
        log = self.log
        signs = self._signs
        log.runner = "pytest"
        log.passed, log.failed = _counts(signs, self._failures.listed)
        log.xfailed, log.skipped = ((signs.tally or {}).get(word, 0) for word in ("xfailed", "skipped"))
        # A passing test may print what looks like a failure; the closing tally knows better.
        log.failures = [] if log.failed == 0 else self._failures.failures()
        log.problem, last_words = _problem(log, signs)
        log.last_words = quote_error(last_words.strip("!=+ "))
        has_begun = signs.has_header or signs.usage_error or ".py::" in signs.last_line or log.failed is not None
        return log if has_begun or log.problem in ("collection-error", "interrupted") else None


def watch_for_no_data(chunks: Iterable[str], log: RunLog) -> Iterator[str]:
    """Looks before lines are split, since the warning counts even in the middle of an overlong one."""
    overlap = ""
    for chunk in chunks:
        text = overlap + chunk
        log.no_data = log.no_data or any(warning in text for warning in _NO_DATA)
        if module := _NEVER_IMPORTED.search(text):
            log.never_imported = quote(module[1])
        overlap = text[-256:]
        yield chunk


def _note_signs(line: str, signs: _Signs) -> None:
    signs.last_line = line
    first = line[0]
    if first in "=n0123456789" and (result := _RESULT.match(line)):
        pairs = (part.partition(" ") for part in result[1].split(", "))
        tally = {word: int(number) for number, _, word in pairs if number.isdigit()}
        # A run of no tests may count nothing but warnings.
        if not tally or _RESULT_WORDS.intersection(tally) or (result[2] and tally.keys() <= {"warning", "warnings"}):
            signs.tally = tally
            signs.is_mid_run = False
    elif first == "=":
        signs.has_header = signs.has_header or "test session starts" in line
        signs.is_mid_run = signs.is_mid_run or line.strip("= ") in _SECTIONS
    elif first in ".sxXFE[" and not signs.marks_complete and (progress := _PROGRESS.fullmatch(line)):
        signs.passed_marks += progress[1].count(".")
        signs.failed_marks += progress[1].count("F") + progress[1].count("E")
        signs.marks_complete = progress[2] == "100"
    elif (": error: " in line and _USAGE_ERROR.match(line)) or line.startswith("ERROR: file or directory not found"):
        signs.usage_error = line
    elif first in "_!I":
        signs.collection_error = signs.collection_error or _COLLECTION.match(line) is not None
        signs.interruption = line if _INTERRUPTION.match(line) else signs.interruption


def _counts(signs: _Signs, listed: int) -> tuple[int | None, int | None]:
    if signs.tally is not None:
        return signs.tally.get("passed", 0), sum(signs.tally.get(word, 0) for word in ("failed", "error", "errors"))
    # -qq prints neither header nor tally, only a mark for each test.
    if signs.marks_complete and not signs.has_header and not TIMEOUT.search(signs.last_line):
        return signs.passed_marks, signs.failed_marks
    return None, listed or None


def _problem(log: RunLog, signs: _Signs) -> tuple[Problem | None, str]:
    is_file_error = any(failure.test.endswith(".py") and "::" not in failure.test for failure in log.failures)
    if log.failed != 0 and (signs.collection_error or is_file_error):
        return "collection-error", ""
    if signs.interruption:
        return "interrupted", signs.interruption
    if log.passed is not None:
        return (None, "") if log.passed or log.failed else ("no-tests", signs.usage_error or signs.skip_reason)
    if signs.last_line.startswith(("FAILED ", "ERROR ")) and log.failures:
        return None, ""
    if TIMEOUT.search(signs.last_line):
        return "timeout", signs.last_line
    if signs.usage_error:
        return "no-result", signs.usage_error
    return (None, "") if log.failed else ("no-result", signs.last_line)
