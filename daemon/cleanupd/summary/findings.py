"""Writes the "What Worked" and "What Didn't Work" statements. Each statement cites the files that support it."""

from collections.abc import Iterator
from itertools import pairwise

from cleanupd.summary.evidence import Evidence
from cleanupd.summary.failing_tests import group_by_error, shorten_error
from cleanupd.summary.iterations import Measurement, describe_size, describe_skipped, is_scope_change
from cleanupd.summary.model import Diagnosis, Iteration, Objection, Verdict
from cleanupd.summary.phrases import cite, list_tests, percent, truncate, with_numbers
from cleanupd.text import count, format_list


def what_worked(evidence: Evidence) -> Iterator[str]:
    yield from _first_success(evidence)
    yield from _best_gain(evidence.measurements)
    yield from _fixed_tests(evidence.last_run, evidence.xfailed_tests)
    yield from _approval(evidence)


def what_didnt_work(evidence: Evidence, diagnoses: list[Diagnosis], objections: list[Objection]) -> Iterator[str]:
    yield from _failing_at_the_end(evidence.iterations)
    yield from (cite(it.text, *it.filenames) for it in diagnoses if it.kind == "end-to-end")
    yield from _expected_failures(evidence)
    yield from _failed_before_success(evidence.iterations)
    yield from _short_of_target(evidence)
    yield from _unmeasured_iterations(evidence)
    yield from _worst_drop(evidence.measurements)
    yield from _blocking_reviews(evidence.verdicts, objections)


def _first_success(evidence: Evidence) -> Iterator[str]:
    if success := next((result for result in evidence.iterations if result.outcome == "SUCCESS"), None):
        goal = "passed with no failing test" if evidence.target is None else "met the target with no failing test"
        when = "The first iteration" if success.number == 1 else f"Iteration {success.number} was the first that"
        covered = "" if success.coverage is None else f", covering {percent(success.coverage)}{describe_size(success)}"
        yield cite(f"{when} {goal}{covered}{describe_skipped(success)}", success.filename)
    elif clean := [it for it in evidence.iterations if it.passed and not it.failed and not it.problem]:
        last = clean[-1]
        tests = count(last.passed or 0, "test")
        yield cite(f"{tests} passed in iteration {last.number}, none failed{describe_skipped(last)}", last.filename)


def _comparable_pairs(measurements: list[Measurement]) -> list[tuple[Measurement, Measurement]]:
    """Returns consecutive measurements with the same pipeline run, the same measure and about the same scope."""
    return [
        (before, after)
        for before, after in pairwise(measurements)
        if (before.iteration.run, before.table.measure) == (after.iteration.run, after.table.measure)
        and not is_scope_change(before.iteration, after.iteration)
    ]


def _coverage_change(pair: tuple[Measurement, Measurement]) -> float:
    return pair[1].coverage - pair[0].coverage


def _describe_change(verb: str, before: Measurement, after: Measurement, detail: str = "") -> str:
    figures = f"from {percent(before.coverage)} to {percent(after.coverage)}{describe_size(after.iteration)}"
    statement = f"Coverage {verb} most in iteration {after.iteration.number}, {figures}{detail}"
    return cite(statement, before.iteration.filename, after.iteration.filename)


def _best_gain(measurements: list[Measurement]) -> Iterator[str]:
    pairs = _comparable_pairs(measurements)
    if gains := [pair for pair in pairs if _coverage_change(pair) > 0 and pair[1].iteration.any_passed]:
        before, after = max(gains, key=_coverage_change)
        more = 0 if before.iteration.passed is None else (after.iteration.passed or 0) - before.iteration.passed
        yield _describe_change("rose", before, after, f", with {count(more, 'more passing test')}" if more > 0 else "")


def _worst_drop(measurements: list[Measurement]) -> Iterator[str]:
    if drops := [pair for pair in _comparable_pairs(measurements) if _coverage_change(pair) < 0]:
        yield _describe_change("fell", *min(drops, key=_coverage_change))


def _fixed_tests(run: list[Iteration], xfailed: set[str]) -> Iterator[str]:
    last = run[-1] if run else None
    # A test's absence from the last failures proves nothing if that list was cut short.
    if last is None or last.problem or not last.any_passed or last.has_unlisted_failures:
        return
    last_failed_in = {failure.test: result for result in run if not result.problem for failure in result.failures}
    fixed = {
        test: before
        for test, before in last_failed_in.items()
        if before is not last and test not in xfailed and _runs_no_fewer_tests(before, last, len(xfailed))
    }
    if fixed:
        names = list_tests(fixed)
        latest = max(fixed.values(), key=lambda result: result.number)
        yield cite(f"No longer failing by iteration {last.number}: {names}", latest.filename, last.filename)


def _runs_no_fewer_tests(before: Iteration, last: Iteration, named_xfails: int) -> bool:
    """Tells whether the counts rule out that a test stopped failing by being deleted, skipped or marked XFAIL.

    `named_xfails` is how many XFAIL tests the last log names.
    """
    if last.skipped > before.skipped or last.xfailed > max(before.xfailed, named_xfails):
        return False
    if before.passed is None or last.passed is None:
        return True
    return last.passed + (last.failed or 0) + last.xfailed >= before.passed + (before.failed or 0) + before.xfailed


def _approval(evidence: Evidence) -> Iterator[str]:
    verdicts = evidence.verdicts
    approved = [index for index, verdict in enumerate(verdicts) if verdict.decision == "APPROVED"]
    if not approved:
        return
    verdict = verdicts[approved[-1]]
    when = ""
    if blocked_rounds := approved[-1] - (approved[-2] + 1 if len(approved) > 1 else 0):
        when = f" after {count(blocked_rounds, 'blocked round')}"
    elif evidence.draft_count > 1:  # a draft can be rewritten with no review in between
        when = f", with {evidence.draft_count} drafts on record"
    elif evidence.review_count == 1:
        when = " without a revision"
    why = f": {truncate(verdict.rationale, 160)}" if verdict.rationale else ""
    yield cite(f"Approved{when}{why}", verdict.filename)


def _failing_at_the_end(iterations: list[Iteration]) -> Iterator[str]:
    with_result = [result for result in iterations if not result.problem]
    if not with_result:
        return
    last = with_result[-1]
    for error, tests in group_by_error(last.failures)[:3]:
        failing = [result for result in with_result if set(tests) <= {failure.test for failure in result.failures}]
        when = with_numbers("iteration", [result.number for result in failing])
        how = f", {'last ' if len(failing) > 1 else ''}with {shorten_error(error, 200)}" if error else ""
        yield cite(f"{format_list(tests, 2)} failed in {when}{how}", last.filename)
    if last.failed and not last.failures:
        yield cite(f"{count(last.failed, 'test')} failed in iteration {last.number}", last.filename)


def _expected_failures(evidence: Evidence) -> Iterator[str]:
    """Reports the tests marked XFAIL in the last iteration that ran tests, and in the end-to-end run."""
    marked: list[tuple[str, int, set[str], str]] = []
    if last := next((it for it in reversed(evidence.iterations) if it.xfailed or not it.problem), None):
        names = evidence.xfailed_tests if last is evidence.iterations[-1] else set()
        marked.append((f"iteration {last.number}", last.xfailed, names, last.filename))
    if run := evidence.end_to_end:
        marked.append(("the end-to-end run", run.log.xfailed, run.log.xfailed_tests, run.filename))
    for where, number, names, filename in marked:
        if number:
            statement = f"In {where}, {count(number, 'test was', 'tests were')} marked as expected to fail (XFAIL)"
            yield cite(statement + (f": {list_tests(sorted(names))}" if names else ""), filename)


def _failed_before_success(iterations: list[Iteration]) -> Iterator[str]:
    failed = [result for result in iterations if result.outcome == "FAILURE" and result.coverage is not None]
    if failed and iterations[-1].outcome == "SUCCESS":
        which = with_numbers("Iteration", [result.number for result in failed])
        yield cite(f"{which} fell short before the last one passed", *(result.filename for result in failed))


def _short_of_target(evidence: Evidence) -> Iterator[str]:
    if evidence.measurements and evidence.target is not None:
        last = evidence.measurements[-1]
        if (short := round(evidence.target - last.coverage, 2)) > 0:
            points = f"{short:g} point{'' if short == 1 else 's'}"
            yield cite(f"Coverage was last {points} short of {percent(evidence.target)}", last.iteration.filename)


def _unmeasured_iterations(evidence: Evidence) -> Iterator[str]:
    """Reports the iterations that measured no coverage. Without a target, a log that only lacks a report is fine."""
    by_cause: dict[str | None, list[Iteration]] = {}
    for result in evidence.iterations:
        is_worth_reporting = result.problem or result.no_data or evidence.target is not None
        if result.coverage is None and is_worth_reporting and result.problem != "unreadable":
            by_cause.setdefault(result.unmeasured_cause, []).append(result)
    for cause, group in by_cause.items():
        which = with_numbers("Iteration", [result.number for result in group])
        yield cite(f"{which} measured nothing; {cause}", *(result.filename for result in group))


def _blocking_reviews(verdicts: list[Verdict], objections: list[Objection]) -> Iterator[str]:
    if blocked := [verdict.filename for verdict in verdicts if verdict.decision == "BLOCKED"]:
        statement = f"{len(blocked)} of {count(len(verdicts), 'review')} blocked"
        if recurring := sum(objection.came_back for objection in objections):
            statement += f", and {count(recurring, 'objection')} came back after a revision"
        yield cite(statement, *blocked)
