"""Defines `cleanupd status`, which prints the state of the daemon, the trash and the kept items."""

from typing import TYPE_CHECKING, Any

import click

from cleanupd.cli import context
from cleanupd.cli.output import print_json, say
from cleanupd.model.report import Reason
from cleanupd.text import ago, count, format_duration, format_size

if TYPE_CHECKING:
    from cleanupd.model.report import Upcoming
    from cleanupd.operations.status import Status

_WAITING_TITLES = {"vanished": "Deleted by something else", "parked": "Parked"}  # by the reason of a trash entry


@click.command(epilog="Example: cleanupd status --json")
@click.option("--all", "show_all", is_flag=True, help="Show long lists in full.")
@context.json_option
def status(show_all: bool, as_json: bool) -> None:
    """Show the daemon, the last sweep, and what is kept and why.

    It reads the ledger and the trash, and asks no forge.
    """
    import time

    from cleanupd.operations.status import read_status

    found = read_status(context.config())
    if as_json:
        print_json(_as_dict(found))
    else:
        _print_overview(found, time.time())
        _print_kept(found, time.time(), show_all)
    context.finish(found.problems, [])


def _as_dict(status: "Status") -> dict[str, Any]:
    from dataclasses import asdict

    from msgspec import structs

    from cleanupd.text import to_iso

    daemon = status.daemon
    last_sweep = None
    if last := status.last_sweep:
        last_sweep = {
            "sweep": last.id,
            "time": to_iso(last.started),
            "duration_ms": last.duration_ms,
            "errors": last.errors,
        }
    return {
        "daemon": {"running": daemon is not None, "pid": daemon.pid if daemon else None},
        "sweeping": status.sweeping,
        "last_sweep": last_sweep,
        "next_sweep": to_iso(daemon.next_sweep) if daemon and daemon.next_sweep else None,
        "kept": [asdict(kept.item) | {"since": to_iso(kept.since)} for kept in status.kept],
        "held": status.held,
        "half_done": status.half_done,
        "stuck": status.stuck,
        "awaiting_commit": [structs.asdict(move) for move in status.awaiting_commit],
        **{
            reason: [
                {"action": it.action, "repo": it.repo, "target": it.target, "time": to_iso(it.time), "bytes": it.bytes}
                for it in status.entries
                if it.reason == reason
            ]
            for reason in _WAITING_TITLES
        },
        "upcoming": [asdict(it) | {"time": to_iso(it.time)} for it in status.upcoming],
        "unknown_hosts": status.unknown_hosts,
        "trash": {"entries": len(status.entries), "bytes": sum(entry.bytes for entry in status.entries)},
        "worktrees": {
            "measured": len(status.sizes),
            "bytes": sum(it.bytes for it in status.sizes.values()),
            "cache_bytes": sum(it.cache_bytes for it in status.sizes.values()),
            "time": to_iso(min(it.time for it in status.sizes.values())) if status.sizes else None,
        },
        "freed_bytes": status.freed,
        "low_disks": [structs.asdict(disk) for disk in status.low_disks],
    }


def _print_overview(status: "Status", now: float) -> None:
    def line(label: str, text: str, colour: str | None = None) -> None:
        say(f"{label:12}{text}", hang=12, colour=colour)

    if daemon := status.daemon:
        next_sweep = f"; next sweep in {format_duration(daemon.next_sweep - now)}" if daemon.next_sweep else ""
        line("Daemon", f"running (pid {daemon.pid}){next_sweep}")
    else:
        line("Daemon", "not running; `cleanupd service install` starts it")
    if last := status.last_sweep:
        if last.duration_ms is None:
            ending = "still running" if status.sweeping else "cut off"
        else:
            ending = count(len(last.errors), "error") if last.errors else "no errors"
        line("Last sweep", f"number {last.id}, {ago(last.started, now)}, {ending}")
        for error in last.errors:
            line("", error, "red")
    else:
        line("Last sweep", "none yet; try `cleanupd sweep --once --dry-run`")
    line("Worktrees", _describe_sizes(status, now))
    stored = sum(entry.bytes for entry in status.entries)
    line("Trash", f"{count(len(status.entries), 'entry', 'entries')}, {format_size(stored)}")
    line("Freed", f"{format_size(status.freed)} so far")
    for disk in status.low_disks:
        line("Low disk", f"{disk}; `cleanupd du` shows what would free some", "red")
    for text in status.half_done:
        line("In progress" if status.sweeping else "Half done", text, "red")
    for text in status.stuck:
        if text not in status.half_done:
            line("Stuck", text, "red")
    for repo, hosts in status.unknown_hosts.items():
        line("No forge", f"{repo} has a remote on {', '.join(hosts)}; add a [[forge]] so that its PRs can be looked up")
    kept_as_held = {kept.item.target for kept in status.kept if kept.item.reason == Reason.HELD}
    for target in status.held:
        if target not in kept_as_held:
            line("Held", target)
    for move in status.awaiting_commit:
        line(
            "To commit", f"{count(len(move.targets), 'lineage folder')} moved, and the move is not committed:", "yellow"
        )
        say(f"  {move.command}")


def _describe_sizes(status: "Status", now: float) -> str:
    if not status.sizes:
        return "not measured; `cleanupd du` does that"
    total = sum(it.bytes for it in status.sizes.values())
    caches = sum(it.cache_bytes for it in status.sizes.values())
    when = ago(min(it.time for it in status.sizes.values()), now)
    return f"{format_size(total)} in {len(status.sizes)}, with {format_size(caches)} of caches, as measured {when}"


def _print_kept(status: "Status", now: float, show_all: bool) -> None:
    from cleanupd.cli.output import Table
    from cleanupd.policy.plan import needs_attention

    items = [kept.item for kept in status.kept]
    waiting = [(it.item("done"), it) for it in reversed(status.entries) if it.reason in _WAITING_TITLES]
    table = Table([*items, *(item for item, _ in waiting)], more_hint=None if show_all else "them with --all")
    notes = {kept.item: f"; kept for {format_duration(now - kept.since)}" for kept in status.kept}
    table.by_reason("Needs you", [item for item in items if needs_attention(item)], notes)
    table.by_reason("Kept", [item for item in items if not needs_attention(item)], notes)
    by_target = {item.target: item for item in items}
    if status.upcoming:
        say()
        say("Next, if they stay idle", bold=True)
        table.rows([(by_target[it.target], _describe_upcoming(it, now)) for it in status.upcoming], "routine")
    for reason, title in _WAITING_TITLES.items():
        if rows := [
            (item, f"{ago(it.time, now)}, {format_size(it.bytes)}") for item, it in waiting if it.reason == reason
        ]:
            say()
            say(f"{title}: `cleanupd undo TARGET` brings one back", bold=True)
            table.rows(rows, "done")


def _describe_upcoming(upcoming: "Upcoming", now: float) -> str:
    when = f"in {format_duration(upcoming.time - now)}" if upcoming.time > now + 1 else "at the next sweep"
    return f"{upcoming.action_phrase} {when}"
