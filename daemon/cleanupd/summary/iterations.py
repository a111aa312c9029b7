"""Judges each iteration of the tests, says why it fell short, and finds stalls."""

from dataclasses import dataclass
from itertools import pairwise

from msgspec import structs

from cleanupd.summary.artifacts import Artifact
from cleanupd.summary.failing_tests import group_by_error, shorten_error
from cleanupd.summary.model import CoverageGap, Iteration, PipelineOutcome
from cleanupd.summary.phrases import cite, list_tests, percent, truncate, with_numbers
from cleanupd.summary.readers.runs.coverage_table import CoverageTable
from cleanupd.summary.readers.runs.run_log import RunLog
from cleanupd.text import count, printable

# A statement count that changes by this factor means that other code is measured, not just that code was edited.
_SCOPE_FACTOR = 1.5
_SCOPE_FACTOR_IF_SAME_FILE_COUNT = 8
COMPILED_RUNNERS = ("cargo", "go")
PROBLEM_LABELS = {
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
    """Holds an iteration that measured coverage, with the percentage and the coverage table."""

    iteration: Iteration
    coverage: float
    table: CoverageTable


def judge_iteration(
    number: int, artifact: Artifact, log: RunLog, target: float | None, last_measured: Iteration | None
) -> Iteration:
    """Returns the iteration that `log` records, with its outcome and root cause."""
    coverage = None if log.no_data else log.coverage.total
    target = target if log.coverage.target is None else log.coverage.target
    # Trust the runner's own verdict over the printed figure: 94.996 prints as 95.00, yet misses 95.
    reached = log.coverage.reached
    if reached is None:
        reached = target is None or (coverage or 0) >= target
    test_cause = describe_test_failure(log)
    coverage_cause = _describe_missing_coverage(log)
    unmeasured_cause = _join_causes([test_cause if log.problem else "", coverage_cause])
    iteration = Iteration(
        number=number,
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
        unmeasured_cause=unmeasured_cause if coverage is None else None,
        root_cause=None,
        runner=log.runner,
        file_count=log.coverage.spread.files or None,
        xfailed=log.xfailed,
        skipped=log.skipped,
    )
    causes = [test_cause, coverage_cause if log.no_data or target is not None else ""]
    if last_measured and is_scope_change(last_measured, iteration):
        causes.append(f"scope changed from {last_measured.statements} to {iteration.statements} statements")
    if coverage is not None and not reached and not test_cause:
        missed = count(log.coverage.missed, "statement") if log.coverage.missed else f"some {log.coverage.measure}"
        causes.append(f"no test fails, but the tests miss {missed}")
    return structs.replace(iteration, root_cause=_join_causes(causes))


def describe_skipped(run: Iteration | RunLog) -> str:
    """Returns a clause such as `, leaving aside 2 marked XFAIL and 1 skipped`, or an empty string."""
    counts = {"marked XFAIL": run.xfailed, "skipped": run.skipped}
    parts = [f"{number} {how}" for how, number in counts.items() if number]
    return f", leaving aside {' and '.join(parts)}" if parts else ""


def describe_size(iteration: Iteration) -> str:
    """Returns how much code was measured, as in ` of 80 statements`, or an empty string if the log does not say."""
    return "" if iteration.statements is None else f" of {count(iteration.statements, 'statement')}"


def is_scope_change(before: Iteration, after: Iteration) -> bool:
    """Tells whether the statement counts differ so much that the two iterations measured different code."""
    if before.statements is None or after.statements is None or before.statements == after.statements:
        return False
    is_same_file_count = before.file_count and before.file_count == after.file_count
    factor = _SCOPE_FACTOR_IF_SAME_FILE_COUNT if is_same_file_count else _SCOPE_FACTOR
    return max(before.statements, after.statements) >= min(before.statements, after.statements) * factor


def scope_changes(iterations: list[Iteration]) -> list[tuple[Iteration, Iteration]]:
    """Returns the consecutive measured iterations of one run between which the measured code changed."""
    pairs = pairwise(iteration for iteration in iterations if iteration.coverage is not None)
    return [(before, after) for before, after in pairs if before.run == after.run and is_scope_change(before, after)]


def coverage_gap(measurement: Measurement) -> CoverageGap:
    iteration = measurement.iteration
    return CoverageGap(
        iteration=iteration.number,
        filename=iteration.filename,
        coverage=measurement.coverage,
        missing_lines=[f"{gap.path}: {gap.lines or count(gap.missed, 'statement')}" for gap in measurement.table.gaps],
        root_cause=iteration.root_cause or "none: no test fails",
    )


def find_stalls(measurements: list[Measurement]) -> list[tuple[Measurement, Measurement]]:
    """Returns each pair of consecutive measurements in which the second fell short and gained nothing."""
    return [
        (before, after)
        for before, after in pairwise(measurements)
        if after.iteration.outcome != "SUCCESS"
        and (before.iteration.run, before.coverage) == (after.iteration.run, after.coverage)
        and (after.iteration.passed or 0) <= (before.iteration.passed or 0)
    ]


def describe_stall(stalled: list[tuple[Measurement, Measurement]]) -> str:
    (before, after), *later = stalled
    passing = "" if after.iteration.passed is None else f" with {count(after.iteration.passed, 'passing test')}"
    evidence = cite(
        f"Iteration {after.iteration.number} stalled at {percent(after.coverage)}{passing}, "
        f"no better than iteration {before.iteration.number}",
        before.iteration.filename,
        after.iteration.filename,
    )
    if not later:
        return evidence
    again = with_numbers("iteration", [stall.iteration.number for _, stall in later])
    filenames = [stall.iteration.filename for _, stall in later]
    return evidence + " " + cite(f"Nothing was gained in {again} either", *filenames)


def _join_causes(causes: list[str]) -> str | None:
    return "; ".join(filter(None, causes)) or None


def _outcome(log: RunLog, *, measured: bool, has_target: bool, reached: bool) -> PipelineOutcome:
    if log.problem == "unreadable":
        return "UNKNOWN"
    if log.problem or log.failed:
        return "FAILURE"
    if not measured:
        return "UNKNOWN" if has_target else "SUCCESS"
    return "SUCCESS" if reached else "FAILURE"


def describe_test_failure(log: RunLog) -> str:
    """Describes the failing tests, or what kept the tests from running. Returns an empty string for a clean run."""
    if not (log.problem or log.failed):
        return ""
    if log.problem == "no-tests" and (log.xfailed or log.skipped):
        why = f" ({truncate(log.problem_line, 100)})" if log.problem_line else ""
        return f"no test passed or failed{describe_skipped(log)}{why}"
    label = PROBLEM_LABELS[log.problem] if log.problem else f"{count(log.failed or 0, 'test')} failed"
    if log.problem == "collection-error" and log.runner in COMPILED_RUNNERS:
        label = "build error"
    groups = group_by_error(log.failures)
    shown = [list_tests(tests, 2) + (f" ({shorten_error(error, 120)})" if error else "") for error, tests in groups[:2]]
    if len(groups) > 2:
        shown.append(f"and {count(len(groups) - 2, 'other error')}")
    detail = shorten_error(log.problem_line, 160) or ", ".join(shown)
    return f"{label}: {detail}" if detail else label


def _describe_missing_coverage(log: RunLog) -> str:
    if not log.no_data:
        return "no coverage report was printed" if log.coverage.total is None and not log.problem else ""
    no_data = "no data was collected for coverage"
    if not log.never_imported:
        return no_data
    if log.never_imported.endswith(".py"):  # coverage.py reports any file path as never imported
        return f"{no_data}, as --cov takes a module or a directory, and was given the file {log.never_imported}"
    return f"{no_data}, as {log.never_imported} was never imported"
