"""What worked and what did not. Each statement names the files that it rests on."""

from collections.abc import Iterator
from itertools import pairwise

from cleanupd.summary.evidence import Evidence
from cleanupd.summary.failing_tests import abridge, by_error
from cleanupd.summary.iterations import Measurement, any_passed, is_scope_change, set_aside
from cleanupd.summary.model import Iteration, Objection, Verdict
from cleanupd.summary.phrases import cite, clip, numbered, percent, short_name
from cleanupd.text import count, some


def what_worked(evidence: Evidence) -> Iterator[str]:
    yield from _first_success(evidence)
    yield from _best_gain(evidence.measurements)
    yield from _mended_tests(evidence.last_run, evidence.xfailed_tests)
    yield from _approval(evidence.verdicts)


def what_didnt_work(evidence: Evidence, objections: list[Objection]) -> Iterator[str]:
    yield from _failing_at_the_end(evidence.iterations)
    yield from _failed_before_success(evidence.iterations)
    yield from _short_of_target(evidence)
    yield from _unmeasured(evidence)
    yield from _worst_drop(evidence.measurements)
    yield from _blocks(evidence.verdicts, objections)


def _first_success(evidence: Evidence) -> Iterator[str]:
    if success := next((one for one in evidence.iterations if one.outcome == "SUCCESS"), None):
        goal = "passed with no failing test" if evidence.target is None else "met the target with no failing test"
        when = "The first iteration" if success.iteration == 1 else f"Iteration {success.iteration} was the first that"
        yield cite(f"{when} {goal}{set_aside(success)}", success.filename)
    elif clean := [one for one in evidence.iterations if one.passed and not one.failed and not one.problem]:
        last = clean[-1]
        yield cite(
            f"{count(last.passed or 0, 'test')} passed in iteration {last.iteration}, none failed{set_aside(last)}",
            last.filename,
        )


def _comparable(measurements: list[Measurement]) -> list[tuple[Measurement, Measurement]]:
    return [
        (before, after)
        for before, after in pairwise(measurements)
        if (before.of.run, before.table.measure) == (after.of.run, after.table.measure)
        and not is_scope_change(before.of, after.of)
    ]


def _change(pair: tuple[Measurement, Measurement]) -> float:
    return pair[1].coverage - pair[0].coverage


def _step(verb: str, before: Measurement, after: Measurement, detail: str) -> str:
    figures = f"from {percent(before.coverage)} to {percent(after.coverage)}"
    statement = f"Coverage {verb} most in iteration {after.of.iteration}, {figures}{detail}"
    return cite(statement, before.of.filename, after.of.filename)


def _best_gain(measurements: list[Measurement]) -> Iterator[str]:
    if gains := [pair for pair in _comparable(measurements) if _change(pair) > 0 and any_passed(pair[1].of)]:
        before, after = max(gains, key=_change)
        more = (after.of.passed or 0) - (before.of.passed or 0) if before.of.passed is not None else 0
        yield _step("rose", before, after, f", with {count(more, 'more passing test')}" if more > 0 else "")


def _worst_drop(measurements: list[Measurement]) -> Iterator[str]:
    if drops := [pair for pair in _comparable(measurements) if _change(pair) < 0]:
        yield _step("fell", *min(drops, key=_change), "")


def _mended_tests(run: list[Iteration], xfailed: set[str]) -> Iterator[str]:
    last = run[-1] if run else None
    # Only a complete list of the last failures shows that a test is not among them.
    if last is None or last.problem or not any_passed(last) or (last.failed or 0) > len(last.failures):
        return
    last_failed_in = {failure.test: one for one in run if not one.problem for failure in one.failures}
    mended = {
        test: before
        for test, before in last_failed_in.items()
        if before is not last and test not in xfailed and _is_all_still_run(before, last, len(xfailed))
    }
    if mended:
        names = some([clip(short_name(test), 80) for test in mended])
        latest = max(mended.values(), key=lambda one: one.iteration)
        yield cite(f"No longer failing by iteration {last.iteration}: {names}", latest.filename, last.filename)


def _is_all_still_run(before: Iteration, last: Iteration, named_xfails: int) -> bool:
    """A test also stops failing when it is deleted, skipped or marked XFAIL."""
    if last.skipped > before.skipped or last.xfailed > max(before.xfailed, named_xfails):
        return False
    if before.passed is None or last.passed is None:
        return True
    return last.passed + (last.failed or 0) + last.xfailed >= before.passed + (before.failed or 0) + before.xfailed


def _approval(verdicts: list[Verdict]) -> Iterator[str]:
    approved = [index for index, verdict in enumerate(verdicts) if verdict.verdict == "APPROVED"]
    if approved:
        rounds = approved[-1] - (approved[-2] + 1 if len(approved) > 1 else 0)
        verdict = verdicts[approved[-1]]
        when = f"after {count(rounds, 'blocked round')}" if rounds else "without a revision"
        why = f": {clip(verdict.rationale, 160)}" if verdict.rationale else ""
        yield cite(f"Approved {when}{why}", verdict.filename)


def _failing_at_the_end(iterations: list[Iteration]) -> Iterator[str]:
    with_result = [one for one in iterations if not one.problem]
    if not with_result:
        return
    last = with_result[-1]
    for error, tests in by_error(last.failures)[:3]:
        failing = [one for one in with_result if set(tests) <= {failure.test for failure in one.failures}]
        when = numbered("iteration", [one.iteration for one in failing])
        how = f", {'last ' if len(failing) > 1 else ''}with {abridge(error, 200)}" if error else ""
        yield cite(f"{some(tests, 2)} failed in {when}{how}", last.filename)
    if last.failed and not last.failures:
        yield cite(f"{count(last.failed, 'test')} failed in iteration {last.iteration}", last.filename)


def _failed_before_success(iterations: list[Iteration]) -> Iterator[str]:
    failed = [one for one in iterations if one.outcome == "FAILURE" and one.coverage is not None]
    if failed and iterations[-1].outcome == "SUCCESS":
        which = numbered("Iteration", [one.iteration for one in failed])
        yield cite(f"{which} fell short before the last one passed", *(one.filename for one in failed))


def _short_of_target(evidence: Evidence) -> Iterator[str]:
    if evidence.measurements and evidence.target is not None:
        last = evidence.measurements[-1]
        if (short := round(evidence.target - last.coverage, 2)) > 0:
            points = f"{short:g} point{'' if short == 1 else 's'}"
            yield cite(f"Coverage was last {points} short of {percent(evidence.target)}", last.of.filename)


def _unmeasured(evidence: Evidence) -> Iterator[str]:
    """With no target, a run that prints no coverage has done nothing wrong."""
    by_cause: dict[str | None, list[Iteration]] = {}
    for one in evidence.iterations:
        is_fault = one.problem or one.no_data or evidence.target is not None
        if one.coverage is None and is_fault and one.problem != "unreadable":
            by_cause.setdefault(one.unmeasured_cause, []).append(one)
    for cause, group in by_cause.items():
        which = numbered("Iteration", [one.iteration for one in group])
        yield cite(f"{which} measured nothing; {cause}", *(one.filename for one in group))


def _blocks(verdicts: list[Verdict], objections: list[Objection]) -> Iterator[str]:
    if blocked := [verdict.filename for verdict in verdicts if verdict.verdict == "BLOCKED"]:
        statement = f"{len(blocked)} of {count(len(verdicts), 'review')} blocked"
        if recurring := sum(objection.came_back for objection in objections):
            statement += f", and {count(recurring, 'objection')} came back after a revision"
        yield cite(statement, *blocked)
