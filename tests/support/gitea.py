"""A real Gitea on loopback, which calls out to nothing."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.box import eventually

# Read on import, as tests run in a scrubbed environment.
_NAMED = os.environ.get("CLEANUPD_TEST_GITEA")
_PROGRAM = shutil.which(_NAMED or "gitea")
_PROGRAM = _PROGRAM and Path(_PROGRAM).absolute()
_NOBODY = 65534

_SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = {page_size}
[queue]
TYPE = channel
[queue.pr_patch_checker]
; Gitea's default. The faster `channel` can lose a PR's check for good, and with `immediate` a look at the PR can hang.
TYPE = level
[git.config]
maintenance.auto = false
receive.autogc = false
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[migrations]
ALLOWED_DOMAINS = none.invalid
[log]
LEVEL = Warn
"""
_RARE_COLLECTIONS = {"GOGC": "off", "GOMEMLIMIT": "512MiB"}


@contextmanager
def running_gitea(page_size=50):
    if not _PROGRAM and _NAMED:
        pytest.fail(f"CLEANUPD_TEST_GITEA names {_NAMED}, which is no program")
    if not _PROGRAM:
        pytest.skip("Gitea is not installed: put it on PATH, or name it in CLEANUPD_TEST_GITEA")
    # Not below pytest's own directory, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="gitea-", dir="/tmp" if os.geteuid() == 0 else None) as home:
        gitea = RealGitea(Path(home), page_size)
        try:
            gitea.start()
            yield gitea
        finally:
            gitea.stop()


class RealGitea:
    """Its one user is an admin. Calling it calls the API."""

    user = "tester"

    def __init__(self, home, page_size):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url, self._home, self._process = f"http://127.0.0.1:{port}", home, None
        self._client = httpx.Client(base_url=f"{self.url}/api/", trust_env=False, verify=False, timeout=60)
        account = pwd.getpwuid(os.geteuid() or _NOBODY).pw_name
        (home / "app.ini").write_text(_SETTINGS.format(user=account, home=home, port=port, page_size=page_size))
        # Its directory may hold a git of its own, but that is slower to start than the system's.
        path = f"{os.environ['PATH']}{os.pathsep}{_PROGRAM.parent}"
        self._options = {"cwd": home, "env": {"USER": account, "HOME": str(home), "PATH": path} | _RARE_COLLECTIONS}
        if os.geteuid() == 0:  # which it refuses to run as
            self._options |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            for owned in (home, home / "app.ini"):
                os.chown(owned, _NOBODY, _NOBODY)

    def start(self):
        self._run("migrate")
        details = ("--username", self.user, "--email", "tester@example.invalid", "--password", "only-for-tests-1")
        self._run("admin", "user", "create", *details, "--admin", "--must-change-password=false")
        log = self._home / "output.log"
        with log.open("wb") as output:
            self._process = subprocess.Popen(self._command("web"), stdout=output, stderr=output, **self._options)

        def healthy():
            assert self._process.poll() is None, log.read_text()
            try:
                return self._client.get("healthz").is_success
            except httpx.TransportError:
                return False

        eventually(healthy)
        self._client.auth = (self.user, "only-for-tests-1")
        self.token = self.new_token("all")
        self.read_token = self.new_token("read:repository", "read:issue")
        self._client.auth = None
        self._client.headers["Authorization"] = f"token {self.token}"

    def stop(self):
        self._client.close()
        if self._process:
            self._process.kill()
            self._process.wait()

    def __call__(self, method, path, **body):
        reply = self._client.request(method, f"v1/{path}", json=body or None)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def new_token(self, *scopes):
        return self("POST", f"users/{self.user}/tokens", name=" ".join(scopes), scopes=scopes)["sha1"]

    def clone_url(self, repo):
        return f"{self.url.replace('//', f'//{self.user}:{self.token}@')}/{repo}.git"

    def merge(self, repo, number, head, style="squash", **options):
        """Gitea takes in a push, and checks for conflicts, in the background. It refuses to merge until then."""
        eventually(lambda: self("GET", f"repos/{repo}/git/refs/pull/{number}/head")[0]["object"]["sha"] == head)
        pull, give_up = f"repos/{repo}/pulls/{number}", time.monotonic() + 60
        body = {"Do": style, "head_commit_id": head, **options}
        while not (reply := self._client.post(f"v1/{pull}/merge", json=body)).is_success:
            state = self("GET", pull)  # looking at a PR also starts a check that is due
            waiting = reply.status_code in (405, 409) and time.monotonic() < give_up
            assert waiting, (reply.text, head, state["head"]["sha"], (self._home / "output.log").read_text()[-2000:])
            time.sleep(0.1)

    def _command(self, *args):
        return [_PROGRAM, "--config", self._home / "app.ini", *args]

    def _run(self, *args):
        done = subprocess.run(self._command(*args), capture_output=True, text=True, **self._options)
        assert done.returncode == 0, done.stdout + done.stderr
