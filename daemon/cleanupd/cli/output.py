"""Prints lines, tables and the report of a run.

`say` and `complain` escape control characters; other output must call `printable` itself. On a terminal, names are
shortened and long lists are truncated. Piped output is never wrapped or cut.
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
from cleanupd.model.report import Item, Report
from cleanupd.text import count, format_size, printable, shell_quote

_MAX_FILES_LISTED = 20
_WORDS = {  # for the headline, by an item's reason or kind: verb, past tense, singular, plural
    "worktree": ("remove", "removed", "worktree", "worktrees"),
    "parked": ("park", "parked", "worktree", "worktrees"),
    "discarded": ("discard", "discarded", "worktree", "worktrees"),
    "vanished": ("save", "saved", "vanished worktree", "vanished worktrees"),
    "snapshot": ("restore", "restored", "snapshot", "snapshots"),
    "trimmed": ("trim", "trimmed", "worktree", "worktrees"),
    "external": ("delete", "deleted", "directory of external output", "directories of external output"),
    "stopped": ("end", "ended", "process", "processes"),
    "branch": ("delete", "deleted", "branch", "branches"),
    "lineage": ("archive", "archived", "lineage folder", "lineage folders"),
    "compacted": ("compact", "compacted", "trash entry", "trash entries"),
    "purged": ("purge", "purged", "trash entry", "trash entries"),
}

_MIN_TEXT_WIDTH = 60
_MAX_ROWS = {"urgent": 20, "planned": sys.maxsize, "done": 20, "routine": 5}


def config_option() -> str | None:
    """Returns the value of `--config`, if it was given."""
    return click.get_current_context().meta.get("cleanupd.config")


def terminal_width() -> int | None:
    """Returns the terminal's width, or None if stdout is not a terminal."""
    import shutil

    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def can_print(text: str) -> bool:
    """Tells whether stdout's encoding has any of the characters of `text`."""
    return text.encode(sys.stdout.encoding or "ascii", "ignore") != b""


def say(text: str = "", *, colour: str | None = None, bold: bool = False, hang: int | None = None) -> None:
    """Prints one line. If `hang` is given, a terminal wraps the line between words and indents the rest by `hang`."""
    text = printable(text)
    if hang is not None and (width := terminal_width()):
        text = _wrapped(text, width, hang)
    click.echo(_styled(text, colour, bold))


def _wrapped(text: str, width: int, hang: int) -> str:
    """Wraps text between words. A command in backticks stays on one line if it fits, so that it can be copied."""
    import re
    import textwrap

    def glued(command: re.Match[str]) -> str:
        return command[0].replace(" ", "\0") if len(command[0]) < width - hang else command[0]

    text = re.sub(r"`[^`]*`", glued, text)
    lines = textwrap.wrap(text, width, subsequent_indent=" " * hang, break_long_words=False, break_on_hyphens=False)
    return "\n".join(lines).replace("\0", " ")


def complain(label: str, text: str) -> None:
    """Prints a line to stderr, after a label such as "error", "warning" or "note"."""
    colour = {"error": "red", "warning": "yellow"}.get(label)
    click.echo(f"{journald.prefix(label)}{_styled(label + ':', colour, bold=True)} {printable(text)}", err=True)


def print_json(value: object) -> None:
    import json

    click.echo(json.dumps(value, indent=2))


@contextmanager
def file_output() -> Iterator[IO[bytes]]:
    """Yields a stream to stdout for a file's bytes. They are unchanged, but a terminal gets control codes escaped."""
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


def print_report(report: Report, *, show_all: bool = False, short: bool = False, with_trash: bool = False) -> None:
    from cleanupd.policy.plan import needs_attention

    more_hint = "them with --all" if report.dry_run else "`cleanupd status --all`"
    table = Table(report.items, more_hint=None if show_all else more_hint, short=short)
    acted = [item for item in report.items if item.outcome == ("planned" if report.dry_run else "done")]
    remaining = [item for item in report.items if item.outcome in ("kept", "failed")]
    say(headline(acted, len(remaining), report.dry_run), bold=True, hang=0)
    if any(item.action for item in acted):
        caveat = ", but for the caches" if any(item.kind == "caches" for item in acted) else ""
        say(f"To take it back{caveat}: cleanupd undo --sweep {report.sweep}")
    table.by_reason("Needs you", [item for item in remaining if needs_attention(item)])
    _print_actions(table, report, "Would go" if report.dry_run else "Done", [it for it in acted if not it.frees_disk])
    if with_trash:
        compacted = "Would be compacted" if report.dry_run else "Compacted"
        _print_actions(table, report, compacted, [item for item in acted if item.kind == "trash"])
    for_good = "Would be deleted for good" if report.dry_run else "Deleted for good"
    _print_actions(table, report, for_good, [item for item in acted if item.kind == "caches"])
    print_set_aside(acted, table.name)
    for command in report.to_commit:
        say()
        say("Git tracks lineage that has moved. To commit the move:")
        say(f"  {command}")
    table.by_reason("Kept", [item for item in remaining if not needs_attention(item)])


def _print_actions(table: "Table", report: Report, title: str, items: list[Item]) -> None:
    if items:
        say()
        say(title, bold=True)
    log_hint = "" if report.dry_run else f"`cleanupd log --sweep {report.sweep} --outcome done`"
    # A dry run is read for the worktrees that it names, so that list is never truncated.
    worktrees = [(item, _describe_action(item)) for item in items if item.kind != "lineage"]
    lineage = [(item, _describe_action(item)) for item in items if item.kind == "lineage"]
    table.rows(worktrees, "planned" if report.dry_run else "done", more_hint=log_hint)
    table.rows(lineage, "done", more_hint=log_hint)


def print_set_aside(items: list[Item], name_of: Callable[[Item], str] = lambda item: item.target) -> None:
    """Lists the files that were saved from caches, and the command that prints them."""
    for item in items:
        if item.set_aside:
            say()
            say(f"Edited in a cache, and so set aside: `cleanupd trash get {shell_quote(name_of(item))} PATH`", hang=0)
            for path in item.set_aside[:_MAX_FILES_LISTED]:
                say(f"  {path}")
            if rest := item.set_aside[_MAX_FILES_LISTED:]:
                say(f"  ... and {len(rest)} more; see `cleanupd trash list --json`")


def headline(acted: list[Item], kept: int, dry_run: bool = False) -> str:
    """Returns a report's first line, such as `Removed 1 worktree (8.1 MiB to the trash); kept 2.`"""
    actions = describe_actions(((item.kind, item.reason, 1) for item in acted), dry_run)
    trashed = sum(item.bytes or 0 for item in acted if not item.frees_disk)
    freed = sum(item.bytes or 0 for item in acted if item.frees_disk)
    amounts = {"to the trash": trashed, "to free" if dry_run else "freed": freed}
    space = [f"{format_size(amount)} {label}" for label, amount in amounts.items() if amount]

    text = actions or "nothing to clean"
    keeps = "kept"
    if dry_run and actions:
        text = f"would {text}"
        keeps = "would keep"
    if space:
        text += f" ({', '.join(space)})"
    if kept:
        text += f"; {keeps} {kept}"
    return f"Dry run: {text}." if dry_run else f"{text[0].upper()}{text[1:]}."


def describe_actions(counts: Iterable[tuple[str, str, int]], dry_run: bool = False) -> str:
    """Turns counts by kind and reason into words, such as `removed 2 worktrees, archived 1 lineage folder`."""
    tally = Counter[str]()
    for kind, reason, number in counts:
        tally[reason if kind != "branch" and reason in _WORDS else kind] += number
    return ", ".join(
        f"{verb if dry_run else past} {count(tally[key], *nouns)}"
        for key, (verb, past, *nouns) in _WORDS.items()
        if tally[key]
    )


def _describe_action(item: Item) -> str:
    detail = item.detail if item.reason in item.detail.split() else f"{item.reason}: {item.detail}"
    if item.bytes and (item.outcome == "planned" or item.frees_disk):
        detail += f" ({format_size(item.bytes)})"
    return detail + (f" (action {item.action})" if item.action else "")


class Table:
    """Prints items in aligned rows. A terminal truncates long lists only if `more_hint` says how to see the rest."""

    def __init__(self, items: Iterable[Item], *, more_hint: str | None = None, short: bool = False) -> None:
        self._more_hint = more_hint
        self._width = terminal_width()
        self._truncates = bool(self._width and more_hint)
        targets = {item.target for item in items}
        self._names: dict[str, str] = {}  # by target; empty if targets are printed in full
        if short:
            from cleanupd.observe.short_names import short_names

            self._names = short_names(targets)
        elif self._width and targets:
            self._names = load_short_names(targets)

    def name(self, item: Item) -> str:
        return printable(self._names.get(item.target, item.target))

    def rows(self, rows: Sequence[tuple[Item, str]], section: str, indent: int = 2, more_hint: str = "") -> None:
        max_rows = _MAX_ROWS[section]
        shown = rows[:max_rows] if self._truncates and len(rows) > max_rows + 1 else rows
        cells = [
            (self.name(item), with_short_name(text, item.target, self._names.get(item.target))) for item, text in shown
        ]
        start = indent + max((len(name) for name, _ in cells), default=0) + 2  # of the second column
        # Text that would wrap in a narrow column is easier to read below its name.
        is_narrow = self._width and self._width - start < _MIN_TEXT_WIDTH
        is_stacked = is_narrow and any(start + len(text) > (self._width or 0) for _, text in cells)
        for name, text in cells:
            if is_stacked:
                say(" " * indent + name)
                say(" " * (indent + 2) + text, hang=indent + 2)
            else:
                say((" " * indent + name).ljust(start) + text, hang=start)
        if len(shown) < len(rows):
            say(f"{' ' * indent}... and {len(rows) - len(shown)} more; see {more_hint or self._more_hint}")

    def by_reason(self, title: str, items: Sequence[Item], notes: Mapping[Item, str] | None = None) -> None:
        """Prints the items grouped by reason, each group with advice on what would unblock it."""
        from cleanupd.policy.plan import needs_attention, reason_and_advice

        groups: dict[tuple[str, str], list[Item]] = {}
        for item in items:
            groups.setdefault(reason_and_advice(item), []).append(item)
        if groups:
            say()
            say(title, bold=True)
        for (reason, advice), members in groups.items():
            urgent = needs_attention(members[0])
            say(f"  {reason} ({len(members)}): {advice}", colour="yellow" if urgent else None, hang=4)
            rows = [(item, item.detail + (notes or {}).get(item, "")) for item in members]
            self.rows(rows, "urgent" if urgent else "routine", indent=4)


def load_short_names(targets: set[str]) -> dict[str, str]:
    """Returns a name to type for each target, or no names if the config or the ledger cannot be read."""
    from cleanupd.config.loading import load_config
    from cleanupd.operations.lookups import short_target_names

    try:
        return short_target_names(load_config(config_option()), targets)
    except CleanupdError:
        return {}


def with_short_name(text: str, target: str, name: str | None) -> str:
    """Shortens the target in any command that `text` quotes."""
    return text.replace(f" {shlex.quote(target)}`", f" {shell_quote(name or target)}`")
