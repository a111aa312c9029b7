"""Runs as root in the virtual machine, once in each of its two boots. The user `dev` never logs in."""

import json
import os
import subprocess
import time
import traceback
from pathlib import Path

HOME = Path("/home/dev")
CLEANUPD = "/opt/venv/bin/cleanupd"
CONFIG = HOME / ".config/cleanupd/config.toml"
SETTINGS = """\
grace = "0s"
interval = "1h"
proof = "git"
[hooks]
before_remove = ["in-a-namespace"]
[[repo]]
path = "~/app"
"""
# Mapping more than one id takes the setuid `newuidmap`, as it does for rootless podman.
HOOK = """\
#!/bin/sh
[ "$CLEANUPD_BRANCH" = refused ] && { echo still deployed >&2; exit 3; }
unshare --map-auto --map-root-user cat /proc/self/uid_map > ~/uid_map
"""


def sh(script, *, as_dev=True, ok=True):
    user = {"user": 1000, "group": 1000, "extra_groups": []} if as_dev else {}
    environment = {"HOME": str(HOME), "PATH": "/usr/bin:/usr/sbin", "XDG_RUNTIME_DIR": "/run/user/1000"}
    done = subprocess.run(["sh", "-ec", script], cwd=HOME, env=environment, capture_output=True, text=True, **user)
    assert not ok or done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


def eventually(condition):
    give_up = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(2)


def journal(options=""):
    return sh(f"journalctl -b -o cat _UID=1000 SYSLOG_IDENTIFIER=cleanupd {options}", as_dev=False)


def unit(name):
    return sh(f"systemctl --user show --value -p {name} cleanupd")


def merged(name):
    sh(f"git -C app worktree add -q ../{name}; echo {name} > {name}/{name}; git -C {name} add .")
    sh(f"git -C {name} commit -qm Work; git -C app merge -q {name}")
    return HOME / name


def sweep(by="systemctl --user reload cleanupd"):
    """Nothing of the user's runs while it is waited for."""
    before = journal().count("Sweep ")
    sh(by)
    eventually(lambda: journal().count("Sweep ") > before)


def install():
    sh("loginctl enable-linger dev", as_dev=False)
    eventually(Path("/run/user/1000/systemd/private").exists)
    sh("git config --global user.name Tester; git config --global user.email tester@example.invalid")
    sh("git init -q -b main app; git -C app commit -q --allow-empty -m Start; mkdir -p .config/cleanupd .cargo/bin")
    sh(f"touch {CONFIG} .cargo/bin/in-a-namespace; chmod +x .cargo/bin/*")
    CONFIG.write_text(SETTINGS)
    (HOME / ".cargo/bin/in-a-namespace").write_text(HOOK)
    sweep(by=f"{CLEANUPD} service install")
    assert (unit("ActiveState"), unit("UnitFileState")) == ("active", "enabled")
    assert "No faults" in sh(f"{CLEANUPD} doctor")


def reload_removes_a_merged_worktree_and_keeps_one_in_use():
    gone, used = merged("gone"), merged("used")
    with subprocess.Popen(["sleep", "900"], cwd=used, user=1000, group=1000) as sleeper:
        sweep()
        sleeper.kill()
    (kept,) = json.loads(sh(f"{CLEANUPD} status --json"))["kept"]
    assert not gone.exists() and used.exists() and f"sleep (pid {sleeper.pid})" in kept["detail"], kept


def hook_from_cargo_bin_uses_a_user_namespace_and_a_setuid_program():
    assert len((HOME / "uid_map").read_text().splitlines()) == 2


def cleaning_goes_on_with_only_gpg_agent_running():
    sh("gpgconf --launch gpg-agent; systemctl --user stop dbus.socket dbus.service")
    sweep(by=f"kill -HUP {unit('MainPID')}")
    running = set(sh("ps -u dev -o comm=", as_dev=False).split())
    assert running - {"python3"} == {"systemd", "(sd-pam)", "gpg-agent", "cleanupd"}, running
    assert not (HOME / "used").exists()


def journal_has_priorities_and_sentences():
    merged("refused")
    sweep()
    (error,) = journal("-p err").splitlines()
    assert error.startswith(f"Kept {HOME}/refused: ") and error.endswith("hook exited 3: still deployed")
    assert f"Done, worktree {HOME}/gone: merged" in journal() and "{" not in journal()
    assert "still deployed" in sh(f"{CLEANUPD} status") and "Clean" in sh(f"{CLEANUPD} verify")


def restart_after_a_kill():
    first = unit("MainPID")
    sweep(by=f"kill -KILL {first}")
    assert unit("ActiveState") == "active" and unit("MainPID") != first


def stop_as_a_sweep_begins_is_no_error():
    errors = journal("-p err")
    sh("systemctl --user reload cleanupd; systemctl --user stop cleanupd")
    assert (journal("-p err"), unit("Result")) == (errors, "success")


def doctor_reports_a_failed_unit():
    CONFIG.write_text("nonsense = 1")
    sh("systemctl --user start cleanupd", ok=False)
    CONFIG.write_text(SETTINGS)
    assert "unknown key nonsense" in journal("-p err")
    assert "its unit has failed (exit-code, status 2)" in sh(f"{CLEANUPD} doctor", ok=False)
    merged("after-reboot")


def reboot_starts_it_with_nobody_logged_in():
    eventually(lambda: "Sweep " in journal())
    assert not (HOME / "after-reboot").exists()


def uninstall():
    sh(f"{CLEANUPD} service uninstall")
    assert unit("LoadState") == "not-found" and not sh("pgrep -u dev -x cleanupd", ok=False)
    sh(f"{CLEANUPD} undo gone")
    assert (HOME / "gone/gone").read_text() == "gone\n"


FIRST_BOOT = (
    install,
    reload_removes_a_merged_worktree_and_keeps_one_in_use,
    hook_from_cargo_bin_uses_a_user_namespace_and_a_setuid_program,
    cleaning_goes_on_with_only_gpg_agent_running,
    journal_has_priorities_and_sentences,
    restart_after_a_kill,
    stop_as_a_sweep_begins_is_no_error,
    doctor_reports_a_failed_unit,
)
SECOND_BOOT = (reboot_starts_it_with_nobody_logged_in, uninstall)

print(sh("systemctl --version").splitlines()[0])
try:
    for check in SECOND_BOOT if CONFIG.exists() else FIRST_BOOT:
        check()
        print("ok ", check.__name__.replace("_", " "))
    print("All passed.")
except Exception:
    print(traceback.format_exc(), journal(), sep="\n")
os.sync()
