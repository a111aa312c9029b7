"""All that `learnings` needs of one archived folder."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec import Struct

from cleanupd.summary.analysis import summarise, summarise_again
from cleanupd.summary.failing_tests import placeholders, template
from cleanupd.summary.iterations import PROBLEMS, any_passed, is_scope_change
from cleanupd.summary.model import FORMAT, Ending, Iteration, Summary
from cleanupd.summary.objections import blocking_issues
from cleanupd.summary.phrases import cite
from cleanupd.summary.privacy import redact
from cleanupd.summary.readers.stance import has_pass_mark
from cleanupd.summary.stored import load, stored_stems
from cleanupd.text import printable

_NUMBER = re.compile(r"\b(?:0x[0-9a-fA-F]+|[0-9]+)\b")
_DIRECTORY = re.compile(r"(?<![\w.~:-])(?:[\w.~:-]*+[/\\]++)+")
# An error that is a bare comparison, or that pytest cut short, would join failures that have nothing in common.
_SAYS_NOTHING = re.compile(r"(?:\w*Error:? ?)?(?:assert [\W\d]*(?:False|None)?)?|.{0,30}\.\.\.")


class Sighting(Struct, frozen=True, array_like=True):
    """A trouble in one folder. Those with the same kind and key are the same one."""

    kind: str  # a diagnosis, a problem, `no-data`, `scope-change`, `error`, `test` or `objection`
    key: str
    text: str
    filename: str


class Digest(Struct, frozen=True, kw_only=True, array_like=True):
    issue_number: int | None
    title: str | None
    outcome: Ending
    outcome_reason: str
    recommendations: list[str]
    statements: list[str]
    sightings: list[Sighting]
    first_at_target: int | None
    stall_iteration: int | None
    note: str | None
    is_read_from_artifacts: bool


def read_digest(folder: Path) -> tuple[Digest, str]:
    """Also all the text that a search looks through."""
    newest = stored_stems(folder)[:1]
    stored = load(folder, newest[0]) if newest else None
    note = None
    if stored is None:
        summary = summarise(folder)
        if newest:
            note = printable(f"{folder / newest[0]}.json cannot be used, so its folder was read instead.")
    elif stored.format < FORMAT and _has_its_artifacts(folder, stored):
        summary = summarise_again(folder, stored)
    elif stored.format < FORMAT:
        summary = msgspec.convert(_redacted(msgspec.to_builtins(stored)), Summary)
    else:
        summary = stored
    digest = Digest(
        issue_number=summary.issue_number,
        title=summary.title,
        outcome=summary.outcome,
        outcome_reason=summary.outcome_reason,
        recommendations=summary.recommendations,
        statements=list(_statements(summary)),
        sightings=list({(one.kind, one.key): one for one in _sightings(summary)}.values()),
        first_at_target=_first_at_target(summary),
        stall_iteration=summary.stall_iteration,
        note=note,
        is_read_from_artifacts=stored is None or stored.format < FORMAT,
    )
    said = [digest.outcome, digest.outcome_reason, *digest.recommendations, *digest.statements]
    if stored and stored is not summary:  # its words still find the folder
        said += [stored.outcome, stored.outcome_reason, *stored.recommendations, *_statements(stored)]
    return digest, "\n".join(dict.fromkeys(said))


def _generalised(error: str) -> str:
    return _NUMBER.sub("N", _DIRECTORY.sub("…/", error))


def _redacted(value: object) -> object:
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return redact(value) if isinstance(value, str) else value


def _has_its_artifacts(folder: Path, stored: Summary) -> bool:
    cited = [run.filename for run in stored.test_runs] + [verdict.filename for verdict in stored.verdicts]
    cited = cited or [artifact.filename for artifact in stored.key_artifacts]
    return all(os.path.isfile(folder / name) for name in cited)


def _first_at_target(summary: Summary) -> int | None:
    target = summary.coverage_target
    return next((gap.iteration for gap in summary.coverage_gaps if target is not None and gap.coverage >= target), None)


def _statements(summary: Summary) -> Iterator[str]:
    yield from (cite(one.text, *one.filenames) for one in summary.diagnoses)
    yield from (*summary.what_didnt_work, *summary.what_worked, *filter(None, [summary.stall_evidence]), *summary.notes)
    if summary.archive:
        yield f"Archived: {summary.archive.detail} ({summary.archive.reason})."
    last_seen_in = dict(_facts(summary))
    yield from (cite(text, filename) for text, filename in last_seen_in.items())


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    for verdict in summary.verdicts:
        for issue in verdict.issues:
            yield f"{'Passed' if has_pass_mark(issue) else 'Objection'}: {issue}", verdict.filename
        if verdict.rationale:
            yield f"{verdict.verdict}: {verdict.rationale}", verdict.filename
    for run in summary.test_runs:
        for failure in run.failures:
            yield f"{failure.test} failed" + (f": {failure.error}" if failure.error else ""), run.filename
        if run.root_cause and not run.failures:
            yield f"Root cause: {run.root_cause}", run.filename
    for gap in summary.coverage_gaps:
        yield from ((f"Not covered: {lines}", gap.filename) for lines in gap.missing_lines)
    for verdict in summary.verdicts:
        yield from ((f"Passed: {item}", verdict.filename) for item in verdict.passes)


def _sightings(summary: Summary) -> Iterator[Sighting]:
    for run in summary.test_runs:
        yield from _sightings_in_run(run)
    if all(diagnosis.kind != "wrong-scope" for diagnosis in summary.diagnoses):
        for before, after in pairwise(run for run in summary.test_runs if run.coverage is not None):
            if before.run == after.run and is_scope_change(before, after):
                text = f"scope changed from {before.statements} to {after.statements} statements"
                yield Sighting("scope-change", "", text, after.filename)
    for diagnosis in summary.diagnoses:
        yield Sighting(diagnosis.kind, "", diagnosis.text, diagnosis.filenames[-1])
    for verdict in summary.verdicts:
        for issue in blocking_issues(verdict):
            if issue not in verdict.unclear and not has_pass_mark(issue):  # which format 1 took for an objection
                yield Sighting("objection", issue, issue, verdict.filename)


def _sightings_in_run(run: Iteration) -> Iterator[Sighting]:
    if run.problem and run.problem != "unreadable" and not run.xfailed:
        yield Sighting(run.problem, "", run.root_cause or PROBLEMS[run.problem], run.filename)
    if run.no_data and not run.problem:
        yield Sighting("no-data", "", run.unmeasured_cause or "", run.filename)
    unwritten = placeholders(run.failures, any_passed=any_passed(run))
    for failure in run.failures:
        error = template(failure) or ""
        if failure in unwritten:
            yield Sighting("placeholder-tests", "", error, run.filename)
        elif not _SAYS_NOTHING.fullmatch(error):
            yield Sighting("error", _generalised(error), error, run.filename)
        else:
            yield Sighting("test", failure.test, f"{failure.test} failed", run.filename)
