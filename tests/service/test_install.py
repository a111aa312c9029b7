import os
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.github import TOKEN, TOKEN_VARIABLE

SHIPPED = Path(__file__).parents[2] / "systemd/cleanupd.service"


@pytest.fixture
def systemctl(box, monkeypatch):
    """A stand-in that records its arguments, and fails for the verb in `refuse`, and shows what is in `shown`."""
    folder = box.root / "bin"
    folder.mkdir()
    script = f'[ "$2" = show ] && exec cat {folder}/shown; echo "$@" >> {folder}/calls;'
    script += f'grep -qsx -- "$2" {folder}/refuse || exit 0; echo No bus >&2; exit 1'
    (folder / "systemctl").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return folder


def unit(box):
    return box.home / ".config/systemd/user/cleanupd.service"


def test_install_starts_it_and_uninstall_leaves_the_rest(box, app, systemctl):
    result = box.cli("service", "install")
    environment = box.config.with_name("env")
    assert f"ExecStart={Path(sys.executable).with_name('cleanupd')} sweep\n" in unit(box).read_text()
    assert f"EnvironmentFile=-{environment}\n" in unit(box).read_text()
    assert stat.S_IMODE(environment.stat().st_mode) == 0o600 and TOKEN not in environment.read_text()
    assert "enable-linger" in result.stdout and TOKEN_VARIABLE in result.stderr
    assert "not running" in box.cli("doctor").stdout
    box.cli("service", "uninstall")
    verbs = [line.split()[1] for line in (systemctl / "calls").read_text().splitlines()]
    assert verbs == ["daemon-reload", "enable", "restart", "disable", "daemon-reload"]
    assert environment.exists() and not unit(box).exists()
    assert "not installed" in box.cli("service", "uninstall").stdout


def test_copying_the_environment_keeps_what_is_there(box, systemctl, monkeypatch):
    environment = box.config.with_name("env")
    environment.write_text("GH_TOKEN=mine")
    monkeypatch.setenv("GH_TOKEN", "another")
    for _ in range(2):
        assert "no repo is configured" in box.cli("service", "install", "--copy-env").stderr
    assert environment.read_text().split() == ["GH_TOKEN=mine", f'{TOKEN_VARIABLE}="{TOKEN}"']
    assert stat.S_IMODE(environment.stat().st_mode) == 0o600


@pytest.mark.parametrize(("verb", "advice"), [("daemon-reload", "sweep --once"), ("restart", "journalctl")])
def test_what_to_do_when_systemd_refuses(box, systemctl, verb, advice):
    (systemctl / "refuse").write_text(verb)
    output = box.cli("service", "install", code=1).output
    assert advice in output and "No bus" in output


def test_without_systemctl(box, monkeypatch):
    monkeypatch.setenv("PATH", str(box.home))
    assert "Without systemd" in box.cli("service", "install", code=1).stdout
    assert "systemd could not stop it" in box.cli("service", "uninstall").stderr and not unit(box).exists()


def test_unit_of_the_users_own_is_left_alone(box, systemctl):
    unit(box).parent.mkdir(parents=True)
    unit(box).write_text("[Service]\n")
    for command in ("install", "uninstall"):
        assert "left alone" in box.cli("service", command, code=1).stderr
    assert unit(box).read_text() == "[Service]\n"


def test_file_that_cannot_be_written_is_named(box, systemctl):
    box.config.with_name("env").mkdir()
    assert "cleanupd/env" in box.cli("service", "install", code=1).stderr


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_shipped_and_the_installed_unit(box, systemctl):
    odd = shutil.copy(box.config, box.home / '100% "my" $config.toml')
    box.cli("--config", odd, "service", "install")
    assert r'100%% \"my\" $$config.toml" sweep' in unit(box).read_text()
    for path in (SHIPPED, unit(box)):
        command = ["systemd-analyze", "--user", "verify", "--recursive-errors=no", "--man=no", path]
        done = subprocess.run(
            command, env=os.environ | {"XDG_RUNTIME_DIR": str(box.root)}, capture_output=True, text=True
        )
        assert done.returncode == 0 and "cleanupd.service" not in done.stderr, done.stderr


def test_service_has_the_shells_path_and_no_restriction_for_hooks_to_inherit(box, systemctl, monkeypatch):
    monkeypatch.setenv("PATH", f"/opt/tools/bin:relative:{os.environ['PATH']}")
    box.cli("service", "install")
    for text in (unit(box).read_text(), SHIPPED.read_text()):
        assert "/.cargo/bin:" in text and not re.search(
            r"^(NoNew|Restrict|SystemCall|Lock|Private|Protect)", text, re.M
        )
    assert f"PATH=/opt/tools/bin:{systemctl}:" in unit(box).read_text()


@pytest.mark.parametrize(
    ("shown", "said", "code"),
    [
        ("ActiveState=failed\nResult=exit-code\nExecMainStatus=2", "has failed (exit-code, status 2)", 1),
        ("ActiveState=activating\nSubState=auto-restart", "has failed", 1),
        ("ActiveState=inactive", "installed, but not running", 0),
        ('Environment=A=b "PATH=/no where"', "sh is not on the service's PATH", 1),
    ],
)
def test_doctor_asks_systemd(box, systemctl, shown, said, code):
    box.configure('[hooks]\nafter_sweep = ["sh"]')
    box.cli("service", "install")
    (systemctl / "shown").write_text(shown)
    assert said in box.cli("doctor", code=code).stdout
    box.config.with_name("env").write_text(f"PATH={os.defpath}")
    assert "service's PATH" not in box.cli("doctor", code=None).stdout


def test_unit_of_the_first_release_is_noticed_and_replaced(box, systemctl):
    unit(box).parent.mkdir(parents=True)
    unit(box).write_text("# Written by `cleanupd service install`, which rewrites it.\nNoNewPrivileges=yes\n")
    assert "break some hooks" in box.cli("doctor").stdout
    box.cli("service", "install")
    assert "break some hooks" not in box.cli("doctor").stdout


def test_commands_to_run_next_keep_the_named_config(box, monkeypatch):
    config = box.root / "mine.toml"
    next_steps = box.cli("--config", config, "init").stdout.partition("Next:")[2]
    monkeypatch.setenv("PATH", str(box.home))
    without_systemd = box.cli("--config", config, "service", "install", code=1).stdout
    assert (next_steps.count(f"--config {config} "), without_systemd.count(f"--config {config} sweep")) == (3, 2)


def test_doctor_reports_an_environment_file_that_cannot_be_read(box, systemctl):
    box.cli("service", "install")
    box.config.with_name("env").write_text('GH_TOKEN="unclosed\n')
    assert re.search(r"FAULT +service .*line 1 has a quote.*1 fault", box.cli("doctor", code=1).stdout, re.S)
