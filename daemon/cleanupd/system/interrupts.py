"""SIGTERM and Ctrl-C stop a sweep at once while it only looks, and after the current action otherwise."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupted(BaseException):
    pass


class Interrupts:
    def __init__(self) -> None:
        self.received: int | None = None
        self._deferring = False

    @contextmanager
    def caught(self) -> Iterator[None]:
        before = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Code in here looks at `received` between its actions."""
        was_deferring = self._deferring
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = was_deferring

    def _handle(self, number: int, frame: object) -> None:
        self.received = number
        if not self._deferring:
            raise Interrupted
