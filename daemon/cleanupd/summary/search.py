"""Finding words in a summary."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from cleanupd.summary.model import Outcome, Summary
from cleanupd.summary.phrases import cite

_MOST_EXCERPTS = 5


class Match(Struct, frozen=True, kw_only=True):
    folder: str
    issue_number: int | None
    title: str | None
    outcome: Outcome
    outcome_reason: str
    excerpts: list[str]
    recommendations: list[str]


def match(folder: str, name: str, summary: Summary, words: Sequence[str]) -> Match | None:
    """None unless every word is in the folder's `name`, or in what the summary says."""
    wanted = [_folded(word) for word in words]
    shown = [name, summary.title or "", summary.outcome, summary.outcome_reason, *summary.recommendations]
    statements = list(_statements(summary))
    everything = _folded("\n".join([*shown, *statements]))
    if not all(word in everything for word in wanted):
        return None
    hits = {statement: sum(word in _folded(statement) for word in wanted) for statement in statements}
    return Match(
        folder=folder,
        issue_number=summary.issue_number,
        title=summary.title,
        outcome=summary.outcome,
        outcome_reason=summary.outcome_reason,
        excerpts=sorted(filter(hits.__getitem__, hits), key=lambda statement: -hits[statement])[:_MOST_EXCERPTS],
        recommendations=summary.recommendations,
    )


def _statements(summary: Summary) -> Iterator[str]:
    yield from (*summary.what_didnt_work, *summary.what_worked, summary.stall_evidence or "", *summary.notes)
    if summary.archive:
        yield f"Archived: {summary.archive.detail} ({summary.archive.reason})."
    last_seen_in = dict(_facts(summary))
    yield from (cite(text, filename) for text, filename in last_seen_in.items())


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    for verdict in summary.verdicts:
        yield from ((f"Objection: {issue}", verdict.filename) for issue in verdict.issues)
        if verdict.rationale:
            yield f"{verdict.verdict}: {verdict.rationale}", verdict.filename
    for run in summary.test_runs:
        for failure in run.failures:
            yield f"{failure.test} failed" + (f": {failure.error}" if failure.error else ""), run.filename
        if run.root_cause and not run.failures:
            yield f"Root cause: {run.root_cause}", run.filename
    for gap in summary.coverage_gaps:
        yield from ((f"Not covered: {lines}", gap.filename) for lines in gap.missing_lines)


def _folded(text: str) -> str:
    return text.casefold().replace("\\", "/")
