"""SIGKILLs at random times. From the top of the repo: python -m benchmarks.kills --kills 1000 [--seed N]

Each round kills a sweep, a park or discard, a trim of caches or of external output, an undo, a compaction or a purge.
It then runs `git worktree prune` and `git gc --prune=now`, recovers, and checks what tests/recovery checks. Three in
eight rounds commit tracked lineage, and three put it on the archive branch. The other two take, expire or restore
snapshots. It needs the `test` extra, and works in a temporary directory.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import chdir, closing
from pathlib import Path

from cleanupd.paths import LOCK
from cleanupd.system.locks import lock_file
from tests.recovery import safety_net
from tests.recovery.safety_net import SafetyNet
from tests.recovery.stops import start, was_killed
from tests.recovery.witness import Witness
from tests.recovery.world import World
from tests.support.box import Box, environment
from tests.support.builds import bazel_output, pipenv_output

# The last operation of each is the one that is killed.
HISTORIES = (
    "sweep",
    "put_away",
    "trim",
    "trim_external",
    "sweep put_away leave_husks undo",
    "sweep put_away undo",
    "sweep put_away compact",
    "sweep put_away compact undo",
    "sweep put_away purge",
)


class Target:
    """An operation, the state that it starts from, and how long it takes."""

    def __init__(self, world, original, history, actor):
        self.world, self.history = world, history
        world.go_back_to(original)
        *earlier, self.operation = (getattr(actor, name) for name in history.split())
        for operation in earlier:
            assert operation() == []
        self.start = world.snapshot()
        self.seconds = min(self._time() for _ in range(3))

    def _time(self):
        self.world.go_back_to(self.start)
        pid, began = start(self._run), time.monotonic()
        assert not was_killed(pid)
        return time.monotonic() - began

    def _run(self):
        assert self.operation() == []

    def kill(self, share):
        """False if it had already ended. The share may pass 1, as a run may be slower than the timed one."""
        self.world.go_back_to(self.start)
        pid = start(self._run)
        time.sleep(self.seconds * share)
        os.kill(pid, signal.SIGKILL)
        return was_killed(pid)


def furnish(world, mode):
    world.edit_caches(world.add_worktree("patched"))
    world.add_worktree("with-lineage", lineage="7-lld")
    world.add_unfinished("parked", "park", lineage="6-lld")
    world.add_unfinished("discarded", "discard")
    world.add_built("built")
    world.edit_caches(world.add_built("edited"))
    world.add_built_in_parts("in-parts")
    world.add_built_with_clone("with-clone")
    world.add_output("bazel", bazel_output)
    world.add_output("pipenv", pipenv_output, edit=True)
    world.add_branch("bare")
    world.add_folder("8-lld")
    world.add_folder("9-lld", duplicate=True)
    world.add_tracked_folder("10-lld", mode)
    world.collect_garbage()
    # Once here, so that no fork spends its short life on imports.
    world.recover()
    original = world.snapshot()
    assert world.sweep() == world.put_away() == world.trim() == world.trim_external() == world.undo() == []
    world.go_back_to(original)
    return original


def run(world, mode, kills, chance):
    if mode == "snapshots":
        actor, histories = SafetyNet(world), safety_net.HISTORIES
        world.recover()
        original = world.snapshot()
    else:
        actor, histories, original = world, HISTORIES, furnish(world, mode)
    witness, tally = Witness(world), Counter()
    targets = [Target(world, original, history, actor) for history in histories]
    while tally["kills"] < kills:
        target, share = chance.choice(targets), chance.uniform(0, 1.2)
        if not target.kill(share):
            continue
        tally.update(["kills", target.history.split()[-1]])
        try:
            with lock_file(world.box.state / LOCK, 60):  # a git may have outlived the kill
                tally["half done"] += witness.is_half_done()
                world.collect_garbage()
            assert world.recover() == []
            if mode == "snapshots":
                actor.check()
            else:
                world.sweep_up_husks()
                witness.check_nothing_lost(caches_may_go="compact" in target.history)
        except Exception:
            tally["failed"] += 1
            print(f"Kill {tally['kills']}, at {share:.0%} of `{target.history}`:", file=sys.stderr)
            traceback.print_exc()
    return tally


def main():
    parser = argparse.ArgumentParser(description="Kill cleanupd at random times, and check that nothing is lost.")
    parser.add_argument("--kills", type=int, default=1000, help="how many must land while cleanupd runs")
    parser.add_argument("--seed", type=int, default=1, help="chooses the operations and the delays")
    options, began = parser.parse_args(), time.monotonic()
    if not __debug__:
        parser.error("the checks are assertions, so run it without -O")
    tally, chance = Counter(), random.Random(options.seed)
    share = options.kills * 3 // 8
    for mode, kills in (("commit", share), ("branch", share), ("snapshots", options.kills - 2 * share)):
        with tempfile.TemporaryDirectory() as root, chdir(root):
            wanted = environment(Path(root).resolve() / "home")
            os.environ.clear()
            os.environ.update(wanted)
            with closing(Box(root)) as box:
                tally += run(World(box), mode, kills, chance)
    operations = dict.fromkeys(history.split()[-1] for history in (*HISTORIES, *safety_net.HISTORIES))
    kinds = ", ".join(f"{tally[name]} {name}" for name in operations)
    print(
        f"{tally['kills']} kills landed mid-run ({kinds}); {tally['half done']} left an action half done; "
        f"{tally['failed']} failed a check. Seed {options.seed}, {time.monotonic() - began:.0f} s."
    )
    return 1 if tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
