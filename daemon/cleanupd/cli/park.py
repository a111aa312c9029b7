"""Defines `park`, `discard` and `trim`, which share their options and their confirmation prompt."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, Literal

import click

from cleanupd.cli import context
from cleanupd.cli.completion import complete_kept
from cleanupd.cli.output import print_json

_EPILOG = """\b
Examples:
  cleanupd {verb} ../app-180
  cleanupd {verb} --reason {reason} --idle 14d --dry-run

Without targets, it lists what matches and asks you to confirm; in a script, add --yes. Exits 1 if a named target is
refused, which happens if it is {stops}.
"""
_REFUSED_WHEN = "held, protected, locked, busy, in use or needed"


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.argument("targets", nargs=-1, metavar="[TARGET]...", shell_complete=complete_kept),
        click.option("--reason", "reasons", multiple=True, metavar="R", help="Those kept for reason R. Repeatable."),
        click.option("--idle", callback=context.to_seconds, metavar="DURATION", help="Only if idle this long."),
        click.option("--yes", is_flag=True, help="Do not ask for confirmation."),
        click.option("--dry-run", is_flag=True, help="Show what would go, and change nothing."),
        context.repo_option,
        context.json_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command(epilog=_EPILOG.format(verb="park", reason="no-pr", stops=_REFUSED_WHEN))
@_shared_options
def park(**arguments: Any) -> None:
    """Put worktrees away until you want them back.

    They move to the trash as they are, even if unmerged or dirty, and their branches stay. Only their caches, and
    files that git can restore, are later deleted. Only `cleanupd trash purge TARGET` deletes the rest.
    """
    _run("park", **arguments)


@click.command(epilog=_EPILOG.format(verb="discard", reason="pr-closed", stops=_REFUSED_WHEN))
@_shared_options
def discard(**arguments: Any) -> None:
    """Give up worktrees or branches, merged or not.

    Worktrees move to the trash as they are, along with their branches. `cleanupd undo` restores them until they are
    purged, after `trash.retention`.
    """
    _run("discard", **arguments)


@click.command(epilog=_EPILOG.format(verb="trim", reason="pr-open", stops=_REFUSED_WHEN.replace("protected, ", "")))
@click.option("--checkouts", is_flag=True, help="Let targets and filters match primary checkouts too.")
@click.option("--external", is_flag=True, help="Also delete their external output. Alone: that of removed worktrees.")
@_shared_options
def trim(**arguments: Any) -> None:
    """Delete the caches of worktrees, and leave everything else.

    A cache is something that git ignores and a build can make again. Deleting it cannot be undone. Your own files in
    node_modules, a virtual environment or a build directory stay, or are set aside for `cleanupd trash get`.

    External output is what Bazel, Poetry, Pipenv, Hatch and Xcode keep for a worktree in your home directory.
    """
    _run("trim", **arguments)


def _run(
    verb: Literal["park", "discard", "trim"],
    targets: tuple[str, ...],
    reasons: tuple[str, ...],
    idle: float | None,
    yes: bool,
    dry_run: bool,
    repos: tuple[str, ...],
    as_json: bool,
    checkouts: bool = False,
    external: bool = False,
) -> None:
    from cleanupd.cli.output import print_report
    from cleanupd.operations.park import Selection, carry_out_preview, preview, run_command
    from cleanupd.text import count, format_size

    selection = Selection(targets, reasons, idle, repos, checkouts=checkouts, external=external)
    if targets or yes or dry_run:
        with context.setup() as setup:
            report = run_command(setup, verb, selection, dry_run)
    elif not sys.stdin.isatty():
        raise click.UsageError(f"Off a terminal, add --yes to {verb} all that matches, or --dry-run to list it.")
    else:
        with context.setup() as setup:
            report, chosen = preview(setup, verb, selection)
        if planned := sum(item.outcome == "planned" for item in report.items):
            with redirect_stdout(sys.stderr if as_json else sys.stdout):
                print_report(report, show_all=True)
            total = format_size(sum(item.bytes or 0 for item in report.items))
            click.confirm(f"\n{verb.capitalize()} {count(planned, 'item')} ({total})?", abort=True, err=True)
            with context.setup() as setup:
                report = carry_out_preview(setup, verb, report, chosen)
    if as_json:
        print_json(report.as_dict())
    else:
        print_report(report, show_all=True)
    context.finish(report.warnings, report.errors)
