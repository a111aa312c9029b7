"""Prints lines, tables and the report of a run.

`say` and `complain` escape control characters; other output must call `printable` itself. On a terminal names are short
and long lists are folded. Piped output is never wrapped or cut.
"""

import os
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO

import click

from cleanupd import journald
from cleanupd.errors import CleanupdError
from cleanupd.model.report import Item, Reason, Report
from cleanupd.text import count, format_size, printable, shell_quote

_MOST_FILES_NAMED = 20
_DEEDS = {
    "worktree": ("remove", "removed", "worktree", "worktrees"),
    "parked": ("park", "parked", "worktree", "worktrees"),
    "discarded": ("discard", "discarded", "worktree", "worktrees"),
    "trimmed": ("trim", "trimmed", "worktree", "worktrees"),
    "branch": ("delete", "deleted", "branch", "branches"),
    "lineage": ("archive", "archived", "lineage folder", "lineage folders"),
    "compacted": ("compact", "compacted", "trash entry", "trash entries"),
    "purged": ("purge", "purged", "trash entry", "trash entries"),
}

_WIDEST_NAME = 30
_ROWS_UNFOLDED = {"urgent": 20, "planned": sys.maxsize, "done": 20, "routine": 5}


def terminal_width() -> int | None:
    """None when piped: that output is never wrapped or cut."""
    import shutil

    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def can_print(text: str) -> bool:
    return text.encode(sys.stdout.encoding or "ascii", "ignore") != b""


def say(text: str = "", *, colour: str | None = None, bold: bool = False, hang: int | None = None) -> None:
    """Print one line. On a terminal it wraps between words if `hang` gives the indent of the following lines."""
    lines = [printable(text)]
    if hang is not None and (width := terminal_width()):
        import textwrap

        lines = textwrap.wrap(
            lines[0], width, subsequent_indent=" " * hang, break_long_words=False, break_on_hyphens=False
        )
    click.echo(_styled("\n".join(lines), colour, bold))


def complain(label: str, text: str) -> None:
    colour = {"error": "red", "warning": "yellow"}.get(label)
    click.echo(f"{journald.prefix(label)}{_styled(label + ':', colour, bold=True)} {printable(text)}", err=True)


def print_json(value: object) -> None:
    import json

    click.echo(json.dumps(value, indent=2))


@contextmanager
def file_output() -> Iterator[IO[bytes]]:
    """For the bytes of a file. They are exact unless stdout is a terminal, where control characters are spelled out."""
    if not sys.stdout.isatty():
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    import tempfile

    with tempfile.SpooledTemporaryFile(1 << 20) as spool:
        yield spool
        spool.seek(0)
        for line in iter(lambda: spool.readline(1 << 16), b""):
            say(os.fsdecode(line).rstrip("\r\n").expandtabs())


def _styled(text: str, colour: str | None, bold: bool) -> str:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not (colour or bold):
        return text
    return click.style(text, fg=colour, bold=bold or None)


def print_report(report: Report, *, show_all: bool = False, short: bool = False) -> None:
    rest_by = "them with --all" if report.dry_run else "`cleanupd status --all`"
    table = Table(report.items, rest_by=None if show_all else rest_by, short=short)
    acted = [item for item in report.items if item.outcome == ("planned" if report.dry_run else "done")]
    left = [item for item in report.items if item.outcome in ("kept", "failed")]
    say(headline(acted, len(left), report.dry_run), bold=True, hang=0)
    if any(item.action for item in acted):
        but = ", but for the caches" if any(item.kind == "caches" for item in acted) else ""
        say(f"To take it back{but}: cleanupd undo --sweep {report.sweep}")
    table.by_reason("Needs you", [item for item in left if needs_person(item)])
    if cleaned := [item for item in acted if item.kind != "trash"]:
        say()
        say("Would go" if report.dry_run else "Done", bold=True)
        logged = "" if report.dry_run else f"`cleanupd log --sweep {report.sweep} --outcome done`"
        # A dry run is read for the worktrees that it names, so those are never folded.
        work = [item for item in cleaned if item.kind != "lineage"]
        lineage = [item for item in cleaned if item.kind == "lineage"]
        table.rows([(item, _done(item)) for item in work], "planned" if report.dry_run else "done", rest_by=logged)
        table.rows([(item, _done(item)) for item in lineage], "done", rest_by=logged)
    print_set_aside(acted, table.name)
    for command in report.to_commit:
        say()
        say("Git tracks lineage that has moved. To commit the move:")
        say(f"  {command}")
    table.by_reason("Kept", [item for item in left if not needs_person(item)])


def print_set_aside(items: list[Item], name_of: Callable[[Item], str] = lambda item: item.target) -> None:
    """Names the files that were saved from caches, and the command that gives them."""
    for item in items:
        if item.set_aside:
            say()
            say(f"Edited in a cache, and so set aside: `cleanupd trash get {shell_quote(name_of(item))} PATH`", hang=0)
            for path in item.set_aside[:_MOST_FILES_NAMED]:
                say(f"  {path}")
            if rest := item.set_aside[_MOST_FILES_NAMED:]:
                say(f"  ... and {len(rest)} more; see `cleanupd trash list --json`")


def headline(acted: list[Item], kept: int, dry_run: bool = False) -> str:
    tally = Counter(item.reason if item.kind != "branch" and item.reason in _DEEDS else item.kind for item in acted)
    deeds = [
        f"{verb if dry_run else past} {count(tally[key], *nouns)}"
        for key, (verb, past, *nouns) in _DEEDS.items()
        if tally[key]
    ]
    trashed = sum(item.bytes or 0 for item in acted if not item.frees_disk)
    freed = sum(item.bytes or 0 for item in acted if item.frees_disk)
    amounts = {"to the trash": trashed, "to free" if dry_run else "freed": freed}
    space = [f"{format_size(amount)} {fate}" for fate, amount in amounts.items() if amount]
    text = ", ".join(deeds) or "nothing to clean"
    keeps = "kept"
    if dry_run and deeds:
        text = f"would {text}"
        keeps = "would keep"
    if space:
        text += f" ({', '.join(space)})"
    if kept:
        text += f"; {keeps} {kept}"
    return f"Dry run: {text}." if dry_run else f"{text[0].upper()}{text[1:]}."


def _done(item: Item) -> str:
    detail = item.detail if item.reason in item.detail.split() else f"{item.reason}: {item.detail}"
    if item.bytes and (item.outcome == "planned" or item.frees_disk):
        detail += f" ({format_size(item.bytes)})"
    return detail + (f" (action {item.action})" if item.action else "")


class Table:
    def __init__(self, items: Iterable[Item], *, rest_by: str | None = None, short: bool = False) -> None:
        """`rest_by` is the way to see what a folded list leaves out. Without one, nothing is folded."""
        self._rest_by = rest_by
        self._width = terminal_width()
        self._folds = bool(self._width and rest_by)
        targets = {item.target for item in items}
        self._names: dict[str, str] = {}
        if short:
            from cleanupd.observe.names import short_names

            self._names = short_names(targets)
        elif self._width and targets:
            self._names = _typeable_names(targets)

    def name(self, item: Item) -> str:
        return printable(self._names.get(item.target, item.target))

    def _with_short_name(self, item: Item, text: str) -> str:
        """Shortens the target in any command that `text` quotes."""
        typed = shell_quote(self._names.get(item.target, item.target))
        return text.replace(f" {shlex.quote(item.target)}`", f" {typed}`")

    def rows(self, rows: Sequence[tuple[Item, str]], weight: str, indent: int = 2, rest_by: str = "") -> None:
        most = _ROWS_UNFOLDED[weight]
        shown = rows[:most] if self._folds and len(rows) > most + 1 else rows
        widest = _WIDEST_NAME if self._width else 1000
        column = max((length for item, _ in shown if (length := len(self.name(item))) <= widest), default=0)
        for item, text in shown:
            lead = " " * indent + self.name(item).ljust(column)
            if len(lead) > indent + column:
                say(lead)
                lead = " " * (indent + column)
            say(f"{lead}  {self._with_short_name(item, text)}", hang=indent + column + 2)
        if len(shown) < len(rows):
            say(f"{' ' * indent}... and {len(rows) - len(shown)} more; see {rest_by or self._rest_by}")

    def by_reason(self, title: str, items: Sequence[Item], notes: Mapping[Item, str] | None = None) -> None:
        """Each reason once, with what would unblock it."""
        groups: dict[tuple[str, str], list[Item]] = {}
        for item in items:
            groups.setdefault(_reason_and_advice(item), []).append(item)
        if groups:
            say()
            say(title, bold=True)
        for (reason, advice), members in groups.items():
            urgent = needs_person(members[0])
            say(f"  {reason} ({len(members)}): {advice}", colour="yellow" if urgent else None, hang=4)
            rows = [(item, item.detail + (notes or {}).get(item, "")) for item in members]
            self.rows(rows, "urgent" if urgent else "routine", indent=4)


def _reason_and_advice(item: Item) -> tuple[str, str]:

    from cleanupd.policy.plan import rule_for

    if item.outcome == "failed":
        return "failed", "Nothing was lost. Mend the cause, and the next sweep tries again."
    rule = rule_for(item.kind, item.reason)
    return item.reason, rule.advice if rule else ""


def needs_person(item: Item) -> bool:

    from cleanupd.policy.plan import rule_for

    rule = rule_for(item.kind, item.reason)
    # Without a PR, commits that no trunk has are just work in progress.
    in_progress = item.reason == Reason.UNMERGED_COMMITS and item.pr is None
    return item.outcome == "failed" or (item.outcome == "kept" and bool(rule and rule.needs_person) and not in_progress)


def _typeable_names(targets: set[str]) -> dict[str, str]:
    from cleanupd.config.settings import load_config
    from cleanupd.operations.lookups import names_for

    try:
        return names_for(load_config(config_option()), targets)
    except CleanupdError:
        return {}


def config_option() -> str | None:
    return click.get_current_context().meta.get("cleanupd.config")
