"""Detects which test runners wrote a log, and parses the log with the reader of each."""

import re
from collections.abc import Iterable, Iterator

from cleanupd.summary.artifacts import Artifact
from cleanupd.summary.readers.folder import FolderReader
from cleanupd.summary.readers.runs import cargo, go, javascript, unittest
from cleanupd.summary.readers.runs.pytest import TIMEOUT, PytestReader, watch_for_no_data
from cleanupd.summary.readers.runs.run_log import MAX_FAILURES, RunLog
from cleanupd.summary.readers.stream import EMPTY_REASON, split_lines

_OTHER_RUNNERS = {
    "jest": (javascript.JEST_SIGNATURE, javascript.read_jest),
    "vitest": (javascript.VITEST_SIGNATURE, javascript.read_vitest),
    "cargo": (cargo.SIGNATURE, cargo.read),
    "go": (go.SIGNATURE, go.read),
    "unittest": (unittest.SIGNATURE, unittest.read),
}
_SIGNATURES = re.compile("|".join(f"(?P<{runner}>{signature})" for runner, (signature, _) in _OTHER_RUNNERS.items()))
_MISSING_COMMAND = re.compile(
    r"not found|not installed|is not recognized|No module named '?pytest|No such file|cannot find the file"
    r"|Missing script",
    re.IGNORECASE,
)
_FATAL_LAST_LINE = re.compile(
    r"(?P<timeout>\b(?:command|execution|process|run|tests?) timed out|TimeoutExpired)"
    r"|: (?:command )?not found$|No module named '?pytest|is not recognized as|^FileNotFoundError: ",
    re.IGNORECASE,
)
_MAX_MESSAGE_LINES = 4  # longer text is some runner's output, where "not found" may be in a test's name


def read_run(folder: FolderReader, artifact: Artifact) -> RunLog:
    """Parses a file of test output. If the file holds no result, the folder gets a note."""
    pytest = PytestReader()
    runners = dict[str, bool]()  # each other runner seen, with whether it came after pytest had ended
    first_lines = list[str]()
    last_line = ""
    for last_line in _collapse_spaces(split_lines(watch_for_no_data(folder.chunks(artifact), pytest.log))):
        if not pytest.is_mid_run and (signature := _SIGNATURES.match(last_line)):
            runners[str(signature.lastgroup)] = pytest.has_ended
        pytest.feed(last_line)
        if len(first_lines) <= _MAX_MESSAGE_LINES:
            first_lines.append(last_line)
    if fault := folder.unreadable.get(artifact.path):
        return RunLog(problem="no-result" if fault == EMPTY_REASON else "unreadable", problem_line=f"the file {fault}")

    logs = list(filter(None, [pytest.finish()]))
    for runner, came_after_pytest in runners.items():
        other = _read_as(runner, _collapse_spaces(folder.lines(artifact)))
        # Output with no result, after which pytest still finished, only looked like another runner's.
        if other.problem != "no-result" or other.failed or came_after_pytest or not pytest.has_ended:
            logs.append(other)
    log = _combined(logs) if logs else _read_as_message(first_lines)
    if log.problem in ("no-result", "unreadable") and (fatal := _FATAL_LAST_LINE.search(last_line)):
        log.problem = None
        log.set_problem("timeout" if fatal["timeout"] else "missing-command", last_line)
    if log.problem == "no-result":
        folder.note(artifact.path, "holds no test result")
    elif log.problem == "unreadable":
        folder.note(artifact.path, f"is not the output of a known test runner (pytest, {', '.join(_OTHER_RUNNERS)})")
    return log


def _collapse_spaces(lines: Iterable[str]) -> Iterator[str]:
    return (" ".join(line.split()) for line in lines)


def _read_as(runner: str, lines: Iterable[str]) -> RunLog:
    log = RunLog(runner)
    _OTHER_RUNNERS[runner][1](lines, log)
    if log.failed is None:
        log.set_problem("no-result")
    elif log.passed == 0 and log.failed == 0:
        log.set_problem("no-tests")
    return log


def _combined(logs: list[RunLog]) -> RunLog:
    """Adds up the logs of several runners, as from `make test`. One runner that finds no tests is not a problem."""
    first, *others = [log for log in logs if log.problem != "no-tests"] or logs
    for log in others:
        is_counted = first.passed is not None and log.passed is not None
        first.add_tally(passed=log.passed or 0, failed=log.failed or 0, skipped=log.skipped, xfailed=log.xfailed)
        first.passed = first.passed if is_counted else None
        first.runner = f"{first.runner}, {log.runner}"
        first.failures = [*first.failures, *log.failures][:MAX_FAILURES]
        if first.coverage.total is None or log.coverage.reached is False:
            first.coverage = log.coverage
        if log.problem:
            first.set_problem(log.problem, log.problem_line)
    return first


def _read_as_message(lines: list[str]) -> RunLog:
    """Interprets a short message that a pipeline or a shell wrote in place of a runner's output."""
    log = RunLog()
    if len(lines) <= _MAX_MESSAGE_LINES:
        for line in lines:
            if TIMEOUT.search(line):
                log.set_problem("timeout", line.strip("!=+ "))
            elif _MISSING_COMMAND.search(line):
                log.set_problem("missing-command", line)
    log.set_problem("unreadable" if lines else "no-result")
    return log
