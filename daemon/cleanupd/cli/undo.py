"""Defines `cleanupd undo`, which restores the named trash entries, or all those of a sweep."""

import os

import click

from cleanupd.cli import context
from cleanupd.cli.completion import complete_trashed
from cleanupd.cli.output import print_set_aside, say
from cleanupd.text import format_list

_MAX_CACHES_LISTED = 8
_EPILOG = """\b
Examples:
  cleanupd undo 57
  cleanupd undo ../app-180 ../app-181
  cleanupd undo app-180 --to ../app-180-old
  cleanupd undo --sweep 12

Exits 1 if something is in the way, or the trash no longer has it. The other targets are still restored.
"""


@click.command(epilog=_EPILOG)
@click.argument("targets", nargs=-1, metavar="[ACTION|TARGET]...", shell_complete=complete_trashed)
@click.option("--sweep", type=click.IntRange(1, 2**53), metavar="N", help="Undo all that sweep N did.")
@click.option("--to", type=click.Path(readable=False), metavar="PATH", help="Restore one worktree at this new path.")
@context.repo_option
def undo(targets: tuple[str, ...], sweep: int | None, to: str | None, repos: tuple[str, ...]) -> None:
    """Put worktrees, branches or lineage folders back.

    A worktree that something else deleted comes back from its newest snapshot. Nothing is ever overwritten. Sweeps
    leave what comes back alone until you commit there, or run `cleanupd release`.
    """
    if bool(targets) == bool(sweep):
        raise click.UsageError("Give either actions or targets, or --sweep N.")
    if to is not None and (len(targets) != 1 or not to):
        raise click.UsageError("--to takes a path, and exactly one action or target.")

    with context.session() as session, session.setup.interrupts.deferred():
        from cleanupd.operations.undo import entries_named, entries_of_sweep, undo_all

        entries = entries_of_sweep(session, sweep, repos) if sweep else entries_named(session, targets, repos)
        restored = undo_all(session, entries, to)

    for each in restored:
        say(f"Put back {each.item.target}" + (f" at {each.place}" if each.item.destination else ""))
        if each.item.kind == "worktree" and not os.path.lexists(each.place):
            say("  Its directory is still missing. If it was moved, run `git worktree repair` there.", hang=4)
        if each.to_rebuild:
            say(f"  Build its caches again: {format_list(each.to_rebuild, _MAX_CACHES_LISTED)}", hang=4)
    if restored:
        or_commit = "you commit there, or " if any(each.item.kind != "lineage" for each in restored) else "you "
        them = "it" if len(restored) == 1 else "these"
        say(f"Sweeps leave {them} alone until {or_commit}run `cleanupd release TARGET`.", hang=0)
    print_set_aside([each.item for each in restored], lambda item: item.destination or item.target)
    context.finish(session.warnings, session.errors)
