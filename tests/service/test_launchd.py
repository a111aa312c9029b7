"""Against a stand-in for launchctl, written from its manual."""

import os
import plistlib
import subprocess

import pytest

from tests.support.box import eventually
from tests.support.github import TOKEN, TOKEN_VARIABLE

LAUNCHCTL = """\
#!/bin/sh
cd "$(dirname "$0")"
[ -e no-desktop ] && { echo Could not find domain >&2; exit 113; }
case "$1 $2" in
    print*/*/*) test -e loaded ;;
    print*) ;;
    enable*) echo $1 >> calls ;;
    bootout*) echo $1 >> calls; rm loaded ;;
    bootstrap*) echo $1 >> calls; test -e "$3" && test ! -e loaded && touch loaded ;;
    *) exit 64 ;;
esac
"""


@pytest.fixture
def launchctl(box, monkeypatch):
    program = box.root / "bin/launchctl"
    program.parent.mkdir()
    program.write_text(LAUNCHCTL)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    return program.parent


def agent(box):
    return box.home / "Library/LaunchAgents/local.cleanupd.plist"


def test_install_twice_doctor_and_uninstall(box, launchctl):
    box.configure('[hooks]\nafter_sweep = ["no-such-program"]')
    for _ in range(2):
        assert "Full Disk Access" in box.cli("service", "install").stdout
    faults = box.cli("doctor", code=1).stdout
    assert "loaded, but the daemon is not running" in faults and "no-such-program is not on the service's" in faults
    box.cli("service", "uninstall")
    assert (launchctl / "calls").read_text().split() == ["enable", "bootstrap", "bootout"] * 2
    assert not agent(box).exists() and not (box.home / ".config/systemd").exists()


def test_agent_runs_with_nothing_but_its_own_variables_and_finds_its_token(box, app, launchctl):
    tree = app.merged("a")
    box.cli("service", "install", "--copy-env")
    defined = plistlib.loads(agent(box).read_bytes())
    assert TOKEN not in str(defined) and os.path.isdir(os.path.dirname(defined["StandardErrorPath"]))
    assert (defined["ExitTimeOut"], defined["ProcessType"]) == (60, "Standard"), "it would be capped or throttled"
    environment = defined["EnvironmentVariables"] | {"HOME": str(box.home)}
    daemon = box.spawn(defined["ProgramArguments"], env=environment, stderr=subprocess.DEVNULL)
    eventually(lambda: not tree.exists())
    daemon.terminate()
    assert daemon.wait(60) == 0

    box.config.with_name("env").write_text(f'# Tokens\n{TOKEN_VARIABLE}="{TOKEN}')
    refused = subprocess.run(defined["ProgramArguments"], env=environment, capture_output=True, text=True)
    assert refused.returncode == 2 and "line 2 has a quote" in refused.stderr and TOKEN not in refused.stderr


def test_without_a_desktop_login(box, launchctl):
    (launchctl / "no-desktop").touch()
    assert "no launchd user session here (Could not find domain)" in box.cli("service", "install", code=1).stderr
    assert "launchd could not stop it" in box.cli("service", "uninstall").stderr and not agent(box).exists()


def test_agent_of_the_users_own_is_left_alone(box, launchctl):
    agent(box).parent.mkdir(parents=True)
    agent(box).write_bytes(plistlib.dumps({"Label": "local.cleanupd"}))
    assert "left alone" in box.cli("service", "install", code=1).stderr
