"""The troubles that the figures hide. Advice is given only once these are known."""

from cleanupd.summary.evidence import Evidence
from cleanupd.summary.failing_tests import abridge, by_error, placeholders
from cleanupd.summary.iterations import Measurement, any_passed, describe_run_trouble
from cleanupd.summary.model import Diagnosis, Iteration
from cleanupd.summary.phrases import clip, percent, short_name
from cleanupd.text import count, some

_FEWEST_IDLE_FILES = 2
_FEWEST_IDLE_FILES_WITHOUT_A_PASS = 15  # failing tests leave the work's own files idle too
_LEAP = 3


def diagnose(evidence: Evidence) -> list[Diagnosis]:
    found = (check(evidence) for check in (_placeholder_tests, _xfail, _wrong_scope, _end_to_end))
    return [diagnosis for diagnosis in found if diagnosis]


def _placeholder_tests(evidence: Evidence) -> Diagnosis | None:
    # A last iteration that timed out has not written them.
    last = next((one for one in reversed(evidence.last_run) if not one.problem), None)
    unwritten = placeholders(last.failures, any_passed=any_passed(last)) if last else []
    if last is None or not unwritten:
        return None
    failed = last.failed or 0
    are = "are unwritten placeholders, which fail"
    if failed == 1:
        which = f"The failing test of iteration {last.iteration} is an unwritten placeholder, which fails"
    elif len(unwritten) == failed:
        which = f"All {failed} failing tests of iteration {last.iteration} {are}"
    else:
        bound = "At least " if failed > len(last.failures) else ""
        are = are if len(unwritten) > 1 else "is an unwritten placeholder, which fails"
        which = f"{bound}{len(unwritten)} of the {failed} failing tests of iteration {last.iteration} {are}"
    error = abridge(by_error(unwritten)[0][0] or "", 120)
    text = f"{which} whatever the code does: {error}"
    return Diagnosis(kind="placeholder-tests", text=text, filenames=[last.filename])


def _xfail(evidence: Evidence) -> Diagnosis | None:
    if not evidence.iterations or not evidence.iterations[-1].xfailed:
        return None
    *earlier, last = evidence.last_run
    failed_in = {failure.test: one for one in earlier for failure in one.failures}
    if marked := [test for test in failed_in if test in evidence.xfailed_tests]:
        names = some([clip(short_name(test), 80) for test in marked])
        before = max((failed_in[test] for test in marked), key=lambda one: one.iteration)
        text = f"{names} failed, and then {'was' if len(marked) == 1 else 'were'} marked XFAIL and not mended"
        return Diagnosis(kind="xfail", text=text, filenames=[before.filename, last.filename])
    for before in reversed(earlier):
        if not evidence.xfailed_tests and _traded_failures_for_xfail(before, last):
            text = (
                f"Failures seem to have been marked XFAIL: from iteration {before.iteration} to {last.iteration}, "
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
    filenames = [last.of.filename]
    if last.coverage == 0 and any_passed(last.of):
        text = "Coverage measured the wrong code: tests pass, yet they run none of it"
    elif narrow := _narrower(evidence.measurements, last):
        filenames.insert(0, narrow.of.filename)
        text = (
            f"Coverage measured more than this work: {last.of.statements} statements in iteration {last.of.iteration}"
            f", against {narrow.of.statements} at {percent(narrow.coverage)} in iteration {narrow.of.iteration}"
        )
    elif _is_mostly_idle(last):
        text = (
            f"Coverage seems to have measured more than this work: the tests barely run {spread.barely_run} of its "
            f"{spread.files} files, which hold {spread.missed_in_barely_run} of the {last.table.missed} missed"
            " statements"
        )
    else:
        return None
    if spread.most_run and any_passed(last.of):
        text += f", while {spread.most_run[1]} is at {percent(spread.most_run[2])}"
    return Diagnosis(kind="wrong-scope", text=text, filenames=filenames)


def _narrower(measurements: list[Measurement], last: Measurement) -> Measurement | None:
    """An earlier measurement that the last one dwarfs with files that the tests barely run."""
    spread = last.table.spread
    if spread.barely_run < _FEWEST_IDLE_FILES or spread.missed_in_barely_run * 2 < (last.table.missed or 0):
        return None
    for before in reversed(measurements):
        is_dwarfed = 0 < (before.of.statements or 0) * _LEAP <= (last.of.statements or 0)
        if is_dwarfed and before.of.run == last.of.run and before.coverage > last.coverage:
            return before
    return None


def _is_mostly_idle(last: Measurement) -> bool:
    spread = last.table.spread
    mostly_passing = (last.of.passed or 0) > (last.of.failed or 0) and not last.of.problem
    return (
        spread.barely_run >= (_FEWEST_IDLE_FILES if mostly_passing else _FEWEST_IDLE_FILES_WITHOUT_A_PASS)
        and spread.barely_run * 2 >= spread.files
        and spread.missed_in_barely_run * 4 >= (last.table.missed or 0) * 3
    )


def _end_to_end(evidence: Evidence) -> Diagnosis | None:
    run = evidence.end_to_end
    if run is None or not (run.log.failed or run.log.problem in ("collection-error", "timeout", "crash")):
        return None
    which = "The end-to-end run failed" if run.is_latest else "The end-to-end run failed, and was not repeated"
    return Diagnosis(kind="end-to-end", text=f"{which}; {describe_run_trouble(run.log)}", filenames=[run.filename])
