"""Lays out the picker, and connects its keys with the worker thread.

A method whose name starts with `_work` runs in the worker's thread. It hands its results to the screen with `_post`.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Input, Static

from cleanupd.cli.picker.dialog import Dialog, plain_text
from cleanupd.cli.picker.inventory import SORT_ORDERS, Inventory
from cleanupd.cli.picker.listing import RowList
from cleanupd.cli.picker.worker import Worker, attempt
from cleanupd.config.settings import Config
from cleanupd.errors import ErrorBoundary
from cleanupd.model.entry import Entry
from cleanupd.operations.browse import Row, judge_worktrees, list_rows, measure_rows
from cleanupd.text import count, format_size

if TYPE_CHECKING:
    from cleanupd.cli.picker.actions import Notice, Verb

_REDRAW_SECONDS = 0.2
_KEYS = "space mark  / filter  s sort  t trim  p park  d discard  h hold  u undo  ? help"
_HELP = """\
Up, Down, j, k   move; also PageUp, PageDown, Home and End
Space, a         mark one row, or all that are shown
/                filter by path or state; Esc clears the filter
s                sort by size, idle time, name or state
Tab              scroll the details, or go back to the list
t, p, d          trim, park or discard worktrees
h, r             hold or release worktrees
u                undo trash entries
q                quit

An action takes the marked rows that are shown, or else the
one at the cursor. It says what will happen, and waits for y.
In a bar, ░ is caches and █ is all else."""


class Picker(App[None]):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "RowList, Dialog VerticalScroll"
    CSS = """
    #summary, #keys, #news { height: 1; padding: 0 0 0 1; text-wrap: nowrap; }
    #summary, #keys { background: $panel; }
    RowList { width: 5fr; overflow-x: hidden; scrollbar-size-vertical: 1; }
    #side { width: 3fr; border-left: solid $primary; padding-left: 1; scrollbar-size-vertical: 1; }
    #side:focus { border-left: heavy $primary; }
    Input, Input:focus { height: 1; border: none; padding: 0 1; display: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(verb[0], f"act('{verb}')") for verb in ("trim", "park", "discard", "hold", "release", "undo")),
        Binding("s", "sort"),
        # A priority binding runs before the next key is routed. Otherwise a quickly typed filter would run actions.
        Binding("slash", "filter", priority=True),
        Binding("enter", "leave_filter", priority=True),
        Binding("escape", "clear_filter", priority=True),
        Binding("question_mark", "help"),
        Binding("q", "quit"),
        Binding("ctrl+c", "quit", priority=True),
    ]

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config = config
        self._problems: list[str] = []
        self.inventory = Inventory(list_rows(config, self._problems))
        self.listing = RowList(self.inventory)
        self._filter = Input(placeholder="Filter by path or state", select_on_focus=False)
        self._summary, self._details, self._news = Static(id="summary"), Static(id="details"), Static(id="news")
        self._order = SORT_ORDERS[0]
        self._needs_redraw = False
        self._has_moved = False  # until then, the cursor stays on the first row while sizes arrive
        self.is_surveying = True
        self.is_busy = False  # from an action's key until its result is on screen
        self._quits_when_done = False
        self._worker = Worker(lambda error: self._post(self._show_error, error))

    def compose(self) -> ComposeResult:
        yield self._summary
        with Horizontal():
            yield self.listing
            yield VerticalScroll(self._details, id="side")
        yield self._filter
        yield self._news
        yield Static(_KEYS, id="keys", markup=False)

    def on_mount(self) -> None:
        self._redraw()
        self._tell(self._problems[0] if self._problems else "")
        self.set_interval(_REDRAW_SECONDS, lambda: self._redraw() if self._needs_redraw else None)
        self.call_after_refresh(self._survey)

    def on_unmount(self) -> None:
        self._worker.stop()

    # Drawing

    def _redraw(self) -> None:
        self._needs_redraw = False
        self._filter.display = bool(self._filter.value) or self.focused is self._filter
        self.listing.show(self.inventory.select(self._filter.value, self._order), keep_row=self._has_moved)
        self._draw_summary()
        self._draw_details()

    def _draw_summary(self) -> None:
        rows = self.listing.rows
        entries = sum(row.entry is not None for row in rows)
        total = sum(size[0] for row in rows if (size := self.inventory.size(row)))
        counts = f"{count(len(rows) - entries, 'worktree')} and {entries} trashed"
        parts = [f"{format_size(total)} in {counts}" if total else counts, f"by {self._order}"]
        if marked := sum(row.path in self.listing.marked for row in rows):
            parts.append(f"{marked} marked")
        if hidden := len(self.listing.marked) - marked:
            parts.append(f"{count(hidden, 'mark')} hidden")
        if self.is_surveying:
            waiting = sum(row.path not in self.inventory.measured for row in self.inventory.rows)
            parts.append(f"measuring {waiting}" if waiting else "checking")
        self._summary.update(plain_text([", ".join(parts)], "bold"))

    def _draw_details(self) -> None:
        row = self.listing.current
        if row is None:
            nothing = "Nothing matches the filter." if self._filter.value else "There are no worktrees, and no trash."
            self._details.update(plain_text([nothing]))
            return
        paragraphs = self.inventory.details(row, time.time())
        texts = (Text("\n").join([plain_text([title], "bold"), plain_text(lines)]) for title, lines in paragraphs)
        self._details.update(Text("\n\n").join(texts))
        if row.entry and row.path not in self.inventory.contents:
            self._worker.submit(partial(self._work_read_entry, row.entry))

    def _tell(self, text: str) -> None:
        self._news.update(plain_text([text or "q quits"], "" if text else "dim"))

    # Keys

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "filter" and self.focused is self._filter:
            return False  # the slash is a part of a path
        return action in ("quit", "focus_next", "focus_previous") or not isinstance(self.screen, Dialog)

    def on_row_list_changed(self) -> None:
        self._has_moved = True
        self._draw_summary()
        self._draw_details()

    def action_sort(self) -> None:
        self._order = SORT_ORDERS[(SORT_ORDERS.index(self._order) + 1) % len(SORT_ORDERS)]
        self._redraw()

    def action_filter(self) -> None:
        self._filter.display = True
        self.set_focus(self._filter)

    def action_clear_filter(self) -> None:
        self._filter.value = ""
        self.action_leave_filter()

    def on_input_changed(self) -> None:
        self._redraw()

    def action_leave_filter(self) -> None:
        self.set_focus(self.listing)
        self._redraw()

    def action_help(self) -> None:
        self.push_screen(Dialog("Keys", _HELP.splitlines()))

    async def action_quit(self) -> None:
        """Quits, but first lets an action finish."""
        if self.is_busy and not isinstance(self.screen, Dialog):
            self._quits_when_done = True
            self._tell("Quitting once this is done...")
        else:
            self.exit()

    # An action: preview, ask, carry out, and show the result

    def action_act(self, verb: "Verb") -> None:
        if (rows := self.listing.chosen) and not self.is_busy:
            self.is_busy = self._has_moved = True
            self._tell("Checking...")
            self._worker.submit(partial(self._work_preview, verb, rows))

    def _work_preview(self, verb: "Verb", rows: Sequence[Row]) -> None:
        from cleanupd.cli.picker.actions import failure, preview

        self._post(self._ask, verb, attempt(partial(preview, self._config, verb, rows), failure))

    def _ask(self, verb: "Verb", question: "Notice") -> None:
        def on_answer(is_confirmed: bool | None) -> None:
            self.is_busy = bool(is_confirmed)
            if is_confirmed:
                self._tell("Working...")
                self._worker.submit(partial(self._work_carry_out, verb, question))

        self._tell("")
        if self._quits_when_done:
            self.exit()
        else:
            self.push_screen(Dialog(question.title, question.lines, asks=bool(question.rows)), on_answer)

    def _work_carry_out(self, verb: "Verb", confirmed: "Notice") -> None:
        from cleanupd.cli.picker.actions import carry_out, failure

        result = attempt(partial(carry_out, self._config, verb, confirmed), failure)
        fresh = attempt(partial(list_rows, self._config, []), lambda error: self.inventory.rows)
        self._post(self._show_result, result, confirmed.rows, fresh)

    def _show_result(self, result: "Notice", acted_on: Sequence[Row], fresh: list[Row]) -> None:
        self.is_busy = False
        if self._quits_when_done:
            self.exit(message=plain_text([result.title, *result.lines]))
            return
        self.inventory.forget(acted_on)
        self.inventory.rows = fresh
        self.listing.marked.clear()
        self._tell(result.title)
        self._survey()
        if result.lines:
            self.push_screen(Dialog(result.title, result.lines))

    # What arrives in the background

    def _survey(self) -> None:
        self.is_surveying = True
        self._redraw()
        rows = [*self.inventory.select("", self._order), *(row for row in self.inventory.rows if row.is_primary)]
        self._worker.set_background(
            self._work_survey([it.path for it in rows if it.path not in self.inventory.measured])
        )

    def _work_survey(self, paths: Sequence[Path]) -> Iterator[None]:
        for path, item in measure_rows(self._config, paths):
            self._post(self._learn, self.inventory.measured, {path: item})
            yield
        verdicts = {Path(path): item for path, item in judge_worktrees(self._config).items()}
        self._post(self._learn, self.inventory.verdicts, verdicts)
        self._post(self._end_survey)

    def _work_read_entry(self, entry: Entry) -> None:
        from cleanupd.operations.trash_contents import read_entry_contents

        current = self.listing.current
        if current and current.path == entry.path and entry.path not in self.inventory.contents:  # still wanted
            problems: list[str] = []
            with ErrorBoundary(problems.append):
                contents = read_entry_contents(self._config, entry, problems)
            self._post(self._learn, self.inventory.contents, {entry.path: problems[0] if problems else contents})

    def _learn(self, facts: dict[Path, Any], new: dict[Path, Any]) -> None:
        facts.update(new)
        self._needs_redraw = True

    def _end_survey(self) -> None:
        self.is_surveying = False
        self._redraw()

    def _show_error(self, error: str) -> None:
        self._tell(f"error: {error}")
        self._end_survey()

    def _post(self, callback: Callable[..., None], *arguments: object) -> None:
        self.post_message(events.Callback(partial(callback, *arguments)))
