"""Previews and carries out what the picker's keys ask for, through the operations of the commands."""

import math
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from cleanupd.cli.output import headline
from cleanupd.config.settings import Config
from cleanupd.errors import ErrorBoundary
from cleanupd.model.report import Item
from cleanupd.operations import marking, park
from cleanupd.operations.browse import Row
from cleanupd.operations.park import Selection
from cleanupd.operations.undo import undo_all
from cleanupd.session import Session, Setup, open_session
from cleanupd.text import count, format_duration, format_list, format_size

Verb = Literal["trim", "park", "discard", "hold", "release", "undo"]
_EFFECTS = {
    "trim": "Caches are deleted for good. This cannot be undone.",
    "park": "Each moves to the trash as it is, and stays there until you undo or purge it.",
    "discard": "Each moves to the trash with its branch, and is deleted for good {when}. Until then, undo works.",
    "hold": "Nothing removes or trims a held worktree until you release it.",
    "release": "Sweeps may take a released worktree again.",
    "undo": "Each goes back to its old place. Nothing is overwritten.",
}


class Notice(Struct, frozen=True):
    """Says what an action would do, or has done."""

    title: str
    lines: list[str] = []
    rows: list[Row] = []  # those that a "yes" would act on
    selection: Selection | None = None  # the same, for `trim`, `park` and `discard`


def preview(config: Config, verb: Verb, chosen: Sequence[Row]) -> Notice:
    """Says what an action would do with the chosen rows, and changes nothing."""
    rows = [row for row in chosen if not _why_left_out(verb, row)]
    left_out = [f"{row.name} is left out, as {why}." for row in chosen if (why := _why_left_out(verb, row))]
    nouns = ("trash entry", "trash entries") if verb == "undo" else ("worktree",)
    lines = [f"  {row.name}" for row in rows]

    selection = None
    if rows and verb in ("trim", "park", "discard"):
        named = Selection(
            tuple(row.target for row in rows), repos=tuple({row.repo for row in rows}), checkouts=verb == "trim"
        )
        report, selection = park.preview(Setup(config), verb, named)
        going = {item.target: item for item in report.items if item.outcome == "planned"}
        answered = {item.target for item in report.items}
        if verb == "trim":
            left_out += [f"{row.name} has no caches." for row in rows if row.target not in answered]
        left_out += _with_short_names([*report.errors, *report.warnings], rows)
        rows = [row for row in rows if row.target in going]
        lines = [f"  {it.name} ({format_size(going[it.target].bytes or 0)}): {going[it.target].detail}" for it in rows]

    if not rows:
        return Notice(f"Nothing to {verb}", left_out)
    retention = config.trash.retention
    when = "when you purge it" if retention == math.inf else f"after {format_duration(retention)}"
    lines = [_EFFECTS[verb].format(when=when), "", *lines, *([""] if left_out else []), *left_out]
    return Notice(f"{verb.capitalize()} {count(len(rows), *nouns)}?", lines, rows, selection)


def _why_left_out(verb: Verb, row: Row) -> str | None:
    if verb == "undo":
        return None if row.entry else "it is not in the trash"
    if row.is_primary and verb != "trim":
        return "a primary checkout can only be trimmed"
    return "it is in the trash" if row.entry else None


def carry_out(config: Config, verb: Verb, confirmed: Notice) -> Notice:
    """Does an action that the user has confirmed. Its operation checks everything again."""
    rows = confirmed.rows
    if verb in ("trim", "park", "discard"):
        assert confirmed.selection
        report = park.run_command(Setup(config), verb, confirmed.selection, dry_run=False)
        done = [item for item in report.items if item.outcome == "done"]
        lines = [*_describe_set_aside(done), *report.errors, *report.warnings]
        return Notice(headline(done, len(report.items) - len(done)), _with_short_names(lines, rows))

    with open_session(Setup(config)) as session:
        title, lines = _undo(session, rows) if verb == "undo" else (_set_holds(session, verb, rows), [])
    return Notice(title, _with_short_names([*lines, *session.errors, *session.warnings], rows))


def failure(error: str) -> Notice:
    return Notice("That did not work", [error])


def _undo(session: Session, rows: Sequence[Row]) -> tuple[str, list[str]]:
    restored = undo_all(session, [row.entry for row in rows if row.entry])
    lines = [f"In {it.place}, build again: {format_list(it.to_rebuild)}" for it in restored if it.to_rebuild]
    return f"Put back {len(restored)} of {len(rows)}.", [*lines, *_describe_set_aside([it.item for it in restored])]


def _set_holds(session: Session, verb: Verb, rows: Sequence[Row]) -> str:
    changed = 0
    errors: list[str] = []
    for row in rows:
        with ErrorBoundary(errors.append):
            if verb == "hold":
                marking.hold(session, marking.find_target(session, row.target, (row.repo,)))
            changed += verb == "hold" or marking.release(session, row.target, (row.repo,))[1]
        session.errors.clear()  # the boundary has them, and they must not fail the next row
    session.errors += errors
    return f"{'Holding' if verb == 'hold' else 'Released'} {count(changed, 'worktree')}."


def _describe_set_aside(items: Sequence[Item]) -> list[str]:
    with_files = (item for item in items if item.set_aside)
    return [f"Set aside from {it.target} for `cleanupd trash get`: {format_list(it.set_aside)}" for it in with_files]


def _with_short_names(lines: list[str], rows: Sequence[Row]) -> list[str]:
    names = {row.target: row.name for row in rows}
    return [" ".join(names.get(word, word) for word in line.split(" ")) for line in lines]
