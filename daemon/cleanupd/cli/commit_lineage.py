"""Defines `cleanupd commit-lineage`, which commits the moves of archived lineage that git tracks."""

import click

from cleanupd.cli import context
from cleanupd.cli.output import say
from cleanupd.text import count


@click.command("commit-lineage", epilog="Example: cleanupd commit-lineage --repo ~/Projects/app")
@context.repo_option
def commit_lineage(repos: tuple[str, ...]) -> None:
    """Commit the moves of tracked lineage that sweeps have made.

    The commit goes on the primary checkout's current branch. It leaves out your staged changes and ignored files. No
    git hook runs, and nothing is pushed.
    """
    with context.session() as session, session.setup.interrupts.deferred():
        from cleanupd.operations.commit_lineage import commit_moves

        committed = commit_moves(session, repos)
    for repo, number in committed.items():
        say(f"Committed the move of {count(number, 'lineage folder')} in {repo}")
    if not (committed or session.errors):
        say("No move awaits a commit.")
    context.finish(session.warnings, session.errors)
