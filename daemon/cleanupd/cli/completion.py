"""Defines `cleanupd completion`, and completes the TARGET arguments of the other commands."""

from typing import TYPE_CHECKING

import click

from cleanupd.errors import CleanupdError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_EPILOG = """\b
Examples:
  eval "$(cleanupd completion bash)"    in ~/.bashrc
  eval "$(cleanupd completion zsh)"     in ~/.zshrc
  cleanupd completion fish | source     in ~/.config/fish/config.fish
"""


@click.command(epilog=_EPILOG)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the completion script for a shell."""
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    click.echo(
        completer(click.get_current_context().find_root().command, {}, "cleanupd", "_CLEANUPD_COMPLETE").source()
    )


def complete_kept(ctx: click.Context, argument: click.Parameter, typed: str) -> list["CompletionItem"]:
    return _complete(typed, trashed=False)


def complete_trashed(ctx: click.Context, argument: click.Parameter, typed: str) -> list["CompletionItem"]:
    return _complete(typed, trashed=True)


def _complete(typed: str, trashed: bool) -> list["CompletionItem"]:
    """Returns the short names of trashed or kept targets that start with `typed`, or else completes directories."""
    from click.shell_completion import CompletionItem

    from cleanupd.config.settings import Config
    from cleanupd.ledger.database import read_ledger
    from cleanupd.ledger.state import read_kept_items
    from cleanupd.observe.locate import all_entries, locate_all_repos
    from cleanupd.observe.short_names import short_names

    try:
        with read_ledger() as ledger:
            if trashed:
                targets = {entry.target for entry in all_entries(locate_all_repos(Config(), ledger), [])}
            else:
                targets = {kept.item.target for kept in read_kept_items(ledger)}
    except CleanupdError:
        targets = set()
    names = sorted(name for name in short_names(targets).values() if name.startswith(typed) and name.isprintable())
    return [CompletionItem(name) for name in names] or [CompletionItem(typed, type="dir")]
