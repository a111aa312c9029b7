"""Draws the picker's list. Only the lines on screen are drawn, so thousands of rows cost no more than a few."""

from pathlib import Path
from typing import ClassVar

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from cleanupd.cli.picker.inventory import Inventory
from cleanupd.operations.browse import Row
from cleanupd.text import format_size, printable

_SIZE_WIDTH = 10
_FAR = 1 << 30


class RowList(ScrollView, can_focus=True):
    """Shows one row to a line, with a cursor and marks."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home,g", f"move(-{_FAR})"),
        Binding("end,G", f"move({_FAR})"),
        Binding("space", "mark"),
        Binding("a", "mark_all"),
    ]

    class Changed(Message):
        """Is posted when the cursor or a mark has changed."""

    def __init__(self, inventory: Inventory) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.marked: set[Path] = set()
        self._inventory = inventory
        self._cursor = 0
        self._largest = 1

    @property
    def current(self) -> Row | None:
        return self.rows[self._cursor] if self.rows else None

    @property
    def chosen(self) -> list[Row]:
        """Returns the marked rows that the filter shows, or else the row at the cursor."""
        return [row for row in self.rows if row.path in self.marked] or self.rows[self._cursor : self._cursor + 1]

    def show(self, rows: list[Row], keep_row: bool) -> None:
        """Replaces the rows. With `keep_row` the cursor follows its row, and otherwise it stays on its line."""
        current = self.current if keep_row else None
        self.rows = rows
        self._largest = max((size[0] for row in rows if (size := self._inventory.size(row))), default=0) or 1
        self.virtual_size = Size(0, len(rows))
        same = (number for number, row in enumerate(rows) if current and row.path == current.path)
        self._move_to(next(same, self._cursor))

    def action_move(self, lines: int) -> None:
        self._move_to(self._cursor + lines)
        self.post_message(self.Changed())

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self.size.height)

    def action_mark(self) -> None:
        if self.current:
            self.marked ^= {self.current.path}
        self.action_move(1)

    def action_mark_all(self) -> None:
        shown = {row.path for row in self.rows}
        self.marked = set() if shown <= self.marked else shown
        self.action_move(0)

    def on_click(self, event: events.Click) -> None:
        self.action_move(self.scroll_offset.y + event.y - self._cursor)

    def render_line(self, y: int) -> Strip:
        number = self.scroll_offset.y + y
        width = self.scrollable_content_region.width
        if number >= len(self.rows):
            return Strip.blank(width, self.rich_style)
        row = self.rows[number]
        bar_width, state_width = (0, 0) if width < 40 else (6, 9) if width < 64 else (width // 6, 16)
        name_width = max(width - 3 - _SIZE_WIDTH - bar_width - state_width - 2, 1)

        size = self._inventory.size(row)
        whole, caches = (round(bar_width * part / self._largest) for part in size or (0, 0))
        state = self._inventory.state(row)
        is_marked = row.path in self.marked
        plain = self.rich_style + Style(reverse=number == self._cursor, bold=is_marked)
        return Strip(
            [
                Segment(f"{'>' if number == self._cursor else ' '}{'*' if is_marked else ' '} ", plain),
                Segment(_fit(printable(row.name), name_width), plain + Style(dim=row.entry is not None)),
                Segment(f"{format_size(size[0]) if size else '...':>{_SIZE_WIDTH}} ", plain),
                Segment(f"{'░' * caches + '█' * (whole - caches):{bar_width}} ", self.rich_style + Style(color="cyan")),
                Segment(state[:state_width].rstrip("-").ljust(state_width), plain),
            ]
        )

    def _move_to(self, number: int) -> None:
        number = max(min(number, len(self.rows) - 1), 0)
        if number != self._cursor:
            self.scroll_to_region(Region(0, number, 1, 1), animate=False, immediate=True, force=True)
        self._cursor = number
        self.refresh()


def _fit(text: str, width: int) -> str:
    """Pads a text to a width, or cuts out its middle: names often differ only at their end."""
    if cell_len(text) <= width:
        return set_cell_size(text, width)
    end = set_cell_size(text[::-1], width // 2)[::-1]
    return f"{set_cell_size(text, width - width // 2 - 1)}…{end}"
