import click

from cleanupd.cli import context
from cleanupd.cli.completion import kept_targets
from cleanupd.cli.output import say


@click.command(epilog="\b\nExamples:\n  cleanupd why ../app-180\n  cleanupd why fix/login")
@click.argument("target", shell_complete=kept_targets)
@context.repo_option
def why(target: str, repos: tuple[str, ...]) -> None:
    """Show, check by check, why a target stays or went.

    It asks the forge and looks at the files now, and changes nothing.
    """
    with context.looking() as session:
        from cleanupd.operations.explain import explain

        found = explain(session, target, repos)
    item = found.item
    blocking = [check for check in found.checks if not check.passed]
    say(item.target, bold=True)
    say(found.about, hang=2)
    say()
    for check in found.checks:
        grade, colour = ("ok", None) if check.passed else ("KEEP", "yellow")
        say(f"  {grade:4}  {check.name:16}  {check.finding}", colour=colour, hang=26)
    if not found.checks:
        say(
            f"{item.reason.capitalize()}: {item.detail}."
            if item.outcome == "done"
            else f"{item.outcome}, {item.reason}: {item.detail}.",
            hang=2,
        )
    elif blocking:
        say()
        say(f"It stays: {blocking[0].name}.", bold=True)
        for check in blocking:
            if check.advice:
                say(f"  {check.advice}", hang=2)
    else:
        say()
        say(f"Nothing keeps it: the next sweep {'archives' if item.kind == 'lineage' else 'removes'} it.", bold=True)
    if found.afterword:
        say(found.afterword, hang=2)
    context.finish(session.warnings, session.errors)
