"""Defines `cleanupd why`, which prints each rule's result for one target."""

import click

from cleanupd.cli import context
from cleanupd.cli.completion import complete_kept
from cleanupd.cli.output import say


@click.command(epilog="\b\nExamples:\n  cleanupd why ../app-180\n  cleanupd why fix/login")
@click.argument("target", shell_complete=complete_kept)
@click.option("--all", "show_all", is_flag=True, help="Also show the checks that it passes.")
@context.repo_option
def why(target: str, show_all: bool, repos: tuple[str, ...]) -> None:
    """Show why a target stays or was removed.

    It asks the forge and looks at the files now, and changes nothing.
    """
    with context.read_only_session() as session:
        from cleanupd.operations.explain import explain

        explanation = explain(session, target, repos)
    item = explanation.item
    blocking = [check for check in explanation.checks if not check.passed]
    say(item.target, bold=True)
    say(explanation.description, hang=2)
    shown = [check for check in explanation.checks if show_all or not check.passed or check.name == "proof"]
    if shown or not explanation.checks:
        say()
    width = max((len(check.name) for check in shown), default=0)
    for check in shown:
        grade, colour = ("ok", None) if check.passed else ("KEEP", "yellow")
        say(f"  {grade:4}  {check.name:{width}}  {check.finding}", colour=colour, hang=width + 10)
    if not explanation.checks:
        label = item.reason.capitalize() if item.outcome == "done" else f"{item.outcome}, {item.reason}"
        say(f"{label}: {item.detail}.", hang=2)
    elif blocking:
        say()
        say(f"It stays: {blocking[0].name}.", bold=True)
        for check in blocking:
            if check.advice:
                say(f"  {check.advice}", hang=2)
    else:
        say()
        say(f"Nothing keeps it: the next sweep {'archives' if item.kind == 'lineage' else 'removes'} it.", bold=True)
    if explanation.next_steps:
        say(explanation.next_steps, hang=2)
    context.finish(session.warnings, session.errors)
