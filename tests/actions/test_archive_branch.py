"""`tracked = "branch"`."""

import pytest

from tests.support.box import contents

BRANCH = "cleanupd/archive-lineage"
PUSH = "git update-ref refs/remotes/origin/main main"
ARCHIVED = ("001-lld.md", "learning-summary.json", "learning-summary.md")


@pytest.fixture
def app(box):
    """Issue 7 is closed, and 8 is open."""
    made = box.project(ignore_lineage=False)
    made.lineage("7-lld", "closed"), made.lineage("8-lld", "open")
    made.sh(f"git add .; git commit -qm Lineage; {PUSH}")
    box.configure('[lineage]\ntracked = "branch"')
    return made


def folder(app, number):
    return app.path / f"docs/lineage/active/{number}-lld"


def close(app, number):
    app.hosted.issues[number] = app.hosted.issues[7]


def on_branch(app):
    return app.sh(f"git ls-tree -r --name-only {BRANCH} docs").replace("docs/lineage/", "").split("\n")


def checkout(app):
    return (
        contents(app.path),
        (app.path / ".git/index").read_bytes(),
        app.sh("git rev-parse HEAD main; git branch --show-current"),
    )


def test_moves_are_one_commit_on_the_remote_trunk_and_the_checkout_is_untouched(box, app):
    app.commit(app.path, "unpushed")
    app.sh("git switch -qc side; git bisect start; echo x >> README; git add README")
    before = checkout(app)
    assert box.sweep()[folder(app, 7)].outcome == "done"
    tip = app.sh(f"git rev-parse {BRANCH}")
    app.sh("git update-ref refs/remotes/origin/main $(git commit-tree -p origin/main -m Later origin/main^{tree})")
    assert box.reason(folder(app, 7)) == "awaiting-merge" and app.sh(f"git rev-parse {BRANCH}") == tip
    close(app, 8)
    box.sweep(), box.cli("verify")
    assert app.sh(f"git rev-parse {BRANCH}^") == app.sh("git rev-parse origin/main")
    assert on_branch(app) == [f"done/{number}-lld/{name}" for number in (7, 8) for name in ARCHIVED]
    assert checkout(app) == before


def test_folder_waits_from_the_merge_until_the_pull_and_the_branch_is_then_used_anew(box, app):
    box.sweep()
    app.sh(f"git update-ref refs/remotes/origin/main $(git commit-tree -p origin/main -m Squash {BRANCH}^{{tree}})")
    close(app, 8)
    items = box.sweep()
    assert (items[folder(app, 7)].reason, items[folder(app, 8)].outcome) == ("awaiting-merge", "done")
    assert "has been merged" in box.cli("undo", "7-lld", code=1).stderr
    app.sh(f"git merge -q --ff-only {BRANCH}")
    assert "has been merged" in box.cli("undo", "8-lld", code=1).stderr
    assert box.sweep() == {} and app.sh("git status --porcelain") == ""


def test_local_trunk_serves_where_there_is_no_remote_one(box, app):
    app.sh("git update-ref -d refs/remotes/origin/main")
    box.sweep()
    assert app.sh(f"git rev-parse {BRANCH}^") == app.sh("git rev-parse main")
    app.sh(f"git branch -qD {BRANCH}; git branch -m live")
    assert "no trunk" in box.sweep()[folder(app, 7)].detail


def test_undo_takes_a_folder_out_and_the_last_takes_the_branch(box, app):
    close(app, 8)
    box.sweep()
    assert {entry["state"] for entry in box.json("trash", "list")} == {"archived"}
    box.cli("undo", "7-lld")
    assert on_branch(app) == ["active/7-lld/001-lld.md", *(f"done/8-lld/{name}" for name in ARCHIVED)]
    assert [item.reason for item in box.sweep().values()] == ["held", "awaiting-merge"]
    box.cli("undo", "8-lld")
    assert app.branches() == ["main"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"git worktree add -q ../review {BRANCH}", "checked out"),
        (f"git switch -q {BRANCH}; git commit -q --allow-empty -m Mine; git switch -q main", "someone has committed"),
        (f"git switch -q {BRANCH}; git commit -q --amend -m Mine; git switch -q main", "someone has committed"),
    ],
)
def test_branch_that_somebody_has_used_is_left_alone(box, app, script, cause):
    box.sweep()
    tip = app.sh(f"{script}; git rev-parse {BRANCH}")
    close(app, 8)
    report = box.report()
    assert cause in report.warnings[0] and cause in report.items[1].detail and report.success
    box.cli("undo", "7-lld", code=None)
    assert app.sh(f"git rev-parse {BRANCH}") == tip


def test_their_commit_is_no_objection_once_the_trunk_has_it(box, app):
    box.sweep()
    app.sh(f"git switch -q {BRANCH}; git commit -q --allow-empty -m Mine; git switch -q main")
    app.sh(f"git merge -q {BRANCH}; {PUSH}")
    close(app, 8)
    assert box.sweep()[folder(app, 8)].outcome == "done"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("git update-ref refs/remotes/origin/main main^", "origin/main does not have it yet"),
        ("echo x >> docs/lineage/active/7-lld/001-lld.md", "not as origin/main has it"),
        ("echo x >> docs/lineage/active/7-lld/001-lld.md; git commit -qam More", "not as origin/main has it"),
        ("git branch cleanupd", "in the way"),
    ],
)
def test_nothing_that_the_trunk_lacks_is_proposed(box, app, script, cause):
    app.sh(script)
    item = box.sweep()[folder(app, 7)]
    assert (item.reason, cause in item.detail, BRANCH in app.branches()) == ("tracked", True, False)


def test_folder_that_changes_on_the_trunk_is_proposed_again(box, app):
    box.sweep()
    app.commit(app.path, "docs/lineage/active/7-lld/002-late.md"), app.sh(PUSH)
    box.sweep()
    assert "done/7-lld/002-late.md" in on_branch(app) and app.sh(f"git rev-list --count main..{BRANCH}") == "1"


def test_names_in_done_never_collide_so_the_merge_works(box, app):
    close(app, 8)
    app.lineage("7-lld", files={"other": "x"}, stage="done"), app.lineage("8-lld", stage="done")
    app.lineage("9-lld", "closed")
    app.sh(f"git add .; git commit -qm Earlier; {PUSH}")
    (app.merged("a") / "docs/lineage/active/9-lld/002-draft.md").write_text("Untracked")
    (folder(app, 7) / "003-untracked.md").write_text("Mine")
    box.sweep()
    app.sh(f"git merge -q --ff-only {BRANCH}")
    box.sweep()
    assert {path.name: len(list(path.iterdir())) for path in app.done.iterdir()} == {
        "7-lld": 1,
        "7-lld-2": 3,
        "7-lld-3": 3,
        "8-lld": 1,
        "9-lld": 3,
        "9-lld-2": 4,
    }


def test_commit_that_cannot_be_signed_changes_nothing(box, app):
    app.sh("git config commit.gpgSign true; git config gpg.program false")
    assert box.sweep(errors=True)[folder(app, 7)].outcome == "failed"
    assert app.branches() == ["main"] and box.json("status")["half_done"] == []


def test_move_that_was_reverted_or_is_held_is_not_proposed_again(box, app):
    app.lineage("9-lld", "open"), app.lineage("10-lld", "open"), app.sh(f"git add .; git commit -qm More; {PUSH}")
    box.sweep()
    app.sh(f"git merge -q --squash {BRANCH}; git commit -qm Archive; git revert --no-edit HEAD; {PUSH}")
    assert "reverted" in box.sweep()[folder(app, 7)].detail
    close(app, 8), box.sweep(), box.cli("hold", "8-lld"), close(app, 9), box.sweep()
    assert [path for path in on_branch(app) if path.startswith("done")] == [f"done/9-lld/{name}" for name in ARCHIVED]
    assert box.reason(folder(app, 7)) == "held"


def test_learnings_names_the_folders_that_wait_on_the_branch(box, app):
    box.sweep()
    assert box.cli("learnings").stdout.startswith(f"1 archived folder on the branch {BRANCH}")
    assert BRANCH in box.cli("learnings", "design", "--json").stderr
    app.sh(f"git merge -q --ff-only {BRANCH}")
    assert BRANCH not in box.cli("learnings").output
