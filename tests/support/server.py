"""A loopback HTTP server for tests."""

import json
import select
import socket
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    method: str
    path: str
    headers: dict
    body: object


@dataclass
class Response:
    body: object = ""  # text, bytes, or anything else as JSON
    status: int = 200
    headers: dict = field(default_factory=dict)


class Server:
    """Answers with `respond(call)`, unless `intercept(call)` gives a Response. `calls` has all that came in."""

    def __init__(self, tls=None):
        self.calls = []
        self.intercept = lambda call: None
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def handle_call(self):
                sys.settrace(None)  # coverage has nothing to find in this thread, and would only slow it
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                call = Call(self.command, self.path, headers, json.loads(sent) if sent else None)
                outer.calls.append(call)
                response = outer.intercept(call) or outer.respond(call)
                body = response.body if isinstance(response.body, str | bytes) else json.dumps(response.body)
                body = body.encode() if isinstance(body, str) else body
                self.send_response(response.status)
                for name, value in ({"Content-Length": len(body)} | response.headers).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST = handle_call  # noqa: N815

            def log_message(self, *args):
                pass

        self._httpd = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._httpd.handle_error = lambda *args: None  # clients hang up on purpose
        if tls:
            self._httpd.socket = tls.wrap_socket(self._httpd.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._httpd.server_port}"
        self._stop, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        """Unlike `serve_forever`, it does not wake again and again to ask whether it should stop."""
        with self._httpd, self._stopped:
            while self._stopped not in select.select([self._httpd, self._stopped], [], [])[0]:
                self._httpd.handle_request()

    def respond(self, call):
        return Response(status=404)

    def close(self):
        with self._stop:
            if self._thread.is_alive():
                self._stop.shutdown(socket.SHUT_WR)
        self._thread.join()
