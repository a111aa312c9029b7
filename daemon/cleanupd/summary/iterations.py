"""Judges each test run, says why it fell short, and finds the stall."""

from dataclasses import dataclass
from itertools import pairwise

from msgspec import structs

from cleanupd.summary.artifacts import Artifact
from cleanupd.summary.failing_tests import abridge, by_error
from cleanupd.summary.model import CoverageGap, Ending, Iteration
from cleanupd.summary.phrases import cite, clip, numbered, percent, short_name
from cleanupd.summary.readers.runs.coverage_table import CoverageTable
from cleanupd.summary.readers.runs.run_log import RunLog
from cleanupd.text import count, printable, some

# A statement count that moves this much is more than an edit between iterations.
_SCOPE_FACTOR = 1.5
_SCOPE_FACTOR_OF_AS_MANY_FILES = 8
COMPILED = ("cargo", "go")
PROBLEMS = {
    "collection-error": "collection error",
    "timeout": "timeout",
    "missing-command": "missing command",
    "interrupted": "interrupted",
    "no-tests": "no tests ran",
    "no-result": "no test result",
    "crash": "error outside the tests",
    "unreadable": "output that cannot be read",
}


@dataclass(frozen=True, slots=True)
class Measurement:
    """An iteration that measured coverage."""

    of: Iteration
    coverage: float
    table: CoverageTable


def judge(number: int, artifact: Artifact, log: RunLog, target: float | None, before: Iteration | None) -> Iteration:
    """`before` is the measured iteration before this one."""
    coverage = None if log.no_data else log.coverage.total
    target = target if log.coverage.target is None else log.coverage.target
    # The runner's own word comes first: 94.996 prints as 95.00, yet misses 95.
    reached = log.coverage.reached
    if reached is None:
        reached = target is None or (coverage or 0) >= target
    test_trouble = describe_run_trouble(log)
    coverage_trouble = _coverage_trouble(log, coverage)
    iteration = Iteration(
        iteration=number,
        filename=printable(artifact.path),
        run=artifact.run,
        outcome=_outcome(log, measured=coverage is not None, has_target=target is not None, reached=reached),
        coverage=coverage,
        statements=None if coverage is None else log.coverage.statements,
        passed=log.passed,
        failed=log.failed,
        failures=log.failures,
        problem=log.problem,
        no_data=log.no_data,
        unmeasured_cause=_joined([test_trouble if log.problem else "", coverage_trouble]) if coverage is None else None,
        root_cause=None,
        runner=log.runner,
        files=log.coverage.spread.files or None,
        xfailed=log.xfailed,
        skipped=log.skipped,
    )
    causes = [test_trouble, coverage_trouble if log.no_data or target is not None else ""]
    if before and is_scope_change(before, iteration):
        causes.append(f"scope changed from {before.statements} to {iteration.statements} statements")
    if coverage is not None and not reached and not test_trouble:
        causes.append(f"no test fails, but {_untested(log.coverage)}")
    return structs.replace(iteration, root_cause=_joined(causes))


def any_passed(iteration: Iteration) -> bool:
    return bool(iteration.passed) or (iteration.passed is None and iteration.failed == 0 and not iteration.problem)


def set_aside(run: Iteration | RunLog) -> str:
    """`, leaving aside 2 marked XFAIL and 1 skipped`, or nothing."""
    counts = {"marked XFAIL": run.xfailed, "skipped": run.skipped}
    parts = [f"{number} {how}" for how, number in counts.items() if number]
    return f", leaving aside {' and '.join(parts)}" if parts else ""


def is_scope_change(before: Iteration, after: Iteration) -> bool:
    if before.statements is None or after.statements is None or before.statements == after.statements:
        return False
    factor = _SCOPE_FACTOR_OF_AS_MANY_FILES if before.files and before.files == after.files else _SCOPE_FACTOR
    return max(before.statements, after.statements) >= min(before.statements, after.statements) * factor


def coverage_gap(measurement: Measurement) -> CoverageGap:
    iteration = measurement.of
    return CoverageGap(
        iteration=iteration.iteration,
        filename=iteration.filename,
        coverage=measurement.coverage,
        missing_lines=[f"{gap.path}: {gap.lines or count(gap.missed, 'statement')}" for gap in measurement.table.gaps],
        root_cause=iteration.root_cause or "none: no test fails",
    )


def stalls(measurements: list[Measurement]) -> list[tuple[Measurement, Measurement]]:
    """Each iteration that gained nothing, after the one that it is compared with."""
    return [
        (before, after)
        for before, after in pairwise(measurements)
        if after.of.outcome != "SUCCESS"
        and (before.of.run, before.coverage) == (after.of.run, after.coverage)
        and (after.of.passed or 0) <= (before.of.passed or 0)
    ]


def describe_stall(stalled: list[tuple[Measurement, Measurement]]) -> str:
    (before, after), *later = stalled
    passing = "" if after.of.passed is None else f" with {count(after.of.passed, 'passing test')}"
    evidence = cite(
        f"Iteration {after.of.iteration} stalled at {percent(after.coverage)}{passing}, "
        f"no better than iteration {before.of.iteration}",
        before.of.filename,
        after.of.filename,
    )
    if not later:
        return evidence
    again = numbered("iteration", [stall.of.iteration for _, stall in later])
    filenames = [stall.of.filename for _, stall in later]
    return evidence + " " + cite(f"Nothing was gained in {again} either", *filenames)


def _joined(causes: list[str]) -> str | None:
    return "; ".join(filter(None, causes)) or None


def _outcome(log: RunLog, *, measured: bool, has_target: bool, reached: bool) -> Ending:
    if log.problem == "unreadable":
        return "UNKNOWN"
    if log.problem or log.failed:
        return "FAILURE"
    if not measured:
        return "UNKNOWN" if has_target else "SUCCESS"
    return "SUCCESS" if reached else "FAILURE"


def describe_run_trouble(log: RunLog) -> str:
    if not (log.problem or log.failed):
        return ""
    if log.problem == "no-tests" and (log.xfailed or log.skipped):
        why = f" ({clip(log.last_words, 100)})" if log.last_words else ""
        return f"no test passed or failed{set_aside(log)}{why}"
    label = PROBLEMS[log.problem] if log.problem else f"{count(log.failed or 0, 'test')} failed"
    if log.problem == "collection-error" and log.runner in COMPILED:
        label = "build error"
    groups = by_error(log.failures)
    shown = [
        some([clip(short_name(test), 80) for test in tests], 2) + (f" ({abridge(error, 120)})" if error else "")
        for error, tests in groups[:2]
    ]
    if len(groups) > 2:
        shown.append(f"and {count(len(groups) - 2, 'other error')}")
    detail = abridge(log.last_words, 160) or ", ".join(shown)
    return f"{label}: {detail}" if detail else label


def _coverage_trouble(log: RunLog, coverage: float | None) -> str:
    if log.no_data:
        return f"no data was collected for coverage{_why_no_data(log.never_imported)}"
    return "no coverage report was printed" if coverage is None and not log.problem else ""


def _why_no_data(never_imported: str | None) -> str:
    if not never_imported:
        return ""
    if never_imported.endswith(".py"):  # coverage says that of any file's path, imported or not
        return f", as --cov takes a module or a directory, and was given the file {never_imported}"
    return f", as {never_imported} was never imported"


def _untested(table: CoverageTable) -> str:
    missed = count(table.missed, "statement") if table.missed else f"some {table.measure}"
    return f"the tests miss {missed}"
