"""What GraphQL forges share: batches that are halved when the server cuts one off, variables, and pages."""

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
MOST_PAGES = 50

_HOURS_OF_SMALLER_BATCHES = 24


class TooHeavy(Transient):
    """The server cut the request off. Half of it may get through."""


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
    pass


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
        if not self.page_info.has_next_page:
            return None
        if self.page_info.end_cursor in (None, "", cursor) or pages_read >= MOST_PAGES:
            raise Failed("a list could not be read to its end.")
        return self.page_info.end_cursor


@dataclass(slots=True)
class Variables:
    """Names travel only as variables."""

    _declarations: list[str] = field(default_factory=list)
    _values: dict[str, object] = field(default_factory=dict)

    def __call__(self, kind: str, value: object) -> str:
        name = f"v{len(self._values)}"
        self._declarations.append(f"${name}:{kind}")
        self._values[name] = value
        return f"${name}"

    def request(self, body: str, fragments: dict[str, str]) -> dict[str, Any]:
        used = " ".join(text for use, text in fragments.items() if use in body)
        return {"query": f"query({' '.join(self._declarations)}){{{body}}} {used}", "variables": self._values}


def post(api: Api, request: dict[str, Any], timeouts: Container[int] = (502, 504)) -> tuple[Reply, Body]:
    """Sends one query. `timeouts` are the HTTP statuses with which this forge cuts a heavy one off."""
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
    api: Api
    send: Callable[[list[L]], Sequence[R | L]]  # for each look-up its result, or the look-up that goes on from it
    most_weight: int
    weight: Callable[[L], int] = lambda lookup: 1
    split: Callable[[L], Sequence[L]] = lambda lookup: [lookup]  # into two, if it can be

    def run(self, lookups: Sequence[L]) -> Iterator[tuple[L, R | Unanswered]]:
        waiting = deque(lookups)
        while waiting:
            for lookup, result in self._send_in_halves(self._take(waiting)):
                if isinstance(result, type(lookup)):
                    waiting.append(result)
                else:
                    yield lookup, result

    def _take(self, waiting: deque[L]) -> list[L]:
        size, since = self.api.memos.get(self._key, tuple[int, float]) or (0, 0)
        is_recent = size and 0 <= self.api.clock() - since < _HOURS_OF_SMALLER_BATCHES * 3600
        batch = [waiting.popleft()]
        room = (size if is_recent else self.most_weight) - self.weight(batch[0])
        while waiting and (room := room - self.weight(waiting[0])) >= 0:
            batch.append(waiting.popleft())
        return batch

    def _send_in_halves(self, whole: list[L]) -> list[tuple[L, Any]]:
        """The largest part that gets through is remembered, since a request that is cut off costs extra."""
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
            self.api.memos.put(self._key, (max(largest, self.most_weight // 10), self.api.clock()))
        return results

    def _send_unless_too_heavy(self, batch: list[L]) -> Sequence[R | L]:
        try:
            return self.send(batch)
        except TooHeavy:
            if self.api.may_retry and (len(batch) > 1 or len(self.split(batch[0])) > 1):
                raise _Halve from None
            raise

    @property
    def _key(self) -> str:
        return f"batch-size {self.api.forge.hostname}"


class _Halve(Exception):
    """Passes by the retries."""
