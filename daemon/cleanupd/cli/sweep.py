"""Defines `cleanupd sweep`, which sweeps once or runs the daemon."""

import click

from cleanupd.cli import context
from cleanupd.cli.completion import complete_kept
from cleanupd.cli.daemon import run_daemon
from cleanupd.cli.output import print_json, print_report

_EPILOG = """\b
Examples:
  cleanupd sweep --once --dry-run
  cleanupd sweep --once --repo ~/Projects/app
  cleanupd sweep --once ../app-180 --stop-processes

Exits 0 even if it keeps things, 1 if a step failed or a forge or repo could not be read, 2 for bad usage or config,
and 3 if another sweep still held the lock.
"""


@click.command(epilog=_EPILOG)
@click.argument("targets", nargs=-1, metavar="[TARGET]...", shell_complete=complete_kept)
@click.option("--once", is_flag=True, help="Sweep once and exit.")
@context.repo_option
@click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
@click.option("--stop-processes", is_flag=True, help="Stop the processes in a TARGET if nothing else keeps it.")
@click.option("--all", "show_all", is_flag=True, help="Show long lists in full.")
@context.json_option
def sweep(
    targets: tuple[str, ...],
    once: bool,
    repos: tuple[str, ...],
    dry_run: bool,
    stop_processes: bool,
    show_all: bool,
    as_json: bool,
) -> None:
    """Clean up finished work, once or as a daemon.

    A TARGET is the path or name of a worktree or lineage folder, or a branch. With no repo named or configured, --once
    sweeps the repo of the current directory.

    Without --once this is `cleanupd daemon`.
    """
    if not once:
        if targets or dry_run or stop_processes or show_all or as_json:
            raise click.UsageError("Targets, --dry-run, --stop-processes, --all and --json need --once.")
        run_daemon(repos)
        return

    with context.setup() as setup:
        from cleanupd.model.sweep import Request
        from cleanupd.sweeper import run_sweep

        report = run_sweep(setup, Request(targets, repos, dry_run, stop_processes))
    if as_json:
        print_json(report.as_dict())
    else:
        print_report(report, show_all=show_all)
    context.finish(report.warnings, report.errors)
