"""A sweep's report for people: what was done and how to undo it, what needs them, and then the rest."""

from collections import Counter
from collections.abc import Callable

from cleanupd.cli.output import say
from cleanupd.cli.tables import Table, needs_person
from cleanupd.model.report import Item, Report
from cleanupd.text import as_typed, count, size

_MOST_FILES_NAMED = 20
_DEEDS = {
    "worktree": ("remove", "removed", "worktree", "worktrees"),
    "parked": ("park", "parked", "worktree", "worktrees"),
    "discarded": ("discard", "discarded", "worktree", "worktrees"),
    "trimmed": ("trim", "trimmed", "worktree", "worktrees"),
    "branch": ("delete", "deleted", "branch", "branches"),
    "lineage": ("archive", "archived", "lineage folder", "lineage folders"),
    "compacted": ("compact", "compacted", "trash entry", "trash entries"),
    "purged": ("purge", "purged", "trash entry", "trash entries"),
}


def print_report(report: Report, *, show_all: bool = False, short: bool = False) -> None:
    rest_by = "them with --all" if report.dry_run else "`cleanupd status --all`"
    table = Table(report.items, rest_by=None if show_all else rest_by, short=short)
    acted = [item for item in report.items if item.outcome == ("planned" if report.dry_run else "done")]
    left = [item for item in report.items if item.outcome in ("kept", "failed")]
    say(headline(acted, len(left), report.dry_run), bold=True, hang=0)
    if any(item.action for item in acted):
        but = ", but for the caches" if any(item.kind == "caches" for item in acted) else ""
        say(f"To take it back{but}: cleanupd undo --sweep {report.sweep}")
    table.by_reason("Needs you", [item for item in left if needs_person(item)])
    if cleaned := [item for item in acted if item.kind != "trash"]:
        say()
        say("Would go" if report.dry_run else "Done", bold=True)
        logged = "" if report.dry_run else f"`cleanupd log --sweep {report.sweep} --outcome done`"
        # A dry run is read for the worktrees that it names, so those are never folded.
        work = [item for item in cleaned if item.kind != "lineage"]
        lineage = [item for item in cleaned if item.kind == "lineage"]
        table.rows([(item, _done(item)) for item in work], "planned" if report.dry_run else "done", rest_by=logged)
        table.rows([(item, _done(item)) for item in lineage], "done", rest_by=logged)
    print_set_aside(acted, table.name)
    for command in report.to_commit:
        say()
        say("Git tracks lineage that has moved. To commit the move:")
        say(f"  {command}")
    table.by_reason("Kept", [item for item in left if not needs_person(item)])


def print_set_aside(items: list[Item], name_of: Callable[[Item], str] = lambda item: item.target) -> None:
    """Names the files that were saved from caches, and the command that gives them."""
    for item in items:
        if item.set_aside:
            say()
            say(f"Edited in a cache, and so set aside: `cleanupd trash get {as_typed(name_of(item))} PATH`", hang=0)
            for path in item.set_aside[:_MOST_FILES_NAMED]:
                say(f"  {path}")
            if rest := item.set_aside[_MOST_FILES_NAMED:]:
                say(f"  ... and {len(rest)} more; see `cleanupd trash list --json`")


def headline(acted: list[Item], kept: int, dry_run: bool = False) -> str:
    tally = Counter(item.reason if item.kind != "branch" and item.reason in _DEEDS else item.kind for item in acted)
    deeds = [
        f"{verb if dry_run else past} {count(tally[key], *nouns)}"
        for key, (verb, past, *nouns) in _DEEDS.items()
        if tally[key]
    ]
    trashed = sum(item.bytes or 0 for item in acted if not item.frees_disk)
    freed = sum(item.bytes or 0 for item in acted if item.frees_disk)
    amounts = {"to the trash": trashed, "to free" if dry_run else "freed": freed}
    space = [f"{size(amount)} {fate}" for fate, amount in amounts.items() if amount]
    text = ", ".join(deeds) or "nothing to clean"
    keeps = "kept"
    if dry_run and deeds:
        text = f"would {text}"
        keeps = "would keep"
    if space:
        text += f" ({', '.join(space)})"
    if kept:
        text += f"; {keeps} {kept}"
    return f"Dry run: {text}." if dry_run else f"{text[0].upper()}{text[1:]}."


def _done(item: Item) -> str:
    detail = item.detail if item.reason in item.detail.split() else f"{item.reason}: {item.detail}"
    if item.bytes and (item.outcome == "planned" or item.frees_disk):
        detail += f" ({size(item.bytes)})"
    return detail + (f" (action {item.action})" if item.action else "")
