"""Defines `cleanupd undo`, which restores one trash entry, or all those of a sweep."""

import click

from cleanupd.cli import context
from cleanupd.cli.completion import complete_trashed
from cleanupd.cli.output import say

_EPILOG = """\b
Examples:
  cleanupd undo 57
  cleanupd undo ../app-180
  cleanupd undo --sweep 12

Exits 1 if something is in the way, or the trash no longer has it.
"""


@click.command(epilog=_EPILOG)
@click.argument("target", required=False, metavar="[ACTION|TARGET]", shell_complete=complete_trashed)
@click.option("--sweep", type=click.IntRange(1, 2**53), metavar="N", help="Undo all that sweep N did.")
@context.repo_option
def undo(target: str | None, sweep: int | None, repos: tuple[str, ...]) -> None:
    """Put a worktree, branch or lineage folder back, and hold it.

    Nothing is ever overwritten. The hold stops sweeps from removing it again, until `cleanupd release`.
    """
    if bool(target) == bool(sweep):
        raise click.UsageError("Give either an action or target, or --sweep N.")
    with context.session() as session, session.setup.interrupts.deferred():
        from cleanupd.operations.lookups import find_entry
        from cleanupd.operations.trash import entries_of_sweep, undo_all

        if sweep:
            entries = entries_of_sweep(session, sweep, repos)
        else:
            entries = [find_entry(session.config, session.ledger, str(target), repos, session.warnings)]
        items = undo_all(session, entries)
    from cleanupd.cli.output import print_set_aside

    for item in items:
        say(f"Put back {item.target}")
    if items:
        say(f"Sweeps leave {'it' if len(items) == 1 else 'these'} alone until `cleanupd release TARGET`.", hang=0)
    print_set_aside(items)
    context.finish(session.warnings, session.errors)
