"""Printing. `say` and `complain` escape control characters; other output must call `printable` itself."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import click

from cleanupd import journald
from cleanupd.text import printable


def terminal_width() -> int | None:
    """None when piped: that output is never wrapped or cut."""
    import shutil

    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def can_print(text: str) -> bool:
    return text.encode(sys.stdout.encoding or "ascii", "ignore") != b""


def say(text: str = "", *, colour: str | None = None, bold: bool = False, hang: int | None = None) -> None:
    """Print one line. On a terminal it wraps between words if `hang` gives the indent of the following lines."""
    lines = [printable(text)]
    if hang is not None and (width := terminal_width()):
        import textwrap

        lines = textwrap.wrap(
            lines[0], width, subsequent_indent=" " * hang, break_long_words=False, break_on_hyphens=False
        )
    click.echo(_styled("\n".join(lines), colour, bold))


def complain(label: str, text: str) -> None:
    colour = {"error": "red", "warning": "yellow"}.get(label)
    click.echo(f"{journald.prefix(label)}{_styled(label + ':', colour, bold=True)} {printable(text)}", err=True)


def print_json(value: object) -> None:
    import json

    click.echo(json.dumps(value, indent=2))


@contextmanager
def file_output() -> Iterator[IO[bytes]]:
    """For the bytes of a file. They are exact unless stdout is a terminal, where control characters are spelled out."""
    if not sys.stdout.isatty():
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    import tempfile

    with tempfile.SpooledTemporaryFile(1 << 20) as spool:
        yield spool
        spool.seek(0)
        for line in iter(lambda: spool.readline(1 << 16), b""):
            say(os.fsdecode(line).rstrip("\r\n").expandtabs())


def _styled(text: str, colour: str | None, bold: bool) -> str:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not (colour or bold):
        return text
    return click.style(text, fg=colour, bold=bold or None)
