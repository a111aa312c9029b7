"""Defines the commands for coding agents and their tools: `done`, `hook` and `agents`."""

from typing import TYPE_CHECKING

import click

from cleanupd.cli import context
from cleanupd.cli.completion import complete_kept
from cleanupd.cli.output import complain, config_option, say
from cleanupd.errors import UsageError
from cleanupd.text import with_tilde

if TYPE_CHECKING:
    from cleanupd.agents.install import Change

_tools_argument = click.argument("tools", nargs=-1, metavar="[TOOL]...", type=click.Choice(["claude-code", "codex"]))
_dry_run_option = click.option("--dry-run", is_flag=True, help="Say which files would change, and change nothing.")


@click.command(
    epilog="\b\nExamples:\n  cleanupd done\n  cleanupd done app-180 --pr https://github.com/acme/app/pull/181"
)
@click.argument("target", required=False, shell_complete=complete_kept)
@click.option("--pr", "url", metavar="URL", help="Its PR, if the branch's name would not find that.")
@context.repo_option
def done(target: str | None, url: str | None, repos: tuple[str, ...]) -> None:
    """Say that the work in a worktree is over.

    The default is the worktree that you are in. This only sets a mark, and returns at once. The next sweep then waits
    no longer: it removes the worktree if it is merged or empty, trims it while its PR is open, and otherwise parks it.
    A later commit or edit ends the mark.
    """
    from cleanupd.operations.done import mark_as_done

    path, notes = mark_as_done(context.config(), target, url, repos)
    say(f"Marked {path} as done. Sweeps deal with it once nothing uses it, unless it is changed again.", hang=0)
    for note in notes:
        complain("note", note)


@click.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
def hook() -> None:
    """Answer an event of Claude Code or Codex, read from stdin.

    Before a shell command that destroys work, such as `git reset --hard` or `rm -r`, it takes a snapshot of the
    checkouts at risk. At the start of a session it hands over the repo's lessons. It always exits 0, within 5 seconds.
    `cleanupd agents install` sets it up.
    """
    from cleanupd.agents.hook import run  # the `cleanupd` program calls this directly, without loading click

    run(config_option() or "")


@click.group(epilog="\b\nExamples:\n  cleanupd agents install\n  cleanupd agents uninstall codex --dry-run")
def agents() -> None:
    """Set up Claude Code and Codex to work with cleanupd."""


@agents.command()
@_tools_argument
@_dry_run_option
def install(tools: tuple[str, ...], dry_run: bool) -> None:
    """Add the hook and a skill to your settings.

    TOOL is claude-code or codex. The default is each of them that has a directory of settings.
    """
    from cleanupd.agents.install import TOOLS, plan_install
    from cleanupd.paths import cleanupd_command, explicit_config_path

    context.config()  # a bad one is better refused now than at each command of an agent
    names = list(dict.fromkeys(tools)) or [name for name, tool in TOOLS.items() if tool.home.is_dir()]
    if not names:
        raise UsageError(f"no agent's tool has settings here yet. Name one: {' or '.join(TOOLS)}.")
    config = explicit_config_path(config_option())
    command = [*cleanupd_command(), *(["--config", str(config)] if config else []), "hook"]
    warnings: list[str] = []
    changes = [change for name in names for change in plan_install(TOOLS[name], command, warnings)]
    _apply(changes, "Would add" if dry_run else "Added", "to", dry_run)
    if not changes:
        say(f"The hook and the skill are installed already for {' and '.join(names)}.")
    if "codex" in names and not dry_run:
        say("Codex runs a new hook only once you have trusted it. Start Codex, and review it with /hooks.", hang=0)
    context.finish(warnings, [])


@agents.command()
@_tools_argument
@_dry_run_option
def uninstall(tools: tuple[str, ...], dry_run: bool) -> None:
    """Take the hook and the skill out of your settings.

    TOOL is claude-code or codex. The default is both.
    """
    from cleanupd.agents.install import TOOLS, plan_uninstall

    changes = [change for name in dict.fromkeys(tools or TOOLS) for change in plan_uninstall(TOOLS[name])]
    _apply(changes, "Would remove" if dry_run else "Removed", "from", dry_run)
    if not changes:
        say("Neither the hook nor the skill is installed.")


def _apply(changes: list["Change"], verb: str, preposition: str, dry_run: bool) -> None:
    from cleanupd.agents.install import apply

    for change in changes:
        if not dry_run:
            apply(change)
        say(f"{verb} {change.what} {preposition} {with_tilde(str(change.file))}")
