"""What the benchmarks share: a box to run in, and ways to time a command and weigh it."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.box import Box, environment
from tests.support.github import GitHub

SCRIPT = str(Path(sys.executable).with_name("cleanupd"))


MIB = 2**20


# Run by a small parent of its own, because a child's peak memory starts from that of its parent.
PEAK = """
import os, sys
print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss, file=sys.stderr)
"""


@contextmanager
def fresh_box(latency=0, forge=GitHub):
    with tempfile.TemporaryDirectory() as root:
        wanted = environment(Path(root, "home"))
        os.environ.clear()
        os.environ.update(wanted)
        with closing(Box(root, forge)) as box:
            box.github.intercept = lambda call: time.sleep(latency)
            yield box


def project(box, name="app", *, files, worktrees, folders=0):
    """Half of the PRs are merged, and half of the issues are closed."""
    app = box.project(name)
    for number in range(files):
        (app.path / f"lib/module{number}.py").write_text(f"NUMBER = {number}\n" * 40)
    app.sh("git add .; git commit -qm Files")
    trees = [app.open_pr(f"topic-{n}", state="OPEN" if n % 2 else "MERGED") for n in range(worktrees)]
    for number in range(folders):
        app.lineage(f"{1000 + number}-lld", "open" if number % 2 else "closed")
    os.sync()
    return app, trees


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def command(*args):
    return timed(lambda: subprocess.run(args, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True))


def median_of(rounds, *args):
    return statistics.median(command(*args) for _ in range(rounds))


def peak_memory(*args):
    done = subprocess.run([sys.executable, "-S", "-c", PEAK, SCRIPT, *args], capture_output=True, check=True)
    return int(done.stderr.split()[-1]) / 1024


def peak_of_all(*args):
    """Sampled. Memory that the processes share is counted once."""
    peak, process = 0, psutil.Popen(args, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(it.memory_full_info().pss for it in (process, *process.children(recursive=True))))
        time.sleep(0.02)
    return peak / MIB


def in_turn(name, rounds, ours, theirs, unit="s"):
    """Timing the two in turn keeps a slow spell of the machine from falling on one."""
    ours, theirs = map(statistics.median, zip(*((ours(), theirs()) for _ in range(rounds)), strict=True))
    shown = [f"{it * 1000:.0f} ms" if unit == "ms" else f"{it:.2f} s" for it in (ours, theirs)]
    return f"{name}: {' against '.join(shown)}, {ours / theirs:.2f} times"
