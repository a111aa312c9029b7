"""Detects what test figures hide: placeholders, XFAIL marks, a wrong coverage scope and a failed end-to-end run."""

from cleanupd.summary.evidence import Evidence
from cleanupd.summary.failing_tests import group_by_error, placeholder_failures, shorten_error
from cleanupd.summary.iterations import Measurement, describe_test_failure
from cleanupd.summary.model import Diagnosis, Iteration
from cleanupd.summary.phrases import list_tests, percent
from cleanupd.text import count

_MIN_BARELY_RUN_FILES = 2
_MIN_BARELY_RUN_FILES_IF_FAILING = 15  # when tests fail, even the files under test barely run
_SCOPE_GROWTH_FACTOR = 3


def diagnose(evidence: Evidence) -> list[Diagnosis]:
    found = (check(evidence) for check in (_placeholder_tests, _xfail, _wrong_scope, _end_to_end))
    return [diagnosis for diagnosis in found if diagnosis]


def _placeholder_tests(evidence: Evidence) -> Diagnosis | None:
    # Skip iterations with no result: a final timeout does not mean that the placeholders were filled in.
    last = next((result for result in reversed(evidence.last_run) if not result.problem), None)
    if last is None or not (unwritten := placeholder_failures(last)):
        return None
    if last.failed == 1:
        which = "The failing test"
    elif len(unwritten) == last.failed:
        which = f"All {last.failed} failing tests"
    else:
        at_least = "At least " if last.has_unlisted_failures else ""
        which = f"{at_least}{len(unwritten)} of the {last.failed or 0} failing tests"
    is_single = last.failed == 1 or len(unwritten) == 1
    what = "is an unwritten placeholder, which fails" if is_single else "are unwritten placeholders, which fail"
    error = shorten_error(group_by_error(unwritten)[0][0] or "", 120)
    text = f"{which} of iteration {last.number} {what} whatever the code does: {error}"
    return Diagnosis(kind="placeholder-tests", text=text, filenames=[last.filename])


def _xfail(evidence: Evidence) -> Diagnosis | None:
    if not evidence.iterations or not evidence.iterations[-1].xfailed:
        return None
    *earlier, last = evidence.last_run
    failed_in = {failure.test: result for result in earlier for failure in result.failures}
    if marked := [test for test in failed_in if test in evidence.xfailed_tests]:
        before = max((failed_in[test] for test in marked), key=lambda result: result.number)
        were = "was" if len(marked) == 1 else "were"
        text = f"{list_tests(marked)} failed, and then {were} marked XFAIL and not mended"
        return Diagnosis(kind="xfail", text=text, filenames=[before.filename, last.filename])
    for before in reversed(earlier):
        if not evidence.xfailed_tests and _traded_failures_for_xfail(before, last):
            text = (
                f"Failures seem to have been marked XFAIL: from iteration {before.number} to {last.number}, "
                f"failing tests went from {before.failed} to {last.failed} and XFAIL from {before.xfailed} to "
                f"{last.xfailed}"
            )
            return Diagnosis(kind="xfail", text=text, filenames=[before.filename, last.filename])
    if last.problem == "no-tests":
        text = f"No test passes: {count(last.xfailed, 'test is', 'tests are')} marked XFAIL"
        return Diagnosis(kind="xfail", text=text, filenames=[last.filename])
    return None


def _traded_failures_for_xfail(before: Iteration, last: Iteration) -> bool:
    fewer_failures = (before.failed or 0) - (last.failed or 0)
    more_passes = (last.passed or 0) - (before.passed or 0)
    return not before.problem and last.xfailed > before.xfailed and fewer_failures > max(more_passes, 0)


def _wrong_scope(evidence: Evidence) -> Diagnosis | None:
    last = evidence.last_measurement
    if last is None or evidence.target is None or last.coverage >= evidence.target:
        return None
    spread = last.table.spread
    filenames = [last.iteration.filename]
    if last.coverage == 0 and last.iteration.any_passed:
        text = "Coverage measured the wrong code: tests pass, yet they run none of it"
    elif narrow := _earlier_narrower_measurement(evidence.measurements, last):
        filenames.insert(0, narrow.iteration.filename)
        text = (
            f"Coverage measured more than this work: {last.iteration.statements} statements "
            f"in iteration {last.iteration.number}, against {narrow.iteration.statements} "
            f"at {percent(narrow.coverage)} in iteration {narrow.iteration.number}"
        )
    elif _are_most_files_barely_run(last):
        text = (
            f"Coverage seems to have measured more than this work: the tests barely run {spread.barely_run} of its "
            f"{spread.files} files, which hold {spread.missed_in_barely_run} of the {last.table.missed} missed"
            " statements"
        )
    else:
        return None
    if spread.most_run and last.iteration.any_passed:
        text += f", while {spread.most_run[1]} is at {percent(spread.most_run[2])}"
    return Diagnosis(kind="wrong-scope", text=text, filenames=filenames)


def _earlier_narrower_measurement(measurements: list[Measurement], last: Measurement) -> Measurement | None:
    """Returns an earlier measurement of far fewer statements, if `last` is inflated by files that barely run."""
    spread = last.table.spread
    if spread.barely_run < _MIN_BARELY_RUN_FILES or spread.missed_in_barely_run * 2 < (last.table.missed or 0):
        return None
    for before in reversed(measurements):
        earlier, later = before.iteration, last.iteration
        is_much_smaller = 0 < (earlier.statements or 0) * _SCOPE_GROWTH_FACTOR <= (later.statements or 0)
        if is_much_smaller and earlier.run == later.run and before.coverage > last.coverage:
            return before
    return None


def _are_most_files_barely_run(last: Measurement) -> bool:
    spread = last.table.spread
    mostly_passing = (last.iteration.passed or 0) > (last.iteration.failed or 0) and not last.iteration.problem
    return (
        spread.barely_run >= (_MIN_BARELY_RUN_FILES if mostly_passing else _MIN_BARELY_RUN_FILES_IF_FAILING)
        and spread.barely_run * 2 >= spread.files
        and spread.missed_in_barely_run * 4 >= (last.table.missed or 0) * 3
    )


def _end_to_end(evidence: Evidence) -> Diagnosis | None:
    run = evidence.end_to_end
    if run is None or not (run.log.failed or run.log.problem in ("collection-error", "timeout", "crash")):
        return None
    subject = "The end-to-end run failed" if run.is_latest else "The end-to-end run failed, and was not repeated"
    return Diagnosis(kind="end-to-end", text=f"{subject}; {describe_test_failure(run.log)}", filenames=[run.filename])
