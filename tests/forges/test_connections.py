import select
import shutil
import socket
import socketserver
import ssl
import threading
from contextlib import closing

import certifi
import pytest
import trustme

from cleanupd.config.settings import Config, ForgeSettings
from cleanupd.forges import Found
from cleanupd.forges.hosts import Hosts
from cleanupd.forges.kinds import FORGE_KINDS
from tests.forges.rig import Rig
from tests.support.github import TOKEN


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("github.com", "https://api.github.com/graphql"),
        ("corp.ghe.com", "https://api.corp.ghe.com/graphql"),
        ("enterprise.test", "https://Enterprise.test:8443/api/graphql"),
        ("tea.test", "https://tea.test/api/v1"),
        ("gitlab.com", "https://gitlab.com/api/graphql"),
    ],
)
def test_endpoint_of_each_kind_of_host(host, url):
    config = Config(forge=(ForgeSettings("Enterprise.test:8443", "github"), ForgeSettings("tea.test", "gitea")))
    settings = Hosts(config).forge(host)
    assert FORGE_KINDS[settings.kind].default_api_url(settings) == url


@pytest.mark.parametrize(
    "host", ["github.com.test", "notgithub.com", "ghe.com", "gitlab.com.test", "a.ghe.com.test", "github.com\n"]
)
def test_lookalike_host_is_no_forge(host):
    assert Hosts(Config()).forge(host) is None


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


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_ca_with_no_key_usage_is_trusted_on_every_python(box):
    box.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=CA -keyout key -out ca.pem")
    authority = trustme.CA.from_pem((box.root / "ca.pem").read_bytes(), (box.root / "key").read_bytes())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with closing(Rig("github", tls)) as rig:
        assert isinstance(rig.ask(ca_file=str(box.root / "ca.pem")), Found)


def test_python_with_no_certificates_of_its_own_trusts_those_of_certifi(private, monkeypatch, tmp_path):
    monkeypatch.setattr(certifi, "where", lambda: private.ca_file)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "none"))
    assert isinstance(private.ask(), Found)
