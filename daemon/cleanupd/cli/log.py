"""Defines `cleanupd log`, which prints the ledger's events as text, JSON or CSV."""

from collections.abc import Iterable
from typing import Any

import click

from cleanupd.cli import context
from cleanupd.cli.output import complain, load_short_names, say, terminal_width, with_short_name
from cleanupd.text import printable

_DEFAULT_LIMIT = 50
_KINDS = ["worktree", "branch", "lineage", "trash", "caches", "process"]
_OUTCOMES = ["done", "kept", "failed", "undone", "rolled-back"]
_NUMBER = click.IntRange(0, 2**53)
_EPILOG = """\b
Examples:
  cleanupd log --outcome done --since 7d
  cleanupd log --pr 181 --json
  cleanupd log --since 2031-04-01 --until 2031-04-30 --csv > april.csv
"""


@click.command(epilog=_EPILOG)
@context.repo_option
@click.option("--kind", multiple=True, type=click.Choice(_KINDS))
@click.option("--outcome", multiple=True, type=click.Choice(_OUTCOMES))
@click.option("--target", multiple=True, metavar="TARGET", help="A path or a branch name.")
@click.option("--pr", multiple=True, type=_NUMBER, metavar="N", help="The number of a PR.")
@click.option("--issue", multiple=True, type=_NUMBER, metavar="N", help="The number of an issue.")
@click.option("--sweep", multiple=True, type=_NUMBER, metavar="N", help="The number of a sweep.")
@click.option(
    "--since", callback=context.to_timestamp, metavar="TIME", help="Start, such as 2h, 7d or 2031-04-05 (UTC)."
)
@click.option("--until", callback=context.to_timestamp, metavar="TIME", help="End. A date includes that whole day.")
@click.option("--limit", type=_NUMBER, metavar="N", help=f"Default: {_DEFAULT_LIMIT}; with --json or --csv, all.")
@click.option("--all", "show_all", is_flag=True, help="Also show the compacting of trash entries.")
@context.json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def log(
    repos: tuple[str, ...],
    target: tuple[str, ...],
    since: float | None,
    until: float | None,
    limit: int | None,
    show_all: bool,
    as_json: bool,
    as_csv: bool,
    **columns: tuple[object, ...],
) -> None:
    """Show what was done and kept, newest first.

    Compacting follows every removal, so it is left out of the text unless you give --all or --kind trash.
    """
    if as_json and as_csv:
        raise click.UsageError("Choose --json or --csv.")
    from cleanupd.ledger.audit import read_events
    from cleanupd.ledger.database import read_ledger
    from cleanupd.observe.locate import recorded_repo_paths
    from cleanupd.observe.targets import recorded_targets

    capped = limit is None and not (as_json or as_csv)
    with read_ledger() as ledger:
        targets = [name for text in target for name in recorded_targets(ledger, text)]
        filters = {**columns, "target": targets, "repo": [name for text in repos for name in recorded_repo_paths(text)]}
        with_compactions = show_all or as_json or as_csv or "trash" in columns["kind"]
        rows = read_events(ledger, filters, since, until, _DEFAULT_LIMIT + 1 if capped else limit, with_compactions)
        if as_json:
            _print_json(rows)
            return
        if as_csv:
            _print_csv(rows)
            return
        listed = list(rows)
    _print_lines(listed[:_DEFAULT_LIMIT] if capped else listed)
    if capped and len(listed) > _DEFAULT_LIMIT:
        complain("note", f"these are the newest {_DEFAULT_LIMIT}. Use --limit for more.")


def _print_json(rows: Iterable[dict[str, Any]]) -> None:
    import json
    import sys

    sys.stdout.write("[")
    for index, row in enumerate(rows):
        sys.stdout.write(f"{',' if index else ''}\n  {json.dumps(row)}")
    sys.stdout.write("\n]\n")


def _print_csv(rows: Iterable[dict[str, Any]]) -> None:
    import csv
    import sys

    from cleanupd.ledger.journal import AUDIT_COLUMNS

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(AUDIT_COLUMNS)
    for row in rows:
        cells = ("" if row[name] is None else printable(str(row[name])) for name in AUDIT_COLUMNS)
        # The quote stops a spreadsheet from running the cell as a formula.
        writer.writerow(f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell for cell in cells)


def _print_lines(rows: list[dict[str, Any]]) -> None:
    """Prints one line for each event. A terminal gets short names, the detail below, and each date only once."""
    if not rows:
        say("Nothing is logged that matches.")
    names = load_short_names({row["target"] for row in rows}) if rows and terminal_width() else {}
    last_day = None
    for row in rows:
        action = f" (action {row['action']})" if row["action"] else ""
        why = f"{row['reason']}: {row['detail']}{action}"
        what = f"{row['outcome']:6}  {row['kind']:8}"
        if not terminal_width():
            say(f"{row['time']}  {what}  {row['target']}  {why}")
            continue
        day, _, time = row["time"].partition("T")
        if day != last_day:
            say(f"{day} (UTC)", colour="cyan")
        last_day = day
        name = names.get(row["target"], row["target"])
        say(f"  {time[:5]}  {what}  {name}", bold=row["outcome"] != "kept")
        say(" " * 9 + with_short_name(why, row["target"], name), hang=9)
