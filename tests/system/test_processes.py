import os
import subprocess
import sys

import pytest

from cleanupd.model.facts import Process, ProcessScan
from cleanupd.system.platforms import linux
from cleanupd.system.processes import find_processes
from tests.support.box import eventually


def test_process_is_found_through_a_symlink_and_in_each_directory_above_it(box):
    box.sh("mkdir -p a/b/c a/b2; ln -s a/b link")
    found = ProcessScan((Process(box.spawn(["sleep", 600], box.root / "a/b/c").pid, "sleep"),))
    wanted = {box.root / "a": found, box.root / "link": found, box.root / "a/b2": ProcessScan()}
    assert find_processes(wanted) == wanted


def test_zombie_uses_nothing(box):
    process = box.spawn(["true"], box.home)
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert find_processes([box.home])[box.home].processes == ()


def test_process_whose_first_thread_has_ended_is_still_found(box):
    script = "import ctypes, threading as t; t.Thread(target=t.Event().wait).start(); ctypes.CDLL(None).pthread_exit(0)"
    process = box.spawn([sys.executable, "-c", script], box.home)
    eventually(lambda: not os.path.exists(f"/proc/{process.pid}/cwd"))
    assert [found.pid for found in find_processes([box.home])[box.home].processes] == [process.pid]


@pytest.mark.parametrize(("shown", "blind"), [("nobody", True), ("us", True), ("our daemon", True), ("another", False)])
def test_check_is_blind_if_it_sees_no_other_process(box, shown, blind):
    proc, other = box.root / "proc", box.spawn(["sleep", 600]).pid
    if shown != "nobody":
        proc.mkdir()
        for pid in {os.getpid(), os.getpid() if shown == "us" else other}:
            (proc / str(pid)).symlink_to(f"/proc/{pid}")
    ours = {os.getpid(), other} if shown == "our daemon" else {os.getpid()}
    assert bool(linux.scan_processes(ours, False, str(proc)).incomplete) == blind


@pytest.mark.skipif(os.geteuid(), reason="only root can be a user who has no other process")
def test_agent_that_closes_itself_to_its_owner_is_no_sandbox():
    """As `gpg-agent` does, which may be all that a user who has logged out has running."""
    script = """if True:
        import ctypes, os, time
        from cleanupd.system.platforms import linux
        os.setuid(61000 + os.getpid() % 3000)  # which also closes it
        if (agent := os.fork()) == 0:
            time.sleep(60)
        ctypes.CDLL(None).prctl(4, 1)
        scan = linux.scan_processes({os.getpid()}, False)
        os.kill(agent, 9)
        print(list(scan.paths) == [os.getpid()], repr(scan.incomplete), flush=True)
        os._exit(0)
    """
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "True ''\n"


def test_check_is_blind_if_none_of_the_users_processes_can_be_read(box):
    """A user namespace shows the processes outside it, and lets none of them be read."""
    if subprocess.run(["sh", "-c", "unshare -r true"], capture_output=True).returncode:
        pytest.skip("`unshare -r` is not allowed here")
    script = (
        "from cleanupd.system.processes import find_processes; print(find_processes(['/none'])['/none'].incomplete)"
    )
    assert box.sh(f'unshare -r {sys.executable} -c "{script}"').startswith("no other process")
