"""The code for macOS, as far as Linux can run it. CLEANUPD_PORTABLE=1 has the whole suite use it."""

import errno
import fcntl
import os
import shutil
import signal
import subprocess
import unicodedata

import psutil
import pytest

from cleanupd.paths import real_path
from cleanupd.system import durable
from cleanupd.system.concurrency import terminate_process_group
from cleanupd.system.platforms import linux, portable
from cleanupd.system.processes import ArgumentReader
from tests.observe.scenes import items_of
from tests.support.box import CLEANUPD

needs_lsof = pytest.mark.skipif(not shutil.which("lsof"), reason="lsof is not installed")


def sweep(box):
    return box.sh(f"CLEANUPD_PORTABLE=1 {' '.join(CLEANUPD)} sweep --once --json")


@needs_lsof
def test_sweep_keeps_what_is_in_use_whatever_its_name(box, app):
    names = ("caf\u00e9 \U0001f680", "new\nline\x01", "back\\new\\x41", "\udcff")
    used = [app.merged(f"b{number}", at=box.root / name) for number, name in enumerate(names)]
    watched, idle = app.merged("watched"), app.merged("idle")
    for tree in used:
        box.spawn(["sleep", 600], tree / "lib")
    directory = os.open(watched, os.O_RDONLY)
    box.spawn(["sleep", 600], stdin=directory)
    os.close(directory)
    reasons = {target: item["reason"] for target, item in items_of(sweep(box)).items()}
    assert reasons == dict.fromkeys((*used, watched), "in-use") | {idle: "merged"}


def test_command_lines_are_read_whatever_psutil_raises_for_another_process(box, monkeypatch):
    process = box.spawn(["sh", "-c", "read line", "--script=home/Run.js"], stdin=subprocess.PIPE)
    read = psutil.Process.cmdline

    def cmdline(it):
        if it.pid != process.pid:
            raise SystemError
        return read(it)

    monkeypatch.setattr(psutil.Process, "cmdline", cmdline)
    (line,) = portable.read_command_lines().values()
    assert f"{box.home}/Run.js" in ArgumentReader(()).paths(line.words, line.cwd)
    assert (portable.process_name(process.pid), portable.parent_of(process.pid)) == ("sh", os.getpid())


def test_path_in_a_private_directory_is_not_looked_at(box):
    box.sh("mkdir home/Documents; ln -s ../.. home/Documents/link; ln -s .. home/link")
    reader = ArgumentReader(portable.directories_unsafe_to_stat())
    words = [f"{box.home}/Documents/link/a", f"{box.home}/link/b"]
    assert reader.paths(words, None) == {words[0], f"{box.root}/b"}


@needs_lsof
@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("exit 1", "lsof does not show"),
        (r"printf 'p1\nfcwd\nn/\n'", "lsof does not show"),
        (r"REAL | grep -v '\.py$'", "lsof does not show"),
        ("REAL; kill -9 $$", "lsof cannot be run"),
    ],
    ids=["fails", "shows-only-others", "shows-no-open-files", "is-cut-off"],
)
def test_check_that_cannot_be_trusted_keeps_everything_and_says_why(box, app, monkeypatch, script, why):
    tree, lsof = app.merged("a"), box.root / "bin/lsof"
    lsof.parent.mkdir()
    lsof.write_text("#!/bin/sh\n" + script.replace("REAL", f'{shutil.which("lsof")} "$@"'))
    lsof.chmod(0o755)
    monkeypatch.setenv("PATH", f"{lsof.parent}:{os.environ['PATH']}")
    item = items_of(sweep(box))[tree]
    assert item["reason"] == "in-use" and why in item["detail"]


def test_mounts_are_those_of_the_kernels_table():
    assert set(portable.read_mounts()) & {"/", "/proc"} == set(linux.read_mounts()) & {"/", "/proc"} != set()


@pytest.mark.parametrize(
    "other", ["/users/A/CAF\u00c9", "/System/Volumes/Data/Users/a/caf\u00e9", "/Users/a/cafe\\xcc\\x81"]
)
def test_spellings_of_one_path_compare_alike(other):
    assert (
        portable.comparable(other) == portable.comparable("/Users/a/caf\u00e9") != portable.comparable("/Users/a/cafe")
    )


def test_real_path_takes_the_kernels_spelling_of_the_deepest_directory(tmp_path, monkeypatch):
    def get_path(descriptor, command, buffer):
        return os.fsencode(unicodedata.normalize("NFD", os.readlink(f"/proc/self/fd/{descriptor}"))) + buffer

    (tmp_path / "caf\u00e9").mkdir()
    (tmp_path / "link").symlink_to("caf\u00e9")
    monkeypatch.setattr(fcntl, "F_GETPATH", 50, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", get_path)
    assert real_path(tmp_path / "link/not/there") == f"{tmp_path}/cafe\u0301/not/there"


@pytest.mark.parametrize(("code", "ending"), [(0, []), (errno.ENOTSUP, []), (errno.EIO, ["raised"])])
def test_batch_of_flushes_reaches_the_drive_once_and_hides_no_failure(tmp_path, monkeypatch, code, ending):
    made, files = [], [tmp_path / str(number) for number in range(6)]
    for file in files:
        file.touch()

    def full_sync(descriptor, command):
        made.append("drive")
        if code:
            raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patched:
        patched.setattr(durable, "platform", portable)
        patched.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        patched.setattr(fcntl, "fcntl", full_sync)
        patched.setattr(os, "fsync", lambda descriptor: made.append("fsync"))
        try:
            durable.flush(files)
        except OSError:
            made.append("raised")
    assert made == ["fsync"] * 6 + ["drive", *ending]


def test_group_that_may_not_be_signalled_is_still_waited_for(box, monkeypatch):
    def refuse(group, number):
        raise PermissionError(errno.EPERM, "only zombies are left")

    process = box.spawn(["sleep", 600])
    process.send_signal(signal.SIGTERM)
    monkeypatch.setattr(os, "killpg", refuse)
    terminate_process_group(process)
    assert process.returncode == -signal.SIGTERM
