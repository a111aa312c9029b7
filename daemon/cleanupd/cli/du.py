"""Defines `cleanupd du`, which prints disk use as a bar chart or as JSON, with the commands that would free space."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from cleanupd.cli import context
from cleanupd.cli.output import can_print, complain, print_json, say, terminal_width
from cleanupd.text import ago, count, format_duration, format_list, format_size, shell_quote, with_tilde

if TYPE_CHECKING:
    from cleanupd.operations.disk_use import DiskItem, DiskUse, OutputItem

_BAR_WIDTH = 16
_MAX_ROWS = 10
_MAX_TOTALS = 5
_INDENT = 12
_DAY = 86400
_NOUNS = {
    "worktree": ("worktree",),
    "trash": ("trash entry", "trash entries"),
    "snapshots": ("repo's snapshots", "repos' snapshots"),
    "orphan": ("orphan",),
}


class _Row(NamedTuple):
    bytes: int
    name: str
    about: str
    command: tuple[str, ...]
    obstacle: str | None  # shown if there is no command


@click.command(epilog="\b\nExamples:\n  cleanupd du\n  cleanupd du ~/Projects --json")
@click.argument("roots", nargs=-1, metavar="[DIRECTORY]...", type=click.Path(readable=False))
@click.option("--all", "show_all", is_flag=True, help="Show long lists in full.")
@context.repo_option
@context.json_option
def du(roots: tuple[str, ...], show_all: bool, repos: tuple[str, ...], as_json: bool) -> None:
    """Show what uses disk space, and how to free it.

    It lists linked worktrees, the trash, snapshots and orphans (worktrees that git has lost track of), largest first.
    Then come the caches of primary checkouts, and what tools such as Bazel keep for worktrees in your home directory.
    A size is what deleting would free, so files hard-linked from elsewhere do not count. It asks no forge, and changes
    nothing.

    It measures the repos in each DIRECTORY. By default: the current repo, and all that are configured or were swept.
    """
    with context.read_only_session() as session:
        from cleanupd.operations.disk_use import read_disk_use

        disk_use = read_disk_use(session, repos, roots)
    if as_json:
        print_json(_as_dict(disk_use))
    else:
        truncate = bool(terminal_width()) and not show_all
        if disk_use.items:
            _print_chart(disk_use, truncate)
        else:
            say("There are no linked worktrees, trash or orphans.")
        _print_checkouts(disk_use, truncate)
        _print_external(disk_use.external, truncate)
        _print_advice(disk_use, is_narrowed=bool(repos or roots))
    if not (repos or roots or session.config.repo or session.config.roots):
        looked_at = f"only {format_list(disk_use.repos)}" if disk_use.repos else "no repo"
        complain("note", f"the config names no repos, so this covers {looked_at}. For more, try `cleanupd du ~`.")
    unreadable = [
        f"{it.target} is larger than shown: {format_list(it.usage.unreadable)} cannot be read."
        for it in disk_use.items
        if it.usage.unreadable
    ]
    context.finish([*session.warnings, *session.errors, *unreadable], [])


def _as_dict(disk_use: "DiskUse") -> dict[str, Any]:
    rows = [
        {
            "repo": it.repo,
            "kind": it.kind,
            "target": it.target,
            "bytes": it.usage.bytes,
            "cache_bytes": it.usage.cache_bytes,
            "shared_bytes": it.usage.shared_bytes,
            "unreadable": it.usage.unreadable,
            "idle_seconds": max(0, round(disk_use.now - it.last_active)),
            "tool": it.tool,
            "reason": it.reason,
            "work": it.work,
            "obstacle": it.obstacle,
            "action": it.action,
            "command": shlex.join(("cleanupd", *it.command)) if it.command else None,
        }
        for it in disk_use.items
    ]
    return {
        "bytes": sum(it.usage.bytes for it in disk_use.items),
        "cache_bytes": sum(it.usage.cache_bytes for it in disk_use.items),
        "filesystems": [{"path": path, "bytes": it.size, "free_bytes": it.free} for path, it in disk_use.disks.items()],
        "items": rows,
        "checkouts": [
            {
                "repo": it.repo,
                "target": it.target,
                "cache_bytes": it.usage.cache_bytes,
                "idle_seconds": max(0, round(disk_use.now - it.last_active)),
                "obstacle": it.obstacle,
            }
            for it in disk_use.checkouts
        ],
        "external": [
            {
                "target": str(it.output.path),
                "bytes": it.usage.bytes,
                "tool": it.output.tool,
                "owner": str(it.output.owner),
                "owner_exists": it.output.owner_exists,
                "obstacle": it.obstacle,
            }
            for it in disk_use.external
        ],
    }


def _print_chart(disk_use: "DiskUse", truncate: bool) -> None:
    items = disk_use.items
    cached, rest = _bar_characters()
    kinds = Counter[str](it.kind for it in items)
    counts = ", ".join(count(kinds[kind], *nouns) for kind, nouns in _NOUNS.items() if kinds[kind])
    say(f"{format_size(_bytes(items))} in {counts}.", bold=True, hang=0)
    cache_size = format_size(_cache_bytes(items))
    say(f"{cached} {cache_size} is caches, which a build makes again. {rest} is all else.", hang=0)
    for path, disk in disk_use.disks.items():
        say(f"{format_size(disk.free)} of {format_size(disk.size)} is free on {path}.", hang=0)

    say()
    shown = items[:_MAX_ROWS] if truncate and len(items) > _MAX_ROWS + 1 else items
    for item in shown:
        _print_item(disk_use, item, largest=items[0].usage.bytes)
    if hidden := items[len(shown) :]:
        say(f"{format_size(_bytes(hidden)):>10}  in {len(hidden)} more; see them with --all")

    _print_totals("By repo", items, lambda it: with_tilde(it.repo), truncate)
    _print_totals("By tool", items, lambda it: it.tool or "other", truncate)


def _print_item(disk_use: "DiskUse", item: "DiskItem", largest: int) -> None:
    name = disk_use.names[item.target]
    titles = {
        "worktree": name,
        "trash": f"{name} (in the trash)",
        "snapshots": f"{with_tilde(item.repo)} (snapshots)",
        "orphan": f"{with_tilde(item.target)} (orphan)",
    }
    say(f"{_size_and_bar([item], largest)}  {titles[item.kind]}", bold=True)
    if item.kind == "snapshots":
        say(" " * _INDENT + str(item.obstacle), hang=_INDENT)
        return
    if item.kind == "trash":
        facts = [f"removed as {item.reason} {ago(item.last_active, disk_use.now)}", item.tool]
    else:
        idle = format_duration(disk_use.now - item.last_active)
        facts = [f"idle for {idle}", item.tool, item.reason and f"kept as {item.reason}"]
    lines = [", ".join(filter(None, facts)), item.work and f"only here: {item.work}"]
    part_bytes, part_name = item.usage.largest
    if _is_significant(part_bytes, item):
        lines.append(f"largest part that is not a cache: {part_name}/ ({format_size(part_bytes)})")
    if _is_significant(item.usage.shared_bytes, item):
        lines.append(f"not counted: {format_size(item.usage.shared_bytes)} that is hard-linked from elsewhere")
    if item.usage.unreadable:
        lines.append("not counted: a part that cannot be read")
    for line in filter(None, lines):
        say(" " * _INDENT + line, hang=_INDENT)
    if item.command:
        words = (shell_quote(name) if word == item.target else word for word in item.command)
        command = f"$ cleanupd {' '.join(words)}"
        if "purge" in item.command[:2]:
            command += "  # for good"
        say(" " * _INDENT + command, colour="cyan")
    elif item.obstacle:
        say(" " * _INDENT + item.obstacle, colour="yellow", hang=_INDENT)


def _print_checkouts(disk_use: "DiskUse", truncate: bool) -> None:
    rows = []
    for item in (it for it in disk_use.checkouts if it.usage.bytes):
        about = f"idle for {format_duration(disk_use.now - item.last_active)}"
        rows.append(_Row(item.usage.bytes, with_tilde(item.target), about, item.command, item.obstacle))
    _print_section("of caches in primary checkouts", rows, truncate)


def _print_external(items: Sequence["OutputItem"], truncate: bool) -> None:
    rows = []
    for item in items:
        output = item.output
        about = (
            f"{output.tool}, for {with_tilde(str(output.owner))}{', which is no longer there' * output.is_abandoned}"
        )
        rows.append(_Row(item.usage.bytes, with_tilde(str(output.path)), about, item.command, item.obstacle))
    _print_section("of external output", rows, truncate)


def _print_section(title: str, rows: Sequence[_Row], truncate: bool) -> None:
    if rows:
        say()
        say(f"{format_size(sum(row.bytes for row in rows))} {title}", bold=True)
    shown = rows[:_MAX_TOTALS] if truncate and len(rows) > _MAX_TOTALS + 1 else rows
    for row in shown:
        say(f"{format_size(row.bytes):>10}  {row.name}", bold=True)
        say(" " * _INDENT + row.about, hang=_INDENT)
        if row.command:
            say(
                " " * _INDENT + f"$ cleanupd {' '.join(shell_quote(with_tilde(it)) for it in row.command)}",
                colour="cyan",
            )
        else:
            say(" " * _INDENT + str(row.obstacle), colour="yellow", hang=_INDENT)
    if hidden := rows[len(shown) :]:
        say(f"{format_size(sum(row.bytes for row in hidden)):>10}  in {len(hidden)} more; see them with --all")


def _print_totals(title: str, items: Sequence["DiskItem"], key: Callable[["DiskItem"], str], truncate: bool) -> None:
    groups: dict[str, list[DiskItem]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    if list(groups) == ["other"]:
        return
    ranked = sorted(groups.items(), key=lambda group: -_bytes(group[1]))
    shown = ranked[:_MAX_TOTALS] if truncate and len(ranked) > _MAX_TOTALS + 1 else ranked
    say()
    say(title, bold=True)
    for name, members in shown:
        say(f"{_size_and_bar(members, _bytes(ranked[0][1]))}  {name} ({len(members)})")
    if hidden := [member for _, members in ranked[len(shown) :] for member in members]:
        say(f"{format_size(_bytes(hidden)):>10}  in {len(ranked) - len(shown)} more")


def _print_advice(disk_use: "DiskUse", is_narrowed: bool) -> None:
    items = disk_use.items
    abandoned = [it for it in disk_use.external if it.output.is_abandoned and not it.obstacle]
    with_caches = dict.fromkeys(it.repo for it in items if it.usage.cache_bytes)
    with_caches |= dict.fromkeys(str(it.output.repo.path) for it in abandoned if it.output.repo)
    scope = "".join(f" --repo {shell_quote(with_tilde(repo))}" for repo in with_caches) if is_narrowed else ""
    trimmable = [it for it in items if it.kind == "worktree" and it.command]
    idle_bytes = _cache_bytes([it for it in trimmable if disk_use.now - it.last_active >= _DAY])
    lines = [(idle_bytes, "trim --idle 1d", "idle caches; it asks first")]
    if _cache_bytes(trimmable) > idle_bytes:
        lines.append((_cache_bytes(trimmable), "trim --idle 0s", "all caches, even of today's work"))
    lines.append((_cache_bytes([it for it in items if it.kind == "trash"]), "trash compact", "caches in the trash"))
    lines.append((sum(it.usage.bytes for it in abandoned), "trim --external", "output of worktrees that are gone"))
    if lines := [line for line in lines if line[0]]:
        say()
        say("To free", bold=True)
    for amount, command, about in lines:
        say(f"{format_size(amount):>10}  $ cleanupd {command + scope:14}  # {about}")
    if any(it.command and it.command[0] in ("park", "discard") for it in items):
        say()
        say(
            "`park` and `discard` can be undone. `trash compact`, or a later sweep, then frees their caches and the "
            "files that git has. The rest stays in the trash.",
            hang=0,
        )
    if any(_is_significant(it.usage.shared_bytes, it) for it in items):
        say()
        say("To free hard-linked files, trim and then prune their store: `pnpm store prune`, `uv cache clean`.", hang=0)


def _is_significant(part: int, whole: "DiskItem") -> bool:
    return part > max(whole.usage.bytes / 5, 1 << 20)


def _size_and_bar(items: Sequence["DiskItem"], largest: int) -> str:
    """Formats the items' total size and a bar, which is full at `largest` bytes."""
    cached, rest = _bar_characters()
    whole, caches = (round(_BAR_WIDTH * part(items) / max(largest, 1)) for part in (_bytes, _cache_bytes))
    return f"{format_size(_bytes(items)):>10}  {cached * caches + rest * (whole - caches):{_BAR_WIDTH}}"


def _bar_characters() -> tuple[str, str]:
    """Returns the characters that draw the caches and the rest of a bar."""
    return ("░", "█") if can_print("░█") else ("-", "#")


def _bytes(items: Sequence["DiskItem"]) -> int:
    return sum(it.usage.bytes for it in items)


def _cache_bytes(items: Sequence["DiskItem"]) -> int:
    return sum(it.usage.cache_bytes for it in items)
