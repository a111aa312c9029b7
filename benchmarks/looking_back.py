"""How fast the trash is searched and `browse` starts, against `status`."""

import os
import pty
import statistics
import subprocess
import termios
import time
from functools import partial

from benchmarks.measuring import SCRIPT, command, fresh_box, in_turn, project

status = partial(command, SCRIPT, "status")


def trash_grep():
    """`trash grep` over 200 compacted entries, each with a commit and 20 files of its own, against `status`."""
    with fresh_box() as box:
        _, trees = project(box, files=20, worktrees=200)
        for tree in trees:
            for number in range(20):
                (tree / f"note{number}.md").write_text("An ordinary line of notes.\n" * 40 + f"{tree.name} {number}\n")
        box.cli("park", *trees), box.cli("trash", "compact")
        for name, pattern in (("one match", "topic-77 13$"), ("a match in every entry", " 13$")):
            yield in_turn(name, 9, partial(command, SCRIPT, "trash", "grep", pattern), status)


def browse():
    """`browse` with 200 worktrees of 500 files: its first list against `status`, and keys while it measures."""
    with fresh_box() as box:
        project(box, files=500, worktrees=200)[0].hosted.pulls.clear()
        box.report()
        yield in_turn("the first list", 9, lambda: _browse()[0], status)
        answers = _browse(presses=20)[1]
        yield f"a key answers in {statistics.median(answers) * 1000:.0f} ms, at worst {max(answers) * 1000:.0f} ms"


def _browse(presses=0):
    """Returns the seconds until the list is on screen, and until each press of the space bar shows."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))

    def seconds_until(text, start):
        seen = b""
        while text not in seen:
            seen += os.read(screen, 65536)
        return time.perf_counter() - start

    start = time.perf_counter()
    options = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen([SCRIPT, "browse"], env=os.environ | {"TERM": "xterm"}, **options) as process:
        first, answers = seconds_until(b"app-topic-", start), []
        for number in range(1, presses + 1):
            start = time.perf_counter()
            os.write(screen, b" ")
            answers.append(seconds_until(b"%d marked, measuring" % number, start))
        process.kill()
    os.close(screen), os.close(terminal)
    return first, answers
