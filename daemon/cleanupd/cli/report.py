"""Defines `cleanupd report`, which prints a digest of a period as text, Markdown or JSON."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from cleanupd.cli import context
from cleanupd.cli.output import describe_actions, load_short_names, print_json, say, terminal_width, with_short_name
from cleanupd.text import ago, format_duration, format_size, printable, to_iso

if TYPE_CHECKING:
    from cleanupd.operations.report import Forecast, PeriodReport

_MAX_ROWS = 4  # of each section, so that the digest fits 24 lines
_MAX_MARKDOWN_ROWS = 10
_EPILOG = """\b
Examples:
  cleanupd report
  cleanupd report --since 24h
  cleanupd report --markdown | mail -s "cleanupd this week" "$USER"
"""


class _Section(NamedTuple):
    title: str
    rows: list[tuple[str | None, str]]  # each has a target, if it is about one, and a text
    total: int


@click.command(epilog=_EPILOG)
@click.option(
    "--since",
    default="7d",
    callback=context.to_timestamp,
    metavar="TIME",
    help="Such as 24h or 2031-04-05. Default: 7d.",
)
@click.option("--all", "show_all", is_flag=True, help="Show every row, in full.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for mail or chat.")
@context.json_option
def report(since: float, show_all: bool, markdown: bool, as_json: bool) -> None:
    """Sum up what was done, what needs you, and what is next.

    It reads the ledger and the trash, and asks no forge.
    """
    import time

    from cleanupd.operations.report import read_report

    if markdown and as_json:
        raise click.UsageError("Choose --markdown or --json.")
    limit = None if show_all or as_json else _MAX_MARKDOWN_ROWS if markdown else _MAX_ROWS
    found = read_report(context.config(), since, time.time(), limit)
    if as_json:
        print_json(_as_dict(found))
    else:
        sections = [it._replace(rows=it.rows[:limit]) for it in _sections(found) if it.rows]
        names = load_short_names({target for section in sections for target, _ in section.rows if target})
        if markdown:
            _print_markdown(found, sections, names)
        else:
            _print_text(found, sections, names, cut_long_rows=not show_all)
    context.finish(found.problems, [])


def _as_dict(found: "PeriodReport") -> dict[str, Any]:
    from msgspec import structs

    return {
        "since": to_iso(found.since),
        "done": found.done,
        "freed_bytes": found.freed_bytes,
        "needs_you": [structs.asdict(concern) for concern in found.needs_you],
        "upcoming": [structs.asdict(it) | {"time": to_iso(it.time)} for it in found.upcoming],
    }


def _opening(found: "PeriodReport") -> tuple[str, str]:
    """Returns a sentence on what was done, and one on the space freed and the last sweep."""
    actions = describe_actions((it.kind, it.reason, it.number) for it in found.totals if it.reason != "compacted")
    swept = f"The last sweep was {ago(found.last_sweep, found.now)}" if found.last_sweep else "No sweep has run yet"
    since = to_iso(found.since)[:16].replace("T", " ")
    return (
        f"Since {since} UTC: {actions or 'nothing was removed'}.",
        f"Freed {format_size(found.freed_bytes)}. {swept}.",
    )


def _sections(found: "PeriodReport") -> Iterator[_Section]:
    yield _Section(
        "Needs you", [(it.target, f"{it.reason}: {it.detail}") for it in found.needs_you], len(found.needs_you)
    )
    done = sum(total.number for total in found.totals if total.reason != "compacted")
    yield _Section("Done", [(row["target"], _describe_event(row)) for row in found.done], done)
    rows = [(it.target, _describe_forecast(it, found.now)) for it in found.upcoming]
    yield _Section("In the next 7 days", list(rows), len(rows))


def _describe_event(row: dict[str, Any]) -> str:
    return f"{row['time'][:10]} {row['reason']}{', and put back since' if row['undone'] else ''}: {row['detail']}"


def _describe_forecast(forecast: "Forecast", now: float) -> str:
    when = f"in {format_duration(forecast.time - now)}" if forecast.time > now + 1 else "at the next sweep"
    if forecast.reason == "purged":
        return f"purged {when}" + (", with work that is nowhere else" if forecast.loses_work else "")
    return f"{'parked' if forecast.reason == 'parked' else 'removed as empty'} {when}, if it stays idle"


def _print_text(found: "PeriodReport", sections: list[_Section], names: dict[str, str], cut_long_rows: bool) -> None:
    from rich.cells import cell_len, set_cell_size

    width = terminal_width() if cut_long_rows else None
    say(" ".join(_opening(found)), bold=True, hang=0)
    for title, rows, total in sections:
        say()
        say(f"{title} ({total})" if total == len(rows) else f"{title} ({len(rows)} of {total}; see --all)", bold=True)
        column = max(len(printable(names.get(target, target))) if target else 0 for target, _ in rows)
        for target, text in rows:
            if target:
                name = names.get(target, target)
                text = f"{printable(name):{column}}  {with_short_name(text, target, name)}"
            line = printable(f"  {text}")
            say(f"{set_cell_size(line, width - 3)}..." if width and cell_len(line) > width else line, hang=4)


def _print_markdown(found: "PeriodReport", sections: list[_Section], names: dict[str, str]) -> None:
    from cleanupd.summary.markdown import escape

    say("# cleanupd report")
    say()
    say(" ".join(_opening(found)))
    for title, rows, total in sections:
        say()
        say(f"## {title} ({total})")
        say()
        for target, text in rows:
            name = names.get(target, target) if target else None
            say(
                f"- **{escape(name)}** {escape(with_short_name(text, target, name))}"
                if target and name
                else f"- {escape(text)}"
            )
        if total > len(rows):
            say(f"- and {total - len(rows)} more")
