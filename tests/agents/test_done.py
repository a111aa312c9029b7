import pytest

from cleanupd.system.locks import lock_directory, lock_file
from tests.support.box import eventually
from tests.support.github import HOST
from tests.support.work import at_work, state_of

BUILD = "mkdir node_modules; echo built > node_modules/x"


@pytest.fixture
def app(box):
    made = box.project()
    box.configure('lock_timeout = "0s"', grace="1h")
    return made


def test_each_kind_of_worktree_goes_its_way_without_waiting(box, app):
    merged, opened, empty, unfinished = app.merged("a"), app.open_pr("b"), app.worktree("c"), at_work(app)
    dirty, unmarked = app.merged("d"), app.merged("e")
    box.sh(BUILD, opened), box.sh("echo mine > notes", dirty)
    before = state_of(app, unfinished)
    with lock_file(box.state / "lock", 0), lock_directory(app.path / ".git", 0):
        for tree in (merged, opened, empty, unfinished, dirty):
            box.cli("done", tree)
    went = {it.target: it for it in box.report().items if it.outcome == "done"}
    expected = {merged: "merged", opened: "trimmed", empty: "empty", unfinished: "parked", dirty: "parked"}
    assert {target: it.reason for target, it in went.items()} == {str(tree): why for tree, why in expected.items()}
    assert "marked as done" in went[str(unfinished)].detail and unmarked.exists()

    app.hosted.pulls[1].state = "MERGED"
    box.cli("undo", unfinished)
    box.cli("release", unfinished)
    assert box.reason(opened) == "merged" and state_of(app, unfinished) == before


@pytest.mark.parametrize(
    ("then", "ends_it"),
    [
        *((it, True) for it in ("git commit -qm More", "echo b >> README", "echo b >> .env", "touch x", "git add .")),
        *((it, False) for it in ("git status", BUILD, "echo view > .DS_Store")),
    ],
)
def test_a_later_commit_or_edit_ends_the_mark(box, app, monkeypatch, then, ends_it):
    tree = at_work(app)
    with monkeypatch.context() as patch:
        patch.chdir(tree / "notes")
        box.cli("done")
    box.sh(then, tree)
    box.sweep()
    assert tree.exists() == ends_it


def test_all_other_rules_hold(box, app):
    held, locked, used, spared = (at_work(app, name) for name in ("held", "locked", "used", "spared"))
    box.configure('[idle]\nspare = ["*spared"]')
    box.cli("hold", held)
    app.git("worktree", "lock", locked)
    process = box.spawn(["sleep", "60"], cwd=used)
    assert ["held" in box.cli("done", tree).stderr for tree in (held, locked, used, spared)] == [True, *[False] * 3]
    items = box.sweep()
    assert [items[tree].reason for tree in (held, locked, used, spared)] == ["held", "locked", "in-use", "no-pr"]
    process.kill()
    eventually(lambda: process.poll() is not None)
    assert box.reason(used) == "parked"


def test_it_can_name_the_pr(box, app):
    tree = app.merged("theirs")
    app.git("branch", "-m", "theirs", "mine")
    app.hosted.pulls[0].state = "OPEN"
    assert "not the URL of a PR" in box.cli("done", tree, "--pr", "101", code=2).stderr
    box.cli("done", tree, "--pr", f"https://{HOST}/team/app/pull/101")
    app.commit(tree, "more")
    assert (box.sweep()[tree].reason, box.sweep()[tree].pr) == ("pr-open", 101)


def test_what_cannot_be_marked_or_will_not_be_swept(box, app):
    assert "primary checkout" in box.cli("done", app.path, code=2).stderr
    assert "in no checkout" in box.cli("done", code=2).stderr
    tree = app.worktree("a")
    box.projects.clear()
    box.configure()
    assert "the config does not name" in box.cli("done", tree).stderr
