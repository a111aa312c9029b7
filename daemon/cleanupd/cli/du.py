import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from cleanupd.cli import context
from cleanupd.cli.output import can_print, print_json, say, terminal_width
from cleanupd.text import ago, as_typed, count, size, some, span

if TYPE_CHECKING:
    from cleanupd.operations.disk_use import DiskUse, Holding

_BAR = 16
_ROWS_UNFOLDED = 10
_TOTALS_UNFOLDED = 5
_INDENT = 12
_NOUNS = {"worktree": ("worktree",), "trash": ("trash entry", "trash entries"), "orphan": ("orphan",)}


@click.command(epilog="\b\nExamples:\n  cleanupd du\n  cleanupd du --repo ~/Projects/app --json")
@click.option("--all", "show_all", is_flag=True, help="Do not fold long lists.")
@context.repo_option
@context.json_option
def du(show_all: bool, repos: tuple[str, ...], as_json: bool) -> None:
    """Show what takes the disk, and what would free it.

    It lists linked worktrees, the trash and orphans, largest first. A size is what deleting would free, so files that
    are hard-linked from elsewhere do not count. It asks no forge, and changes nothing.
    """
    with context.looking() as session:
        from cleanupd.operations.disk_use import read_disk_use

        found = read_disk_use(session, repos)
    if as_json:
        print_json(_as_dict(found))
    elif found.holdings:
        _print(found, folds=bool(terminal_width()) and not show_all)
    else:
        say("There are no linked worktrees, trash or orphans. `cleanupd doctor` shows which repos are known.", hang=0)
    unreadable = [
        f"{it.target} is larger than shown: {some(it.usage.unreadable)} cannot be read."
        for it in found.holdings
        if it.usage.unreadable
    ]
    context.finish([*session.warnings, *session.errors, *unreadable], [])


def _as_dict(found: "DiskUse") -> dict[str, Any]:
    items = [
        {
            **{name: getattr(it, name) for name in ("repo", "kind", "target")},
            **{name: getattr(it.usage, name) for name in ("bytes", "cache_bytes", "shared_bytes", "unreadable")},
            "idle_seconds": max(0, round(found.now - it.last_active)),
            **{name: getattr(it, name) for name in ("tool", "reason", "work", "obstacle", "action")},
            "command": shlex.join(("cleanupd", *it.command)) if it.command else None,
        }
        for it in found.holdings
    ]
    return {
        **{name: sum(item[name] for item in items) for name in ("bytes", "cache_bytes")},
        "filesystems": [{"path": path, "bytes": it.size, "free_bytes": it.free} for path, it in found.disks.items()],
        "items": items,
    }


def _print(found: "DiskUse", folds: bool) -> None:
    holdings, (cached, rest) = found.holdings, _shades()
    kinds = Counter[str](it.kind for it in holdings)
    things = ", ".join(count(kinds[kind], *nouns) for kind, nouns in _NOUNS.items() if kinds[kind])
    say(f"{size(_bytes(holdings))} in {things}.", bold=True, hang=0)
    say(f"{cached} {size(_cache_bytes(holdings))} is caches, which a build makes again. {rest} is all else.", hang=0)
    for path, disk in found.disks.items():
        say(f"{size(disk.free)} of {size(disk.size)} is free on {path}.", hang=0)

    say()
    shown = holdings[:_ROWS_UNFOLDED] if folds and len(holdings) > _ROWS_UNFOLDED + 1 else holdings
    for holding in shown:
        _print_holding(found, holding, largest=holdings[0].usage.bytes)
    if folded := holdings[len(shown) :]:
        say(f"{size(_bytes(folded)):>10}  in {len(folded)} more; see them with --all")

    _print_totals("By repo", holdings, lambda it: _short(it.repo), folds)
    _print_totals("By tool", holdings, lambda it: it.tool or "other", folds)
    _print_advice(holdings)


def _print_holding(found: "DiskUse", it: "Holding", largest: int) -> None:
    name = found.names[it.target]
    label = {"worktree": "", "trash": " (in the trash)", "orphan": " (orphan)"}[it.kind]
    say(f"{_sized([it], largest)}  {_short(it.target) if it.kind == 'orphan' else name}{label}", bold=True)
    if it.kind == "trash":
        facts = [f"{it.reason} {ago(it.last_active, found.now)}", it.tool]
    else:
        facts = [f"idle for {span(found.now - it.last_active)}", it.tool, it.reason and f"kept as {it.reason}"]
    lines = [", ".join(filter(None, facts)), it.work and f"only here: {it.work}"]
    if it.usage.shared_bytes > max(it.usage.bytes / 10, 1 << 20):
        lines.append(f"not counted: {size(it.usage.shared_bytes)} that is hard-linked from elsewhere")
    if it.usage.unreadable:
        lines.append("not counted: a part that cannot be read")
    for line in filter(None, lines):
        say(" " * _INDENT + line, hang=_INDENT)
    if it.command:
        words = (as_typed(name) if word == it.target else word for word in it.command)
        say(
            f"{' ' * _INDENT}$ cleanupd {' '.join(words)}{'  # for good' if 'purge' in it.command[:2] else ''}",
            colour="cyan",
        )
    elif it.obstacle:
        say(" " * _INDENT + it.obstacle, colour="yellow", hang=_INDENT)


def _print_totals(title: str, holdings: Sequence["Holding"], key: Callable[["Holding"], str], folds: bool) -> None:
    groups: dict[str, list[Holding]] = {}
    for holding in holdings:
        groups.setdefault(key(holding), []).append(holding)
    if list(groups) == ["other"]:
        return
    ranked = sorted(groups.items(), key=lambda group: -_bytes(group[1]))
    shown = ranked[:_TOTALS_UNFOLDED] if folds and len(ranked) > _TOTALS_UNFOLDED + 1 else ranked
    say()
    say(title, bold=True)
    for name, members in shown:
        say(f"{_sized(members, _bytes(ranked[0][1]))}  {name} ({len(members)})")
    if folded := [member for _, members in ranked[len(shown) :] for member in members]:
        say(f"{size(_bytes(folded)):>10}  in {len(ranked) - len(shown)} more")


def _print_advice(holdings: Sequence["Holding"]) -> None:
    trimmable = [it for it in holdings if it.kind == "worktree" and it.command]
    whole = [it for it in holdings if it.command == ("trash", "compact")]
    orphans = [it for it in holdings if it.kind == "orphan"]
    lines = [
        (_cache_bytes(trimmable), "$ cleanupd trim --idle 0s", "all unused caches; it asks first"),
        (_cache_bytes(whole), "$ cleanupd trash compact", "the caches in the trash"),
        (_bytes(orphans), f"{count(len(orphans), 'orphan')}", "which cleanupd never deletes"),
    ]
    if lines := [line for line in lines if line[0]]:
        say()
        say("To free", bold=True)
    for amount, command, about in lines:
        say(f"{size(amount):>10}  {command:25}  {about}", hang=_INDENT)
    if any(it.command[:1] in (("park",), ("discard",)) for it in holdings):
        say()
        say("`park` and `discard` can be undone, and free the disk once the trash is compacted.", hang=0)


def _sized(holdings: Sequence["Holding"], largest: int) -> str:
    """Their size, and its bar."""
    cached, rest = _shades()
    whole, caches = (round(_BAR * part(holdings) / max(largest, 1)) for part in (_bytes, _cache_bytes))
    return f"{size(_bytes(holdings)):>10}  {cached * caches + rest * (whole - caches):{_BAR}}"


def _shades() -> tuple[str, str]:
    """For caches, and for the rest."""
    return ("░", "█") if can_print("░█") else ("-", "#")


def _short(path: str) -> str:
    from cleanupd.observe.names import with_tilde

    return with_tilde(path)


def _bytes(holdings: Sequence["Holding"]) -> int:
    return sum(it.usage.bytes for it in holdings)


def _cache_bytes(holdings: Sequence["Holding"]) -> int:
    return sum(it.usage.cache_bytes for it in holdings)
