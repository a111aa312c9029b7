"""Defines `hold`, `release`, `register` and `unregister`, the commands that change how sweeps treat a target."""

import click

from cleanupd.cli import context
from cleanupd.cli.completion import complete_kept
from cleanupd.cli.output import say


@click.command(epilog="Example: cleanupd hold ../app-180")
@click.argument("target", shell_complete=complete_kept)
@context.repo_option
def hold(target: str, repos: tuple[str, ...]) -> None:
    """Keep one worktree, branch or lineage folder out of sweeps."""
    with context.session() as session:
        from cleanupd.operations import marking

        found = marking.find_target(session, target, repos)
        marking.hold(session, found)
    say(f"Holding {found.name} until `cleanupd release`.")


@click.command(epilog="Example: cleanupd release ../app-180")
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...", shell_complete=complete_kept)
@context.repo_option
def release(targets: tuple[str, ...], repos: tuple[str, ...]) -> None:
    """End holds, so that sweeps may take the targets again.

    It also lets sweeps archive a lineage folder again after git has put it back in active/.
    """
    with context.session() as session:
        from cleanupd.operations import marking

        for target in targets:
            name, was_held = marking.release(session, target, repos)
            say(f"Released {name}" if was_held else f"{name} was not held.")


@click.command(
    epilog="\b\nExample:\n  cleanupd register ../app-180 --pr https://github.com/acme/app/pull/181 --issue 180"
)
@click.argument("path", type=click.Path(readable=False))
@click.option("--pr", "url", required=True, metavar="URL", help="The PR's web address.")
@click.option(
    "--issue", type=click.IntRange(1, 2**31 - 1), metavar="N", help="Archive this issue's lineage once the PR merges."
)
def register(path: str, url: str, issue: int | None) -> None:
    """Tie a worktree to a PR that its branch name would not find.

    Its repo is swept from then on. The worktree is still removed only with proof that its commits were merged.
    """
    with context.session() as session:
        from cleanupd.operations import marking

        target, pull = marking.register(session, path, url, issue)
    and_issue = f" and issue #{issue}" if issue else ""
    say(f"Registered {target.name} for PR #{pull.number} of {pull.repo}{and_issue}.")


@click.command(epilog="Example: cleanupd unregister ~/Projects/app")
@click.argument("repo", type=click.Path(readable=False))
def unregister(repo: str) -> None:
    """Drop the registrations of a repo.

    It is then swept only if the config names it.
    """
    with context.session() as session:
        from cleanupd.operations import marking

        name = marking.unregister(session, repo)
    say(f"{name} has no registrations now, and is swept only if the config names it.")
