import select
import socket
import socketserver
import ssl
import threading
from contextlib import closing

import pytest
import trustme

from cleanupd.config.schema import Config, ForgeSettings
from cleanupd.forges import Found
from cleanupd.forges.api import Failed
from cleanupd.forges.gitea import Gitea
from cleanupd.forges.github import GitHub
from cleanupd.forges.hosts import forge_for
from tests.forges.rig import BRANCH, Rig
from tests.support.github import TOKEN


class UnpluggedApi:
    """Makes the URL of a request into its error."""

    def __init__(self, forge):
        self.forge, self.explain = forge, str

    def retrying(self, attempt):
        return attempt()

    def send(self, url, *request):
        raise Failed(url)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("github.com", "https://api.github.com/graphql"),
        ("corp.ghe.com", "https://api.corp.ghe.com/graphql"),
        ("enterprise.test", "https://Enterprise.test:8443/api/graphql"),
        ("tea.test", "https://tea.test/api/v1/repos/team/app"),
    ],
)
def test_endpoint_of_each_kind_of_host(host, url):
    config = Config(forge=(ForgeSettings("Enterprise.test:8443", "github"), ForgeSettings("tea.test", "gitea")))
    settings = forge_for(config, host)
    forge = (GitHub if settings.kind == "github" else Gitea)(UnpluggedApi(settings))
    assert forge.ask([BRANCH])[BRANCH].why == url


@pytest.mark.parametrize("host", ["github.com.test", "notgithub.com", "ghe.com", "a.ghe.com.test", "github.com\n"])
def test_lookalike_host_is_no_forge(host):
    assert forge_for(Config(), host) is None


@pytest.fixture
def private(tmp_path):
    """A forge whose certificate comes from the CA in its `ca_file`."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with closing(Rig("github", tls)) as rig:
        rig.ca_file = str(tmp_path / "ca.pem")
        authority.cert_pem.write_to_path(rig.ca_file)
        yield rig


@pytest.fixture
def proxy(private, monkeypatch):
    """All that passes through HTTPS_PROXY, which tunnels to the private forge and nowhere else."""
    seen = bytearray()

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            seen.extend(self.request.recv(65536))
            with socket.create_connection(("127.0.0.1", int(private.server.url.rpartition(":")[2]))) as far:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {far: self.request, self.request: far}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    seen.extend(data)
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.handle_error = True, lambda *args: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{server.server_address[1]}")
        yield seen
        server.shutdown()


def test_private_ca_must_be_named(private, monkeypatch):
    assert "set ca_file" in private.ask().why and private.calls == []
    assert isinstance(private.ask(ca_file=private.ca_file), Found)
    monkeypatch.setenv("SSL_CERT_FILE", private.ca_file)
    assert isinstance(private.ask(), Found)


@pytest.mark.parametrize("text", [None, "no certificate"])
def test_unusable_ca_file_is_named(private, tmp_path, text):
    path = tmp_path / "other.pem"
    if text:
        path.write_text(text)
    assert f"cannot load ca_file {path}" in private.ask(ca_file=str(path)).why


def test_https_proxy_carries_the_request_but_cannot_read_the_token(private, proxy):
    assert isinstance(private.ask(ca_file=private.ca_file), Found)
    assert proxy.startswith(b"CONNECT 127.0.0.1:") and TOKEN.encode() not in proxy


def test_no_proxy_is_obeyed(private, proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert isinstance(private.ask(ca_file=private.ca_file), Found) and proxy == b""


def test_unusable_proxy_is_named_without_its_password(private, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "gopher://name:secret@127.0.0.1")
    why = private.ask(ca_file=private.ca_file).why
    assert "HTTPS_PROXY" in why and "secret" not in why and private.calls == []
