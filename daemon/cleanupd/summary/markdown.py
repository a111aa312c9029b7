"""Renders a summary as about two screens of Markdown. Whatever is cut here is complete in the JSON."""

import re
from collections.abc import Iterator
from itertools import groupby

from cleanupd.summary.iterations import describe_size
from cleanupd.summary.model import Iteration, Objection, Summary
from cleanupd.summary.phrases import cite, percent, truncate
from cleanupd.summary.remedies import shorten_objection
from cleanupd.text import count, printable

_MAX_TABLE_ROWS = 12
_MAX_CHART_POINTS = 40
_MAX_BULLETS = 6
_MAX_LISTED_OBJECTION_LENGTH = 400  # the recommendations quote an objection at full length
_MARKUP = re.compile(
    r"[\\`*\[\]<|~$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])"  # inline markup; an underscore within a word is none
    r"|:(?=//)|(?<=www)\.|@"  # what would become a link by itself
    r"|^[-+>#]|#$"  # what would open a block, or close a heading
)
_LIST_NUMBER = re.compile(r"^([0-9]+)([.)] )")


def escape(text: str) -> str:
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", printable(text)))


def markdown_lines(summary: Summary) -> list[str]:
    issue = f" for issue {summary.issue_number}" if summary.issue_number else ""
    lines = [f"# Learning summary{issue}" + (f": {escape(summary.title)}" if summary.title else "")]
    links = [f"- [{escape(it.filename)}]({it.link}): {it.description}" for it in summary.key_artifacts]
    no_trouble = "Nothing else on record." if summary.diagnoses or summary.stall_detected else "Nothing on record."
    sections = {
        "Outcome": list(_outcome(summary)),
        "Diagnosis": _bullets([cite(diagnosis.text, *diagnosis.filenames) for diagnosis in summary.diagnoses]),
        "Coverage Gap Analysis": list(_coverage(summary)),
        "Stall Analysis": [_stall(summary)],
        "Reviews": list(_reviews(summary)),
        "Key Artifacts": links or ["None."],
        "What Worked": _bullets(summary.what_worked) or ["Nothing on record."],
        "What Didn't Work": _bullets(summary.what_didnt_work) or [no_trouble],
        "Recommendations": _bullets(summary.recommendations) or ["None follow from this folder."],
        "Notes": _bullets(summary.notes),
    }
    for heading, body in sections.items():
        if body:
            lines += ["", f"## {heading}", *body]
    return lines


def _bullets(statements: list[str]) -> list[str]:
    rest = len(statements) - _MAX_BULLETS
    shown = statements if rest <= 1 else [*statements[:_MAX_BULLETS], f"{rest} more are in the JSON summary."]
    return [f"- {escape(statement)}" for statement in shown]


def _outcome(summary: Summary) -> Iterator[str]:
    yield f"**{summary.outcome}.** {escape(summary.outcome_reason)}"
    if note := summary.archive_note:
        when = f"; complete since {note.completed_at}" if note.completed_at else ""
        yield ""
        yield escape(f"Archived: {note.detail} ({note.reason}{when}).")


def _coverage(summary: Summary) -> Iterator[str]:
    if not summary.iterations:
        yield "No test runs."
        return
    if summary.coverage_target is None:
        yield "No target was set."
    else:
        source = summary.coverage_target_file or "from the pipeline's state"
        yield escape(cite(f"The target is {percent(summary.coverage_target)}", source))
    yield from ("", "| Iteration | Coverage | Passed | Missing lines | Root cause |", "|---|---|---|---|---|")
    rows = _table_rows(summary)
    if len(rows) > _MAX_TABLE_ROWS:
        first, last = rows[:2], rows[-(_MAX_TABLE_ROWS - 3) :]
        left_out = len(rows) - len(first) - len(last)
        rows = [*first, f"| … | | | | {left_out} more rows are in the JSON summary |", *last]
    yield from rows
    if len(summary.coverage_gaps) > 1:
        yield from _chart(summary)


def _table_rows(summary: Summary) -> list[str]:
    """Returns the rows of the coverage table. Consecutive iterations with the same cells share a row."""
    missing = {gap.iteration: gap.missing_lines for gap in summary.coverage_gaps}
    runs = list(dict.fromkeys(iteration.run for iteration in summary.iterations))

    def run_and_cells(iteration: Iteration) -> tuple[int, list[str]]:
        files = missing.get(iteration.number, [])
        rest = [f"and {count(len(files) - 2, 'more file')}"] if len(files) > 2 else []
        return iteration.run, [
            "not measured" if iteration.coverage is None else percent(iteration.coverage) + describe_size(iteration),
            "" if iteration.passed is None else str(iteration.passed),
            "; ".join([truncate(lines, 90) for lines in files[:2]] + rest),
            iteration.root_cause or "",
        ]

    rows = []
    for (run, cells), group in groupby(summary.iterations, run_and_cells):
        first, *others = group
        label = f"{first.number}-{others[-1].number}" if others else str(first.number)
        if len(runs) > 1:
            label += f", run {runs.index(run) + 1}"
        label += f" ({first.filename} to {others[-1].filename})" if others else f" ({first.filename})"
        rows.append(f"| {' | '.join(map(escape, [label, *cells]))} |")
    return rows


def _chart(summary: Summary) -> Iterator[str]:
    points = summary.coverage_gaps[-_MAX_CHART_POINTS:]
    target = summary.coverage_target
    yield from ("", "```mermaid", "xychart-beta")
    yield f'  x-axis "Iteration" [{", ".join(str(point.iteration) for point in points)}]'
    yield f'  y-axis "Coverage %{"" if target is None else " (line: target)"}" 0 --> 100'
    yield f"  bar [{', '.join(f'{point.coverage:g}' for point in points)}]"
    if target is not None:
        yield f"  line [{', '.join([f'{target:g}'] * len(points))}]"
    yield "```"


def _stall(summary: Summary) -> str:
    if summary.stall_evidence:
        return escape(summary.stall_evidence)
    return "No stall." if len(summary.coverage_gaps) > 1 else "Too few measurements to show one."


def _reviews(summary: Summary) -> Iterator[str]:
    if len(summary.verdicts) < 2 and not summary.objections:
        return
    streaks = groupby(verdict.decision for verdict in summary.verdicts)
    steps = [decision.lower() + _times(len(list(streak))) for decision, streak in streaks]
    history = ", then ".join(steps if len(steps) <= 6 else [*steps[:2], "…", *steps[-3:]])
    yield escape(cite(history.capitalize(), *(verdict.filename for verdict in summary.verdicts)))
    if summary.objections:
        yield ""
        yield from _bullets([_objection(objection) for objection in summary.objections])


def _objection(objection: Objection) -> str:
    labelled = _label(objection) + shorten_objection(objection.text, _MAX_LISTED_OBJECTION_LENGTH)
    cleared = ""
    if objection.cleared_in and not objection.is_unclear:
        cleared = f" Cleared by the time of {objection.cleared_in}."
    if not objection.other_text:
        return cite(labelled, *objection.filenames) + cleared
    other = shorten_objection(objection.other_text, _MAX_LISTED_OBJECTION_LENGTH)
    first, last = objection.filenames[0], objection.filenames[-1]
    if objection.is_open:
        wordings = cite(labelled, last), cite(f"Before: {other}", first)
    else:
        wordings = cite(labelled, first), cite(f"Then: {other}", last)
    return " ".join(wordings) + cleared


def _label(objection: Objection) -> str:
    labels = []
    if objection.is_unclear:
        labels.append("perhaps open" if objection.is_open else "objection or remark")
    elif objection.is_open:
        labels.append("open")
    elif not objection.blocked:
        labels.append("did not block")
    if len(objection.filenames) > 1:
        verb = "listed" if objection.is_unclear else "raised"
        labels.append(verb + _times(len(objection.filenames)))
    return f"{', '.join(labels).capitalize()}: " if labels else ""


def _times(number: int) -> str:
    return {1: "", 2: " twice"}.get(number, f" {number} times")
