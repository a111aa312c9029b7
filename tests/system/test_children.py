import signal
import subprocess

import pytest

from cleanupd.system.concurrency import Deadline, terminate_process_group


def test_deadline_shortens_a_timeout_but_always_leaves_a_moment():
    assert (Deadline().passed, Deadline().limit(30)) == (False, 30)
    assert 1 < Deadline.after(3600).limit(7200) <= 3600
    assert (Deadline.after(-5).passed, Deadline.after(-5).limit(30), Deadline.after(-5).limit(0)) == (True, 1, 0)


@pytest.mark.parametrize(
    ("script", "patience", "ended_by"),
    [
        ("sleep 600 & echo; wait", 60, signal.SIGTERM),
        ("trap '' TERM; sleep 600 & echo; wait", 0.05, signal.SIGKILL),
        ("(trap '' TERM; echo; sleep 600) & wait", 60, signal.SIGTERM),
    ],
    ids=["obedient", "stubborn", "stubborn child"],
)
def test_whole_group_is_ended(box, script, patience, ended_by):
    process = box.spawn(["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True)
    process.stdout.readline()
    terminate_process_group(process, patience)
    process.communicate(timeout=60)  # any survivor would hold the pipe open
    assert process.returncode == -ended_by
