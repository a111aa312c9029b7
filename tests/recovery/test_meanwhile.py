"""What the user does between a crash and its recovery."""

import os
import shutil
import signal

import pytest

from cleanupd.errors import LockTimeout
from cleanupd.model.sweep import Request
from cleanupd.sweeper import run_sweep
from tests.observe.scenes import needs_git
from tests.recovery.scenes import Scene, noting
from tests.recovery.stops import fail_once_at, kill_at, start, steps_of, was_killed
from tests.recovery.witness import HOME, TRASHED
from tests.recovery.world import World
from tests.support.box import contents, eventually


def check_files_and_commits(scene):
    """For a worktree that cannot come back exactly as it was."""
    world, thing = scene.world, scene.thing
    assert world.entries() == [] and not scene.witness.is_half_done()
    assert contents(thing.path) == scene.witness.original[thing]["files"]
    assert world.git("status", "--porcelain", cwd=thing.path) == ""
    assert world.git("rev-parse", "HEAD", cwd=thing.path).strip() == thing.commits[-1]
    assert "locked" not in world.git("worktree", "list", "--porcelain")
    world.collect_garbage()
    scene.witness.check_commits([thing])
    scene.witness.check_no_litter()


def test_taken_path_keeps_the_entry_whole_until_it_is_free(world, box):
    scene = Scene(world, "worktree", "sweep")
    scene.kill_after("rename", "worktrees/app-fix")
    box.sh(f"mkdir {scene.thing.path}; echo new > {scene.thing.path}/other")
    (entry,) = world.entries()
    before = contents(entry.path)

    world.configure('[trash]\ncompact_after = "0s"\nretention = "0s"')
    assert "is half done" in world.sweep()[0]
    assert world.sweep() == world.compact() == world.purge() == []
    assert "is half done" in world.undo()[0]
    assert "trash" not in {item.kind for item in run_sweep(world.setup, Request(dry_run=True)).items}
    world.collect_garbage()
    assert contents(entry.path) == before and os.listdir(scene.thing.path) == ["other"]
    assert "its path is taken" in box.cli("status", code=None).output
    assert "its path is taken" in box.cli("verify", code=1).output

    scene.thing.path.rename(box.root / "moved-away")
    assert scene.recover_and_check() == HOME


def test_folder_waits_in_done_while_its_path_is_taken(world):
    scene = Scene(world, "folder", "sweep")
    scene.kill_after("rename", "active/7-lld")
    scene.thing.path.mkdir()
    assert "path is taken" in world.recover()[0]
    assert "its path is taken" in world.box.json("status")["half_done"][0]
    scene.thing.path.rmdir()
    assert scene.recover_and_check() == HOME


def test_unlocked_admin_directory_is_found_again(world):
    scene = Scene(world, "worktree", "sweep")
    scene.kill_after("rename", scene.thing.path)
    world.git("worktree", "unlock", scene.thing.path)
    assert scene.recover_and_check() == HOME


def test_pruned_admin_directory_is_rebuilt_even_if_that_is_killed(world):
    scene = Scene(world, "worktree", "sweep")
    scene.kill_after("rename", scene.thing.path)
    world.git("worktree", "unlock", scene.thing.path)
    world.collect_garbage()
    pruned = world.snapshot()
    steps = steps_of(world.recover)
    for number in range(steps.index(("git", "add")), [kind for kind, _ in steps].index("rmdir") + 2):
        with noting(number, steps[number]):
            world.go_back_to(pruned)
            kill_at(number, world.recover)
            world.git("worktree", "prune")
            assert world.recover() == []
            assert world.git("branch", "--show-current", cwd=scene.thing.path) == "fix\n"
            check_files_and_commits(scene)


def test_admin_directory_of_a_later_worktree_at_that_path_is_not_taken_over(world, box):
    scene, moved = Scene(world, "worktree", "sweep"), box.root / "moved-away"
    scene.kill_after("rename", scene.thing.path)
    world.app.sh(f"git worktree unlock {scene.thing.path}; git worktree prune")
    world.app.worktree("other", at=scene.thing.path).rename(moved)
    assert "another worktree" in world.recover()[0]
    world.git("worktree", "repair", moved)
    assert world.recover() == []
    assert world.git("branch", "--show-current", cwd=moved) == "other\n"
    check_files_and_commits(scene)


@pytest.mark.parametrize("admin", ["in the trash", "pruned"])
def test_worktree_whose_branch_name_was_reused_comes_back_detached(world, admin):
    scene = Scene(world, "worktree", "sweep")
    if admin == "pruned":
        scene.kill_after("rename", scene.thing.path)
        world.app.sh(f"git worktree unlock {scene.thing.path}; git worktree prune; git branch -D fix")
    else:
        scene.kill_after("remove", "config.lock")
    world.git("branch", "fix", "main")
    world.collect_garbage()
    assert world.recover() == []
    assert world.git("rev-parse", "fix") == world.git("rev-parse", "main")
    assert world.git("branch", "--show-current", cwd=scene.thing.path) == ""
    check_files_and_commits(scene)


@pytest.mark.parametrize("meanwhile", ["true", "git branch fix main"])
def test_reftable_branch_that_was_half_rebuilt_leaves_no_draft(box, monkeypatch, meanwhile):
    needs_git(2, 45)
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    world = World(box)
    assert (world.git_dir / "reftable").is_dir()
    scene = Scene(world, "worktree", "sweep undo")
    scene.stop(kill_at, scene.step("git", "--move"))
    world.app.sh(meanwhile)
    assert ["is back detached" in it for it in world.recover()] == ([] if meanwhile == "true" else [True])
    assert world.app.branches() == ["fix", "main"]
    check_files_and_commits(scene)


def test_removed_branch_whose_name_was_reused_stays_in_the_trash(world):
    scene = Scene(world, "branch", "sweep")
    scene.kill_after("remove", "config.lock")
    world.git("branch", "fix", "main")
    assert world.recover() == []
    world.git("branch", "-m", "fix", "newer")
    world.collect_garbage()
    assert scene.check() == TRASHED


def test_undo_of_a_branch_whose_name_was_reused_waits_for_the_name(world):
    scene = Scene(world, "branch", "sweep undo")
    scene.kill_after("rename", "scratch")
    world.git("branch", "fix", "main")
    assert "now holds other work" in world.recover()[0]
    world.git("branch", "-m", "fix", "newer")
    world.collect_garbage()
    assert scene.recover_and_check() == HOME


def test_branch_that_moved_on_before_it_was_deleted_is_left_alone(world):
    scene = Scene(world, "branch", "sweep")
    scene.kill_after("git", "update-ref")
    world.git("branch", "--force", "fix", "main")
    assert world.recover() == [] and world.entries() == []
    assert world.git("rev-parse", "fix") == world.git("rev-parse", "main")
    world.collect_garbage()
    scene.witness.check_commits(world.things)


def test_branch_made_again_at_its_tip_gets_its_reflog_back(world):
    scene = Scene(world, "branch", "sweep")
    world.git("branch", "fix", scene.thing.commits[-1])
    assert world.undo() == []
    world.collect_garbage()
    scene.witness.check_commits(world.things)


@pytest.mark.parametrize("change", ["git branch -D fix", "git reflog expire --expire=now --all"])
def test_what_the_user_dropped_before_anything_was_touched_stays_dropped(world, change):
    scene = Scene(world, "branch", "sweep")
    scene.stop(kill_at, scene.step("git", "update-ref"))
    world.app.sh(change)
    world.collect_garbage()
    before = scene.witness.look()
    assert world.recover() == []
    assert scene.witness.look() == before
    world.git("fsck")


def test_undo_after_a_purge_that_deleted_nothing_brings_it_back(world):
    scene = Scene(world, "worktree", "sweep purge")
    scene.stop(kill_at, scene.step("rename", "manifest.json"))
    assert world.undo() == []
    assert scene.check() == HOME


def test_undo_after_a_purge_that_had_begun_says_it_is_too_late(world):
    scene = Scene(world, "worktree", "sweep purge")
    scene.kill_after("remove", "README")
    assert "cannot be undone" in world.undo()[0]
    assert not scene.thing.path.exists() and world.entries() == []


def test_undo_of_a_removal_that_was_cut_off_holds_it(world):
    scene = Scene(world, "worktree", "sweep")
    scene.kill_after("rename", scene.thing.path)
    assert world.undo() == [] and world.sweep() == []
    assert scene.check() == HOME


def test_undo_that_cannot_finish_is_not_removed_again_meanwhile(world):
    scene = Scene(world, "worktree", "sweep undo")
    scene.kill_after("remove", "locked")
    crashed = world.snapshot()
    unpinning = steps_of(world.recover).index(("git", "update-ref"))
    world.go_back_to(crashed)
    fail_once_at(unpinning, world.sweep)
    assert scene.thing.path.exists()
    assert scene.recover_and_check() == HOME


def test_undo_straight_after_a_kill_leaves_rescued_lineage_summarised(world):
    scene = Scene(world, "worktree with lineage", "sweep")
    scene.kill_after("write", "done/7-lld/.cleanupd-*")
    assert world.undo() == []
    assert scene.check() == HOME
    assert len(list(world.app.done.glob("7-lld/learning-summary.*"))) == 2


def test_recovery_waits_for_a_git_that_outlived_the_kill(world, box, monkeypatch):
    scene = Scene(world, "branch", "sweep")
    scene.stop(kill_at, 0)
    arrived, gate, wrapper = box.root / "arrived", box.root / "gate", box.root / "bin/git"
    wrapper.parent.mkdir()
    wrapper.write_text(
        f'#!/bin/sh\ncase "$*" in *" update-ref "*--stdin) [ -e {world.git_dir}/refs/cleanupd ] && touch {arrived}\n'
        f"for _ in $(seq 3000); do [ -e {gate} -o ! -e {arrived} ] && break; sleep 0.02; done;; esac\n"
        f'exec {shutil.which("git")} "$@"\n'
    )
    wrapper.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")
        sweep = start(world.sweep)
    try:
        eventually(arrived.exists)
        os.kill(sweep, signal.SIGKILL)
        assert was_killed(sweep)
        patient = world.setup
        world.configure('lock_timeout = "0s"')
        with pytest.raises(LockTimeout):
            world.recover()
    finally:
        gate.touch()
    world.setup = patient
    assert scene.recover_and_check() == HOME  # had it not waited, that git would now delete the branch
