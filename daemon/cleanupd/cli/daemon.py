"""Defines `cleanupd daemon`, which sweeps on a schedule."""

import sys

import click

from cleanupd.cli import context
from cleanupd.cli.output import complain, config_option


@click.command(epilog="To have it started for you and kept running: cleanupd service install")
@context.repo_option
def daemon(repos: tuple[str, ...]) -> None:
    """Sweep now and then on schedule, until it is stopped.

    It is the same as `sweep` without --once. SIGHUP rereads the config and sweeps now; SIGTERM lets the current batch
    of actions finish.
    """
    run_daemon(repos)


def run_daemon(repos: tuple[str, ...]) -> None:
    from cleanupd.logs import configure_logging
    from cleanupd.observe.locate import RepoFinder
    from cleanupd.service.daemon import Daemon
    from cleanupd.service.environment import load_env_file

    load_env_file()
    RepoFinder(context.config()).add_named(repos)
    configure_logging(context.verbose())
    if sys.stderr.isatty():
        complain("note", "this is the daemon, and Ctrl-C stops it. For a single sweep, run `cleanupd sweep --once`.")
    Daemon(config_option(), repos, context.verbose()).run()
