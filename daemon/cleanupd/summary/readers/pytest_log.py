"""What one file of raw pytest output says."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cleanupd.summary.model import Failure, Problem
from cleanupd.summary.phrases import quote
from cleanupd.summary.readers.coverage_table import CoverageTable
from cleanupd.summary.readers.failures import FailureList
from cleanupd.summary.readers.stream import split_lines

_NO_DATA = ("No data was collected", "No data to report")
_NEVER_IMPORTED = re.compile(r"Module (\S{1,200}) was never imported")
_TALLY = r"[0-9]{1,9} (?:subtests )?[a-z]+"
_RESULT = re.compile(rf"(?:=+ )?(no tests ran|{_TALLY}(?:, {_TALLY})*)(?:( in [0-9][0-9.]* ?s)| =+$|$)")
_RESULT_WORDS = {"passed", "failed", "error", "errors", "skipped", "deselected", "xfailed", "xpassed"}
_PROGRESS = re.compile(r"([.sxXFE]*+) ?(?:\[ ?([0-9]+)%\])?")
_COLLECTION = re.compile(r"_+ ERROR collecting |!+ Interrupted: [0-9]+ errors? during coll|ImportError while loading c")
_INTERRUPTION = re.compile(r"!+ (?:KeyboardInterrupt|_pytest\.outcomes\.Exit)|INTERNALERROR>")
_TIMEOUT = re.compile(r"timed out|(?<![\w:/\[-])timeout(?:expired|error)?\b(?!-|: [0-9.]+s$)", re.IGNORECASE)
_MISSING_COMMAND = re.compile(
    r"not found|not installed|is not recognized|No module named '?pytest|No such file|cannot find the file",
    re.IGNORECASE,
)


@dataclass(slots=True)
class PytestLog:
    coverage: CoverageTable = field(default_factory=CoverageTable)
    passed: int | None = None
    failed: int | None = None  # errors included
    failures: list[Failure] = field(default_factory=list)
    no_data: bool = False
    never_imported: str | None = None
    problem: Problem | None = None
    last_words: str = ""  # the line that shows the problem


@dataclass(slots=True)
class _Signs:
    tally: dict[str, int] | None = None
    has_header: bool = False
    passed_marks: int = 0
    failed_marks: int = 0
    marks_complete: bool = False
    collection_error: bool = False
    interruption: str = ""
    usage_error: str = ""
    last_line: str = ""


def read_pytest_log(chunks: Iterable[str]) -> PytestLog:
    log, signs, failures = PytestLog(), _Signs(), FailureList()
    for spaced in split_lines(_watch_for_no_data(chunks, log)):
        line = " ".join(spaced.split())
        log.coverage.feed(line)
        failures.feed(line)
        _note_signs(line, signs)
    log.passed, log.failed = _counts(signs, failures.listed)
    # A passing test may print what looks like a failure; the closing tally knows better.
    log.failures = [] if log.failed == 0 else failures.failures()
    log.problem, last_words = _problem(log, signs)
    log.last_words = quote(last_words.strip("!=+ "))
    return log


def _watch_for_no_data(chunks: Iterable[str], log: PytestLog) -> Iterator[str]:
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
    elif first == "=":
        signs.has_header = signs.has_header or "test session starts" in line
    elif first in ".sxXFE[" and not signs.marks_complete and (progress := _PROGRESS.fullmatch(line)):
        signs.passed_marks += progress[1].count(".")
        signs.failed_marks += progress[1].count("F") + progress[1].count("E")
        signs.marks_complete = progress[2] == "100"
    elif first in "_!I":
        signs.collection_error = signs.collection_error or _COLLECTION.match(line) is not None
        signs.interruption = line if _INTERRUPTION.match(line) else signs.interruption
    elif ": error: " in line or line.startswith("ERROR: file or directory not found"):
        signs.usage_error = line


def _counts(signs: _Signs, listed: int) -> tuple[int | None, int | None]:
    if signs.tally is not None:
        return signs.tally.get("passed", 0), sum(signs.tally.get(word, 0) for word in ("failed", "error", "errors"))
    # -qq prints neither header nor tally, only a mark for each test.
    if signs.marks_complete and not signs.has_header and not _TIMEOUT.search(signs.last_line):
        return signs.passed_marks, signs.failed_marks
    return None, listed or None


def _problem(log: PytestLog, signs: _Signs) -> tuple[Problem | None, str]:
    is_file_error = any(failure.test.endswith(".py") and "::" not in failure.test for failure in log.failures)
    if log.failed != 0 and (signs.collection_error or is_file_error):
        return "collection-error", ""
    if signs.interruption:
        return "interrupted", signs.interruption
    if log.passed is not None:
        return (None, "") if log.passed or log.failed else ("no-tests", signs.usage_error)
    if signs.last_line.startswith(("FAILED ", "ERROR ")) and log.failures:
        return None, ""
    if _TIMEOUT.search(signs.last_line):
        return "timeout", signs.last_line
    if signs.usage_error:
        return "no-result", signs.usage_error
    if _MISSING_COMMAND.search(signs.last_line):
        return "missing-command", signs.last_line
    return (None, "") if log.failed else ("no-result", signs.last_line)
