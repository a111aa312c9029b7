"""Sweeps of a filesystem that has less than `min_free`."""

import os
import re
import subprocess
import time

import pytest

from tests.observe.scenes import later


@pytest.fixture
def disk(box, app):
    """Of 40 MiB, for the worktrees alone."""
    (top := box.root / "trees").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "none", top]).returncode:
        pytest.skip("cannot mount a tmpfs here")
    yield top
    subprocess.run(["umount", "--lazy", top])


def built(app, name, state="OPEN", folder="node_modules", **options):
    tree = app.open_pr(name, state=state, **options)
    app.box.sh(f"mkdir {folder}; head -c 8M /dev/zero > {folder}/x", tree)
    time.sleep(0.02)
    return tree


def trimmed(report):
    return [os.path.basename(item.target) for item in report.items if item.kind == "caches"]


def test_longest_idle_of_all_repos_go_first_and_no_more_than_it_takes(box, app, disk):
    other = box.project("other")
    roomy = built(app, "roomy", at=box.root / "roomy")
    trees = [built(app, "c"), built(other, "b"), built(app, "a"), built(other, "d")]
    box.configure('[idle]\nmin_free = "20 MiB"', grace="1h")
    assert trimmed(box.report()) == []
    with later(hours=2):
        assert trimmed(box.report(trees[0])) == []
        planned, done, again = box.report(dry_run=True), box.report(), box.report()
    assert (trimmed(planned), trimmed(done), trimmed(again)) == (["app-c", "other-b"], ["app-c", "other-b"], [])
    assert [(tree / "node_modules").exists() for tree in (roomy, *trees)] == [True, False, False, True, True]
    assert done.warnings == ()


def test_trash_is_compacted_before_anything_is_trimmed(box, app, disk):
    live = built(app, "live")
    built(app, "earlier", "MERGED"), box.sweep(), built(app, "now", "MERGED")
    box.configure('[idle]\nmin_free = "30 MiB"')
    assert trimmed(box.report(dry_run=True)) == trimmed(box.report()) == [] and (live / "node_modules").exists()
    assert [entry["state"] for entry in box.json("trash", "list")] == ["compacted"] * 2


def test_disk_that_stays_full_is_a_warning_and_nothing_is_parked_or_purged(box, app, disk):
    large, small = built(app, "large", "CLOSED", "vendor"), built(app, "small")
    box.cli("discard", built(app, "given-up", folder="vendor"))
    box.sh("head -c 4M /dev/zero > vendor/y", large)
    box.configure('[idle]\nmin_free = "39 MiB"')
    box.sh("cat /dev/zero > fill || :", disk)
    report = box.report()
    (warning,) = report.warnings
    assert report.errors == () and trimmed(report) == ["app-small"] and large.exists() and small.exists()
    named = [f"{large} (12", f"the trash of {disk}/app-given-up (8", f"{small} ("]
    assert re.search(r"left are {}.*, {}.*, {}".format(*map(re.escape, named)), warning), warning
    assert len(box.json("trash", "list")) == 1


def test_repo_can_turn_it_off(box, app, disk):
    built(app, "a")
    box.configure('[idle]\nmin_free = "39 MiB"', repo='idle = { min_free = "never" }')
    report = box.report()
    assert (trimmed(report), report.warnings) == ([], ())


@pytest.mark.parametrize("text", ["10", "-1GB", "ten GB", "10%", "1,5GB", "1e9", ""])
def test_size_that_is_not_understood_names_its_key(box, text):
    box.configure(f'[idle]\nmin_free = "{text}"')
    assert "idle.min_free" in box.cli("du", code=2).stderr


def test_filesystem_that_is_smaller_than_the_floor_is_left_alone_and_doctor_says_so(box, app, disk):
    built(app, "a")
    box.configure('[idle]\nmin_free = "41 MiB"')
    report = box.report()
    assert (trimmed(report), report.warnings) == ([], ())
    assert f"`min_free` leaves {disk} alone" in box.cli("doctor").stdout
