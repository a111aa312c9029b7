"""What git ignored in a lineage folder is never committed, and nor is text from it."""

import json

import pytest

from tests.recovery.stops import before_each_step
from tests.support.box import contents

FAILING = "=== short test summary info ===\nFAILED t.py::test_a - ValueError: marmalade\n=== 1 failed in 0.1s ===\n"
FILES = {"001-lld.md": "# Design\n", "002-green-phase.txt": FAILING, ":k [e]*y \n.json": "marmalade"}
COMMIT_ALL = "git add -A; git commit -qm All --allow-empty; git log --all -p"


def ignoring(box, rule="docs/lineage/active/*/*.txt\ndocs/lineage/active/*/*.json"):
    app = box.project(ignore_lineage=False)
    app.commit(app.path, ".gitignore", rule)
    return app


@pytest.mark.parametrize("mode", ["move", "commit", "branch"])
@pytest.mark.parametrize("keeps_rules", [True, False])
def test_in_any_mode(box, mode, keeps_rules):
    app = ignoring(box)
    app.lineage("7-testing", "closed", FILES)
    app.sh("git add .; git commit -qm Lineage; git update-ref refs/remotes/origin/main main")
    if not keeps_rules:  # a .gitignore outranks info/exclude, so our commits must not rest on that
        app.sh("mkdir docs/lineage/done; echo '!*' > docs/lineage/done/.gitignore")
    box.configure(f'[lineage]\ntracked = "{mode}"')
    for command in box.report().to_commit:
        box.sh(command)
    history = app.sh("git log --all -p")
    assert "done/7-testing/learning-summary.md" in history and "leaves out 2 files" in history
    assert "marmalade" not in history
    if keeps_rules:
        app.sh("git merge -q cleanupd/archive-lineage" if mode == "branch" else ":")
        box.sweep()
        box.cli("summarize", app.done / "7-testing", "--write")
        assert "marmalade" not in app.sh(COMMIT_ALL)


@pytest.mark.parametrize("rescued", [False, True])
def test_untracked_and_rescued_folders_too(box, rescued):
    app = ignoring(box)
    app.lineage("7-testing", "closed", FILES, checkout=app.merged("a") if rescued else None)
    box.sweep()
    history = app.sh(COMMIT_ALL)
    assert "done/7-testing/learning-summary.md" in history and "marmalade" not in history
    assert "marmalade" in box.cli("summarize", app.done / "7-testing").stdout


@pytest.mark.parametrize("rule", ["docs/lineage/active/", "docs/lineage/"])
def test_folder_that_was_wholly_ignored_stays_so_and_gets_its_whole_summary(box, rule):
    app = ignoring(box, rule)
    folder, excludes = app.lineage("7-testing", "closed", FILES), contents(app.path / ".git/info")
    before = contents(folder), (app.path / ".git/info/exclude").read_text()
    box.sweep()
    summary = json.loads((app.done / "7-testing/learning-summary.json").read_text())
    assert summary["outcome"] == "FAILURE" and app.sh("git status --porcelain") == ""
    assert ("7-testing" in (app.path / ".git/info/exclude").read_text()) == ("active" in rule)
    box.cli("undo", folder)
    assert (contents(folder), (app.path / ".git/info/exclude").read_text()) == before
    assert contents(app.path / ".git/info") == excludes


def test_summary_that_was_itself_ignored_is_not_taken_for_ours(box):
    app = ignoring(box, "*\n!*/\n!*.md\n!*.json\ndocs/lineage/active/*/learning-summary*")
    box.cli("summarize", app.lineage("7-testing", "closed", FILES), "--write")
    app.sh("rm docs/lineage/active/*/:k*; git add .; git commit -qm Lineage")
    box.configure('[lineage]\ntracked = "commit"')
    box.sweep()
    history = app.sh("git log --all -p")
    assert "learning-summary-2.md" in history and "marmalade" not in history


def test_archive_that_fails_before_its_manifest_takes_its_rules_back(box):
    app = ignoring(box)
    folder, excludes = app.lineage("7-testing", "closed", FILES), app.path / ".git/info/exclude"
    before = excludes.read_text()

    def refuse_the_entry(step):
        if step[0] == "mkdir" and "/.git/cleanupd/1-" in step[1]:
            raise OSError("no entry can be made")

    items = before_each_step(refuse_the_entry, lambda: box.sweep(errors=True))
    assert (items[folder].outcome, excludes.read_text()) == ("failed", before)
