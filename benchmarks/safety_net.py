"""What snapshots and the hook cost, each beside its yardstick."""

import json
import os
import subprocess
import sys
import time
from functools import partial

from benchmarks.measuring import SCRIPT, command, fresh_box, in_turn, project, timed
from tests.support.work import SNAPSHOTS_ON, snapshot_ids


def _hook(cwd, line):
    event = {"hook_event_name": "PreToolUse", "cwd": str(cwd), "tool_name": "Bash", "tool_input": {"command": line}}
    return timed(lambda: subprocess.run([SCRIPT, "hook"], input=json.dumps(event).encode(), check=True))


def hook():
    """`hook` for harmless commands against bare Python, and for a destructive one against `status`."""
    with fresh_box() as box:
        _, (tree,) = project(box, files=5000, worktrees=1)
        time.sleep(2)
        box.sh("git status", tree)  # as an agent has run it by then; the index of a fresh checkout is racy
        for line in ("git status && ls", "git checkout main"):
            yield in_turn(line, 41, partial(_hook, tree, line), partial(command, sys.executable, "-c", "pass"), "ms")

        def destructive():
            for number in range(20):
                (tree / f"lib/module{number}.py").write_text(f"EDITED = {time.time_ns() + number}\n" * 40)
            return _hook(tree, "git reset --hard")

        box.report(tree, dry_run=True)
        yield in_turn(
            "git reset --hard, 20 of 5,000 files changed", 15, destructive, partial(command, SCRIPT, "status"), "ms"
        )
        assert len(snapshot_ids(box)) == 15


def snapshot_sweep():
    """What snapshots add to a sweep of 100 unchanged worktrees of 500 files, against one `git status` in each."""
    with fresh_box() as box:
        app, trees = project(box, files=500, worktrees=100)
        for pull, tree in zip(app.hosted.pulls, trees, strict=True):
            pull.state = "OPEN"
            box.sh("echo wip >> README; echo notes > notes.md; echo KEY > .env; mkdir node_modules", tree)
        time.sleep(2)

        def statuses():
            return sum(command("git", "-C", tree, "status") for tree in trees)

        def sweep(settings):
            box.configure(settings)
            return command(SCRIPT, "sweep", "--once")

        statuses()
        time.sleep(2)
        yield f"the first sweep, which takes all 100: {sweep(SNAPSHOTS_ON):.2f} s"
        assert len(snapshot_ids(box)) == 100
        store, away = app.path / ".git/cleanupd/snapshots", app.path / ".git/away"

        def added():
            with_snapshots = sweep(SNAPSHOTS_ON)
            store.rename(away)  # or the other sweep would still look after them
            without = sweep("")
            away.rename(store)
            return with_snapshots - without

        yield in_turn("added to each later one", 11, added, statuses)


def snapshot_size():
    """The store after 100 snapshots, each after an edit to one small file, against the first. Untracked are 5 MB."""
    for number in (5, 500, 5000):
        with fresh_box() as box:
            app, (tree,) = project(box, files=500, worktrees=1)
            for name in range(number):
                (tree / f"data{name}").write_bytes(os.urandom(5_000_000 // number))
            sizes = []
            for edit in range(100):
                (tree / "lib/module1.py").write_text(f"EDIT = {edit}\n")
                box.cli("snapshot", "take", tree)
                if edit in (0, 99):
                    found = [it.lstat() for it in (app.path / ".git/cleanupd").rglob("*") if it.is_file()]
                    sizes.append((sum(it.st_size for it in found), sum(it.st_blocks for it in found)))
            assert len(snapshot_ids(box)) == 100
            in_bytes, on_disk = (last / first for first, last in zip(*sizes, strict=True))
            yield f"in {number} files: {in_bytes:.2f} times the bytes, {on_disk:.2f} times the blocks"
