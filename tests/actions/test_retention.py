"""Entries that must not go when their time seems to be up, and parked work that has gone unnoticed."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest
from freezegun import freeze_time

from cleanupd.system.platforms import current as platform
from tests.observe.scenes import entries_of, later
from tests.support.builds import npm_install, write


def merged_locally(box, app, how="git merge -q --no-ff -m Merge a"):
    box.configure('proof = "git"')
    app.commit(tree := app.worktree("a"), "idea.txt", "the only copy")
    app.sh(how)
    assert box.sweep()[tree].reason == "merged"
    return tree


@pytest.mark.parametrize("how", ["git merge -q --no-ff -m Merge a", "git merge -q --squash a; git commit -qm Squash"])
def test_entry_is_parked_if_its_merge_was_taken_back(box, app, how):
    tree = merged_locally(box, app, how)
    app.sh("git reset -q --hard HEAD^; git reflog expire --expire=now --all; git gc -q --prune=now")
    with later(days=31):
        (foreseen,) = box.report(dry_run=True).warnings
        (warning,) = box.report().warnings
        assert warning == foreseen and "parked instead of purged" in warning and box.report().warnings == ()
    assert [entry["reason"] for entry in box.json("trash", "list")] == ["parked"]
    box.cli("undo", tree)
    assert (tree / "idea.txt").read_text() == "the only copy\n"


def test_entry_whose_proof_cannot_be_repeated_is_parked_and_the_warning_says_so(box, app, monkeypatch):
    merged_locally(box, app, "git merge -q --squash a; git commit -qm Squash")
    app.sh("git commit -q --amend -m Reworded")

    def broken(*args):
        raise OSError("git is broken")

    monkeypatch.setattr("cleanupd.forges.landings.find_landing", broken)
    with later(days=31):
        (warning,) = box.report().warnings
    assert "parked instead of purged, as it could not be checked again" in warning and "git is broken" in warning


@pytest.mark.parametrize("since", ["git commit -q --allow-empty -m More", "git commit -q --amend -m Reworded"])
def test_entry_is_purged_if_the_trunk_still_has_its_work(box, app, since):
    merged_locally(box, app)
    app.sh(since)
    with later(days=31):
        assert box.report().warnings == () and entries_of(app) == []


def test_empty_worktree_is_parked_if_the_trunk_has_lost_its_commit(box, app):
    app.commit(app.path, "local.txt")
    tree = app.worktree("a")
    box.configure('[idle]\nempty = "0s"')
    assert box.sweep()[tree].reason == "empty"
    app.sh("git reset -q --hard HEAD^")
    with later(days=31):
        assert "no trunk has its commit" in box.report().warnings[0] and entries_of(app)


@pytest.mark.parametrize("reboot", [False, True])
def test_entry_made_while_the_clock_was_behind_gets_its_whole_retention(box, app, monkeypatch, reboot):
    npm_install((tree := app.merged("a")) / "node_modules")
    write(tree, {"node_modules/mine.js": "mine"})
    with freeze_time(datetime.now(UTC) - timedelta(days=400), tick=True):
        box.cli("trim", tree), box.cli("discard", tree)
    if reboot:
        monkeypatch.setattr(platform, "read_uptime", lambda: ("another boot", 5.0))
    box.cli("trash", "purge", "--older-than", "7d", "--yes")
    for days, stays in ((0, True), (29, True), (31, False)):
        with later(days=days):
            box.sweep()
        assert len(entries_of(app)) == 2 * stays, days


def test_parked_work_that_went_with_its_repo_is_one_warning(box, app):
    lost, undone, purged = map(app.open_pr, "abc")
    box.cli("park", lost, undone, purged)
    box.cli("undo", undone), box.cli("trash", "purge", purged, "--yes")
    assert box.report().warnings == ()
    box.sh(f"git clone -q {app.path} fresh; git -C fresh remote remove origin")
    shutil.rmtree(app.path), (box.root / "fresh").rename(app.path)
    first, second = ([text for text in box.report().warnings if "parked work" in text] for _ in range(2))
    assert len(first) == 1 and str(lost) in first[0] and second == []
