"""Finds out which runners wrote a log, and has their readers read it."""

import re
from collections.abc import Iterable, Iterator

from cleanupd.summary.artifacts import Artifact
from cleanupd.summary.readers.folder import FolderReader
from cleanupd.summary.readers.runs import cargo, go, javascript, unittest
from cleanupd.summary.readers.runs.pytest import TIMEOUT, PytestReader, watch_for_no_data
from cleanupd.summary.readers.runs.run_log import MOST_FAILURES, RunLog
from cleanupd.summary.readers.stream import EMPTY, split_lines

_OTHER_RUNNERS = {
    "jest": (javascript.JEST_SIGN, javascript.read_jest),
    "vitest": (javascript.VITEST_SIGN, javascript.read_vitest),
    "cargo": (cargo.SIGN, cargo.read),
    "go": (go.SIGN, go.read),
    "unittest": (unittest.SIGN, unittest.read),
}
_SIGNS = re.compile("|".join(f"(?P<{runner}>{sign})" for runner, (sign, _) in _OTHER_RUNNERS.items()))
_MISSING_COMMAND = re.compile(
    r"not found|not installed|is not recognized|No module named '?pytest|No such file|cannot find the file"
    r"|Missing script",
    re.IGNORECASE,
)
_ENDING = re.compile(
    r"(?P<timeout>\b(?:command|execution|process|run|tests?) timed out|TimeoutExpired)"
    r"|: (?:command )?not found$|No module named '?pytest|is not recognized as|^FileNotFoundError: ",
    re.IGNORECASE,
)
_LINES_OF_A_MESSAGE = 4  # a longer text is some runner's output, where "not found" may be a test's name


def read_run(folder: FolderReader, artifact: Artifact) -> RunLog:
    pytest = PytestReader()
    runners = dict[str, bool]()
    opening = list[str]()
    last_line = ""
    for last_line in _tidy(split_lines(watch_for_no_data(folder.chunks(artifact), pytest.log))):
        if not pytest.is_mid_run and (sign := _SIGNS.match(last_line)):
            runners[str(sign.lastgroup)] = pytest.has_ended
        pytest.feed(last_line)
        if len(opening) <= _LINES_OF_A_MESSAGE:
            opening.append(last_line)
    if fault := folder.faults.get(artifact.path):
        return RunLog(problem="no-result" if fault == EMPTY else "unreadable", last_words=f"the file {fault}")

    logs = list(filter(None, [pytest.finish()]))
    for runner, came_after_pytest in runners.items():
        other = _read_as(runner, _tidy(folder.lines(artifact)))
        # Something that pytest went on from, and that has no result, only looked like a runner.
        if other.problem != "no-result" or other.failed or came_after_pytest or not pytest.has_ended:
            logs.append(other)
    log = _combined(logs) if logs else _message(opening)
    if log.problem in ("no-result", "unreadable") and (ending := _ENDING.search(last_line)):
        log.problem = None
        log.set_problem("timeout" if ending["timeout"] else "missing-command", last_line)
    if log.problem == "no-result":
        folder.note(artifact.path, "holds no test result")
    elif log.problem == "unreadable":
        folder.note(artifact.path, f"is not the output of a known test runner (pytest, {', '.join(_OTHER_RUNNERS)})")
    return log


def _tidy(lines: Iterable[str]) -> Iterator[str]:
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
    """One command can run several runners, as `make test` does. One that found no test does not spoil the rest."""
    first, *others = [log for log in logs if log.problem != "no-tests"] or logs
    for log in others:
        is_counted = first.passed is not None and log.passed is not None
        first.add_tally(passed=log.passed or 0, failed=log.failed or 0, skipped=log.skipped, xfailed=log.xfailed)
        first.passed = first.passed if is_counted else None
        first.runner = f"{first.runner}, {log.runner}"
        first.failures = [*first.failures, *log.failures][:MOST_FAILURES]
        if first.coverage.total is None or log.coverage.reached is False:
            first.coverage = log.coverage
        if log.problem:
            first.set_problem(log.problem, log.last_words)
    return first


def _message(lines: list[str]) -> RunLog:
    """What a pipeline or a shell wrote in place of a runner's output."""
    log = RunLog()
    if len(lines) <= _LINES_OF_A_MESSAGE:
        for line in lines:
            if TIMEOUT.search(line):
                log.set_problem("timeout", line.strip("!=+ "))
            elif _MISSING_COMMAND.search(line):
                log.set_problem("missing-command", line)
    log.set_problem("unreadable" if lines else "no-result")
    return log
