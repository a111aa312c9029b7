"""Parses the output of pytest: its tally, its failing tests, and whatever kept the tests from giving a result."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cleanupd.summary.failing_tests import quote_error
from cleanupd.summary.model import Failure, RunProblem
from cleanupd.summary.phrases import quote
from cleanupd.summary.readers.runs.run_log import MAX_FAILURES, RunLog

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
_NO_SUCH_PATH = "ERROR: file or directory not found"
_XFAILED = re.compile(r"(?:\[gw[0-9]+\] \[ ?[0-9]+%\] )?XFAIL (.+?)(?: - .*)?|(.+?) XFAIL\b.*")
_SKIPPED = re.compile(r"SKIPPED \[[0-9]+\] \S+ (.+)|\S+ SKIPPED \((.+)\)(?: \[.{1,4}\])?")
_TRACEBACK_HEADING = re.compile(r"_+ (?:ERROR (?:collecting|at \w+ of) )?(?!_ |coverage: )(.+) _+")
_EXCEPTION = re.compile(r"[\w.]+Error\b")
TIMEOUT = re.compile(r"timed out|(?<![\w:/\[-])timeout(?:expired|error)?\b(?!-|: [0-9.]+s$)", re.IGNORECASE)


class PytestReader:
    """Parses pytest's output one line at a time, so that the caller can look for other runners in the same pass."""

    def __init__(self) -> None:
        self.log = RunLog()
        self.is_mid_run = False  # if so, the next line may be something that a test printed
        self._failures = _FailureParser()
        self._tally: dict[str, int] | None = None
        self._has_header = False
        self._passed_marks = 0
        self._failed_marks = 0
        self._marks_complete = False
        self._collection_error = False
        self._interruption = ""
        self._usage_error = ""
        self._skip_reason = ""
        self._last_line = ""

    @property
    def has_ended(self) -> bool:
        return self._tally is not None

    def feed(self, line: str) -> None:
        self.log.coverage.feed(line)
        self._failures.feed(line)
        self._update_state(line)
        is_below_limit = len(self.log.xfailed_tests) < MAX_FAILURES * 20
        if "XFAIL" in line and is_below_limit and (marked := _XFAILED.fullmatch(line)):
            self.log.xfailed_tests.update(_node_id(test) for test in marked.groups() if test and "::" in test)
        elif "SKIPPED" in line and (skipped := _SKIPPED.fullmatch(line)):
            self._skip_reason = skipped[1] or skipped[2]

    def finish(self) -> RunLog | None:
        """Returns the parsed log, or None if pytest did not write the output."""
        log = self.log
        log.runner = "pytest"
        log.passed, log.failed = self._counts()
        log.xfailed, log.skipped = ((self._tally or {}).get(word, 0) for word in ("xfailed", "skipped"))
        # A passing test may print what looks like a failure; the closing tally knows better.
        log.failures = [] if log.failed == 0 else self._failures.failures()
        log.problem, problem_line = self._problem()
        log.problem_line = quote_error(problem_line.strip("!=+ "))
        has_begun = self._has_header or self._usage_error or ".py::" in self._last_line or log.failed is not None
        return log if has_begun or log.problem in ("collection-error", "interrupted") else None

    def _update_state(self, line: str) -> None:
        self._last_line = line
        first = line[0]
        if first in "=n0123456789" and (result := _RESULT.match(line)):
            pairs = (part.partition(" ") for part in result[1].split(", "))
            tally = {word: int(number) for number, _, word in pairs if number.isdigit()}
            # A run of no tests may count nothing but warnings.
            has_only_warnings = result[2] and tally.keys() <= {"warning", "warnings"}
            if not tally or _RESULT_WORDS.intersection(tally) or has_only_warnings:
                self._tally = tally
                self.is_mid_run = False
        elif first == "=":
            self._has_header = self._has_header or "test session starts" in line
            self.is_mid_run = self.is_mid_run or line.strip("= ") in _SECTIONS
        elif first in ".sxXFE[" and not self._marks_complete and (progress := _PROGRESS.fullmatch(line)):
            self._passed_marks += progress[1].count(".")
            self._failed_marks += progress[1].count("F") + progress[1].count("E")
            self._marks_complete = progress[2] == "100"
        elif line.startswith(_NO_SUCH_PATH) or (": error: " in line and _USAGE_ERROR.match(line)):
            self._usage_error = line
        elif first in "_!I":
            self._collection_error = self._collection_error or _COLLECTION.match(line) is not None
            self._interruption = line if _INTERRUPTION.match(line) else self._interruption

    def _counts(self) -> tuple[int | None, int | None]:
        """Returns how many tests passed and failed."""
        if self._tally is not None:
            return self._tally.get("passed", 0), sum(self._tally.get(word, 0) for word in ("failed", "error", "errors"))
        # -qq prints neither header nor tally, only a mark for each test.
        if self._marks_complete and not self._has_header and not TIMEOUT.search(self._last_line):
            return self._passed_marks, self._failed_marks
        return None, self._failures.listed or None

    def _problem(self) -> tuple[RunProblem | None, str]:
        """Returns what kept the tests from giving a result, if anything, and the line that shows the problem."""
        log = self.log
        is_file_error = any(failure.test.endswith(".py") and "::" not in failure.test for failure in log.failures)
        if log.failed != 0 and (self._collection_error or is_file_error):
            return "collection-error", ""
        if self._interruption:
            return "interrupted", self._interruption
        if log.passed is not None:
            return (None, "") if log.passed or log.failed else ("no-tests", self._usage_error or self._skip_reason)
        if self._last_line.startswith(("FAILED ", "ERROR ")) and log.failures:
            return None, ""
        if TIMEOUT.search(self._last_line):
            return "timeout", self._last_line
        if self._usage_error:
            return "no-result", self._usage_error
        return (None, "") if log.failed else ("no-result", self._last_line)


def watch_for_no_data(chunks: Iterable[str], log: RunLog) -> Iterator[str]:
    """Passes the chunks through, and records coverage.py's "no data" warnings in `log`.

    This runs before lines are split, because an overlong line loses its middle, and the warning may be there.
    """
    overlap = ""
    for chunk in chunks:
        text = overlap + chunk
        log.no_data = log.no_data or any(warning in text for warning in _NO_DATA)
        if module := _NEVER_IMPORTED.search(text):
            log.never_imported = quote(module[1])
        overlap = text[-256:]
        yield chunk


@dataclass(slots=True)
class _Traceback:
    title: str
    error: str | None = None


@dataclass(slots=True)
class _FailureParser:
    """Collects the failing tests from the short summary, and completes their cut-off errors from the tracebacks."""

    listed: int = 0  # how many failures the short summary has
    _summary_entries: list[tuple[str, str]] = field(default_factory=list)
    _tracebacks: list[_Traceback] = field(default_factory=list)
    _current: _Traceback | None = None
    _in_error: bool = False
    _in_summary: bool = False

    def feed(self, line: str) -> None:
        is_error = line == "E" or line.startswith("E ")
        if is_error:
            self._add_error(line[2:])
        elif line.startswith(("FAILED ", "ERROR ")):
            self._add_summary_entry(line.partition(" ")[2])
        elif line[0] == "_" and line[-1] == "_" and (heading := _TRACEBACK_HEADING.fullmatch(line)):
            self._start_traceback(heading[1])
        elif line.startswith("ImportError while loading conftest"):
            self._start_traceback("conftest.py")
        elif line.startswith(("==", "--")):
            self._current = None
            self._in_summary = "short test summary info" in line
            if self._in_summary:
                self.listed, self._summary_entries = 0, []
        self._in_error = is_error

    def failures(self) -> list[Failure]:
        unused = [traceback for traceback in self._tracebacks if traceback.error]
        if not self._summary_entries:
            return [Failure(traceback.title, traceback.error) for traceback in unused[:MAX_FAILURES]]
        found = []
        for test, message in self._summary_entries:
            title = _traceback_title(test)
            match = next((traceback for traceback in unused if traceback.title == title), None)
            if match:
                unused.remove(match)
            is_cut = not message or message.endswith("...")
            found.append(Failure(test, match.error if match and is_cut else message or None))
        return found

    def _start_traceback(self, title: str) -> None:
        self._current = None
        # Errors are printed before failures but listed after them, so more tracebacks are kept than names.
        if len(self._tracebacks) < MAX_FAILURES * 4:
            self._current = _Traceback(quote(title).replace("\\", "/"))
            self._tracebacks.append(self._current)

    def _add_error(self, text: str) -> None:
        """Records an `E` line. The last of chained exceptions wins, and a SyntaxError replaces its `File` line."""
        if self._current is None:
            return
        points_to_place = (self._current.error or "").startswith('File "')
        if not self._in_error or (points_to_place and _EXCEPTION.match(text)):
            self._current.error = quote_error(text)

    def _add_summary_entry(self, entry: str) -> None:
        test, _, message = entry.partition(" - ")
        if "[" in test and not test.endswith("]"):
            test, bracket, message = entry.partition("] - ")
            test += bracket[:1]
        # Captured log records start with ERROR too.
        if self._in_summary or ".py::" in test or (test.endswith(".py") and " " not in test):
            self.listed += 1
            if len(self._summary_entries) < MAX_FAILURES:
                self._summary_entries.append((_node_id(test), quote_error(message)))


def _node_id(test: str) -> str:
    path, separator, name = quote(test).partition("::")
    return path.replace("\\", "/") + separator + name


def _traceback_title(test: str) -> str:
    """Returns the heading that pytest prints above the traceback of `test`."""
    name, bracket, parameters = (test.partition("::")[2] or test).partition("[")
    return (name.replace("::", ".") + bracket + parameters).replace("\\", "/")
