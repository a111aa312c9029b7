"""Recommendations. There is none without evidence in the folder, so a clean run gets none."""

from collections.abc import Iterator
from itertools import pairwise

from cleanupd.summary.evidence import Evidence
from cleanupd.summary.iterations import Measurement, by_error, is_scope_change, stalls
from cleanupd.summary.model import Iteration
from cleanupd.summary.phrases import cite, clip, percent, short_name

_REMEDIES = {
    "timeout": "Find the test that hangs, or allow more time: iteration {} timed out",
    "missing-command": "Install the test command where the pipeline runs: iteration {} could not start it",
    "interrupted": "Run the tests to their end: iteration {} was interrupted",
    "no-tests": "Check the test path and selection: iteration {} ran no test",
    "no-result": "Run the tests again: iteration {} left no result",
}


def recommendations(evidence: Evidence) -> Iterator[str]:
    if evidence.iterations:
        yield from _get_a_result(evidence.iterations[-1])
        yield from _mend_tests(evidence.iterations)
    if evidence.measurements:
        yield from _close_gap(evidence.measurements[-1], evidence.target)
        yield from _stop_retrying(evidence.measurements)
        yield from _pin_scope(evidence.measurements)
    yield from _answer_reviews(evidence)


def _get_a_result(last: Iteration) -> Iterator[str]:
    if last.problem == "collection-error":
        culprit = last.failures[0] if last.failures else None
        error = f": {clip(culprit.error, 120)}" if culprit and culprit.error else ""
        yield cite(f"Make {culprit.test if culprit else 'the tests'} importable first{error}", last.filename)
    elif last.problem:
        yield cite(_REMEDIES[last.problem].format(last.iteration), last.filename)
    elif last.no_data:
        yield cite("Point --cov at a package that the tests import; any 0% there is no measurement", last.filename)
    elif last.outcome == "UNKNOWN":
        yield cite("Run the tests with --cov, so that the target can be checked", last.filename)


def _mend_tests(iterations: list[Iteration]) -> Iterator[str]:
    last = iterations[-1]
    if last.problem or not last.failures:
        return
    error, tests = by_error(last.failures)[0]
    tried = [one for one in iterations if one.run == last.run and not one.problem]
    never_passed = [test for test in tests if all(test in {failure.test for failure in one.failures} for one in tried)]
    if error and len(tests) > 1:
        bound = "at least " if (last.failed or 0) > len(last.failures) else ""
        advice = (
            f"Start with the one error behind {bound}{len(tests)} of the {last.failed} failures: {clip(error, 120)}"
        )
    elif never_passed and len(tried) > 2:
        advice = f"Check {short_name(never_passed[0])} itself: it failed against all {len(tried)} attempts of its run"
    else:
        advice = f"Start with {short_name(tests[0])}" + (f", which fails with {clip(error, 120)}" if error else "")
    yield cite(advice, last.filename)


def _close_gap(last: Measurement, target: float | None) -> Iterator[str]:
    if target is None or last.coverage >= target or not last.gaps:
        return
    gap = last.gaps[0]
    where = f"{gap.path} {'line' if gap.lines.isdigit() else 'lines'} {clip(gap.lines, 100)}" if gap.lines else gap.path
    share = f": {gap.missed} of the {last.missed} missed statements are there" if gap.missed != last.missed else ""
    yield cite(f"To reach {percent(target)}, cover {where}{share}", last.of.filename)


def _stop_retrying(measurements: list[Measurement]) -> Iterator[str]:
    stalled = stalls(measurements)
    if stalled and stalled[-1][1] is measurements[-1]:
        before, last = stalled[-1]
        if last.of.failures and last.of.failures == before.of.failures:
            same = "failed the same tests with the same errors"
        elif last.gaps and last.gaps == before.gaps:
            same = "missed the same lines"
        else:
            return
        statement = f"Another plain retry is unlikely to help: the last two measured iterations {same}"
        yield cite(statement, before.of.filename, last.of.filename)


def _pin_scope(measurements: list[Measurement]) -> Iterator[str]:
    for before, after in pairwise(measurement.of for measurement in measurements):
        if before.run == after.run and is_scope_change(before.statements, after.statements):
            counts = f"iteration {before.iteration} measured {before.statements} statements"
            counts += f" and iteration {after.iteration} measured {after.statements}"
            statement = f"Keep --cov on one scope: {counts}, so their percentages do not compare"
            yield cite(statement, before.filename, after.filename)
            return


def _answer_reviews(evidence: Evidence) -> Iterator[str]:
    still_open = [objection for objection in evidence.objections if objection.open]
    if still_open:
        first = still_open[0]
        which = f"the {len(still_open)} open objections, first" if len(still_open) > 1 else "the open objection"
        yield cite(f"Answer {which}: {clip(first.text, 120)}", first.filenames[-1])
    elif evidence.verdicts and (last := evidence.verdicts[-1]).verdict == "BLOCKED" and last.rationale:
        yield cite(f"Answer the last review: {clip(last.rationale, 160)}", last.filename)
    recurring = [objection for objection in evidence.objections if not objection.open and len(objection.filenames) > 1]
    for objection in recurring[:2]:
        statement = f"In similar work, settle in the first draft what took {len(objection.filenames)} reviews here"
        yield cite(f"{statement}: {clip(objection.text, 120)}", objection.filenames[-1])
