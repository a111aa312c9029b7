"""Shows a question or a result in a box above the picker's list."""

from collections.abc import Iterable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from cleanupd.text import printable


class Dialog(ModalScreen[bool]):
    """Is dismissed with True only if it asks a question and the user presses `y`. Enter never confirms."""

    DEFAULT_CSS = """
    Dialog { align: center middle; }
    Dialog > Vertical { width: 76; max-width: 100%; height: auto; border: round $primary; padding: 0 1; }
    Dialog VerticalScroll { height: auto; max-height: 75vh; margin: 1 0; scrollbar-size-vertical: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "confirm"), Binding("n,q,escape,enter", "dismiss(False)")]

    def __init__(self, title: str, lines: Iterable[str], asks: bool = False) -> None:
        super().__init__()
        self._heading = title
        self._lines = list(lines)
        self._asks = asks

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(plain_text([self._heading], "bold"))
            with VerticalScroll():
                yield Static(plain_text(self._lines))
            yield Static(plain_text(["y yes   n no" if self._asks else "Enter closes this"], "bold"))

    def action_confirm(self) -> None:
        self.dismiss(self._asks)


def plain_text(lines: Iterable[str], style: str = "") -> Text:
    """Joins lines for display. Nothing in them is read as markup or as a control code."""
    return Text("\n".join(map(printable, lines)), style)
