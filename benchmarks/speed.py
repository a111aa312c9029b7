"""Speed and memory. From the top of the repo: python -m benchmarks.speed [NAME]...

It needs the project's `test` extra. Everything happens in a temporary directory, against a forge on loopback.
"""

import compileall
import os
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil

import cleanupd
from benchmarks.growth import history, many_worktrees, parked, scale
from benchmarks.lineage import fill_archive
from benchmarks.looking_back import browse, trash_grep
from benchmarks.measuring import (
    MIB,
    SCRIPT,
    command,
    fresh_box,
    in_turn,
    median_of,
    peak_memory,
    peak_of_all,
    project,
    timed,
)
from benchmarks.racing import sweeps
from benchmarks.safety_net import hook, snapshot_size, snapshot_sweep
from cleanupd.config.loading import load_config
from cleanupd.model.sweep import Request
from cleanupd.session import Setup
from cleanupd.summary.stored import render
from cleanupd.sweeper import run_sweep
from tests.summary.artifacts import iterations, make_folder, pytest_output
from tests.support.builds import bazel_output, poetry_output


def memory():
    """The peak resident memory of a sweep of 100 worktrees of 500 files, half of them merged."""
    with fresh_box() as box:
        project(box, files=500, worktrees=100)
        for state in ("cleaning", "nothing to do"):
            yield f"{state} {peak_memory('sweep', '--once'):.0f} MiB"


def start_up():
    """`--help`, against a bare Python."""
    bare, ours = median_of(30, sys.executable, "-c", "pass"), median_of(30, SCRIPT, "--help")
    yield f"{ours * 1000:.0f} ms against {bare * 1000:.0f} ms: {ours / bare:.1f} times"


def api():
    """`cleanupd.sweep()` in a warm process, on worktrees of 500 files, each merged one beside an open one."""
    with fresh_box() as box:
        project(box, files=500, worktrees=2)
        cleanupd.sweep()
        yield f"nothing to clean {statistics.median(timed(cleanupd.sweep) for _ in range(9)) * 1000:.0f} ms"
    for merged in (1, 5, 10):
        with fresh_box() as box:
            app, _ = project(box, files=500, worktrees=2 * merged)
            seconds = timed(cleanupd.sweep)
            assert len(app.worktrees()) == merged
            yield f"{merged} merged {seconds:.2f} s"


def big_ledger():
    """Queries on a ledger of a million events, against an empty one."""
    queries = ["log", "log --pr 500", "log --outcome done --since 7d", "status", "report"]
    with fresh_box() as box:
        box.project()
        box.report()
        empty = [median_of(7, SCRIPT, *query.split()) for query in queries]
        with closing(sqlite3.connect(box.ledger)) as ledger, ledger:
            ledger.execute("""
                WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 1000000)
                INSERT INTO events (time, sweep, repo, kind, target, outcome, reason, detail, pr)
                SELECT strftime('%Y-%m-%dT%H:%M:%SZ', 'now', (i - 1000000) || ' minutes'), i / 10, '/code/app',
                       'worktree', '/trees/' || (i / 3), iif(i % 3, 'kept', 'done'), 'merged', 'PR merged', i / 3 FROM n
            """)
        for query, before in zip(queries, empty, strict=True):
            after = median_of(7, SCRIPT, *query.split())
            yield f"{query}: {after:.2f} s, {after / before:.2f} times"


def blocked():
    """A merged but dirty worktree with 100,000 files in node_modules, through the API."""
    with fresh_box() as box:
        _, (tree,) = project(box, files=500, worktrees=1)
        (tree / "notes.md").touch()
        box.report()
        for package in range(1000):
            (folder := tree / f"node_modules/package{package}").mkdir(parents=True)
            for number in range(100):
                (folder / f"{number}.js").touch()
        first, later = timed(cleanupd.sweep), statistics.median(timed(cleanupd.sweep) for _ in range(5))
        yield f"first sweep {first:.2f} s, later ones {later:.2f} s"


def fill_cache(tree):
    for number in range(1000):
        (folder := tree / f"node_modules/package{number // 10}/lib{number % 10}").mkdir(parents=True)
        for name in range(10):
            (folder / f"{name}.js").write_bytes(b"x" * 500)


def disk():
    """40 worktrees under review, each with 10,000 cached files in 1,100 directories. Pairs are timed in turn."""
    with fresh_box() as box:
        app = box.project()
        trees = [app.open_pr(f"topic-{number}") for number in range(40)]
        caches = [tree / "node_modules" for tree in trees]

        def fill():
            for tree in trees:
                fill_cache(tree)
            os.sync()

        def sweep_with(settings):
            box.configure(settings)
            return command(SCRIPT, "sweep", "--once")

        def deleting(*args):
            fill()
            seconds = command(*args)
            assert not any(map(os.path.exists, caches))
            os.sync()
            return seconds

        policies = '[idle]\nempty = "1d"\ntrim = "3d"\npark = "14d"\nmin_free = "1MB"'
        fill()
        box.report()
        yield in_turn("du, against `du -s`", 9, partial(command, SCRIPT, "du"), partial(command, "du", "-s", *trees))
        yield f"du's largest process: {peak_memory('du'):.0f} MiB; all of them: {peak_of_all(SCRIPT, 'du'):.0f} MiB"
        yield in_turn("idle sweep, against policies off", 9, partial(sweep_with, policies), partial(sweep_with, ""))
        command("rm", "-rf", *caches)
        trim = partial(deleting, SCRIPT, "trim", "--idle", "0s", "--yes")
        yield in_turn("trim, against `rm -rf`", 3, trim, partial(deleting, "rm", "-rf", *caches))


def whole_box():
    """20 worktrees and their primary checkout, each with 10,000 cached files, and as many in external output."""
    with fresh_box() as box:
        app = box.project()
        trees = [app.path, *(app.open_pr(f"topic-{number}") for number in range(20))]
        outputs = [(poetry_output if n % 2 else bazel_output)(box.home, tree) for n, tree in enumerate(trees)]
        for directory in (*trees, *outputs):
            fill_cache(directory)
        for number in range(20):
            app.merged(f"merged-{number}")
        box.report(), box.cli("trash", "compact")
        os.sync()

        def sweep_with(settings):
            box.configure(settings)
            return command(SCRIPT, "sweep", "--once")

        assert len(box.json("du")["external"]) == len(outputs)
        du = partial(command, "du", "-s", *trees, *outputs)
        yield in_turn("du, against `du -s`", 9, partial(command, SCRIPT, "du"), du)
        keys = '[idle]\ntrim_checkouts = "30d"\nstop = "3d"\n[trash]\nexternal = true\n[hooks]\nteardown = ["true"]'
        yield in_turn("idle sweep, against the keys off", 15, partial(sweep_with, keys), partial(sweep_with, ""))


def learnings():
    """3,000 archived folders, against `status`: first with no stored summary, then with one each."""
    with fresh_box() as box:
        app = box.project()
        vocabulary = fill_archive(app.done, 3000)
        box.report()
        rare = " ".join(vocabulary[300:302])
        queries = [
            rare,
            f"{rare} --json",
            f"{rare} --brief",
            "why does the plan fail",
            "the",
            "the --json",
            "the --brief",
        ]
        for stored in ("none stored", "stored"):
            yield f"{stored}: the first search takes {command(SCRIPT, 'learnings', rare):.1f} s"
            for query in queries:
                pairs = [(command(SCRIPT, "learnings", *query.split()), command(SCRIPT, "status")) for _ in range(5)]
                ours, status = map(statistics.median, zip(*pairs, strict=True))
                yield f"{stored}: `{query}` {ours:.2f} s against {status:.2f} s, {ours / status:.1f} times"
            for folder in app.done.iterdir():
                (folder / "learning-summary.json").write_bytes(render(folder)[".json"])


def big_log():
    """`summarize` on a test log of 200 MB."""
    ending = pytest_output(80, failing={"test_zone": "KeyError: 'caf\u00e9'"})
    line = "tests/test_rates.py::test_rate PASSED [ 10%]\n"
    logs = {
        "UTF-8": lambda: (line * (200_000_000 // len(line)) + ending).encode(),
        "Windows-1252": lambda: (line * (200_000_000 // len(line)) + ending).encode("cp1252"),
        "one line": lambda: f"{'x' * 200_000_000}\n{ending}".encode(),
    }
    with fresh_box() as box:
        for name, content in logs.items():
            folder = make_folder(box.root, iterations(content()))
            start, peak = time.perf_counter(), peak_memory("summarize", str(folder))
            yield f"{name}: {time.perf_counter() - start:.1f} s and {peak:.0f} MiB"


def idle_year():
    """The ledger's size through 1,000 idle sweeps that are spread over a year, with 10 worktrees kept."""
    with fresh_box() as box:
        project(box, files=1, worktrees=20)
        box.configure('[trash]\nretention = "0s"')
        start = time.time()
        for number in range(1001):
            moment = start + number * 365 * 86400 / 1000
            run_sweep(Setup(load_config(), clock=lambda moment=moment: moment), Request())
            if number in (1, 1000):
                yield f"after {number}: {box.ledger.stat().st_size / 1024:.0f} KiB"


def daemon():
    """The resident process through 500 sweeps, and then a minute of waiting."""
    with fresh_box() as box:
        project(box, files=1, worktrees=4)
        box.configure('interval = "100ms"')
        running = box.spawn([SCRIPT, "sweep"], stderr=subprocess.PIPE)
        process, finished = psutil.Process(running.pid), (line for line in running.stderr if b"sweep finished" in line)
        for number, _ in zip(range(1, 501), finished, strict=False):
            if number in (10, 100, 500):
                yield f"after {number} sweeps {process.memory_info().rss / MIB:.1f} MiB"
        box.configure('interval = "1h"')
        time.sleep(5)
        before = sum(process.cpu_times()[:2])
        time.sleep(60)
        yield f"{(sum(process.cpu_times()[:2]) - before) * 1000:.0f} ms of CPU in an idle minute"


BENCHMARKS = {
    it.__name__: it
    for group in (
        (sweeps, memory, start_up, api, scale, many_worktrees, parked, history),
        (big_ledger, trash_grep, browse, blocked, disk, whole_box, learnings, big_log, idle_year, daemon),
        (hook, snapshot_sweep, snapshot_size),
    )
    for it in group
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from {', '.join(BENCHMARKS)}.")
    compileall.compile_dir(Path(cleanupd.__file__).parent, quiet=1)  # as an install does
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"{name}: {BENCHMARKS[name].__doc__}", flush=True)
        for line in BENCHMARKS[name]():
            print(f"    {line}", flush=True)
