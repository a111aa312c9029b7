import os

import pytest

from tests.observe.scenes import check_reasons, entries_of
from tests.support.box import contents


@pytest.mark.parametrize("ignored", [True, False])
def test_lineage_is_copied_out_and_summarised_and_the_copies_outlive_an_undo(box, ignored):
    app = box.project(ignore_lineage=ignored)
    tree = app.merged("a")
    active, done = app.lineage("7-lld", checkout=tree), app.lineage("8-lld", checkout=tree, stage="done")
    (active / "link").symlink_to("001-lld.md")
    expected = {folder.name: contents(folder) for folder in (active, done)}
    os.mkfifo(active / "pipe")
    before = contents(tree)
    assert box.sweep()[tree].detail.endswith("lineage saved as 7-lld, 8-lld")
    box.cli("undo", tree)
    assert contents(tree) == before
    for name, files in expected.items():
        saved = contents(app.done / name)
        assert files.items() <= saved.items()
        assert saved.keys() - files.keys() == {"learning-summary.md", "learning-summary.json"}
    archived = contents(app.done)
    box.cli("release", tree)
    assert box.reason(tree) == "merged" and contents(app.done) == archived


def test_folders_of_one_name_are_all_kept_apart_and_the_primary_checkout_comes_first(box, app):
    first, second = app.merged("a"), app.merged("b")
    app.lineage("7-lld", "closed", {"f": "primary"})
    app.lineage("7-lld", files={"f": "active"}, checkout=first)
    app.lineage("7-lld", files={"f": "done"}, checkout=first, stage="done")
    app.lineage("7-lld", files={"f": "other"}, checkout=second)
    app.lineage("9-lld", files={"f": "copied before"}, stage="done")
    app.lineage("9-lld", files={"f": "copied before"}, checkout=second)
    app.lineage("9-lld", files={"f": "copied before"}, checkout=second, stage="done")
    box.sweep()
    assert {folder.name: (folder / "f").read_text() for folder in app.done.iterdir()} == {
        "7-lld": "primary",
        "7-lld-2": "active",
        "7-lld-3": "done",
        "7-lld-4": "other",
        "9-lld": "copied before",
    }
    assert sorted(os.listdir(app.done / "9-lld")) == ["f", "learning-summary.json", "learning-summary.md"]


def test_only_lineage_that_would_be_lost_is_copied(box):
    app = box.project(ignore_lineage=False)
    app.lineage("1-tracked", "open")
    app.sh("git add .; git commit -qm Lineage")
    box.sh("mkdir -p shared/2-shared; touch shared/2-shared/f")
    box.configure('disposable = ["docs/lineage/done"]')
    hidden = "mkdir -p vendor/{0}; touch vendor/{0}/f; ln -s {1}/vendor docs/lineage/done".format
    check_reasons(
        app,
        {
            "all-tracked": (":", "merged"),
            "partly-tracked": ("touch docs/lineage/active/1-tracked/002-draft.md", "merged"),
            "edited": ("echo x >> docs/lineage/active/1-tracked/001-lld.md", "dirty"),
            "loose-file": ("touch docs/lineage/active/notes.md", "dirty"),
            "similar-name": ("cd docs/lineage/active; mkdir 3-a; touch 3-a/f 3-a.md", "dirty"),
            "linked-outside": (f"ln -s {box.root}/shared docs/lineage/done", "merged"),
            "linked-inside": (hidden("4-relative", "../.."), "merged"),
            "linked-absolutely": (hidden("5-absolute", "$PWD"), "merged"),
        },
    )
    assert sorted(os.listdir(app.done)) == ["1-tracked", "4-relative", "5-absolute"]
    assert {"001-lld.md", "002-draft.md"} <= set(os.listdir(app.done / "1-tracked"))


def test_worktree_stays_if_its_lineage_cannot_be_saved(box, app):
    tree = app.merged("a")
    app.lineage("7-lld", checkout=tree)
    app.sh("mkdir -p docs/lineage; touch docs/lineage/done")
    before = contents(tree)
    assert box.sweep(errors=True)[tree].outcome == "failed"
    assert (contents(tree), entries_of(app)) == (before, [])
