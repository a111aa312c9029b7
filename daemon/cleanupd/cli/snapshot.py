"""Defines `cleanupd snapshot`, with the subcommands that take, list and restore snapshots."""

import time
from typing import TYPE_CHECKING, Any

import click

from cleanupd.cli import context
from cleanupd.cli.completion import complete_kept
from cleanupd.cli.output import print_json, say, terminal_width
from cleanupd.text import ago, count, format_size, to_iso, with_tilde

if TYPE_CHECKING:
    from cleanupd.model.snapshot import Snapshot
    from cleanupd.operations.snapshots import ListedSnapshot

_MAX_ROWS = 20
_EPILOG = """\b
Examples:
  cleanupd snapshot take
  cleanupd snapshot list app-180
  cleanupd snapshot restore 3f9a01c2 --to ../app-180-again

`cleanupd undo TARGET` brings back a whole worktree that something else has deleted.
"""


@click.group(epilog=_EPILOG)
def snapshot() -> None:
    """Take, list or restore copies of uncommitted work."""


@snapshot.command()
@click.argument("targets", nargs=-1, metavar="[TARGET]...", shell_complete=complete_kept)
@context.repo_option
def take(targets: tuple[str, ...], repos: tuple[str, ...]) -> None:
    """Take a snapshot now, even if sweeps take none.

    With no TARGET, it is of the checkout that you are in, which may be a primary one. It waits for no sweep.
    """
    from cleanupd.operations.snapshots import take_by_hand

    warnings: list[str] = []
    errors: list[str] = []
    for worktree, taken in take_by_hand(context.config(), targets, repos, errors):
        saved = taken.snapshot
        assert saved
        verb = "Took" if taken.is_new else "Nothing has changed since"
        say(f"{verb} snapshot {saved.id} of {worktree.path}: {_describe_size(saved)}.")
        warnings += taken.warnings
    context.finish(warnings, errors)


@snapshot.command("list")
@click.argument("target", required=False, shell_complete=complete_kept)
@click.option("--all", "show_all", is_flag=True, help="Show a long list in full.")
@context.repo_option
@context.json_option
def list_(target: str | None, show_all: bool, repos: tuple[str, ...], as_json: bool) -> None:
    """List the snapshots of all checkouts or of one, newest first."""
    from cleanupd.ledger.database import read_ledger
    from cleanupd.observe.locate import locate_repos_around
    from cleanupd.operations.snapshots import list_snapshots

    problems: list[str] = []
    with read_ledger() as ledger:
        listed = list_snapshots(locate_repos_around(context.config(), ledger, target, repos), target, problems)
    if as_json:
        print_json(list(map(_as_dict, listed)))
        context.finish(problems, [])

    if not listed:
        say(f"There are no snapshots{' of that checkout' if target else ''}. `cleanupd snapshot take` takes one.")
    shown = listed[:_MAX_ROWS] if terminal_width() and not show_all else listed
    for each in shown:
        saved = each.snapshot
        partial = f"; it leaves out {saved.omitted}" if saved.omitted else ""
        when = ago(saved.time, time.time())
        say(f"{saved.id}  {when:14}  {with_tilde(each.target)}: {_describe_size(saved)}{partial}", hang=10)
    if len(shown) < len(listed):
        say(f"... and {len(listed) - len(shown)} more; see them with --all")
    context.finish(problems, [])


@snapshot.command()
@click.argument("snapshot_id", metavar="ID")
@click.option("--to", required=True, type=click.Path(readable=False), metavar="PATH", help="Where to put it.")
@context.repo_option
def restore(snapshot_id: str, to: str, repos: tuple[str, ...]) -> None:
    """Restore a snapshot as a new, detached worktree.

    PATH must not exist, since nothing is ever overwritten.
    """
    if not to:
        raise click.UsageError("--to takes a path.")
    with context.session() as session, session.setup.interrupts.deferred():
        from cleanupd.operations.restore import restore_snapshot

        path = restore_snapshot(session, snapshot_id, to, repos)
    say(f"Restored snapshot {snapshot_id} at {path}")
    context.finish(session.warnings, session.errors)


def _describe_size(saved: "Snapshot") -> str:
    commit = f" on {saved.branch or 'commit'} {saved.tip[:8]}" if saved.tip else ""
    return f"{count(saved.files, 'file')} ({format_size(saved.bytes)}){commit}"


def _as_dict(listed: "ListedSnapshot") -> dict[str, Any]:
    saved = listed.snapshot
    return {
        "id": saved.id,
        "time": to_iso(saved.time),
        "repo": str(listed.location.path),
        "target": listed.target,
        "branch": saved.branch,
        "commit": saved.tip,
        "files": saved.files,
        "bytes": saved.bytes,
        "left_out": saved.left_out,
    }
