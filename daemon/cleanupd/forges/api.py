"""Sends HTTP requests to one forge, with its token, time limits, retries and rate limit."""

import contextlib
import logging
import time
from collections.abc import Callable, Container, Sequence
from functools import cached_property
from typing import TypeVar

from cleanupd.config.settings import ForgeSettings
from cleanupd.errors import StepError
from cleanupd.forges.connection import Connection
from cleanupd.forges.kinds import FORGE_KINDS
from cleanupd.forges.rate_limit import REMAINING_HEADER, RateLimit
from cleanupd.forges.replies import Outage, Reply, TooHeavy, Transient, Unreachable
from cleanupd.forges.tokens import find_token, how_to_get_a_token
from cleanupd.model.questions import RepoName, Unanswered
from cleanupd.system.concurrency import Deadline

T = TypeVar("T")

_BACKOFF = (0.5, 1.5)  # the seconds to wait before each retry
_FAILURES_BEFORE_OUTAGE = 2

_log = logging.getLogger(__name__)


class Api:
    def __init__(
        self, forge: ForgeSettings, forges: Sequence[ForgeSettings], limit: RateLimit, deadline: Deadline, retries: bool
    ) -> None:
        self.forge = forge
        self.limit = limit
        self.memos = limit.memos
        self.clock = limit.clock
        self.may_retry = retries
        self.url = forge.api_url or FORGE_KINDS[forge.kind].default_api_url(forge)
        self.requests = 0
        self._configured = forges
        self._deadline = deadline
        self._connection = Connection(forge.ca_file)
        self._sent_token: str | None = None
        self._outage: str | None = None
        self._failures_in_a_row = 0

    def close(self) -> None:
        self._connection.close()

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Calls `attempt`, and again after a pause while it raises Transient. After an outage, it raises at once."""
        if self._outage:
            raise Outage(self._outage)
        try:
            result = self._attempt_with_pauses(attempt)
        except (Transient, Outage) as failure:
            self._failures_in_a_row += 1
            if isinstance(failure, Outage | Unreachable) or self._failures_in_a_row >= _FAILURES_BEFORE_OUTAGE:
                self._outage = str(failure)
            raise
        self._failures_in_a_row = 0
        return result

    def send(self, url: str, payload: object = None, too_heavy: Container[int] = ()) -> Reply:
        """Sends one GET, or a POST if there is a `payload`.

        Raises Outage on a rate limit, a refused token or the run's deadline. Raises Transient on a server error,
        or TooHeavy if the error's status is in `too_heavy`.
        """
        if wait := self.limit.reason_to_wait():
            raise Outage(wait)
        if self._deadline.passed:
            raise Outage("this run had no time left to ask it. The next sweep asks again.")
        headers = {}
        if self._token:
            self._sent_token = self._token[0]
            headers["Authorization"] = f"{FORGE_KINDS[self.forge.kind].token_scheme} {self._sent_token}"
        self.requests += 1
        reply = self._connection.send(url, headers, payload, self._deadline.limit(self.forge.timeout))
        _log.debug("%s answered HTTP %d, %d bytes", url, reply.status, len(reply.body))
        self.limit.check_reserve(reply.headers)
        if reply.status == 429 or (reply.status == 403 and _says_rate_limit(reply)):
            raise Outage(self.limit.record_exceeded(reply.headers))
        if reply.status == 401:
            remedy = f"Renew the token in {self._token[1]}." if self._token else how_to_get_a_token(self.forge)
            raise Outage(f"it refused the request (HTTP 401). {remedy}")
        if reply.status >= 500:
            failure = TooHeavy if reply.status in too_heavy else Transient
            raise failure(f"it answered HTTP {reply.status}.")
        return reply

    def unanswered(self, failure: object, repo: RepoName | None = None) -> Unanswered:
        """Turns a failure into an answer. Its text loses the token, which a server or proxy may have echoed."""
        text = f"{repo.path}: {failure}" if repo else str(failure)
        if self._sent_token:
            text = text.replace(self._sent_token, "[token]")
        return Unanswered(f"{self.forge.hostname}: {text[:300].encode(errors='replace').decode()}")

    def _attempt_with_pauses(self, attempt: Callable[[], T]) -> T:
        for pause in _BACKOFF if self.may_retry else ():
            with contextlib.suppress(Transient):
                return attempt()
            time.sleep(pause)
        return attempt()

    @cached_property
    def _token(self) -> tuple[str, str] | None:
        """Returns the token and where it came from, or None if this forge is asked without a token."""
        try:
            return find_token(self.forge, self._deadline.limit(10), self._configured)
        except StepError as error:
            raise Outage(error) from None


def _says_rate_limit(reply: Reply) -> bool:
    spent = reply.headers.get(REMAINING_HEADER) == "0"
    return spent or "retry-after" in reply.headers or b"rate limit" in reply.body.lower()
