"""What a snapshot has, when one is taken, and what it costs."""

import json
import os
import shutil
import threading

import pytest

from cleanupd.actions.snapshots import files, git_state
from cleanupd.actions.snapshots.take import take_snapshot
from cleanupd.config.loading import load_config
from cleanupd.git.run import Git
from cleanupd.observe.checkouts import find_checkouts
from cleanupd.system.concurrency import Deadline
from cleanupd.system.locks import lock_directory, lock_file
from tests.observe.scenes import later
from tests.support.box import contents
from tests.support.work import SNAPSHOTS_ON, at_work, collect_garbage, snapshot_ids, state_of, stored_objects


def restored(box, name="again", number=0):
    box.cli("snapshot", "restore", snapshot_ids(box)[number], "--to", box.root / name)
    return box.root / name


def test_sweeps_take_none_unless_the_config_or_the_repo_says_so(box, app):
    at_work(app)
    box.sweep()
    box.configure(SNAPSHOTS_ON, repo="snapshots = { enabled = false }")
    box.sweep()
    box.configure(SNAPSHOTS_ON)
    box.sweep(dry_run=True)
    assert not (app.path / ".git/cleanupd/snapshots").exists()
    box.configure(repo="snapshots = { enabled = true }")
    box.sweep()
    assert len(snapshot_ids(box)) == 1


def test_a_sweep_skips_the_primary_checkout_and_worktrees_without_work(box, app):
    app.worktree("clean"), app.merged("merged")
    app.sh("echo mine > notes")
    box.configure(SNAPSHOTS_ON)
    box.sweep()
    assert snapshot_ids(box) == []


@pytest.mark.parametrize(
    "change",
    [
        "echo more >> README",
        "echo KEY=2 > .env",
        "mkdir -p vendor/deep; echo mine > vendor/deep/patch",
        "echo mine > .venv/notes.md",
        "git add README",
        "git commit -qm More",
        "chmod +x notes/plan",
        "rm notes/plan",
        "git switch -qc other",
        "git update-index --assume-unchanged idea.txt; echo hidden >> idea.txt",
    ],
)
def test_each_change_gets_one_snapshot(box, app, change):
    tree = at_work(app)
    box.sh("mkdir -p .venv/lib; touch .venv/pyvenv.cfg; echo '*' > .venv/.gitignore", tree)
    box.configure(SNAPSHOTS_ON)
    with later(minutes=1):  # so that the files' times are trusted, and the quick check is used
        box.sweep(), box.sweep()
        box.sh("git status; mkdir node_modules; echo built > node_modules/x", tree)
        box.sweep()
        assert len(snapshot_ids(box)) == 1
        box.sh(change, tree)
        box.sweep(), box.sweep()
        assert len(snapshot_ids(box)) == 2
        box.sh("echo again >> idea.txt", tree)
        box.sweep()
    assert len(snapshot_ids(box)) == 3


def test_an_ignored_copy_is_saved_once_the_primary_checkout_loses_its_own(box, app):
    tree = at_work(app, script="echo KEY=1 > .env")
    app.sh("echo KEY=1 > .env")
    box.configure(SNAPSHOTS_ON)
    with later(minutes=1):
        box.sweep()
        app.sh("rm .env")
        box.sweep()
    assert [it["files"] for it in box.json("snapshot", "list", tree)] == [1, 0]


def test_it_writes_only_private_files_and_only_in_its_store(box, app):
    tree = at_work(app)

    def outside():
        paths = (it for root in (app.path, tree) for it in root.rglob("*") if "/.git/cleanupd" not in str(it))
        return {it: it.lstat().st_ctime_ns for it in paths if it != app.path / ".git"}

    before = outside()
    box.cli("snapshot", "take", tree)
    assert outside() == before
    store = app.path / ".git/cleanupd/snapshots"
    assert {it.stat().st_mode & 0o077 for it in (store, *store.rglob("*"))} == {0}


def test_each_content_is_stored_once(box, app):
    one, other = (at_work(app, name, "for n in $(seq 300); do echo $n > file$n; done") for name in "ab")
    with later(minutes=1):
        box.cli("snapshot", "take", one)
        first = stored_objects(app)
        box.sh("echo edited > file1", one)
        box.cli("snapshot", "take", one)
        assert len(stored_objects(app) - first) == 2  # the file, and one of the lists
        box.cli("snapshot", "take", other)
    assert len(stored_objects(app) - first) < 150


def test_it_waits_for_no_sweep(box, app, monkeypatch):
    monkeypatch.chdir(at_work(app) / "notes")
    box.configure('lock_timeout = "0s"')
    with lock_file(box.state / "lock", 0), lock_directory(app.path / ".git", 0):
        assert "Took snapshot" in box.cli("snapshot", "take").stdout
        assert "Nothing has changed" in box.cli("snapshot", "take").stdout


def test_names_that_are_no_checkout_are_refused(box, app):
    app.git("branch", "bare")
    assert "in no checkout" in box.cli("snapshot", "take", code=2).stderr
    assert "not a worktree" in box.cli("snapshot", "take", "bare", code=2).stderr
    shutil.rmtree(tree := at_work(app))
    assert "missing" in box.cli("snapshot", "take", tree, code=1).stderr


def test_what_is_left_out_is_named_once(box, app):
    tree = at_work(app, script="head -c 2000 /dev/zero > dev.db; echo a > notes; git init -q inner; mkfifo pipe")
    box.configure(f'{SNAPSHOTS_ON}max_file = "1KB"')
    box.cli("snapshot", "take", tree)  # as a hook may, whose warning nobody sees
    (warning,) = box.report().warnings
    assert "dev.db (larger than `max_file`)" in warning and "inner (a repo of its own)" in warning
    box.sh("echo b > notes", tree)
    assert box.report().warnings == ()
    assert [sorted(it["left_out"]) for it in box.json("snapshot", "list")] == [["dev.db", "inner"]] * 2


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 6), ("MAX_BYTES", 60)])
def test_past_a_limit_the_crowd_of_files_gives_way(box, app, monkeypatch, limit, value):
    monkeypatch.setattr(files, limit, value)
    crowd = "mkdir a; for n in $(seq 10 30); do echo generated > a/$n; done"
    tree = at_work(app, script=f"{crowd}; echo mine > lib/z.py; echo wip >> README; echo KEY > .env")
    box.configure(SNAPSHOTS_ON)
    assert [len(box.report().warnings) for _ in range(2)] == [1, 0]
    (listed,) = box.json("snapshot", "list")
    assert listed["left_out"] and all(path.startswith("a/") for path in listed["left_out"])
    assert contents(restored(box)) == {
        name: it for name, it in contents(tree).items() if name not in listed["left_out"]
    }


def test_too_many_commits_are_left_to_the_repo(box, app, monkeypatch):
    monkeypatch.setattr(git_state, "MAX_FILES", 0)
    tree = at_work(app)
    assert "leaves out its commits and its index" in box.cli("snapshot", "take", tree).stderr
    assert contents(restored(box)) == contents(tree)


def test_none_is_taken_where_the_disk_would_fall_below_min_free(box, app):
    at_work(app), at_work(app, "other")
    box.configure(f'{SNAPSHOTS_ON}[idle]\nmin_free = "{shutil.disk_usage(box.root).total - 1}B"')
    assert len([it for it in box.report().warnings if "snapshots" in it and "min_free" in it]) == 1
    assert snapshot_ids(box) == []


def test_files_that_change_meanwhile_never_fail_a_sweep(box, app):
    tree, stop = at_work(app), threading.Event()

    def churn():
        while not stop.is_set():
            for folder in ("vendor/tmp", "tmp"):
                (tree / folder).mkdir(parents=True)
                for number in range(20):
                    (tree / folder / str(number)).write_bytes(os.urandom(2000))
            for folder in ("vendor", "tmp"):
                shutil.rmtree(tree / folder)

    box.configure(SNAPSHOTS_ON)
    (writer := threading.Thread(target=churn)).start()
    try:
        reports = [box.report() for _ in range(8)]
    finally:
        stop.set()
        writer.join()
    assert [it.errors for it in reports] == [()] * 8
    assert [text for it in reports for text in it.warnings if "no new snapshot" in text] == []
    assert (restored(box) / "notes/plan").read_text() == "idea\n"


def test_a_snapshot_expires_only_once_it_has_been_outdated_for_keep(box, app):
    tree = at_work(app)
    box.configure(SNAPSHOTS_ON)
    box.sweep()
    before, objects = state_of(app, tree)[0], stored_objects(app)
    box.sh("git reset -q --hard; git clean -qxfd", tree)
    with later(days=30):
        box.sweep()
    with later(days=36):
        box.sweep()
        assert contents(restored(box, number=1)) == before
        shutil.rmtree(box.root / "again")
    with later(days=38):
        box.sweep()
    assert len(snapshot_ids(box, tree)) == 1 and stored_objects(app) & objects < objects
    collect_garbage(app)
    assert contents(restored(box, "newest")) == contents(tree)


def test_nothing_stays_of_a_finished_worktree(box, app):
    tree = app.open_pr("fix")
    box.configure(SNAPSHOTS_ON)
    box.sweep()
    app.hosted.pulls[-1].state = "MERGED"
    assert box.report().warnings == () and not tree.exists() and stored_objects(app)
    with later(days=8):
        assert box.report().warnings == ()
    assert [it for it in (app.path / ".git/cleanupd/snapshots").rglob("*") if it.is_file()] == []


def test_a_purge_takes_the_snapshots_too(box, app):
    box.cli("snapshot", "take", tree := at_work(app))
    box.cli("discard", tree)
    box.cli("trash", "purge", "--yes")
    assert not stored_objects(app) and box.report().warnings == ()
    box.cli("undo", tree, code=1)


def test_a_record_from_a_newer_version_keeps_every_object_and_stops_no_snapshot(box, app):
    tree = at_work(app)
    box.configure(f'{SNAPSHOTS_ON}keep = "forever"')
    box.sweep()
    (record,), objects = app.path.glob(".git/cleanupd/snapshots/series/*/*.json"), stored_objects(app)
    record.write_text(json.dumps({"format": 99}))
    (app.path / ".git/cleanupd/snapshots/scratch/left").touch()
    box.sh("echo other > notes/plan", tree)
    assert "from a newer version" in box.report().warnings[0]
    assert objects < stored_objects(app) and contents(restored(box)) == contents(tree)


def test_deleting_the_store_is_safe_and_du_says_how(box, app):
    at_work(app, script="head -c 100000 /dev/urandom > data")
    box.configure(SNAPSHOTS_ON)
    with later(minutes=1):
        box.sweep()
        (item,) = (it for it in box.json("du")["items"] if it["kind"] == "snapshots")
        assert item["bytes"] > 100_000 and f"rm -rf {item['target']}" in box.cli("du").stdout
        shutil.rmtree(item["target"])
        box.sweep()
    assert len(snapshot_ids(box)) == 1


def test_out_of_time_it_saves_the_small_files_and_names_the_rest(box, app):
    large = "for n in 1 2; do head -c 3000000 /dev/urandom > clip$n; done; git add clip1"
    tree = at_work(app, script=f"{large}; echo idea > notes; echo KEY > .env")
    config = load_config()
    [(repo, worktree)] = find_checkouts(Git(), config, [str(tree)])
    taken = take_snapshot(Git(), config, repo, worktree, 0, deadline=Deadline(0))
    (warning,) = taken.warnings
    assert "clip2 (there was not enough time)" in warning and "its index" in warning
    assert contents(restored(box)).keys() == contents(tree).keys() - {"clip2"}
    assert box.cli("snapshot", "take", tree).stderr == ""
