import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from cleanupd.cli import context
from cleanupd.cli.output import can_print, complain, print_json, say, terminal_width
from cleanupd.text import ago, count, format_duration, format_list, format_size, shell_quote

if TYPE_CHECKING:
    from cleanupd.operations.disk_use import DiskUse, Holding

_BAR = 16
_ROWS_UNFOLDED = 10
_TOTALS_UNFOLDED = 5
_INDENT = 12
_DAY = 86400
_NOUNS = {"worktree": ("worktree",), "trash": ("trash entry", "trash entries"), "orphan": ("orphan",)}


@click.command(epilog="\b\nExamples:\n  cleanupd du\n  cleanupd du ~/Projects --json")
@click.argument("roots", nargs=-1, metavar="[DIRECTORY]...", type=click.Path(readable=False))
@click.option("--all", "show_all", is_flag=True, help="Do not fold long lists.")
@context.repo_option
@context.json_option
def du(roots: tuple[str, ...], show_all: bool, repos: tuple[str, ...], as_json: bool) -> None:
    """Show what takes the disk, and what would free it.

    It lists linked worktrees, the trash and orphans, largest first. A size is what deleting would free, so files that
    are hard-linked from elsewhere do not count. It asks no forge, and changes nothing.

    It looks at the repos in each DIRECTORY, or else at all that are configured or were ever swept, and the current one.
    """
    with context.looking() as session:
        from cleanupd.operations.disk_use import read_disk_use

        found = read_disk_use(session, repos, roots)
    if as_json:
        print_json(_as_dict(found))
    elif found.holdings:
        _print(found, folds=bool(terminal_width()) and not show_all)
        _print_advice(found, is_narrowed=bool(repos or roots))
    else:
        say("There are no linked worktrees, trash or orphans.")
    if not (repos or roots or session.config.repo or session.config.roots):
        looked_at = f"only {format_list(found.repos)}" if found.repos else "no repo"
        complain("note", f"the config names no repos, so this took in {looked_at}. For more, try `cleanupd du ~`.")
    unreadable = [
        f"{it.target} is larger than shown: {format_list(it.usage.unreadable)} cannot be read."
        for it in found.holdings
        if it.usage.unreadable
    ]
    context.finish([*session.warnings, *session.errors, *unreadable], [])


def _as_dict(found: "DiskUse") -> dict[str, Any]:
    items = [
        {
            "repo": it.repo,
            "kind": it.kind,
            "target": it.target,
            "bytes": it.usage.bytes,
            "cache_bytes": it.usage.cache_bytes,
            "shared_bytes": it.usage.shared_bytes,
            "unreadable": it.usage.unreadable,
            "idle_seconds": max(0, round(found.now - it.last_active)),
            "tool": it.tool,
            "reason": it.reason,
            "work": it.work,
            "obstacle": it.obstacle,
            "action": it.action,
            "command": shlex.join(("cleanupd", *it.command)) if it.command else None,
        }
        for it in found.holdings
    ]
    return {
        "bytes": sum(it.usage.bytes for it in found.holdings),
        "cache_bytes": sum(it.usage.cache_bytes for it in found.holdings),
        "filesystems": [{"path": path, "bytes": it.size, "free_bytes": it.free} for path, it in found.disks.items()],
        "items": items,
    }


def _print(found: "DiskUse", folds: bool) -> None:
    holdings = found.holdings
    (cached, rest) = _shades()
    kinds = Counter[str](it.kind for it in holdings)
    things = ", ".join(count(kinds[kind], *nouns) for kind, nouns in _NOUNS.items() if kinds[kind])
    say(f"{format_size(_bytes(holdings))} in {things}.", bold=True, hang=0)
    say(
        f"{cached} {format_size(_cache_bytes(holdings))} is caches, which a build makes again. {rest} is all else.",
        hang=0,
    )
    for path, disk in found.disks.items():
        say(f"{format_size(disk.free)} of {format_size(disk.size)} is free on {path}.", hang=0)

    say()
    shown = holdings[:_ROWS_UNFOLDED] if folds and len(holdings) > _ROWS_UNFOLDED + 1 else holdings
    for holding in shown:
        _print_holding(found, holding, largest=holdings[0].usage.bytes)
    if folded := holdings[len(shown) :]:
        say(f"{format_size(_bytes(folded)):>10}  in {len(folded)} more; see them with --all")

    _print_totals("By repo", holdings, lambda it: _short(it.repo), folds)
    _print_totals("By tool", holdings, lambda it: it.tool or "other", folds)


def _print_holding(found: "DiskUse", it: "Holding", largest: int) -> None:
    name = found.names[it.target]
    label = {"worktree": "", "trash": " (in the trash)", "orphan": " (orphan)"}[it.kind]
    say(f"{_sized([it], largest)}  {_short(it.target) if it.kind == 'orphan' else name}{label}", bold=True)
    if it.kind == "trash":
        facts = [f"went as {it.reason} {ago(it.last_active, found.now)}", it.tool]
    else:
        facts = [
            f"idle for {format_duration(found.now - it.last_active)}",
            it.tool,
            it.reason and f"kept as {it.reason}",
        ]
    lines = [", ".join(filter(None, facts)), it.work and f"only here: {it.work}"]
    if _is_worth_naming(it.usage.largest[0], it):
        lines.append(f"largest part that is no cache: {it.usage.largest[1]}/ ({format_size(it.usage.largest[0])})")
    if _is_worth_naming(it.usage.shared_bytes, it):
        lines.append(f"not counted: {format_size(it.usage.shared_bytes)} that is hard-linked from elsewhere")
    if it.usage.unreadable:
        lines.append("not counted: a part that cannot be read")
    for line in filter(None, lines):
        say(" " * _INDENT + line, hang=_INDENT)
    if it.command:
        words = (shell_quote(name) if word == it.target else word for word in it.command)
        command = f"$ cleanupd {' '.join(words)}"
        if "purge" in it.command[:2]:
            command += "  # for good"
        say(" " * _INDENT + command, colour="cyan")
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
        say(f"{format_size(_bytes(folded)):>10}  in {len(ranked) - len(shown)} more")


def _print_advice(found: "DiskUse", is_narrowed: bool) -> None:
    holdings = found.holdings
    with_caches = dict.fromkeys(it.repo for it in holdings if it.usage.cache_bytes)
    scope = "".join(f" --repo {shell_quote(_short(repo))}" for repo in with_caches) if is_narrowed else ""
    trimmable = [it for it in holdings if it.kind == "worktree" and it.command]
    idle = _cache_bytes([it for it in trimmable if found.now - it.last_active >= _DAY])
    lines = [(idle, "trim --idle 1d", "idle caches; it asks first")]
    if _cache_bytes(trimmable) > idle:
        lines.append((_cache_bytes(trimmable), "trim --idle 0s", "all caches, even of today's work"))
    lines.append((_cache_bytes([it for it in holdings if it.kind == "trash"]), "trash compact", "caches in the trash"))
    if lines := [line for line in lines if line[0]]:
        say()
        say("To free", bold=True)
    for amount, command, about in lines:
        say(f"{format_size(amount):>10}  $ cleanupd {command + scope:14}  # {about}")
    if any(it.command and it.command[0] in ("park", "discard") for it in holdings):
        say()
        say(
            "`park` and `discard` can be undone. `trash compact`, or a later sweep, then frees their caches and the "
            "files that git has. The rest stays in the trash.",
            hang=0,
        )
    if any(_is_worth_naming(it.usage.shared_bytes, it) for it in holdings):
        say()
        say("To free hard-linked files, trim and then prune their store: `pnpm store prune`, `uv cache clean`.", hang=0)


def _is_worth_naming(part: int, whole: "Holding") -> bool:
    return part > max(whole.usage.bytes / 5, 1 << 20)


def _sized(holdings: Sequence["Holding"], largest: int) -> str:
    """Their size, and its bar."""
    cached, rest = _shades()
    whole, caches = (round(_BAR * part(holdings) / max(largest, 1)) for part in (_bytes, _cache_bytes))
    return f"{format_size(_bytes(holdings)):>10}  {cached * caches + rest * (whole - caches):{_BAR}}"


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
