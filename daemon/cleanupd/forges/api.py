"""HTTP to one forge: its token, time limits, retries and rate limit."""

import contextlib
import logging
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import httpx
import msgspec

from cleanupd import __version__
from cleanupd.config.schema import ForgeSettings
from cleanupd.errors import StepError
from cleanupd.forges.hosts import find_token
from cleanupd.forges.rate_limit import RateLimit
from cleanupd.system.children import Deadline

T = TypeVar("T")

BACKOFF = (0.5, 1.5)
_LARGEST_REPLY = 32 << 20
_FAILURES_THAT_MAKE_AN_OUTAGE = 2

_log = logging.getLogger(__name__)


class Failed(Exception):
    """This request got no usable reply."""


class Transient(Failed):
    """Asking again may help."""


class Unreachable(Transient):
    """No reply came at all."""


class Outage(Failed):
    """No request to this host will help during this sweep."""


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes

    def decode(self, kind: type[T]) -> T:
        """Unlike `json`, msgspec refuses half a surrogate pair, which could be neither printed nor stored."""
        try:
            return msgspec.json.decode(self.body.decode(errors="replace"), type=kind)
        except msgspec.ValidationError as error:
            raise Failed(f"its reply is malformed ({error}).") from None
        except (msgspec.DecodeError, RecursionError):
            raise Failed(f"its reply (HTTP {self.status}) is not JSON. Check api_url, and any proxy.") from None


class Api:
    def __init__(self, forge: ForgeSettings, limit: RateLimit, deadline: Deadline, backoff: tuple[float, ...]) -> None:
        self.forge, self.limit, self.backoff = forge, limit, backoff
        self.requests = 0
        self._deadline = deadline
        self._clients: dict[str, httpx.Client] = {}
        self._outage: str | None = None
        self._failures_in_a_row = 0

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Calls `attempt`, which sends, again after a pause if it raises Transient. An outage is not asked again."""
        if self._outage:
            raise Outage(self._outage)
        try:
            for pause in self.backoff:
                with contextlib.suppress(Transient):
                    return self._counted(attempt)
                time.sleep(pause)
            return self._counted(attempt)
        except (Transient, Outage) as failure:
            self._failures_in_a_row += 1
            if isinstance(failure, Outage | Unreachable) or self._failures_in_a_row >= _FAILURES_THAT_MAKE_AN_OUTAGE:
                self._outage = str(failure)
            raise

    def send(self, url: str, scheme: str, payload: object = None) -> Reply:
        """One GET, or POST of `payload`. `scheme` is the word before the token."""
        if wait := self.limit.in_force():
            raise Outage(wait)
        if self._deadline.passed:
            raise Outage("there was no time left to ask it.")
        headers = {"Authorization": f"{scheme} {self._token[0]}"} if self._token else {}
        self.requests += 1
        reply = self._within_time(lambda timeout: self._exchange(url, headers, payload, timeout))
        _log.debug("%s answered HTTP %d, %d bytes", url, reply.status, len(reply.body))
        self.limit.note_budget(reply.headers)
        if reply.status == 429 or (reply.status == 403 and _says_rate_limit(reply)):
            raise Outage(self.limit.exceeded(reply.headers))
        if reply.status == 401:
            remedy = f"Renew the token in {self._token[1]}." if self._token else "Name a token in token_env."
            raise Outage(f"it refused the request (HTTP 401). {remedy}")
        return reply

    def explain(self, failure: object) -> str:
        """For the report. A server or proxy may have echoed the token."""
        token = self.__dict__.get("_token")
        text = str(failure).replace(token[0], "[token]") if token else str(failure)
        return f"{self.forge.hostname}: {text[:300].encode(errors='replace').decode()}"

    def _counted(self, attempt: Callable[[], T]) -> T:
        result = attempt()
        self._failures_in_a_row = 0
        return result

    @cached_property
    def _token(self) -> tuple[str, str] | None:
        try:
            return find_token(self.forge, self._deadline.limit(10))
        except StepError as error:
            raise Outage(error) from None

    def _within_time(self, exchange: Callable[[float], Reply]) -> Reply:
        """httpx limits each read, which bounds neither a trickling reply nor a name look-up."""
        timeout = self._deadline.limit(self.forge.timeout)
        result: Future[Reply] = Future()

        def run() -> None:
            try:
                result.set_result(exchange(timeout))
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        try:
            return result.result(timeout)
        except (TimeoutError, httpx.TimeoutException):
            raise Unreachable(f"no answer within {timeout:.3g} s. Check the network.") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Outage(
                    "its certificate is not trusted. For a private CA, set ca_file in its [[forge]]."
                ) from None
            raise Unreachable(f"cannot be reached ({str(error) or type(error).__name__}). Check the network.") from None

    def _exchange(self, url: str, headers: dict[str, str], payload: object, timeout: float) -> Reply:
        method = "GET" if payload is None else "POST"
        with self._client(url).stream(method, url, headers=headers, json=payload, timeout=timeout) as response:
            body = bytearray()
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > _LARGEST_REPLY:
                    raise Failed("its reply is too large to be an answer.")
        return Reply(response.status_code, response.headers, bytes(body))

    def _client(self, url: str) -> httpx.Client:
        scheme = url.partition(":")[0].lower()
        if scheme not in self._clients:
            secure = scheme == "https"
            try:
                # Over plain HTTP a proxy would read the token, and no certificates need loading.
                self._clients[scheme] = httpx.Client(
                    verify=self._trust() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                    trust_env=secure,
                    headers={"User-Agent": f"cleanupd/{__version__}"},
                )
            except (ValueError, ImportError, httpx.InvalidURL):
                raise Outage("a proxy variable is not usable. Set HTTPS_PROXY to an http(s) URL.") from None
        return self._clients[scheme]

    def _trust(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if self.forge.ca_file:
            try:
                context.load_verify_locations(self.forge.ca_file)
            except OSError as error:
                raise Outage(f"cannot load ca_file {self.forge.ca_file}: {error.strerror}.") from None
        return context


def _says_rate_limit(reply: Reply) -> bool:
    spent = reply.headers.get("x-ratelimit-remaining") == "0"
    return spent or "retry-after" in reply.headers or b"rate limit" in reply.body.lower()
