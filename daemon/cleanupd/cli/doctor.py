"""Defines `cleanupd doctor`, which prints the result of each check of the set-up."""

import click

from cleanupd.cli.output import config_option, say
from cleanupd.text import count

_COLOURS = {"hint": "yellow", "FAULT": "red"}


@click.command(epilog="Exits 1 if it finds a fault. Hints do not affect the exit code.")
def doctor() -> None:
    """Check that cleanupd is set up correctly.

    It checks git, the config, repos, tokens, forges, the ledger, the trash, the service, and the hook of agents' tools.
    """
    from cleanupd.operations.doctor import check_setup

    faults = 0
    for finding in check_setup(config_option()):
        columns = f"{finding.grade:5}  {finding.topic:9}  "
        say(columns + finding.text, colour=_COLOURS.get(finding.grade), hang=len(columns))
        if finding.grade == "FAULT":
            faults += 1
    say()
    say(f"{count(faults, 'fault')} to fix." if faults else "No faults.", bold=True)
    click.get_current_context().exit(1 if faults else 0)
