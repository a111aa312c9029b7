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
@click.option("--wait", callback=context.duration, metavar="DURATION", help="Keep checking for this long.")
@context.repo_option
@context.json_option
def verify(wait: float | None, repos: tuple[str, ...], as_json: bool) -> None:
    """Check that nothing is half done, stuck or waiting to be cleaned.

    Exits 0 only then, and 1 otherwise, also if a forge cannot tell. It changes nothing. It waits for a running sweep,
    whose work would look half done, and exits 3 if that outlasts both lock_timeout and --wait.
    """
    import time

    give_up = time.monotonic() + (wait or 0)
    pause = _FIRST_PAUSE
    with context.setup() as setup:
        from cleanupd.operations import verify as operation

        while True:
            try:
                verdict = operation.verify(setup, repos)
            except LockTimeout:
                if time.monotonic() >= give_up:
                    raise
                time.sleep(_FIRST_PAUSE)
                continue
            left = give_up - time.monotonic()
            if verdict.clean or left <= 0:
                break
            setup.progress("Waiting for a sweep")
            time.sleep(min(pause, left))
            pause = min(pause * 1.3, _LONGEST_PAUSE)  # each check costs a request
    if as_json:
        print_json({"clean": verdict.clean, **asdict(verdict)})
    else:
        _print_verification(verdict)
    if verdict.errors:
        context.finish([], verdict.errors)
    click.get_current_context().exit(0 if verdict.clean else 1)


def _print_verification(verdict: "Verification") -> None:
    if verdict.clean:
        say("Clean: nothing is half done or stuck, and a sweep now would find nothing to do.")
    elif verdict.half_done or verdict.stuck or verdict.pending:
        say("Not clean.", bold=True)
    else:
        say("Not known to be clean.", bold=True)
    for text in dict.fromkeys((*verdict.half_done, *verdict.stuck)):
        say(f"  {text}", hang=4)
    for item in verdict.pending:
        say(f"  a sweep would {_VERBS.get(item.kind, 'remove')} {item.target} ({item.reason})", hang=4)
    for item in verdict.refused:
        say(f"  {item.target} stayed at the last sweep: {item.detail}", hang=4)
