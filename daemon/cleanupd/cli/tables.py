"""Lays items out for people. On a terminal names are short and long lists are folded; piped, nothing is."""

import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence

from cleanupd.cli import context
from cleanupd.cli.output import say, terminal_width
from cleanupd.errors import CleanupdError
from cleanupd.model.reasons import Reason
from cleanupd.model.report import Item
from cleanupd.observe.names import short_names
from cleanupd.policy.plan import rule_for
from cleanupd.text import as_typed, printable

_WIDEST_NAME = 30
_ROWS_UNFOLDED = {"urgent": 20, "planned": sys.maxsize, "done": 20, "routine": 5}


class Table:
    def __init__(self, items: Iterable[Item], *, rest_by: str | None = None, short: bool = False) -> None:
        """`rest_by` is the way to see what a folded list leaves out. Without one, nothing is folded."""
        self._rest_by = rest_by
        self._width = terminal_width()
        self._folds = bool(self._width and rest_by)
        targets = {item.target for item in items}
        self._names: dict[str, str] = {}
        if short:
            self._names = short_names(targets)
        elif self._width and targets:
            self._names = _typeable_names(targets)

    def name(self, item: Item) -> str:
        return printable(self._names.get(item.target, item.target))

    def _with_short_name(self, item: Item, text: str) -> str:
        """Shortens the target in any command that `text` quotes."""
        typed = as_typed(self._names.get(item.target, item.target))
        return text.replace(f" {shlex.quote(item.target)}`", f" {typed}`")

    def rows(self, rows: Sequence[tuple[Item, str]], weight: str, indent: int = 2, rest_by: str = "") -> None:
        most = _ROWS_UNFOLDED[weight]
        shown = rows[:most] if self._folds and len(rows) > most + 1 else rows
        widest = _WIDEST_NAME if self._width else 1000
        column = max((length for item, _ in shown if (length := len(self.name(item))) <= widest), default=0)
        for item, text in shown:
            lead = " " * indent + self.name(item).ljust(column)
            if len(lead) > indent + column:
                say(lead)
                lead = " " * (indent + column)
            say(f"{lead}  {self._with_short_name(item, text)}", hang=indent + column + 2)
        if len(shown) < len(rows):
            say(f"{' ' * indent}... and {len(rows) - len(shown)} more; see {rest_by or self._rest_by}")

    def by_reason(self, title: str, items: Sequence[Item], notes: Mapping[Item, str] | None = None) -> None:
        """Each reason once, with what would unblock it."""
        groups: dict[tuple[str, str], list[Item]] = {}
        for item in items:
            groups.setdefault(_reason_and_advice(item), []).append(item)
        if groups:
            say()
            say(title, bold=True)
        for (reason, advice), members in groups.items():
            urgent = needs_person(members[0])
            say(f"  {reason} ({len(members)}): {advice}", colour="yellow" if urgent else None, hang=4)
            rows = [(item, item.detail + (notes or {}).get(item, "")) for item in members]
            self.rows(rows, "urgent" if urgent else "routine", indent=4)


def _reason_and_advice(item: Item) -> tuple[str, str]:
    if item.outcome == "failed":
        return "failed", "Nothing was lost. Mend the cause, and the next sweep tries again."
    rule = rule_for(item.kind, item.reason)
    return item.reason, rule.advice if rule else ""


def needs_person(item: Item) -> bool:
    rule = rule_for(item.kind, item.reason)
    # Without a PR, commits that no trunk has are just work in progress.
    in_progress = item.reason == Reason.UNMERGED_COMMITS and item.pr is None
    return item.outcome == "failed" or (item.outcome == "kept" and bool(rule and rule.needs_person) and not in_progress)


def _typeable_names(targets: set[str]) -> dict[str, str]:
    from cleanupd.operations.within_reach import names_for

    try:
        return names_for(context.config(), targets)
    except CleanupdError:
        return {}
