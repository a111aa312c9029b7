"""GitHub, through GraphQL: the look-ups of all repos on a host share requests."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from cleanupd.forges.api import Api, Failed, Outage, Transient
from cleanupd.forges.github_query import Lookup, build_query, read_field
from cleanupd.forges.hosts import is_run_by_github
from cleanupd.model.questions import (
    Answer,
    ForgeQuestion,
    Found,
    IssueNumbered,
    NoSuchRepo,
    PullNumbered,
    Unanswered,
)
from cleanupd.system.parallel import batches

LOOKUPS_PER_REQUEST = 100
_MOST_REPEATS = 5


class _Error(Struct):
    message: str = ""
    type: str | None = None
    path: tuple[str | int, ...] | None = None


class _Body(Struct):
    data: dict[str, dict[str, Any] | None] | None = None
    errors: list[_Error] | None = None
    message: str = ""


class _TooHeavy(Exception):
    """GitHub cut the request off. Half of it may get through."""


class GitHub:
    def __init__(self, api: Api) -> None:
        self._api = api
        host = api.forge.hostname
        usual = f"https://api.{host}/graphql" if is_run_by_github(host) else f"https://{api.forge.host}/api/graphql"
        self._url = api.forge.api_url or usual

    def ask(self, questions: Sequence[ForgeQuestion[Any]]) -> dict[ForgeQuestion[Any], Answer]:
        answers: dict[ForgeQuestion[Any], Answer] = {}
        waiting = [Lookup(question) for question in questions]
        while waiting:
            queue, waiting = deque(batches(waiting, LOOKUPS_PER_REQUEST)), []
            while queue:
                batch = queue.popleft()
                try:
                    results = self._api.retrying(partial(self._post, batch))
                except _TooHeavy:
                    queue.extendleft((batch[len(batch) // 2 :], batch[: len(batch) // 2]))
                    continue
                except Failed as failure:
                    results = [Unanswered(self._api.explain(failure))] * len(batch)
                for lookup, result in zip(batch, results, strict=True):
                    if isinstance(result, Lookup):
                        waiting.append(result)
                    else:
                        answers[lookup.question] = result
        return answers

    def _post(self, batch: list[Lookup]) -> list[Answer | Lookup]:
        request, aliases = build_query(batch)
        reply = self._api.send(self._url, "Bearer", request)
        may_halve = len(batch) > 1 and self._api.backoff
        if reply.status >= 500:
            cut_off = reply.status in (502, 504)
            raise _TooHeavy if cut_off and may_halve else Transient(f"it answered HTTP {reply.status}.")
        if reply.status != 200:
            raise Outage(f"it answered HTTP {reply.status}. Check api_url, and what the token may read.")
        body = reply.decode(_Body)
        errors = body.errors or [_Error(body.message)] * bool(body.message)
        if any((e.type or "").startswith("RATE_LIMIT") or "rate limit" in e.message.lower() for e in errors):
            raise Outage(self._api.limit.exceeded(reply.headers))
        if any(e.type == "RESOURCE_LIMITS_EXCEEDED" or "something went wrong" in e.message.lower() for e in errors):
            raise _TooHeavy if may_halve else Transient("it could not finish the request.")
        if general := [error for error in errors if not error.path]:
            raise Failed(general[0].message or "it sent an error with no message.")
        return [
            self._read(lookup, alias, body.data or {}, errors) for lookup, alias in zip(batch, aliases, strict=True)
        ]

    def _read(
        self, lookup: Lookup, alias: tuple[str, str], data: dict[str, Any], errors: list[_Error]
    ) -> Answer | Lookup:
        question, repo = lookup.question, data.get(alias[0])
        in_repo = [(error.path, error) for error in errors if error.path and error.path[0] == alias[0]]
        absent = False
        for path, error in in_repo:
            if len(path) == 1 and error.type == "NOT_FOUND":
                return NoSuchRepo()
            if path == alias and error.type == "NOT_FOUND" and isinstance(question, PullNumbered | IssueNumbered):
                absent = True
            elif len(path) == 1 or path[1] == alias[1]:
                return self._refused(question, error)
        if repo is None and in_repo:
            # An error in a neighbour nulls the whole repo. Without that neighbour this may be answered.
            if self._api.backoff and lookup.repeats < _MOST_REPEATS:
                return replace(lookup, repeats=lookup.repeats + 1)
            return self._refused(question, in_repo[0][1])
        try:
            if repo is None or (repo[alias[1]] is None and not absent and hasattr(question, "number")):
                raise ValueError("a part of it is missing")
            value = read_field(lookup, repo[alias[1]])
            # Null where the token may not read contents; git's own record of the default branch then serves.
            default_branch = msgspec.convert((repo.get("defaultBranchRef") or {}).get("name"), str | None)
            return value if isinstance(value, Lookup) else Found(value, repo["nameWithOwner"].lower(), default_branch)
        except (msgspec.ValidationError, ValueError, KeyError, TypeError, AttributeError) as error:
            return Unanswered(self._api.explain(f"its reply is malformed ({error})."))

    def _refused(self, question: ForgeQuestion[Any], error: _Error) -> Unanswered:
        return Unanswered(self._api.explain(f"{question.repo.owner}/{question.repo.name}: {error.message}"))
