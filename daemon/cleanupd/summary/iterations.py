"""Judges each test run, says why it fell short, and finds the stall."""

from dataclasses import dataclass
from itertools import pairwise

from cleanupd.summary.layout import Artifact
from cleanupd.summary.model import CoverageGap, Failure, Iteration, Outcome
from cleanupd.summary.phrases import cite, clip, numbered, percent, short_name
from cleanupd.summary.readers.coverage_table import FileGap
from cleanupd.summary.readers.pytest_log import PytestLog
from cleanupd.text import count, printable, some

_SCOPE_FACTOR = 1.5  # a statement count that moves this much is more than an edit between iterations
PROBLEMS = {
    "collection-error": "collection error",
    "timeout": "timeout",
    "missing-command": "missing command",
    "interrupted": "interrupted",
    "no-tests": "no tests ran",
    "no-result": "no pytest result",
}


@dataclass(frozen=True, slots=True)
class Measurement:
    """An iteration that measured coverage."""

    of: Iteration
    coverage: float
    missed: int | None
    gaps: list[FileGap]


def judge(number: int, artifact: Artifact, log: PytestLog, target: float | None, before: int | None) -> Iteration:
    """`before` is the statement count of the measured iteration before this one."""
    coverage = None if log.no_data else log.coverage.total
    statements = None if coverage is None else log.coverage.statements
    target = target if log.coverage.target is None else log.coverage.target
    # pytest-cov's own word comes first: 94.996 prints as 95.00, yet misses 95.
    reached = log.coverage.reached
    if reached is None:
        reached = target is None or (coverage or 0) >= target
    test_trouble, coverage_trouble = _test_trouble(log), _coverage_trouble(log, coverage)
    causes = [test_trouble, coverage_trouble]
    if is_scope_change(before, statements):
        causes.append(f"scope changed from {before} to {statements} statements")
    if coverage is not None and not reached and not test_trouble:
        causes.append(f"all tests pass, but {_untested(log.coverage.missed)}")
    return Iteration(
        iteration=number,
        filename=printable(artifact.path),
        run=artifact.run,
        outcome=_outcome(log, measured=coverage is not None, has_target=target is not None, reached=reached),
        coverage=coverage,
        statements=statements,
        passed=log.passed,
        failed=log.failed,
        failures=log.failures,
        problem=log.problem,
        no_data=log.no_data,
        unmeasured_cause=_joined([test_trouble if log.problem else "", coverage_trouble]) if coverage is None else None,
        root_cause=_joined(causes),
    )


def is_scope_change(before: int | None, after: int | None) -> bool:
    if before is None or after is None or before == after:
        return False
    return max(before, after) >= min(before, after) * _SCOPE_FACTOR


def coverage_gap(measurement: Measurement) -> CoverageGap:
    iteration = measurement.of
    return CoverageGap(
        iteration=iteration.iteration,
        filename=iteration.filename,
        coverage=measurement.coverage,
        missing_lines=[f"{gap.path}: {gap.lines or count(gap.missed, 'statement')}" for gap in measurement.gaps],
        root_cause=iteration.root_cause or "none: all tests pass",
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
    passing = "no test result" if after.of.passed is None else count(after.of.passed, "passing test")
    evidence = cite(
        f"Iteration {after.of.iteration} stalled at {percent(after.coverage)} with {passing}, "
        f"no better than iteration {before.of.iteration}",
        before.of.filename,
        after.of.filename,
    )
    if not later:
        return evidence
    again = numbered("iteration", [stall.of.iteration for _, stall in later])
    return f"{evidence} {cite(f'Nothing was gained in {again} either', *(stall.of.filename for _, stall in later))}"


def by_error(failures: list[Failure]) -> list[tuple[str | None, list[str]]]:
    """The tests that fail with each error, the commonest first."""
    tests: dict[str | None, list[str]] = {}
    for failure in failures:
        tests.setdefault(failure.error, []).append(failure.test)
    return sorted(tests.items(), key=lambda entry: -len(entry[1]))


def _joined(causes: list[str]) -> str | None:
    return "; ".join(filter(None, causes)) or None


def _outcome(log: PytestLog, *, measured: bool, has_target: bool, reached: bool) -> Outcome:
    if log.problem or log.failed:
        return "FAILURE"
    if not measured:
        return "UNKNOWN" if has_target else "SUCCESS"
    return "SUCCESS" if reached else "FAILURE"


def _test_trouble(log: PytestLog) -> str:
    if not (log.problem or log.failed):
        return ""
    label = PROBLEMS[log.problem] if log.problem else f"{count(log.failed or 0, 'test')} failed"
    groups = by_error(log.failures)
    shown = [
        some([clip(short_name(test), 80) for test in tests], 2) + (f" ({clip(error, 120)})" if error else "")
        for error, tests in groups[:2]
    ]
    if len(groups) > 2:
        shown.append(f"and {count(len(groups) - 2, 'other error')}")
    detail = clip(log.last_words, 160) or ", ".join(shown)
    return f"{label}: {detail}" if detail else label


def _coverage_trouble(log: PytestLog, coverage: float | None) -> str:
    if log.no_data:
        hint = f", as {log.never_imported} was never imported" if log.never_imported else ""
        return f"no data was collected for coverage{hint}"
    return "no coverage report was printed" if coverage is None and not log.problem else ""


def _untested(missed: int | None) -> str:
    return f"they miss {count(missed, 'statement')}" if missed else "they miss some of the code's paths"
