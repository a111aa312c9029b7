"""Reduces one archived folder to the digest that `cleanupd learnings` indexes."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from cleanupd.summary.analysis import summarise, summarise_again
from cleanupd.summary.artifacts import issue_number
from cleanupd.summary.failing_tests import error_template, placeholder_failures
from cleanupd.summary.iterations import PROBLEM_LABELS, scope_changes
from cleanupd.summary.model import ANALYSIS_VERSION, Iteration, PipelineOutcome, Summary
from cleanupd.summary.phrases import cite
from cleanupd.summary.readers.folder import WITHHELD_NOTE
from cleanupd.summary.readers.review_items import has_pass_mark
from cleanupd.summary.redaction import redact
from cleanupd.summary.stored import load, stored_stems
from cleanupd.text import printable

_NUMBER = re.compile(r"\b(?:0x[0-9a-fA-F]+|[0-9]+)\b")
_DIRECTORY = re.compile(r"(?<![\w.~:-])(?:[\w.~:-]*+[/\\]++)+")
# Grouping by a bare comparison, or by an error that pytest cut short, would join unrelated failures.
_UNINFORMATIVE_ERROR = re.compile(r"(?:\w*Error:? ?)?(?:assert [\W\d]*(?:False|None)?)?|.{0,30}\.\.\.")


class Sighting(Struct, frozen=True, array_like=True):
    """Holds a failure or objection seen in one folder. Sightings with equal `kind` and `key` count as the same."""

    kind: str  # a diagnosis, a problem, `no-data`, `scope-change`, `error`, `test` or `objection`
    key: str
    text: str
    filename: str


class Digest(Struct, frozen=True, kw_only=True, array_like=True):
    issue_number: int | None
    title: str | None
    outcome: PipelineOutcome
    outcome_reason: str
    recommendations: list[str]
    statements: list[str]  # the sentences that a search can show as excerpts
    sightings: list[Sighting]
    first_at_target: int | None  # the first iteration whose coverage met the target
    stall_iteration: int | None
    note: str | None  # a warning for the user
    is_read_from_artifacts: bool  # the folder has no usable summary, or an outdated one


def read_digest(folder: Path) -> tuple[Digest, str]:
    """Returns the folder's digest, and all the text that a search looks through."""
    newest = stored_stems(folder)[:1]
    stored = load(folder, newest[0]) if newest else None
    note = None
    if stored is None:
        summary = summarise(folder)
        if newest:
            note = printable(f"{folder / newest[0]}.json cannot be used, so its folder was read instead.")
    elif stored.analysis_version < ANALYSIS_VERSION and _can_be_read_again(folder, stored):
        summary = summarise_again(folder, stored)
    elif stored.format == 1:
        summary = msgspec.convert(_redacted(msgspec.to_builtins(stored)), Summary)
    else:
        summary = stored
    digest = Digest(
        issue_number=issue_number(folder.name),  # an outdated summary may have taken it from a date
        title=summary.title,
        outcome=summary.outcome,
        outcome_reason=summary.outcome_reason,
        recommendations=summary.recommendations,
        statements=list(_statements(summary)),
        sightings=list({(sighting.kind, sighting.key): sighting for sighting in _sightings(summary)}.values()),
        first_at_target=_first_at_target(summary),
        stall_iteration=summary.stall_iteration,
        note=note,
        is_read_from_artifacts=stored is None or stored.analysis_version < ANALYSIS_VERSION,
    )
    searchable = [digest.outcome, digest.outcome_reason, *digest.recommendations, *digest.statements]
    if stored and stored is not summary:  # the words of the outdated summary must still find the folder
        searchable += [stored.outcome, stored.outcome_reason, *stored.recommendations, *_statements(stored)]
    return digest, "\n".join(dict.fromkeys(searchable))


def _redacted(value: object) -> object:
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return redact(value) if isinstance(value, str) else value


def _can_be_read_again(folder: Path, stored: Summary) -> bool:
    """Tells whether a summary's files still exist, and none was withheld from it, which a brief must not quote."""
    if any(note.endswith(WITHHELD_NOTE) for note in stored.notes):
        return False
    cited = [iteration.filename for iteration in stored.iterations] + [verdict.filename for verdict in stored.verdicts]
    cited = cited or [artifact.filename for artifact in stored.key_artifacts]
    return all(os.path.isfile(folder / name) for name in cited)


def _first_at_target(summary: Summary) -> int | None:
    target = summary.coverage_target
    return next((gap.iteration for gap in summary.coverage_gaps if target is not None and gap.coverage >= target), None)


def _statements(summary: Summary) -> Iterator[str]:
    yield from (cite(diagnosis.text, *diagnosis.filenames) for diagnosis in summary.diagnoses)
    yield from (*summary.what_didnt_work, *summary.what_worked, *filter(None, [summary.stall_evidence]), *summary.notes)
    if summary.archive_note:
        yield f"Archived: {summary.archive_note.detail} ({summary.archive_note.reason})."
    last_seen_in = dict(_details(summary))
    yield from (cite(text, filename) for text, filename in last_seen_in.items())


def _details(summary: Summary) -> Iterator[tuple[str, str]]:
    """Yields a sentence for each review item, failure and coverage gap, with the file that it comes from."""
    for verdict in summary.verdicts:
        for issue in verdict.issues:
            is_remark = issue in verdict.unclear or has_pass_mark(issue)
            yield f"{'Remark' if is_remark else 'Objection'}: {issue}", verdict.filename
        if verdict.rationale:
            yield f"{verdict.decision}: {verdict.rationale}", verdict.filename
    for iteration in summary.iterations:
        for failure in iteration.failures:
            yield f"{failure.test} failed" + (f": {failure.error}" if failure.error else ""), iteration.filename
        if iteration.root_cause and not iteration.failures:
            yield f"Root cause: {iteration.root_cause}", iteration.filename
    for gap in summary.coverage_gaps:
        yield from ((f"Not covered: {lines}", gap.filename) for lines in gap.missing_lines)
    for verdict in summary.verdicts:
        yield from ((f"Remark: {item}", verdict.filename) for item in verdict.passes)


def _sightings(summary: Summary) -> Iterator[Sighting]:
    for iteration in summary.iterations:
        yield from _sightings_in(iteration)
    if all(diagnosis.kind != "wrong-scope" for diagnosis in summary.diagnoses):
        for before, after in scope_changes(summary.iterations):
            text = f"scope changed from {before.statements} to {after.statements} statements"
            yield Sighting("scope-change", "", text, after.filename)
    for diagnosis in summary.diagnoses:
        yield Sighting(diagnosis.kind, "", diagnosis.text, diagnosis.filenames[-1])
    for verdict in summary.verdicts:
        for issue in verdict.clear_blockers:
            if not has_pass_mark(issue):  # format 1 stored passes as issues
                yield Sighting("objection", issue, issue, verdict.filename)


def _sightings_in(iteration: Iteration) -> Iterator[Sighting]:
    if iteration.problem and iteration.problem != "unreadable" and not iteration.xfailed:
        text = iteration.root_cause or PROBLEM_LABELS[iteration.problem]
        yield Sighting(iteration.problem, "", text, iteration.filename)
    if iteration.no_data and not iteration.problem:
        yield Sighting("no-data", "", iteration.unmeasured_cause or "", iteration.filename)
    unwritten = placeholder_failures(iteration)
    for failure in iteration.failures:
        error = error_template(failure) or ""
        if failure in unwritten:
            yield Sighting("placeholder-tests", "", error, iteration.filename)
        elif not _UNINFORMATIVE_ERROR.fullmatch(error):
            key = _NUMBER.sub("N", _DIRECTORY.sub("…/", error))
            yield Sighting("error", key, error, iteration.filename)
        else:
            yield Sighting("test", failure.test, f"{failure.test} failed", iteration.filename)
