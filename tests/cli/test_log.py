"""Tests the filters and output formats of `log`."""

import csv
import io
import os
import subprocess

import pytest
from freezegun import freeze_time

from tests.support.box import CLEANUPD
from tests.support.terminal import on_terminal


def test_filters(box):
    app, other = box.project(), box.project("other")
    merged, waiting, folder = app.merged("fix/a"), app.open_pr("b"), app.lineage("7-lld", "closed")
    with freeze_time("2031-04-05 12:00"):
        box.sweep()
    elsewhere = other.merged("c")
    with freeze_time("2031-04-07 12:00"):
        box.sweep("trees/other-c")
        for filters, expected in {
            "": [elsewhere, waiting, merged, folder],
            "--limit 1": [elsewhere],
            "--repo code/app/lib --kind worktree": [waiting, merged],
            "--repo gone": [],
            "--outcome kept": [waiting],
            "--outcome kept --outcome done --pr 101": [elsewhere, merged],
            "--issue 7": [folder],
            "--sweep 2": [elsewhere],
            "--target trees/app-b": [waiting],
            "--target 7-lld": [folder],
            "--target fix/a": [merged],
            "--target x';--": [],
            "--since 1d": [elsewhere],
            "--since 2031-04-05T13:00+02:00 --until 2031-04-05 --kind lineage": [folder],
            "--until 2031-04-04": [],
        }.items():
            assert [row["target"] for row in box.json("log", *filters.split())] == list(map(str, expected)), filters
    assert box.json("log")[0]["time"] == "2031-04-07T12:00:00Z"


@pytest.mark.parametrize(
    "args", ["--since yesterday", "--until 2031-13-01", "--since 0001-01-01T00:00+05:00", "--json --csv", "--pr x"]
)
def test_bad_filter_gets_one_line(box, args):
    assert len(box.cli("log", *args.split(), code=2).stderr.splitlines()) == 1


def test_control_characters_and_formulas_in_names_are_escaped(box, app):
    app.sh("git branch =SUM; git branch @cmd")
    app.lineage("7-[bold]\x1b]0;x\x07\n" + os.fsdecode(b"\xff"), "open")
    box.configure("prune_branches = true")
    for output in (box.cli("sweep", "--once").stdout, box.cli("log").stdout, box.cli("status").stdout):
        assert r"7-[bold]\x1b]0;x\x07\n\xff" in output
    targets = [row["target"] for row in csv.DictReader(io.StringIO(box.cli("log", "--csv").stdout))]
    assert targets[:2] == ["'@cmd", "'=SUM"] and targets[2].isprintable()
    assert os.fsencode(box.json("log", "--kind", "lineage")[0]["target"]).endswith(b"\n\xff")


def test_text_output_shows_the_newest_50_and_mentions_the_rest(box, app):
    assert "Nothing is logged" in box.cli("log").stdout
    for number in range(60):
        app.lineage(f"notes-{number}")
    box.sweep()
    shown = box.cli("log")
    assert len(shown.stdout.splitlines()) == 50 and "--limit" in shown.stderr
    assert len(box.json("log")) == 60
    assert "    no-issue: its name" in on_terminal("log", "--limit", 1)


def test_closed_pipe_ends_it_quietly(box):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*CLEANUPD, "log"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_compacting_is_left_out_of_the_text_unless_it_is_asked_for(box, app):
    app.merged("a"), box.sweep(), box.cli("trash", "compact"), box.cli("trash", "purge", "--yes")
    options = ([], ["--all"], ["--kind", "trash"], ["--json"], ["--csv"])
    assert ["compacted" in box.cli("log", *it).stdout for it in options] == [False, True, True, True, True]
    assert "purged" in box.cli("log").stdout
