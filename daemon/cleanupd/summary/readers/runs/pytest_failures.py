"""The failing tests of a run. pytest's short summary names them but cuts their errors, which the tracebacks hold."""

import re
from dataclasses import dataclass, field

from cleanupd.summary.failing_tests import quote_error
from cleanupd.summary.model import Failure
from cleanupd.summary.phrases import quote
from cleanupd.summary.readers.runs.run_log import MOST_FAILURES

_HEADING = re.compile(r"_+ (?:ERROR (?:collecting|at \w+ of) )?(?!_ |coverage: )(.+) _+")
_EXCEPTION = re.compile(r"[\w.]+Error\b")


@dataclass(slots=True)
class _Traceback:
    title: str
    error: str | None = None


@dataclass(slots=True)
class FailureList:
    listed: int = 0
    _named: list[tuple[str, str]] = field(default_factory=list)
    _tracebacks: list[_Traceback] = field(default_factory=list)
    _current: _Traceback | None = None
    _in_error: bool = False
    _in_summary: bool = False

    def feed(self, line: str) -> None:
        is_error = line == "E" or line.startswith("E ")
        if is_error:
            self._add_error(line[2:])
        elif line.startswith(("FAILED ", "ERROR ")):
            self._add_name(line.partition(" ")[2])
        elif line[0] == "_" and line[-1] == "_" and (heading := _HEADING.fullmatch(line)):
            self._open(heading[1])
        elif line.startswith("ImportError while loading conftest"):
            self._open("conftest.py")
        elif line.startswith(("==", "--")):
            self._current = None
            self._in_summary = "short test summary info" in line
            if self._in_summary:
                self.listed, self._named = 0, []
        self._in_error = is_error

    def failures(self) -> list[Failure]:
        unused = [traceback for traceback in self._tracebacks if traceback.error]
        if not self._named:
            return [Failure(traceback.title, traceback.error) for traceback in unused[:MOST_FAILURES]]
        found = []
        for test, message in self._named:
            title = _title(test)
            whole = next((traceback for traceback in unused if traceback.title == title), None)
            if whole:
                unused.remove(whole)
            is_cut = not message or message.endswith("...")
            found.append(Failure(test, whole.error if whole and is_cut else message or None))
        return found

    def _open(self, title: str) -> None:
        self._current = None
        # Errors are printed before failures but listed after them, so more tracebacks are kept than names.
        if len(self._tracebacks) < MOST_FAILURES * 4:
            self._current = _Traceback(quote(title).replace("\\", "/"))
            self._tracebacks.append(self._current)

    def _add_error(self, text: str) -> None:
        """Of chained exceptions the last counts. A SyntaxError comes after the place that it points to."""
        if self._current is None:
            return
        points_to_place = (self._current.error or "").startswith('File "')
        if not self._in_error or (points_to_place and _EXCEPTION.match(text)):
            self._current.error = quote_error(text)

    def _add_name(self, entry: str) -> None:
        test, _, message = entry.partition(" - ")
        if "[" in test and not test.endswith("]"):
            test, bracket, message = entry.partition("] - ")
            test += bracket[:1]
        # Captured log records start with ERROR too.
        if self._in_summary or ".py::" in test or (test.endswith(".py") and " " not in test):
            self.listed += 1
            if len(self._named) < MOST_FAILURES:
                self._named.append((node_id(test), quote_error(message)))


def node_id(test: str) -> str:
    path, separator, name = quote(test).partition("::")
    return path.replace("\\", "/") + separator + name


def _title(test: str) -> str:
    """How pytest heads the traceback of `test`."""
    name, bracket, parameters = (test.partition("::")[2] or test).partition("[")
    return (name.replace("::", ".") + bracket + parameters).replace("\\", "/")
