"""Defines `cleanupd browse`, which opens the full-screen picker in `picker/`."""

import os
import sys

import click

from cleanupd.cli import context
from cleanupd.errors import UsageError


@click.command()
def browse() -> None:
    """Pick worktrees and trash entries from a full-screen list.

    It shows their sizes, why each stays, and what only it holds. Keys trim, park, discard, hold and undo one or many,
    after saying what will happen. Press ? for the keys.
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        raise UsageError("browse needs a terminal. In a script, use `cleanupd du` or `cleanupd trash list`.")

    from cleanupd.cli.picker.app import Picker

    picker = Picker(context.config())
    with context.saving_tracebacks():
        picker.run()
    click.get_current_context().exit(picker.return_code or 0)
