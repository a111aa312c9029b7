import itertools
import json
import os

import pytest

from cleanupd.actions.lineage.copies import copy_atomically
from cleanupd.errors import StepError
from cleanupd.summary import stored
from tests.observe.scenes import entries_of, items_of, sweep_with, unshared
from tests.support.box import contents

SUMMARY = {"learning-summary.md", "learning-summary.json"}


def test_folder_moves_whole_gets_a_summary_and_comes_back_without_it(box, app):
    folder = app.lineage("7-lld", "closed", {"001-lld.md": "Design", "run/002-verdict.md": "Verdict: APPROVED"})
    before, inode = contents(folder), folder.stat().st_ino
    box.sweep()
    archived = app.done / "7-lld"
    assert archived.stat().st_ino == inode and contents(archived).keys() - before.keys() == SUMMARY
    assert json.loads((archived / "learning-summary.json").read_text())["issue_number"] == 7
    box.cli("undo", folder)
    assert (contents(folder), os.listdir(app.done), box.reason(folder)) == (before, [], "held")


def test_taken_names_get_a_number(box, app):
    first, second = app.lineage("7-lld", "closed"), app.lineage("7-lld-4", "closed")
    app.lineage("7-lld", files={}, stage="done")
    app.sh("touch docs/lineage/done/7-lld-2; ln -s nowhere docs/lineage/done/7-lld-3")
    before, items = contents(app.done), box.sweep()
    assert [items[folder].destination for folder in (first, second)] == [f"{app.done}/7-lld-4", f"{app.done}/7-lld-4-2"]
    assert before.items() <= contents(app.done).items()


def test_only_an_exact_duplicate_goes_to_the_trash(box, app):
    cases = {
        "same": (":", True),
        "holds-more": ("touch extra", True),
        "suffixed": ('mv "$PWD" "$PWD-3"', True),
        "other-name": ('mv "$PWD" "$PWD-n1"', False),
        "other-bytes": ("echo two > run/file; touch -r ../../active/7-other-bytes/run/file run/file", False),
        "lacks-a-file": ("rm run/file", False),
        "other-link": ("ln -sfn run link", False),
        "file-for-a-link": ("rm link; cp run/file link", False),
        "link-for-a-file": ("ln -sf ../../../active/7-link-for-a-file/run/file run/file", False),
        "link-for-the-folder": ('rm -r "$PWD"; ln -s "${PWD/done/active}" "$PWD"', False),
    }
    folders = {name: app.lineage(f"7-{name}", "closed", {"run/file": "one\n"}) for name in cases}
    app.sh("cd docs/lineage; for folder in active/*; do ln -s run/file $folder/link; done; cp -a active done")
    for name, (script, _) in cases.items():
        box.sh(script, app.done / f"7-{name}")
    before, archived, items = contents(folders["same"]), contents(app.done), box.sweep()
    assert {name: "went to the trash" in items[folder].detail for name, folder in folders.items()} == {
        name: duplicate for name, (_, duplicate) in cases.items()
    }
    box.cli("undo", folders["same"])
    assert contents(folders["same"]) == before and archived.items() <= contents(app.done).items()


def test_summaries_of_others_are_never_overwritten_or_removed(box, app):
    older = app.lineage("7-lld", "closed", {"learning-summary.md": "Mine"})
    edited = app.lineage("8-lld", "closed")
    number = box.report().sweep
    assert set(os.listdir(app.done / "7-lld")) == {f"learning-summary{end}" for end in (".md", "-2.md", "-2.json")}
    (app.done / "8-lld/learning-summary.md").write_text("Edited")
    (app.done / "7-lld/learning-summary-2.json").unlink()
    box.cli("undo", "--sweep", number)
    assert {path.name: path.read_text() for path in older.iterdir()} == {"learning-summary.md": "Mine"}
    assert sorted(os.listdir(edited)) == ["001-lld.md", "learning-summary.md"]


def test_summary_that_fails_is_written_by_a_later_sweep(box, app, monkeypatch):
    folders = [app.lineage(f"{number}-lld", "closed") for number in (7, 8, 9)]
    with monkeypatch.context() as patch:
        patch.setattr(stored, "render", lambda *args: 1 / 0)
        report = box.report()
    assert [item.outcome for item in report.items] == ["done"] * 3 and not any(map(os.path.exists, folders))
    assert ["no summary yet" in error for error in report.errors] == [True] * 3
    app.sh("cd docs/lineage/done; echo Mine > 8-lld/learning-summary.md; rm -r 9-lld")
    box.sweep()
    assert {*os.listdir(app.done / "7-lld")} == {*os.listdir(app.done / "8-lld")} == {"001-lld.md", *SUMMARY}
    assert (app.done / "8-lld/learning-summary.md").read_text() == "Mine\n" and not (app.done / "9-lld").exists()
    (app.done / "7-lld/learning-summary.md").unlink()
    box.sweep()
    assert not (app.done / "7-lld/learning-summary.md").exists()


def test_undo_does_not_merge_into_a_new_folder_of_that_name(box, app):
    folder = app.lineage("7-lld", "closed")
    box.sweep()
    folder.mkdir()
    assert "is taken" in box.cli("undo", folder, code=1).stderr
    assert os.listdir(folder) == [] and set(os.listdir(app.done / "7-lld")) >= SUMMARY


def test_folder_stays_if_done_cannot_be_made(box, app):
    folder = app.lineage("7-lld", "closed")
    app.done.write_text("A file")
    assert box.sweep(errors=True)[folder].outcome == "failed"
    assert (folder / "001-lld.md").exists() and entries_of(app) == []


def test_done_on_another_filesystem_gets_a_copy_unless_it_is_full(box, app):
    small, large = app.lineage("7-lld", "closed"), app.lineage("8-lld", "closed", {"big": b"x" * 300_000})
    before = contents(small), contents(large)
    app.done.mkdir()
    script = f"mount -t tmpfs -o size=128k none {app.done}; $CLEANUPD sweep --once --json || cp -a {app.done} copy"
    items = items_of(unshared(box, "-rm", script))
    assert (items[small]["outcome"], items[large]["outcome"]) == ("done", "failed")
    assert os.listdir(box.root / "copy") == ["7-lld"]
    assert set(os.listdir(box.root / "copy/7-lld")) == {"001-lld.md", *SUMMARY}
    box.cli("undo", small)
    assert (contents(small), contents(large)) == before


def test_copy_that_differs_from_its_source_never_gets_its_name(box, app):
    class Action:
        hidden_name = ".cleanupd-1"

    class Growing(type(box.root)):
        """Gains a file as soon as the copy has been made."""

        def __str__(self):
            if (app.done / Action.hidden_name / "001-lld.md").exists():
                (folder / "002-late.md").touch()
            return super().__str__()

    folder = app.lineage("7-lld")
    with pytest.raises(StepError, match="changed while"):
        copy_atomically(Action, Growing(folder), app.done / "7-lld")
    assert not (app.done / "7-lld").exists()


def test_folder_is_not_archived_over_one_that_has_just_taken_its_name(box, app):
    folder, readings = app.lineage("7-lld", "closed"), itertools.count()

    def take_the_name():
        if next(readings) == 1:  # the first reading comes before the name is chosen
            (app.done / "7-lld").mkdir(parents=True)

    assert sweep_with(box, lambda: None, on_clock=take_the_name)[folder].outcome == "failed"
    assert (os.listdir(folder), os.listdir(app.done / "7-lld")) == (["001-lld.md"], [])
