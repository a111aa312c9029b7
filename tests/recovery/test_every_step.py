"""Each kind of action is stopped at every step: by a kill and by a failure in turn.

STOP_EVERYWHERE=1 tries both at every step, and also a disk that stays full, which by default only writes meet.
"""

import os

import pytest

from tests.recovery.safety_net import HISTORIES
from tests.recovery.scenes import Scene, SnapshotScene, noting
from tests.recovery.stops import fail_once_at, fill_disk_at, kill_at
from tests.recovery.witness import HOME, PURGED, TRASHED, TRIMMED

pytestmark = pytest.mark.no_cover  # it runs the same lines again and again

EVERYWHERE = bool(os.environ.get("STOP_EVERYWHERE"))

ACTIONS = [
    ("worktree with lineage", "sweep", {HOME, TRASHED}),
    ("work to park", "put_away", {HOME, TRASHED}),
    ("work to discard", "put_away", {HOME, TRASHED}),
    ("work to discard", "put_away compact undo", {TRASHED, HOME}),
    ("work to park", "put_away undo_elsewhere", {TRASHED, HOME}),
    ("edited caches", "trim", {HOME, TRIMMED}),
    ("cache in parts", "trim", {HOME, TRIMMED}),
    ("output", "trim_external", {HOME, TRIMMED}),
    ("worktree with edited caches", "sweep compact", {TRASHED}),
    ("worktree with edited caches", "sweep compact undo", {TRASHED, HOME}),
    ("branch", "sweep", {HOME, TRASHED}),
    ("folder", "sweep", {HOME, TRASHED}),
    ("duplicate folder", "sweep", {HOME, TRASHED}),
    ("folder to commit", "sweep", {HOME, TRASHED}),
    ("folder to propose", "sweep", {HOME, TRASHED}),
    ("folder to propose", "sweep undo", {TRASHED, HOME}),
    ("worktree", "sweep leave_husks undo", {TRASHED, HOME}),
    ("folder", "sweep undo", {TRASHED, HOME}),
    ("worktree", "sweep compact purge", {TRASHED, PURGED}),
]
if EVERYWHERE:  # each of these takes the steps of one above
    ACTIONS += [("worktree", "sweep compact", {TRASHED}), ("worktree", "sweep undo", {TRASHED, HOME})]
    ACTIONS += [(thing, "trim", {HOME, TRIMMED}) for thing in ("caches", "caches with a clone", "checkout")]
    ACTIONS += [(thing, "trim_external", {HOME, TRIMMED}) for thing in ("edited output", "output in two")]


@pytest.mark.parametrize(("thing", "operations", "endings"), ACTIONS, ids=[f"{a[0]}: {a[1]}" for a in ACTIONS])
def test_kill_or_failure_at_any_step_loses_nothing(world, thing, operations, endings):
    scene = Scene(world, thing, operations)
    assert stop_at_each(scene, range(len(scene.steps))) == endings


def test_kill_or_failure_in_a_move_on_another_filesystem_loses_nothing(world, other_filesystem):
    scene = Scene(world, "worktree elsewhere", "sweep")
    numbers = [n for n, (_, path) in enumerate(scene.steps) if path.startswith(str(other_filesystem))]
    assert stop_at_each(scene, [*numbers, numbers[-1] + 1]) == {HOME}


def test_kill_or_failure_in_the_copy_to_another_filesystem_loses_nothing(world, other_filesystem):
    scene = Scene(world, "worktree elsewhere", "sweep gather undo")
    first = scene.step("mkdir", "/.cleanupd-*")
    assert stop_at_each(scene, range(first, len(scene.steps), 1 if EVERYWHERE else 3)) == {HOME, TRASHED}


def test_kill_or_failure_in_a_trim_on_another_filesystem_loses_nothing(world, other_filesystem):
    scene = Scene(world, "edited caches elsewhere", "trim")
    assert stop_at_each(scene, range(len(scene.steps))) == {HOME, TRIMMED}


@pytest.mark.parametrize("operations", HISTORIES)
def test_kill_or_failure_around_snapshots_loses_nothing(world, operations):
    scene = SnapshotScene(world, operations)
    last = len(scene.steps) - 1
    assert stop_at_each(scene, [*range(0, last, 1 if EVERYWHERE else 7), last]) == HISTORIES[operations]


def stop_at_each(scene, numbers):
    """Returns the places in which the thing ended up."""
    places = {}
    # A kill before a flush leaves what a kill before the next change does.
    changes = [n for n in numbers if scene.steps[n][0] != "sync"]
    killed = changes if EVERYWHERE else changes[::-2]
    stops = [(kill_at, n) for n in killed] + [(fail_once_at, n) for n in numbers if EVERYWHERE or n not in killed]
    stops += [(fill_disk_at, n) for n in numbers if EVERYWHERE or (n in killed and scene.steps[n][0] == "write")]
    for how, number in stops:
        with noting(how.__name__, number, scene.steps[number]):
            scene.stop(how, number)
            if (state := scene.witness.fingerprint()) not in places:
                if scene.thing.branch:  # git has no part in a lineage folder
                    scene.world.collect_garbage()
                places[state] = scene.recover_and_check()
    print(f"{len(numbers)} steps, {len(places)} different states")
    return set(places.values())
