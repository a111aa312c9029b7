"""Provides what the GraphQL clients share: variables, pages, and batches that are halved when they are too heavy."""

from collections import deque
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec import Struct

from cleanupd.forges.api import Api
from cleanupd.forges.replies import Failed, Outage, Reply, Transient
from cleanupd.model.questions import Unanswered

L = TypeVar("L")
R = TypeVar("R")
T = TypeVar("T")

PAGE_INFO = "pageInfo{hasNextPage endCursor}"
MAX_PAGES = 50

_HOURS_OF_SMALLER_BATCHES = 24


class TooHeavy(Transient):
    """Is raised when the server cuts a request off. Half of the request may get through."""


class Error(Struct):
    message: str = ""
    type: str | None = None
    path: tuple[str | int, ...] | None = None


class Body(Struct):
    data: dict[str, dict[str, Any] | None] | None = None
    errors: list[Error] | None = None
    message: str = ""

    @property
    def all_errors(self) -> list[Error]:
        return self.errors or ([Error(self.message)] if self.message else [])


class Node(Struct, rename="camel"):
    """Is the base of the objects in a reply, whose keys are in camel case."""


class PageInfo(Node):
    has_next_page: bool
    end_cursor: str | None


class Page(Node, Generic[T]):
    nodes: list[T | None]
    page_info: PageInfo
    total_count: int = 0

    @property
    def entries(self) -> list[T]:
        return [node for node in self.nodes if node is not None]

    def next_cursor(self, cursor: str | None, pages_read: int) -> str | None:
        """Returns the next page's cursor, or None after the last page. Raises Failed if the list never ends."""
        if not self.page_info.has_next_page:
            return None
        if self.page_info.end_cursor in (None, "", cursor) or pages_read >= MAX_PAGES:
            raise Failed("a list could not be read to its end.")
        return self.page_info.end_cursor


@dataclass(slots=True)
class Variables:
    """Collects the variables of a query. Names of branches and repos never go into the query's text."""

    _declarations: list[str] = field(default_factory=list)
    _values: dict[str, object] = field(default_factory=dict)

    def __call__(self, kind: str, value: object) -> str:
        """Declares a variable of the GraphQL type `kind`, and returns how the query refers to it."""
        name = f"v{len(self._values)}"
        self._declarations.append(f"${name}:{kind}")
        self._values[name] = value
        return f"${name}"

    def request(self, body: str, fragments: dict[str, str]) -> dict[str, Any]:
        """Returns the JSON payload for a query, with only the fragments that `body` uses."""
        used = " ".join(text for use, text in fragments.items() if use in body)
        return {"query": f"query({' '.join(self._declarations)}){{{body}}} {used}", "variables": self._values}


def post(api: Api, request: dict[str, Any], timeouts: Container[int] = (502, 504)) -> tuple[Reply, Body]:
    """Sends one query. `timeouts` are the HTTP statuses with which this forge cuts off a heavy query."""
    reply = api.send(api.url, request)
    if reply.status in timeouts:
        raise TooHeavy(f"it answered HTTP {reply.status}.")
    if reply.status >= 500:
        raise Transient(f"it answered HTTP {reply.status}.")
    if reply.status != 200:
        raise Outage(f"it answered HTTP {reply.status}. Check api_url, and what the token may read.")
    return reply, reply.decode(Body)


@dataclass
class Batches(Generic[L, R]):
    """Packs look-ups of type `L` into as few requests as possible, and yields a result of type `R` for each."""

    api: Api
    send: Callable[[list[L]], Sequence[R | L]]  # returns each look-up's result, or a follow-up such as its next page
    max_weight: int
    weight: Callable[[L], int] = lambda lookup: 1
    split: Callable[[L], Sequence[L]] = lambda lookup: [lookup]  # halves a single look-up, where that is possible

    def run(self, lookups: Sequence[L]) -> Iterator[tuple[L, R | Unanswered]]:
        waiting = deque(lookups)
        while waiting:
            for lookup, result in self._send_in_halves(self._next_batch(waiting)):
                if isinstance(result, type(lookup)):
                    waiting.append(result)
                else:
                    yield lookup, result

    def _next_batch(self, waiting: deque[L]) -> list[L]:
        size, since = self.api.memos.get(self._memo_key, tuple[int, float]) or (0, 0)
        is_recent = size and 0 <= self.api.clock() - since < _HOURS_OF_SMALLER_BATCHES * 3600
        batch = [waiting.popleft()]
        room = (size if is_recent else self.max_weight) - self.weight(batch[0])
        while waiting and (room := room - self.weight(waiting[0])) >= 0:
            batch.append(waiting.popleft())
        return batch

    def _send_in_halves(self, whole: list[L]) -> list[tuple[L, Any]]:
        """Sends a batch, and halves it for as long as the server finds it too heavy.

        The size of the largest part that gets through is remembered, since a request that is cut off costs extra.
        """
        pending = [whole]
        results = list[tuple[L, Any]]()
        largest = 0
        while pending:
            batch = pending.pop()
            try:
                replies = self.api.retrying(partial(self._send_unless_too_heavy, batch))
            except _Halve:
                parts = batch if len(batch) > 1 else list(self.split(batch[0]))
                pending += [parts[len(parts) // 2 :], parts[: len(parts) // 2]]
            except Failed as failure:
                results += [(lookup, Unanswered(self.api.explain(failure))) for lookup in batch]
            else:
                results += zip(batch, replies, strict=True)
                largest = max(largest, 0 if batch is whole else sum(map(self.weight, batch)))
        if largest:
            self.api.memos.put(self._memo_key, (max(largest, self.max_weight // 10), self.api.clock()))
        return results

    def _send_unless_too_heavy(self, batch: list[L]) -> Sequence[R | L]:
        try:
            return self.send(batch)
        except TooHeavy:
            if self.api.may_retry and (len(batch) > 1 or len(self.split(batch[0])) > 1):
                raise _Halve from None
            raise

    @property
    def _memo_key(self) -> str:
        return f"batch-size {self.api.forge.hostname}"


class _Halve(Exception):
    """Replaces TooHeavy for a batch that can be halved, so that `Api.retrying` does not resend the batch whole."""
