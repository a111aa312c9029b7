"""A crash, and then another misfortune."""

import pytest

from tests.recovery.scenes import Scene, noting
from tests.recovery.stops import kill_at, steps_of
from tests.recovery.witness import HOME, PURGED, TRASHED


@pytest.mark.parametrize(
    ("thing", "last_step"), [("worktree", ("remove", "config.lock")), ("folder", ("rename", "active/7-lld"))]
)
def test_kill_at_any_step_of_a_rollback_loses_nothing(world, thing, last_step):
    scene = Scene(world, thing, "sweep")
    scene.kill_after(*last_step)
    crashed, steps = world.snapshot(), steps_of(world.recover)
    assert len(steps) > 5
    for number, step in enumerate(steps):
        with noting(number, step):
            if scene.thing.branch:
                world.go_back_to(crashed)
            else:  # a moved folder is known by its inode, which a copy does not keep
                scene.kill_after(*last_step)
            kill_at(number, world.recover)
            world.collect_garbage()
            assert scene.recover_and_check() == HOME


@pytest.mark.parametrize(
    ("thing", "operations", "last_step", "place"),
    [
        ("worktree", "sweep", ("remove", "config.lock"), HOME),
        ("folder", "sweep", ("rename", "active/7-lld"), HOME),
        ("worktree", "sweep compact undo", ("rename", "admin"), HOME),
        ("worktree", "sweep compact", ("remove", "README"), TRASHED),
        ("worktree", "sweep purge", ("remove", "README"), PURGED),
    ],
)
def test_manifests_are_enough_if_the_ledger_is_lost_too(world, thing, operations, last_step, place):
    scene = Scene(world, thing, operations)
    scene.kill_after(*last_step)
    world.lose_ledger()
    world.collect_garbage()
    assert scene.recover_and_check({scene.thing.target: place}) == place
