import dataclasses
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

import cleanupd
from cleanupd.config.loading import load_config
from cleanupd.model.sweep import Request
from cleanupd.session import Setup
from cleanupd.sweeper import run_sweep
from cleanupd.system.locks import lock_directory, lock_file
from tests.support.box import CLEANUPD, contents


def test_merged_work_goes_and_the_rest_stays(box, app):
    merged, waiting, folder = app.merged("a"), app.open_pr("b"), app.lineage("7-lld", "closed")
    items = box.sweep()
    assert {path: (item.outcome, item.reason, item.pr, item.issue) for path, item in items.items()} == {
        merged: ("done", "merged", 101, None),
        waiting: ("kept", "pr-open", 102, None),
        folder: ("done", "issue-closed", None, 7),
    }
    assert (app.worktrees(), app.branches()) == ([waiting], ["b", "main"])
    assert not merged.exists() and not folder.exists()
    assert items[merged].bytes > 0 and items[folder].destination == str(app.done / "7-lld")


def test_second_sweep_changes_and_logs_nothing(box, app):
    app.merged("a"), app.open_pr("b"), app.lineage("7-lld", "closed"), app.lineage("8-lld", "open")
    box.sweep()
    before = box.json("log"), contents(app.path), contents(app.path / ".git")
    assert {item.outcome for item in box.sweep().values()} == {"kept"}
    assert (box.json("log"), contents(app.path), contents(app.path / ".git")) == before


def test_kept_is_logged_again_only_when_its_reason_changes(box, app):
    tree = app.open_pr("a")
    box.sweep()
    app.hosted.pulls[0].state = "MERGED"
    for name in ("one", "two"):
        (tree / name).touch()
        box.sweep()
    assert [row["reason"] for row in box.json("log")] == ["dirty", "pr-open"]
    assert "2 untracked files" in box.json("status")["kept"][0]["detail"]


def test_dry_run_gives_the_plan_of_the_real_sweep_and_changes_nothing(box, app):
    tree, _, _ = app.merged("a"), app.open_pr("b"), app.lineage("7-lld", "closed")
    before = contents(app.path), contents(app.path / ".git"), contents(tree)
    plan = box.report(dry_run=True)
    assert (contents(app.path), contents(app.path / ".git"), contents(tree)) == before
    assert box.json("log") == [] and plan.sweep is None
    real = [(item.target, item.outcome.replace("done", "planned"), item.reason) for item in box.report().items]
    assert [(item.target, item.outcome, item.reason) for item in plan.items] == real


def test_named_targets_narrow_the_sweep(box, app):
    by_path, by_branch, by_name, other = map(app.merged, ("a", "fix/b", "c", "d"))
    folder, other_folder = app.lineage("7-lld", "closed"), app.lineage("8-lld", "closed")
    assert set(box.sweep("trees/app-a", "fix/b", "app-c", "7-lld")) == {by_path, by_branch, by_name, folder}
    assert other.exists() and other_folder.exists()


def test_broken_repo_does_not_stop_the_others(box):
    gone, corrupt, sound = map(box.project, ("gone", "corrupt", "sound"))
    tree = sound.merged("a")
    shutil.rmtree(gone.path)
    (corrupt.path / ".git/config").write_text("[broken")
    report = box.report()
    assert not tree.exists() and not report.success
    assert [str(project.path) in error for project, error in zip((gone, corrupt), report.errors, strict=True)] == [
        True
    ] * 2


def test_grace_that_ends_during_the_sweep_waits_for_the_next(box, app):
    tree = app.merged("a")
    box.configure(grace="1h")
    moments = (datetime.now(UTC) + timedelta(hours=2 * step) for step in range(1000))
    report = run_sweep(Setup(load_config(), clock=lambda: next(moments).timestamp()), Request(dry_run=True))
    assert [(item.target, item.reason) for item in report.items] == [(str(tree), "recent")]


def test_idle_sweeps_leave_no_rows_behind(box, app):
    app.open_pr("a")

    def rows_after(sweeps):
        numbers = [box.report().sweep for _ in range(sweeps)]
        with closing(sqlite3.connect(box.ledger)) as ledger:
            return numbers[-1], sum(line.startswith("INSERT") for line in ledger.iterdump())

    (first, rows), (last, later_rows) = rows_after(2), rows_after(4)
    assert (first, last, later_rows) == (2, 6, rows)


def test_sweeps_at_once_act_once(box, app):
    trees = [app.merged(name) for name in "abc"]
    sweeps = [box.spawn([*CLEANUPD, "sweep", "--once"], stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [sweep.wait(120) for sweep in sweeps] == [0, 0, 0]
    assert sorted(row["target"] for row in box.json("log")) == list(map(str, trees))


def test_held_lock_exits_3(box, app):
    tree = app.merged("a")
    box.configure('lock_timeout = "0s"')
    with lock_file(box.state / "lock", 0):
        assert "lock_timeout" in box.cli("sweep", "--once", code=3).stderr
    assert tree.exists()


def test_repo_that_a_cleanupd_with_another_ledger_is_working_on_stops_no_other(box):
    busy, free = box.project("busy"), box.project("free")
    trees = busy.merged("a"), free.merged("a")
    box.configure('lock_timeout = "0s"')
    with lock_directory(busy.path / ".git", 0):
        items = box.sweep(errors=True)
    assert [(items[tree].outcome, tree.exists()) for tree in trees] == [("failed", True), ("done", False)]


def test_named_branch_stays_while_prune_branches_is_off(box, app):
    app.sh(f"git worktree remove {app.merged('a')}")
    assert box.sweep("a")["a"].reason == "protected" and "a" in app.branches()


def test_deleted_working_directory_is_not_needed(box, app, monkeypatch):
    tree = app.merged("a")
    (box.root / "gone").mkdir()
    monkeypatch.chdir("gone")
    (box.root / "gone").rmdir()
    assert box.sweep("app-a")[tree].outcome == "done" and box.json("status")["trash"]["entries"] == 1


def test_report_is_immutable_and_the_api_prints_nothing(box, app, capfd):
    tree = app.merged("a")
    report = cleanupd.sweep(tree, repos=app.path, config=box.config)
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.items[0].outcome = "kept"
    assert (report.success, report.requests, report.as_dict()["items"][0]["outcome"]) == (True, 2, "done")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("module", ["cleanupd", "cleanupd.workflow", "cleanupd.forges", "cleanupd.cli.main"])
def test_importing_loads_nothing_heavy_and_configures_no_logging(module):
    configured = "len(logging.getLogger('cleanupd').handlers + logging.root.handlers)"
    script = f"import sys, logging, {module}; print(*sys.modules, {configured})"
    *loaded, handlers = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    heavy = {"sqlalchemy", "httpx", "git", "structlog", "rich", "apscheduler", "psutil", "msgspec", "langgraph"}
    assert (heavy & set(loaded), handlers) == (set(), "0")


@pytest.mark.parametrize(
    ("command", "libraries"),
    [
        ("status", set()),
        ("trash list", set()),
        ("log", set()),
        ("why a", {"git", "httpx"}),
        ("sweep --once", {"git", "httpx"}),
    ],
)
def test_command_loads_only_the_libraries_that_it_uses(box, app, command, libraries):
    app.open_pr("a")
    box.sweep()
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *CLEANUPD[1:], *command.split()], capture_output=True, text=True
    )
    loaded = {line.rpartition(" ")[2] for line in done.stderr.splitlines()}
    assert (
        done.returncode == 0
        and loaded & {"sqlalchemy", "httpx", "git", "structlog", "rich", "apscheduler"} == libraries
    )


def test_help_loads_every_command_and_nothing_that_they_work_with():
    done = subprocess.run([sys.executable, "-X", "importtime", *CLEANUPD[1:], "--help"], capture_output=True, text=True)
    loaded = {line.rpartition(" ")[2] for line in done.stderr.splitlines()}
    assert "learnings" in done.stdout and "click" in loaded
    assert loaded & {"msgspec", "platformdirs", "sqlite3", "subprocess"} == set()


@pytest.mark.parametrize(("open_ones", "requests"), [(1, 1), (99, 2)])
def test_a_branch_whose_upstream_is_gone_needs_no_second_request_if_the_first_has_room(box, app, open_ones, requests):
    merged, base = app.merged("a"), app.merged("base")
    app.open_pr("stacked", base="base")
    app.sh("for name in a base; do git config branch.$name.remote origin; git config branch.$name.merge $name; done")
    for number in range(1, open_ones - 2):
        app.lineage(f"{number}-lld", "open")
    report = box.report()
    assert (report.requests, merged.exists(), base.exists()) == (requests, False, True)
