"""Writes the recommendations. Each needs evidence in the folder, so a clean run gets none."""

from collections.abc import Iterator

from cleanupd.summary.evidence import Evidence
from cleanupd.summary.failing_tests import group_by_error, placeholder_failures, shorten_error
from cleanupd.summary.iterations import COMPILED_RUNNERS, Measurement, find_stalls, scope_changes
from cleanupd.summary.model import Diagnosis, DiagnosisKind, Iteration, Objection, Verdict
from cleanupd.summary.phrases import cite, percent, short_name, truncate
from cleanupd.summary.readers.runs.coverage_table import BARELY_RUN_PERCENT
from cleanupd.summary.remedies import split_remedy
from cleanupd.text import count

ADVICE_BY_DIAGNOSIS: dict[DiagnosisKind, str] = {
    "placeholder-tests": "Write real tests in place of the placeholders; no change to the code can make those pass",
    "xfail": "Take the XFAIL marks off and mend what fails; a marked test proves nothing",
    "wrong-scope": "Point --cov at just the modules that the work changes, and measure again",
    "end-to-end": "Mend what fails end to end, and run it again; the other tests do not show that fault",
}
_ADVICE_BY_PROBLEM = {
    "timeout": "Find the test that hangs, or allow more time: iteration {} timed out",
    "missing-command": "Install the test command where the pipeline runs: iteration {} could not start it",
    "interrupted": "Run the tests to their end: iteration {} was interrupted",
    "no-tests": "Check the test path and selection: iteration {} ran no test",
    "no-result": "Run the tests again: iteration {} left no result",
}
_ANSWER_PREFIX = "Answer "
_SIMILAR_WORK_PREFIX = "In similar work"
OBJECTION_ADVICE_PREFIXES = (_ANSWER_PREFIX, _SIMILAR_WORK_PREFIX)  # how the recommendations about objections begin
_MAX_ERROR_LENGTH = 160
_MAX_OPEN_OBJECTIONS = 5
_MAX_SETTLED_OBJECTIONS = 2


def recommendations(
    evidence: Evidence, diagnoses: list[Diagnosis], objections: list[Objection], *, is_settled: bool
) -> Iterator[str]:
    """Yields the advice, the most urgent first. With `is_settled`, the last review needs no answer."""
    diagnosed = {diagnosis.kind for diagnosis in diagnoses}
    for diagnosis in diagnoses:
        yield cite(ADVICE_BY_DIAGNOSIS[diagnosis.kind], diagnosis.filenames[-1])
    if evidence.iterations:
        last = evidence.iterations[-1]
        # If every test is an XFAIL or a placeholder, that explains the missing coverage, and --cov is not to blame.
        is_explained = ("xfail" in diagnosed and last.problem == "no-tests") or (
            "placeholder-tests" in diagnosed and not last.problem
        )
        if not is_explained:
            yield from _advise_on_missing_result(last)
        yield from _advise_on_failing_tests(evidence.last_run)
    if not diagnosed & {"placeholder-tests", "wrong-scope"}:
        if measured := evidence.last_measurement:
            if "xfail" not in diagnosed:
                yield from _advise_on_coverage_gap(measured, evidence.target)
            yield from _advise_on_stall(evidence.measurements)
        yield from _advise_on_scope(evidence.iterations)
    if not is_settled and evidence.verdicts and evidence.verdicts[-1].decision == "BLOCKED":
        yield from _advise_on_blocking_review(evidence.verdicts[-1])
        objections = [objection for objection in objections if objection.came_back]
    yield from _advise_on_settled_objections(objections)


def _advise_on_missing_result(last: Iteration) -> Iterator[str]:
    if last.problem == "collection-error":
        culprit = last.failures[0] if last.failures else None
        error = f": {shorten_error(culprit.error, _MAX_ERROR_LENGTH)}" if culprit and culprit.error else ""
        goal = "compile" if last.runner in COMPILED_RUNNERS else "importable"
        yield cite(f"Make {culprit.test if culprit else 'the tests'} {goal} first{error}", last.filename)
    elif last.problem == "no-tests" and last.skipped:
        yield cite(f"Make the skipped tests run; in iteration {last.number}, {last.root_cause}", last.filename)
    elif last.problem == "crash":
        yield cite(f"Start with the {last.root_cause}", last.filename)
    elif last.problem in _ADVICE_BY_PROBLEM:
        yield cite(_ADVICE_BY_PROBLEM[last.problem].format(last.number), last.filename)
    elif last.no_data:
        advice = "Make the tests import what --cov names, or point --cov at what they import"
        yield cite(f"{advice}; any 0% there is no measurement", last.filename)
    elif last.outcome == "UNKNOWN" and not last.problem:
        how = "with --cov" if last.runner == "pytest" else "with a report of their total coverage"
        yield cite(f"Run the tests {how}, so that the target can be checked", last.filename)


def _advise_on_failing_tests(run: list[Iteration]) -> Iterator[str]:
    last = run[-1]
    unwritten = placeholder_failures(last)
    real_failures = [failure for failure in last.failures if failure not in unwritten]
    if last.problem or not real_failures:
        return
    error, tests = group_by_error(real_failures)[0]
    error = error and shorten_error(error, _MAX_ERROR_LENGTH)
    with_result = [result for result in run if not result.problem]
    first = next(failure for failure in real_failures if failure.test == tests[0])
    if error and len(tests) > 1:
        at_least = "at least " if last.has_unlisted_failures else ""
        advice = f"Start with the error that {at_least}{len(tests)} of the {last.failed} failures share: {error}"
    elif len(with_result) > 2 and all(first in result.failures for result in with_result):
        advice = f"Find out whether {short_name(first.test)} or the code that it calls is wrong"
        advice += f": it failed alike in all {len(with_result)} attempts that ran it"
        if error:
            advice += f", with {error}"
    elif error:
        advice = f"Start with {short_name(first.test)}, which fails with {error}"
    else:
        return
    yield cite(advice, last.filename)


def _advise_on_coverage_gap(last: Measurement, target: float | None) -> Iterator[str]:
    """Names the lines to cover, but only if no test fails: a failing test may cover those lines once it is fixed."""
    is_clean = not (last.iteration.failed or last.iteration.problem)
    if target is None or last.coverage >= target or not last.table.gaps or not is_clean:
        return
    gap = last.table.gaps[0]
    missed = last.table.missed
    share = f": {gap.missed} of the {missed} missed statements are there" if missed and gap.missed != missed else ""
    if gap.cover <= BARELY_RUN_PERCENT and last.table.spread.files > 1:
        advice = f"The tests barely run {gap.path}. Test it or, if it is no part of this work, leave it out of coverage"
    elif last.table.measure in ("branches", "functions"):
        lines = truncate(gap.lines, 100)
        advice = f"To reach {percent(target)} of {last.table.measure}, cover those in {gap.path} at {lines}"
    elif gap.lines:
        lines = f"{'line' if gap.lines.isdigit() else 'lines'} {truncate(gap.lines, 100)}"
        advice = f"To reach {percent(target)}, cover {gap.path} {lines}"
    else:
        advice = f"To reach {percent(target)}, cover {gap.path}"
    yield cite(advice + share, last.iteration.filename)


def _advise_on_stall(measurements: list[Measurement]) -> Iterator[str]:
    stalled = find_stalls(measurements)
    if stalled and stalled[-1][1] is measurements[-1]:
        before, last = stalled[-1]
        if last.iteration.failures != before.iteration.failures:
            return
        if last.iteration.failures:
            same = "failed the same tests with the same errors"
        elif last.table.gaps and last.table.gaps == before.table.gaps:
            same = "missed the same lines"
        else:
            return
        statement = f"Another plain retry is unlikely to help: the last two measured iterations {same}"
        yield cite(statement, before.iteration.filename, last.iteration.filename)


def _advise_on_scope(iterations: list[Iteration]) -> Iterator[str]:
    """Advises a constant coverage scope if the scope shrank within a run. Code that merely grew needs no advice."""
    for before, after in scope_changes(iterations):
        if (after.statements or 0) < (before.statements or 0):
            counts = f"iteration {before.number} measured {before.statements} statements"
            counts += f" and iteration {after.number} measured {after.statements}"
            statement = f"Keep --cov on just the modules that the work changes: {counts}"
            yield cite(statement, before.filename, after.filename)
            return


def _advise_on_blocking_review(review: Verdict) -> Iterator[str]:
    """Quotes what the last review asks for. If it has no clear blocker, quotes whatever else it lists."""
    asked = review.clear_blockers or review.issues
    quoted = asked[:_MAX_OPEN_OBJECTIONS]
    for number, objection in enumerate(quoted, 1):
        if not review.clear_blockers:
            which = "what blocked the last review, which may be"
        else:
            which = f"open objection {number} of {len(asked)}" if len(asked) > 1 else "the open objection"
        yield cite(f"{_ANSWER_PREFIX}{which}: {objection}", review.filename)
    if not quoted:
        yield cite("Read the last review whole: it blocks, but no objection could be picked out", review.filename)
    elif left_out := len({*review.blocking_issues} - {*quoted}):
        statement = f"That review lists {count(left_out, 'more item')} that may object; read it whole"
        yield cite(statement, review.filename)


def _advise_on_settled_objections(objections: list[Objection]) -> Iterator[str]:
    """Passes on what blocked most often. Among equals, an objection with a remedy comes first."""
    settled = [it for it in objections if it.blocked and not (it.is_open or it.is_unclear)]
    settled.sort(key=lambda it: (-len(it.filenames), not split_remedy(it.text)[1]))
    for objection in settled[:_MAX_SETTLED_OBJECTIONS]:
        reviews = count(len(objection.filenames), "review")
        statement = f"{_SIMILAR_WORK_PREFIX}, settle in the first draft what blocked {reviews} here"
        advice = cite(f"{statement}: {objection.text}", objection.filenames[0])
        if objection.other_text:
            advice += cite(f" Then: {objection.other_text}", objection.filenames[-1])
        yield advice
