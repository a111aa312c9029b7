"""What worked and what did not. Each statement names the files that it rests on."""

from collections.abc import Iterator
from itertools import pairwise

from cleanupd.summary.evidence import Evidence
from cleanupd.summary.iterations import Measurement, by_error, is_scope_change
from cleanupd.summary.model import Iteration, Verdict
from cleanupd.summary.phrases import cite, clip, numbered, percent, short_name
from cleanupd.text import count, some


def what_worked(evidence: Evidence) -> Iterator[str]:
    yield from _first_success(evidence)
    yield from _best_gain(evidence.measurements)
    yield from _mended_tests(evidence.iterations)
    yield from _approval(evidence.verdicts)


def what_didnt_work(evidence: Evidence) -> Iterator[str]:
    yield from _failing_at_the_end(evidence.iterations)
    yield from _short_of_target(evidence)
    yield from _unmeasured(evidence.iterations)
    yield from _worst_drop(evidence.measurements)
    yield from _blocks(evidence)


def _first_success(evidence: Evidence) -> Iterator[str]:
    if success := next((one for one in evidence.iterations if one.outcome == "SUCCESS"), None):
        goal = "passed every test" if evidence.target is None else "met the target with no failing test"
        when = "The first iteration" if success.iteration == 1 else f"Iteration {success.iteration} was the first that"
        yield cite(f"{when} {goal}", success.filename)
    elif clean := [one for one in evidence.iterations if one.passed and not one.failed and not one.problem]:
        last = clean[-1]
        yield cite(
            f"{count(last.passed or 0, 'test')} passed in iteration {last.iteration}, none failed", last.filename
        )


def _comparable(measurements: list[Measurement]) -> list[tuple[Measurement, Measurement]]:
    return [
        (before, after)
        for before, after in pairwise(measurements)
        if before.of.run == after.of.run and not is_scope_change(before.of.statements, after.of.statements)
    ]


def _change(pair: tuple[Measurement, Measurement]) -> float:
    return pair[1].coverage - pair[0].coverage


def _step(verb: str, before: Measurement, after: Measurement, detail: str) -> str:
    figures = f"from {percent(before.coverage)} to {percent(after.coverage)}"
    statement = f"Coverage {verb} most in iteration {after.of.iteration}, {figures}{detail}"
    return cite(statement, before.of.filename, after.of.filename)


def _best_gain(measurements: list[Measurement]) -> Iterator[str]:
    if gains := [pair for pair in _comparable(measurements) if _change(pair) > 0]:
        before, after = max(gains, key=_change)
        more = (after.of.passed or 0) - (before.of.passed or 0) if before.of.passed is not None else 0
        yield _step("rose", before, after, f", with {count(more, 'more passing test')}" if more > 0 else "")


def _worst_drop(measurements: list[Measurement]) -> Iterator[str]:
    if drops := [pair for pair in _comparable(measurements) if _change(pair) < 0]:
        yield _step("fell", *min(drops, key=_change), "")


def _mended_tests(iterations: list[Iteration]) -> Iterator[str]:
    last = iterations[-1] if iterations else None
    # Only a complete list of the last failures shows that a test is not among them.
    if last is None or last.problem or not last.passed or (last.failed or 0) > len(last.failures):
        return
    earlier = [one for one in iterations if one.run == last.run and not one.problem]
    last_failed_in = {failure.test: one.filename for one in earlier for failure in one.failures}
    if mended := {test: filename for test, filename in last_failed_in.items() if filename != last.filename}:
        names = some([clip(short_name(test), 80) for test in mended])
        latest = next(one.filename for one in reversed(earlier) if one.filename in mended.values())
        yield cite(f"No longer failing by iteration {last.iteration}: {names}", latest, last.filename)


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
        how = f", {'last ' if len(failing) > 1 else ''}with {error}" if error else ""
        yield cite(f"{some(tests, 2)} failed in {when}{how}", last.filename)
    if last.failed and not last.failures:
        yield cite(f"{count(last.failed, 'test')} failed in iteration {last.iteration}", last.filename)


def _short_of_target(evidence: Evidence) -> Iterator[str]:
    if evidence.measurements and evidence.target is not None:
        last = evidence.measurements[-1]
        if (short := round(evidence.target - last.coverage, 2)) > 0:
            yield cite(f"Coverage ended {short:g} points short of {percent(evidence.target)}", last.of.filename)


def _unmeasured(iterations: list[Iteration]) -> Iterator[str]:
    by_cause: dict[str | None, list[Iteration]] = {}
    for iteration in iterations:
        if iteration.coverage is None:
            by_cause.setdefault(iteration.unmeasured_cause, []).append(iteration)
    for cause, group in by_cause.items():
        which = numbered("Iteration", [one.iteration for one in group])
        yield cite(f"{which} measured nothing; {cause}", *(one.filename for one in group))


def _blocks(evidence: Evidence) -> Iterator[str]:
    if blocked := [verdict.filename for verdict in evidence.verdicts if verdict.verdict == "BLOCKED"]:
        statement = f"{len(blocked)} of {count(len(evidence.verdicts), 'review')} blocked"
        if recurring := sum(len(objection.filenames) > 1 for objection in evidence.objections):
            statement += f", and {count(recurring, 'objection')} came back after a revision"
        yield cite(statement, *blocked)
