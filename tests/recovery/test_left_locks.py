"""The lock files that a power cut leaves inside git."""

import subprocess
import time

import pytest

from tests.recovery.scenes import Scene
from tests.recovery.witness import HOME
from tests.support.box import eventually


@pytest.fixture
def scene(world):
    made = Scene(world, "worktree", "sweep undo")
    made.kill_after("rename", "scratch")
    return made


def test_those_around_an_unfinished_action_are_cleared_and_no_others(world, scene):
    others = [world.git_dir / name for name in ("refs/heads/main.lock", "index.lock")]
    for name in ("refs/heads/fix.lock", "packed-refs.lock", "packed-refs.new", "config.lock", *others):
        (world.git_dir / name).touch()
    assert world.recover() == []
    for lock in others:
        lock.unlink()
    assert scene.check() == HOME


def test_one_that_a_running_git_holds_is_left(world, box, scene):
    lock = world.git_dir / "refs/heads/fix.lock"
    git = box.spawn(["git", "update-ref", "--stdin"], world.app.path, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    git.stdin.write(f"start\ncreate refs/heads/fix {scene.thing.commits[-1]}\nprepare\n".encode())
    git.stdin.flush()
    eventually(lock.exists)
    assert "fix.lock" in world.sweep()[0] and lock.exists()
    git.kill(), git.wait()
    assert scene.recover_and_check() == HOME


def test_one_that_another_program_has_open_is_left(world, box, scene):
    with open(world.git_dir / "refs/heads/fix.lock", "w") as lock:
        box.spawn(["sleep", 600], stdout=lock)
    assert "fix.lock" in world.recover()[0]


def test_git_that_started_later_cannot_be_its_owner(world, box, scene, monkeypatch):
    monkeypatch.setattr("cleanupd.system.processes._CLOCK_ERROR", -1.5)  # in place of a wait
    (world.git_dir / "refs/heads/fix.lock").touch()
    box.spawn(["git", "cat-file", "--batch"], world.app.path, stdin=subprocess.PIPE)
    assert scene.recover_and_check() == HOME


def test_one_that_is_made_while_an_action_stays_stuck_is_left(world, scene):
    scene.thing.path.touch()
    assert "path is taken" in world.recover()[0]
    time.sleep(0.05)  # the clock of file times lags by a tick
    (world.git_dir / "packed-refs.lock").touch()
    assert world.recover() == [] and (world.git_dir / "packed-refs.lock").exists()
