"""Each kind of action has the power cut at every step. It takes root, for the mounts.

By default only some steps of some actions are tried. POWER_CUT_EVERYWHERE=1 tries them all.
"""

import os
import subprocess
from contextlib import ExitStack, closing

import pytest

from tests.recovery.power import Disks
from tests.recovery.safety_net import HISTORIES
from tests.recovery.scenes import Scene, SnapshotScene, noting
from tests.recovery.witness import HOME, PURGED, TRASHED, TRIMMED
from tests.recovery.world import World
from tests.support.box import Box

pytestmark = pytest.mark.no_cover  # it runs the same lines again and again

EVERYWHERE = bool(os.environ.get("POWER_CUT_EVERYWHERE"))

USUAL = [
    ("work to park", "put_away", TRASHED),
    ("work to discard", "put_away compact undo", HOME),
    ("folder to commit", "sweep", TRASHED),
    ("folder to propose", "sweep", TRASHED),
]
OTHERS = [
    ("work to park", "put_away undo_elsewhere", HOME),
    ("worktree with lineage", "sweep", TRASHED),
    ("work to discard", "put_away", TRASHED),
    ("work to park elsewhere", "put_away", TRASHED),
    ("work to park", "put_away compact", TRASHED),
    ("work to park", "put_away compact undo", HOME),
    ("worktree", "sweep compact undo", HOME),
    ("worktree elsewhere", "sweep", TRASHED),
    ("caches", "trim", TRIMMED),
    ("caches elsewhere", "trim", TRIMMED),
    ("edited caches", "trim", TRIMMED),
    ("cache in parts", "trim", TRIMMED),
    ("caches with a clone", "trim", TRIMMED),
    ("checkout", "trim", TRIMMED),
    ("output", "trim_external", TRIMMED),
    ("edited output", "trim_external", TRIMMED),
    ("output in two", "trim_external", TRIMMED),
    ("worktree", "sweep leave_husks undo", HOME),
    ("worktree with edited caches", "sweep compact", TRASHED),
    ("worktree with edited caches", "sweep compact undo", HOME),
    ("branch", "sweep", TRASHED),
    ("folder", "sweep", TRASHED),
    ("duplicate folder", "sweep", TRASHED),
    ("worktree", "crash recover", HOME),
    ("worktree", "sweep undo", HOME),
    ("worktree elsewhere", "sweep compact undo", HOME),
    ("worktree elsewhere", "sweep gather undo", HOME),
    ("branch", "sweep undo", HOME),
    ("folder", "sweep undo", HOME),
    ("duplicate folder", "sweep undo", HOME),
    ("folder to propose", "sweep undo", HOME),
    ("worktree", "sweep compact", TRASHED),
    ("worktree elsewhere", "sweep compact", TRASHED),
    ("worktree", "sweep compact purge", PURGED),
    ("worktree elsewhere", "sweep purge", PURGED),
]
TRIM_ELSEWHERE = ("edited caches elsewhere", "trim", TRIMMED)
OTHERS += [("snapshots", history, HOME if HOME in places else TRASHED) for history, places in HISTORIES.items()]
# The last of each says whether renames are kept too, or only what was flushed.
CUTS = [(*action, journal) for action in (*USUAL, *OTHERS, TRIM_ELSEWHERE) for journal in (True, False)]
if not EVERYWHERE:
    CUTS = [*((*action, True) for action in USUAL), (*TRIM_ELSEWHERE, False), ("snapshots", "snapshot", HOME, False)]


@pytest.fixture
def disks(tmp_path):
    with ExitStack() as stack:
        try:
            made = stack.enter_context(Disks(tmp_path.resolve()).mounted())
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot mount an ext4 image here: {error.stderr.decode().strip()}")
        yield made


@pytest.fixture
def world(disks, monkeypatch):
    with closing(Box(disks.root)) as box:
        monkeypatch.setenv("HOME", str(box.home))
        made = World(box)
        made.roots.append(disks.second / "trees")
        made.roots[-1].mkdir()
        yield made


@pytest.mark.parametrize(("thing", "operations", "ending", "journal"), CUTS)
def test_power_cut_at_any_step_loses_nothing(disks, world, thing, operations, ending, journal):
    scene = SnapshotScene(world, operations) if thing == "snapshots" else Scene(world, thing, operations)
    endings = {}
    scene.reset()
    every = 1 if EVERYWHERE or ending == TRIMMED else 6
    for number, label in enumerate(disks.cuts_in(scene.action, journal, every)):
        with noting(f"a cut at {label}"):
            # The user's own git works before cleanupd has run again.
            world.git("fsck", "--no-dangling")
            assert world.git("config", "remote.origin.url") and world.git("--no-optional-locks", "status")
            if not any(world.git_dir.rglob("*.lock")):
                world.collect_garbage()
            if thing == "snapshots" and label == "the end" and operations.endswith("snapshot"):
                assert world.box.json("snapshot", "list"), "what was reported as taken did not stay"
            endings[number, label] = scene.recover_and_check()
    *_, (last, place) = endings.items()
    assert (last[1], place) == ("the end", ending), "what was reported as done did not stay done"
    inside = sum("inside git" in label for _, label in endings)
    print(f"{len(scene.steps)} steps, {len(endings)} different cuts, {inside} of them inside git")
