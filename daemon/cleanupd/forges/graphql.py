"""Provides what the GraphQL clients share: queries, pages, and batches that are halved when they are too heavy."""

from collections import deque
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Self, TypeVar

from msgspec import Struct, structs

from cleanupd.forges.api import Api
from cleanupd.forges.replies import ENDLESS_LIST, Failed, Outage, Reply, TooHeavy
from cleanupd.model.questions import RepoName, Unanswered

L = TypeVar("L")
R = TypeVar("R")
T = TypeVar("T")
Alias = tuple[str, str]  # where a look-up's result is in the reply: the alias of its repo, then that of its field

PAGE_INFO = "pageInfo{hasNextPage endCursor}"
MAX_PAGES = 50

_HOURS_OF_SMALLER_BATCHES = 24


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


class Paged(Struct, frozen=True, kw_only=True):
    """Holds how far a list has been read. The look-ups of each forge extend it."""

    cursor: str | None = None
    so_far: tuple[Any, ...] = ()
    pages: int = 0

    def add_page(self, page: Page[Any], values: Sequence[T]) -> Self | tuple[T, ...]:
        """Adds a page's values to those so far. Returns the look-up for the next page, or at the end all the values."""
        so_far = (*self.so_far, *values)
        if not page.page_info.has_next_page:
            return so_far
        if page.page_info.end_cursor in (None, "", self.cursor) or self.pages >= MAX_PAGES:
            raise Failed(ENDLESS_LIST)
        return structs.replace(self, cursor=page.page_info.end_cursor, so_far=so_far, pages=self.pages + 1)


class Query:
    """Builds one query from the fields of many repos. Names of branches and repos go into variables, never its text."""

    def __init__(self) -> None:
        self._declarations: list[str] = []
        self._values: dict[str, object] = {}

    def variable(self, kind: str, value: object) -> str:
        """Declares a variable of the GraphQL type `kind`, and returns how the query refers to it."""
        name = f"v{len(self._values)}"
        self._declarations.append(f"${name}:{kind}")
        self._values[name] = value
        return f"${name}"

    def request(
        self, fields: list[tuple[RepoName, str]], select: Callable[[RepoName, str], str], fragments: dict[str, str]
    ) -> tuple[dict[str, Any], list[Alias]]:
        """Returns the JSON payload and each field's alias. `select` puts a repo's fields inside that repo's field."""
        by_repo: dict[RepoName, list[str]] = {}
        for index, (repo, field) in enumerate(fields):
            by_repo.setdefault(repo, []).append(f"q{index}:{field}")
        alias = {repo: f"r{index}" for index, repo in enumerate(by_repo)}
        body = " ".join(f"{alias[repo]}:{select(repo, ' '.join(own))}" for repo, own in by_repo.items())
        used = " ".join(text for use, text in fragments.items() if use in body)  # an unused fragment is an error
        payload = {"query": f"query({' '.join(self._declarations)}){{{body}}} {used}", "variables": self._values}
        return payload, [(alias[repo], f"q{index}") for index, (repo, _) in enumerate(fields)]


def post(api: Api, request: dict[str, Any], too_heavy: Container[int]) -> tuple[Reply, Body]:
    """Sends one query. `too_heavy` has the HTTP statuses with which this forge cuts off a heavy query."""
    reply = api.send(api.url, request, too_heavy)
    if reply.status != 200:
        raise Outage(f"it answered HTTP {reply.status}. Check api_url, and what the token may read.")
    return reply, reply.decode(Body)


def read_or_unanswered(api: Api, repo: RepoName, read: Callable[[], R]) -> R | Unanswered:
    """Calls `read` for one look-up's part of a reply. A part that is refused or malformed fails only that look-up."""
    try:
        return read()
    except Failed as failure:
        return api.unanswered(failure, repo)
    except (ValueError, KeyError, TypeError, AttributeError) as error:  # msgspec's errors are ValueErrors
        return api.unanswered(f"its reply is malformed ({error}).")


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
                results += [(lookup, self.api.unanswered(failure)) for lookup in batch]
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
