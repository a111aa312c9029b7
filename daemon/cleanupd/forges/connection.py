"""Makes single HTTP requests with httpx, and limits their total time and the size of their replies."""

import os
import ssl
import threading
from concurrent.futures import Future

import certifi
import httpx

from cleanupd import __version__
from cleanupd.forges.replies import Failed, Outage, Reply, Unreachable

_MAX_REPLY_BYTES = 32 << 20


class Connection:
    def __init__(self, ca_file: str | None) -> None:
        self._ca_file = ca_file
        self._clients: dict[str, httpx.Client] = {}

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def send(self, url: str, headers: dict[str, str], payload: object, timeout: float) -> Reply:
        """Sends one request, and gives up after `timeout` seconds in all.

        The request runs in a thread, since httpx limits only each read, and neither a slow reply nor a DNS look-up.
        """
        client = self._client(url)
        result = Future[Reply]()

        def run() -> None:
            try:
                result.set_result(_exchange(client, url, headers, payload, timeout))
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

    def _client(self, url: str) -> httpx.Client:
        scheme = url.partition(":")[0].lower()
        if scheme not in self._clients:
            secure = scheme == "https"
            try:
                # Over plain HTTP a proxy would read the token, and no certificates need loading.
                self._clients[scheme] = httpx.Client(
                    verify=self._ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                    trust_env=secure,
                    headers={"User-Agent": f"cleanupd/{__version__}"},
                )
            except (ValueError, ImportError, httpx.InvalidURL):
                raise Outage("a proxy variable is not usable. Set HTTPS_PROXY to an http(s) URL.") from None
        return self._clients[scheme]

    def _ssl_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        system = ssl.get_default_verify_paths()
        if not (system.cafile or (system.capath and os.listdir(system.capath))):  # as in python.org's build for macOS
            context.load_verify_locations(certifi.where())
        # Python 3.13 sets this, and then refuses the CA that a plain `openssl req -x509` makes.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self._ca_file:
            try:
                context.load_verify_locations(self._ca_file)
            except OSError as error:
                raise Outage(f"cannot load ca_file {self._ca_file}: {error.strerror}. Name a PEM file.") from None
        return context


def _exchange(client: httpx.Client, url: str, headers: dict[str, str], payload: object, timeout: float) -> Reply:
    method = "GET" if payload is None else "POST"
    with client.stream(method, url, headers=headers, json=payload, timeout=timeout) as response:
        body = bytearray()
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > _MAX_REPLY_BYTES:
                raise Failed("its reply is too large (over 32 MiB). Check api_url, and any proxy.")
    return Reply(response.status_code, response.headers, bytes(body))
