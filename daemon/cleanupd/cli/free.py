"""Defines `cleanupd free`, which shows its plan, asks, and then frees an amount of disk space."""

import sys
from contextlib import redirect_stdout

import click

from cleanupd.cli import context
from cleanupd.cli.output import print_json, print_report
from cleanupd.text import format_size, parse_size

_EPILOG = """\b
Examples:
  cleanupd free 20GB
  cleanupd free 5GiB --on /home --dry-run

It shows the plan and asks you to confirm; in a script, add --yes. Exits 1 if it falls short.
"""


def _to_bytes(ctx: click.Context, argument: click.Parameter, text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


@click.command(epilog=_EPILOG)
@click.argument("size", callback=_to_bytes)
@click.option("--on", metavar="PATH", type=click.Path(readable=False), help="Only on the filesystem of this path.")
@click.option("--checkouts", is_flag=True, help="Trim primary checkouts too.")
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
@context.repo_option
@context.json_option
def free(
    size: int, on: str | None, checkouts: bool, yes: bool, dry_run: bool, repos: tuple[str, ...], as_json: bool
) -> None:
    """Free this much disk space, the cheapest loss first.

    It compacts the trash, deletes the external output of worktrees that are gone, and removes and compacts what is
    merged. Then it trims worktrees, the longest idle first, until it has enough. It never parks or purges, and it
    works on a full disk.
    """
    from msgspec import structs

    from cleanupd.operations import free as operation

    if not (yes or dry_run or sys.stdin.isatty()):
        raise click.UsageError(f"Off a terminal, add --yes to free {format_size(size)}, or --dry-run to see the plan.")
    request = operation.FreeRequest(size, repos, checkouts, on)
    with context.setup() as setup:
        report = operation.free(setup, request, dry_run=dry_run or not yes)
    if report.dry_run and report.items and not dry_run:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            print_report(report, show_all=True, with_trash=True)
        forecast = format_size(operation.bytes_freed_by(report.items))
        click.confirm(f"\nFree {forecast}, for the {format_size(size)} that you asked for?", abort=True, err=True)
        request = structs.replace(request, limited_to=frozenset(item.key for item in report.items))
        with context.setup() as setup:
            report = operation.free(setup, request, dry_run=False)
    if as_json:
        print_json(report.as_dict())
    else:
        print_report(report, show_all=True, with_trash=True)
    context.finish(report.warnings, report.errors)
