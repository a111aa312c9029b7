"""Defines `cleanupd verify`, which checks that cleaning is complete, and with `--wait` polls until it is."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from cleanupd.cli import context
from cleanupd.cli.output import print_json, say
from cleanupd.errors import LockTimeout

if TYPE_CHECKING:
    from cleanupd.operations.verify import Verification

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 15.0
_VERBS = {"lineage": "archive", "caches": "trim"}


@click.command(epilog="Example: cleanupd verify --wait 2m")
@click.option("--wait", callback=context.to_seconds, metavar="DURATION", help="Keep checking for this long.")
@context.repo_option
@context.json_option
def verify(wait: float | None, repos: tuple[str, ...], as_json: bool) -> None:
    """Check that no cleaning is half done, stuck or pending.

    Exits 0 if so, and 1 if not or if a forge cannot answer. It changes nothing. It waits for a running sweep, whose
    work would look half done, and exits 3 if that sweep outlasts both lock_timeout and --wait.
    """
    import time

    deadline = time.monotonic() + (wait or 0)
    pause = _FIRST_PAUSE
    with context.setup() as setup:
        from cleanupd.operations import verify as operation

        while True:
            try:
                result = operation.verify(setup, repos)
            except LockTimeout:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_FIRST_PAUSE)
                continue
            remaining = deadline - time.monotonic()
            if result.clean or remaining <= 0:
                break
            setup.progress("Waiting for a sweep")
            time.sleep(min(pause, remaining))
            pause = min(pause * 1.3, _LONGEST_PAUSE)  # back off, as each check asks the forge
    if as_json:
        print_json({"clean": result.clean, **asdict(result)})
    else:
        _print_verification(result)
    if result.errors:
        context.finish([], result.errors)
    click.get_current_context().exit(0 if result.clean else 1)


def _print_verification(result: "Verification") -> None:
    if result.clean:
        say("Clean: nothing is half done or stuck, and a sweep now would find nothing to do.")
    elif result.half_done or result.stuck or result.pending:
        say("Not clean.", bold=True)
    else:
        say("Not known to be clean.", bold=True)
    for text in dict.fromkeys((*result.half_done, *result.stuck)):
        say(f"  {text}", hang=4)
    for item in result.pending:
        say(f"  a sweep would {_VERBS.get(item.kind, 'remove')} {item.target} ({item.reason})", hang=4)
    for item in result.refused:
        say(f"  {item.target} stayed at the last sweep: {item.detail}", hang=4)
