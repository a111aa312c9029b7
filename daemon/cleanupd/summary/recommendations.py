"""Recommendations. There is none without evidence in the folder, so a clean run gets none."""

from collections.abc import Iterator
from itertools import pairwise

from cleanupd.summary.evidence import Evidence
from cleanupd.summary.failing_tests import abridge, by_error, placeholders
from cleanupd.summary.iterations import COMPILED, Measurement, any_passed, is_scope_change, stalls
from cleanupd.summary.model import Diagnosis, Iteration, Objection, Trouble
from cleanupd.summary.phrases import cite, clip, percent, short_name
from cleanupd.summary.readers.runs.coverage_table import BARELY_RUN
from cleanupd.text import count

CURES: dict[Trouble, str] = {
    "placeholder-tests": "Write real tests in place of the placeholders; no change to the code can make those pass",
    "xfail": "Take the XFAIL marks off and mend what fails; a marked test proves nothing",
    "wrong-scope": "Point --cov at just the modules that the work changes, and measure again",
    "end-to-end": "Mend what fails end to end, and run it again; the other tests do not show that fault",
}
_REMEDIES = {
    "timeout": "Find the test that hangs, or allow more time: iteration {} timed out",
    "missing-command": "Install the test command where the pipeline runs: iteration {} could not start it",
    "interrupted": "Run the tests to their end: iteration {} was interrupted",
    "no-tests": "Check the test path and selection: iteration {} ran no test",
    "no-result": "Run the tests again: iteration {} left no result",
}
_ANSWER = "Answer "
_IN_SIMILAR_WORK = "In similar work"
ABOUT_OBJECTIONS = (_ANSWER, _IN_SIMILAR_WORK)  # how such recommendations begin
_LONGEST_ERROR = 160
_LONGEST_OBJECTION = 240


def recommendations(evidence: Evidence, diagnoses: list[Diagnosis], objections: list[Objection]) -> Iterator[str]:
    troubles = {diagnosis.kind for diagnosis in diagnoses}
    for diagnosis in diagnoses:
        yield cite(CURES[diagnosis.kind], diagnosis.filenames[-1])
    if evidence.iterations:
        last = evidence.iterations[-1]
        # Placeholders import no code, so nothing is measured however --cov is set.
        is_explained = ("xfail" in troubles and last.problem == "no-tests") or (
            "placeholder-tests" in troubles and not last.problem
        )
        if not is_explained:
            yield from _get_a_result(last)
        yield from _mend_tests(evidence.last_run)
    if not troubles & {"placeholder-tests", "wrong-scope"}:
        if measured := evidence.last_measurement:
            if "xfail" not in troubles:
                yield from _close_gap(measured, evidence.target)
            yield from _stop_retrying(evidence.measurements)
        yield from _pin_scope(evidence.measurements)
    yield from _answer_reviews(objections)


def _get_a_result(last: Iteration) -> Iterator[str]:
    if last.problem == "collection-error":
        culprit = last.failures[0] if last.failures else None
        error = f": {abridge(culprit.error, _LONGEST_ERROR)}" if culprit and culprit.error else ""
        able = "compile" if last.runner in COMPILED else "importable"
        yield cite(f"Make {culprit.test if culprit else 'the tests'} {able} first{error}", last.filename)
    elif last.problem == "no-tests" and last.skipped:
        yield cite(f"Make the skipped tests run; in iteration {last.iteration}, {last.root_cause}", last.filename)
    elif last.problem == "crash":
        yield cite(f"Start with the {last.root_cause}", last.filename)
    elif last.problem in _REMEDIES:
        yield cite(_REMEDIES[last.problem].format(last.iteration), last.filename)
    elif last.no_data:
        advice = "Make the tests import what --cov names, or point --cov at what they import"
        yield cite(f"{advice}; any 0% there is no measurement", last.filename)
    elif last.outcome == "UNKNOWN" and not last.problem:
        how = "with --cov" if last.runner == "pytest" else "with a report of their total coverage"
        yield cite(f"Run the tests {how}, so that the target can be checked", last.filename)


def _mend_tests(run: list[Iteration]) -> Iterator[str]:
    last = run[-1]
    unwritten = placeholders(last.failures, any_passed=any_passed(last))
    real = [failure for failure in last.failures if failure not in unwritten]
    if last.problem or not real:
        return
    error, tests = by_error(real)[0]
    error = error and abridge(error, _LONGEST_ERROR)
    tried = [one for one in run if not one.problem]
    first = next(failure for failure in real if failure.test == tests[0])
    if error and len(tests) > 1:
        bound = "at least " if (last.failed or 0) > len(last.failures) else ""
        advice = f"Start with the error that {bound}{len(tests)} of the {last.failed} failures share: {error}"
    elif len(tried) > 2 and all(first in one.failures for one in tried):
        advice = f"Find out whether {short_name(first.test)} or the code that it calls is wrong"
        advice += f": it failed alike in all {len(tried)} attempts that ran it"
        if error:
            advice += f", with {error}"
    elif error:
        advice = f"Start with {short_name(first.test)}, which fails with {error}"
    else:
        return
    yield cite(advice, last.filename)


def _close_gap(last: Measurement, target: float | None) -> Iterator[str]:
    """Only when no test fails: one that does stops short of lines that it will cover once it is mended."""
    if target is None or last.coverage >= target or not last.table.gaps or last.of.failed or last.of.problem:
        return
    gap = last.table.gaps[0]
    missed = last.table.missed
    share = f": {gap.missed} of the {missed} missed statements are there" if missed and gap.missed != missed else ""
    if gap.cover <= BARELY_RUN and last.table.spread.files > 1:
        advice = f"The tests barely run {gap.path}. Test it or, if it is no part of this work, leave it out of coverage"
    elif last.table.measure in ("branches", "functions"):
        advice = (
            f"To reach {percent(target)} of {last.table.measure}, cover those in {gap.path} at {clip(gap.lines, 100)}"
        )
    elif gap.lines:
        lines = f"{'line' if gap.lines.isdigit() else 'lines'} {clip(gap.lines, 100)}"
        advice = f"To reach {percent(target)}, cover {gap.path} {lines}"
    else:
        advice = f"To reach {percent(target)}, cover {gap.path}"
    yield cite(advice + share, last.of.filename)


def _stop_retrying(measurements: list[Measurement]) -> Iterator[str]:
    stalled = stalls(measurements)
    if stalled and stalled[-1][1] is measurements[-1]:
        before, last = stalled[-1]
        if last.of.failures and last.of.failures == before.of.failures:
            same = "failed the same tests with the same errors"
        elif not last.of.failures and not before.of.failures and last.table.gaps == before.table.gaps != []:
            same = "missed the same lines"
        else:
            return
        statement = f"Another plain retry is unlikely to help: the last two measured iterations {same}"
        yield cite(statement, before.of.filename, last.of.filename)


def _pin_scope(measurements: list[Measurement]) -> Iterator[str]:
    """Only where a wider scope came and went. Code that merely grew needs no advice."""
    for before, after in pairwise(measurement.of for measurement in measurements):
        shrank = (after.statements or 0) < (before.statements or 0)
        if before.run == after.run and shrank and is_scope_change(before, after):
            counts = f"iteration {before.iteration} measured {before.statements} statements"
            counts += f" and iteration {after.iteration} measured {after.statements}"
            statement = f"Keep --cov on just the modules that the work changes: {counts}"
            yield cite(statement, before.filename, after.filename)
            return


def _answer_reviews(objections: list[Objection]) -> Iterator[str]:
    if still_open := [objection for objection in objections if objection.open]:
        first = min(still_open, key=lambda objection: objection.is_unclear)
        which = f"the {len(still_open)} open objections, first" if len(still_open) > 1 else "the open objection"
        if first.is_unclear:
            which = "what blocked the last review, which may be"
        review = first.filenames[-1]
        yield cite(f"{_ANSWER}{which}: {clip(first.text, _LONGEST_OBJECTION)}", review)
        if unsure := [one for one in objections if one.is_unclear and not one.open and review in one.filenames]:
            yield cite(f"That review also lists {count(len(unsure), 'item')} that may object; read it whole", review)
    settled = [one for one in objections if one.came_back and not one.open]
    for objection in settled[:2]:
        reviews = len(objection.filenames)
        statement = f"{_IN_SIMILAR_WORK}, settle in the first draft what blocked {reviews} reviews here"
        advice = cite(f"{statement}: {clip(objection.text, _LONGEST_OBJECTION)}", objection.filenames[0])
        if objection.other_text:
            advice += cite(f" Then: {clip(objection.other_text, _LONGEST_OBJECTION)}", objection.filenames[-1])
        yield advice
