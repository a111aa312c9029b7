"""Each kind of action is killed at every step, and each step fails."""

import os

import pytest

from tests.recovery.scenes import Scene, noting
from tests.recovery.stops import fail_once_at, fill_disk_at, kill_at
from tests.recovery.witness import HOME, PURGED, TRASHED

# Except in a write, a disk that stays full leaves the files that a kill leaves. Set this to try those steps too.
FILL_DISK_EVERYWHERE = bool(os.environ.get("FILL_DISK_EVERYWHERE"))

ACTIONS = [
    ("worktree with lineage", "sweep", {HOME, TRASHED}),
    ("work to park", "put_away", {HOME, TRASHED}),
    ("work to discard", "put_away", {HOME, TRASHED}),
    ("work to discard", "put_away compact undo", {TRASHED, HOME}),
    ("branch", "sweep", {HOME, TRASHED}),
    ("folder", "sweep", {HOME, TRASHED}),
    ("duplicate folder", "sweep", {HOME, TRASHED}),
    ("folder to commit", "sweep", {HOME, TRASHED}),
    ("folder to propose", "sweep", {HOME, TRASHED}),
    ("folder to propose", "sweep undo", {TRASHED, HOME}),
    ("worktree", "sweep undo", {TRASHED, HOME}),
    ("folder", "sweep undo", {TRASHED, HOME}),
    ("worktree", "sweep compact", {TRASHED}),
    ("worktree", "sweep compact purge", {TRASHED, PURGED}),
]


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
    assert stop_at_each(scene, range(first, len(scene.steps), 1 if FILL_DISK_EVERYWHERE else 3)) == {HOME, TRASHED}


def stop_at_each(scene, numbers):
    """Returns the places in which the thing ended up."""
    places = {}
    # A kill before a flush leaves what a kill before the next change does.
    stops = [(kill_at, n) for n in numbers if scene.steps[n][0] != "sync"] + [(fail_once_at, n) for n in numbers]
    stops += [(fill_disk_at, n) for n in numbers if FILL_DISK_EVERYWHERE or scene.steps[n][0] == "write"]
    for how, number in stops:
        with noting(how.__name__, number, scene.steps[number]):
            scene.stop(how, number)
            if (state := scene.witness.fingerprint()) not in places:
                if scene.thing.branch:  # git has no part in a lineage folder
                    scene.world.collect_garbage()
                places[state] = scene.recover_and_check()
    print(f"{len(numbers)} steps, {len(places)} different states")
    return set(places.values())
