"""Work comes back, whoever deleted it."""

import shutil

import pytest

from tests.observe.scenes import needs_git
from tests.support.box import contents
from tests.support.work import EVERY_KIND, SNAPSHOTS_ON, at_work, collect_garbage, destroy, snapshot_ids, state_of

CONFLICT = "git switch -qc side; echo a > README; git commit -qam A; git switch -q -;"
CONFLICT += "echo b > README; git commit -qam B"
STATES = {
    "every kind": EVERY_KIND,
    "only commits": "true",
    "detached": f"git switch -q --detach; git commit -q --allow-empty -m Loose; {EVERY_KIND}",
    "intent to add": "echo soon > soon; git add -N soon; git rm -q --cached README",
    "renamed": "git mv lib library; chmod +x README",
    "file and directory swapped": "rm README; mkdir README; echo a > README/a; rm -r lib; echo b > lib",
    "link for a directory": "mv lib real; ln -s real lib",
    "odd names": "echo a > $'line\\nend'; echo b > $'\\xff'; echo c > '-- *'; echo d > 'größe'",
    "hidden edit": "git update-index --skip-worktree README; echo local >> README",
    "sparse": "git sparse-checkout set --sparse-index other; echo wip >> README",
    "split index": "git update-index --split-index; echo staged >> README; git add README",
    "line ends": "echo '* text eol=crlf' > .gitattributes; git add .; git commit -qm A; rm -r * .git?*; git restore .",
    "merge": f"{CONFLICT}; git merge -q side || git branch -qD side",
    "rebase": f"{CONFLICT}; git rebase -q side || git branch -qD side",
}


@pytest.fixture
def app(box):
    made = box.project()
    box.configure(SNAPSHOTS_ON)
    return made


@pytest.mark.parametrize("name", STATES)
def test_undo_restores_what_git_removed(box, app, name):
    tree = at_work(app, script=STATES[name])
    before = state_of(app, tree), box.sh("git status | tail -n +2", tree)
    assert box.report().warnings == ()
    destroy(app, tree, "spike")
    assert box.cli("undo", tree).stderr == ""
    assert (state_of(app, tree), box.sh("git status | tail -n +2", tree)) == before
    collect_garbage(app)
    app.git("fsck")
    assert box.json("trash", "list") == [] and box.sweep()[tree].reason == "held"


@pytest.mark.parametrize("init", ["--object-format=sha256", "--ref-format=reftable"])
def test_in_other_formats_of_repo(box, init):
    needs_git(2, 48)
    app = box.project(init=init)
    before = state_of(app, tree := at_work(app))
    box.cli("snapshot", "take", tree)
    destroy(app, tree, "spike")
    box.sweep()
    assert box.json("trash", "show", tree)["changed"] == ["README", "lib/core.py", "new"]
    box.cli("undo", tree)
    assert state_of(app, tree) == before


@pytest.mark.parametrize("then", ["true", "git worktree prune", "git worktree lock spike"])
@pytest.mark.parametrize("sweeps", [0, 1])
def test_undo_restores_what_rm_removed(box, app, then, sweeps):
    before = state_of(app, tree := at_work(app, at=box.root / "far/away/spike"))
    app.git("config", "branch.spike.description", "Mine")
    box.sweep()
    shutil.rmtree(box.root / "far")
    app.sh(then)
    assert [len(box.report().warnings) for _ in range(sweeps)] == [1] * sweeps
    box.cli("undo", "spike")
    assert state_of(app, tree) == before and app.worktrees() == [tree]
    assert ("locked" in app.git("worktree", "list", "--porcelain")) == ("lock" in then)


def test_the_branchs_config_comes_back(box, app):
    tree = at_work(app)
    app.git("config", "branch.spike.merge", "refs/heads/theirs")
    box.sweep()
    destroy(app, tree, "spike")
    box.cli("undo", tree)
    assert app.git("config", "branch.spike.merge") == "refs/heads/theirs"


def test_a_commit_since_the_snapshot_is_never_undone(box, app):
    by_git, by_rm = at_work(app, "a"), at_work(app, "b")
    box.sweep()
    tips = [app.commit(tree, "later.txt") for tree in (by_git, by_rm)]
    destroy(app, by_git)
    box.sweep()
    shutil.rmtree(by_rm)
    assert "back detached" in box.cli("undo", by_git).stderr
    box.cli("undo", by_rm)
    box.cli("snapshot", "take", by_rm)
    newest = app.commit(by_rm, "last.txt")
    shutil.rmtree(by_rm)
    assert "newer than its snapshot" in box.cli("undo", by_rm).stderr
    assert app.git("rev-parse", "a", "b").split() == [tips[0], newest] and (by_rm / "last.txt").exists()
    assert {(tree / "notes/plan").read_text() for tree in (by_git, by_rm)} == {"idea\n"}


def test_the_trash_commands_read_what_has_vanished(box, app):
    tree = at_work(app)
    app.lineage("7-lld", checkout=tree)
    files = contents(tree)
    box.sweep()
    tip = app.git("rev-parse", "spike")
    app.git("bundle", "create", "-q", box.root / "bundle", "spike")
    destroy(app, tree, "spike")
    (warning,) = box.report().warnings
    assert f"`cleanupd undo {tree}`" in warning and box.report().warnings == ()

    shown = box.json("trash", "show", "spike")
    assert (shown["reason"], shown["commits"]) == ("vanished", [{"id": tip, "subject": "Work"}])
    assert (shown["changed"], shown["untracked"]) == (
        ["README", "lib/core.py", "new"],
        ["empty", "notes/link", "notes/plan"],
    )
    assert shown["ignored_work"] == [".env", "docs/lineage/active/7-lld/001-lld.md"]
    assert box.cli("trash", "grep", "idea|spike").stdout.splitlines() == [
        "app-spike:notes/plan:1:idea",
        "app-spike:idea.txt:1:spike",
    ]
    assert [box.cli("trash", "get", tree, it).stdout for it in (".env", "idea.txt")] == ["KEY=1\n", "spike\n"]
    box.cli("trash", "get", tree, "lib/core.py", code=1)
    (box.root / "patch").write_bytes(box.cli("trash", "diff", tree).stdout_bytes)
    box.sh("git clone -q -b spike bundle copy; cd copy; git apply ../patch")
    assert {name: it[1] for name, it in contents(box.root / "copy").items()}.items() < {
        name: it[1] for name, it in files.items()
    }.items() | {("lib", None)}
    assert (box.root / "copy/new").read_text() == "staged\nedited\n"
    assert box.cli("trash", "compact").stdout == "Nothing to compact.\n"
    box.cli("verify")
    assert "saved 1 vanished worktree" in box.cli("report").stdout.lower()


@pytest.mark.parametrize(
    ("work", "then"),
    [
        ("true", "true"),  # its branch stays
        ("echo new > new", "git add .; git commit -qm More"),
        ("echo new > new", "git stash -qu"),
        ("echo KEY > .env", "cp .env ../../code/app"),
        ("echo view > .DS_Store", "true"),
        (
            "true",
            "git switch -qd; cd ../../code/app; git merge -q --squash spike; git commit -qm X; git branch -D spike",
        ),
    ],
)
def test_no_alarm_if_the_work_is_elsewhere_but_undo_still_works(box, app, work, then):
    tree = at_work(app, script=work)
    box.sweep()
    files = contents(tree)
    box.sh(then, tree)
    app.git("worktree", "remove", "--force", tree)
    assert box.report().warnings == () and box.json("trash", "list") == []
    box.cli("undo", tree)
    assert contents(tree) == files


@pytest.mark.parametrize(
    "work",
    [
        "echo only staged > a; git add a; rm a",
        "git switch -qd; git commit -q --allow-empty -m Loose; echo x > x; git add x; git commit -qm X",
    ],
)
def test_work_that_only_git_had_counts(box, app, work):
    tree = at_work(app, script=work)
    box.sweep()
    shutil.rmtree(tree)
    assert "has vanished" in box.report().warnings[0]


@pytest.mark.parametrize("move", ["git worktree move {0} {0}-moved", "mv {0} {0}-moved"])
def test_a_moved_worktree_has_not_vanished(box, app, move):
    tree = at_work(app)
    box.sweep()
    app.sh(move.format(tree))
    assert box.report().warnings == ()
    box.cli("undo", tree, code=1)


def test_a_worktree_that_cleanupd_took_has_not_vanished(box, app):
    tree = at_work(app)
    box.sweep()
    box.sh("echo newer > notes/plan", tree)
    before = state_of(app, tree)
    box.cli("park", tree)
    assert box.report().warnings == ()
    box.cli("undo", tree)
    assert state_of(app, tree) == before
    box.sweep()
    destroy(app, tree, "spike")
    assert len(box.report().warnings) == 1


def test_removing_the_missing_worktree_hides_no_files(box, app):
    tree = at_work(app)
    files = contents(tree)
    box.sweep()
    shutil.rmtree(tree)
    assert f"`cleanupd undo {tree}` brings it back" in box.sweep()[tree].detail
    assert [it["target"] for it in box.json("status")["vanished"]] == [str(tree)]
    box.cli("discard", tree)
    box.cli("undo", tree)
    assert contents(tree) == files


def test_a_new_worktree_at_the_path_is_not_overwritten(box, app):
    files = contents(tree := at_work(app))
    box.sweep()
    destroy(app, tree, "spike")
    at_work(app, "other", "echo new > new", at=tree)
    assert "has vanished" in box.report().warnings[0]
    assert "--to" in box.cli("undo", tree, code=1).stderr
    box.cli("undo", tree, "--to", box.root / "old")
    assert contents(box.root / "old") == files and box.report().warnings == ()


def test_undo_of_a_live_worktree_points_to_its_snapshots(box, app):
    box.cli("snapshot", "take", tree := at_work(app))
    assert "cleanupd snapshot list" in box.cli("undo", tree, code=1).stderr


def test_a_name_that_fits_two_is_refused(box, app):
    trees = [at_work(app, name, at=box.root / name / "app") for name in "ab"]
    box.sweep()
    for tree in trees:
        destroy(app, tree)
    assert "could mean" in box.cli("undo", "app", code=2).stderr


def test_files_of_a_submodule_come_back(box, app):
    box.sh("git init -q module; cd module; echo a > a; git add a; git commit -qm A")
    tree = at_work(app, script=f"git submodule -q add {box.root}/module sub; git commit -qm Sub; echo mine >> sub/a")
    box.sweep()
    box.sh("echo more >> sub/a", tree)
    box.sweep()
    destroy(app, tree, "spike")
    box.cli("undo", tree)
    assert (tree / "sub/a").read_text() == "a\nmine\nmore\n"


def test_restore_makes_a_detached_worktree_and_leaves_the_original_alone(box, app, other_filesystem):
    app.sh(EVERY_KIND)
    before = state_of(app, app.path)
    box.cli("snapshot", "take", app.path)
    for path in (box.root / "new/again", other_filesystem / "again"):
        box.cli("snapshot", "restore", snapshot_ids(box)[0], "--to", path)
        assert state_of(app, path) == (before[0], before[1].replace("branch.head main", "branch.head (detached)"))
    assert state_of(app, app.path) == before and box.json("trash", "list") == []


def test_restore_never_overwrites(box, app):
    box.cli("snapshot", "take", tree := at_work(app))
    shutil.rmtree(missing := app.worktree("missing"))
    (box.root / "file").touch()
    for path in (tree, missing, box.root / "file", box.root / "file/below", app.path / ".git/new"):
        box.cli("snapshot", "restore", snapshot_ids(box)[0], "--to", path, code=1)
    assert "no snapshot 0" in box.cli("snapshot", "restore", "0", "--to", "x", code=2).stderr
    assert box.json("trash", "list") == []


def test_before_the_first_commit_the_files_still_come_back(box, monkeypatch):
    box.sh("git init -q fresh; cd fresh; echo a > a; git add a; echo b > b")
    monkeypatch.chdir(box.root / "fresh")
    box.cli("snapshot", "take")
    assert (
        "only the snapshot's own files"
        in box.cli("snapshot", "restore", snapshot_ids(box)[0], "--to", "../again").stderr
    )
    assert contents(box.root / "again") == contents(box.root / "fresh")


def test_a_damaged_snapshot_is_refused_and_leaves_nothing(box, app):
    tree = at_work(app)
    box.sweep()
    blob = app.git("hash-object", tree / "notes/plan")
    destroy(app, tree, "spike")
    (app.path / ".git/cleanupd/snapshots/objects" / blob[:2] / blob[2:]).write_text("junk")
    assert "damaged" in box.cli("undo", tree, code=1).stderr
    assert not tree.exists() and box.json("trash", "list") == [] and app.git("for-each-ref", "refs/cleanupd") == ""


@pytest.mark.parametrize(
    "then", ["echo final >> new; git add .; git commit -qm Final", "git add .; git commit -q --amend -m Other"]
)
def test_a_draft_that_its_branch_has_replaced_is_no_loss_but_a_forgotten_file_is(box, app, then):
    tidy, sloppy = (at_work(app, name, "echo draft > new") for name in "ab")
    box.sh("echo KEY > .env", sloppy)
    box.sweep()
    for tree in (tidy, sloppy):
        box.sh(then, tree)
        app.git("worktree", "remove", tree)
    assert [text.split()[0] for text in box.report().warnings] == [str(sloppy)]


def test_a_new_branch_of_the_same_name_replaces_nothing(box, app):
    tree = at_work(app, script="true")
    box.sweep()
    app.sh(f"git worktree remove {tree}; git branch -qD spike; git branch spike main")
    assert "has vanished" in box.report().warnings[0]


def test_undo_takes_the_latest_worktree_of_a_name(box, app):
    box.cli("discard", tree := at_work(app, "old"))
    files = contents(at_work(app, "new", "true", at=tree))
    box.sweep()
    app.git("worktree", "remove", tree)
    box.sweep()
    box.cli("undo", tree)
    assert contents(tree) == files


def test_a_worktree_that_vanishes_again_is_saved_again(box, app):
    tree = at_work(app)
    box.sweep()
    destroy(app, tree)
    assert "`cleanupd undo` brings it back" in box.cli("trash", "show", tree, code=1).stderr
    box.cli("undo", tree)
    destroy(app, tree)
    assert "has vanished" in box.report().warnings[0]
    assert "vanished" in [it["reason"] for it in box.json("report")["needs_you"]]
    assert str(tree) in box.cli("status").stdout.partition("Deleted by something else")[2]


def test_undo_points_to_the_snapshot_from_before_a_clean(box, app):
    tree = at_work(app)
    box.sweep()
    box.sh("git clean -qfd", tree)
    box.sweep()
    destroy(app, tree)
    assert f"snapshot restore {snapshot_ids(box)[1]}" in box.cli("undo", tree).stderr


def test_a_file_that_has_outgrown_the_limit_comes_back_as_last_saved(box, app):
    tree = at_work(app, script="echo small > dev.db")
    box.configure(f'{SNAPSHOTS_ON}max_file = "1KB"')
    box.sweep()
    box.sh("head -c 2000 /dev/zero >> dev.db", tree)
    box.sweep()
    destroy(app, tree)
    assert "has vanished" in box.report().warnings[0] and "left out dev.db" in box.cli("undo", tree).stderr
    assert (tree / "dev.db").read_text() == "small\n"


def test_a_paused_rebase_can_be_finished(box, app):
    tree = at_work(app, script=STATES["rebase"])
    box.sweep()
    destroy(app, tree, "spike")
    box.cli("undo", tree)
    box.sh("git add .; GIT_EDITOR=true git rebase --continue; git fsck", tree)
    assert app.git("branch", "--show-current", cwd=tree) == "spike"


def test_a_worktree_inside_a_renamed_repo_has_not_vanished(box, app):
    at_work(app, at=app.path / "vendor/worktrees/spike")
    box.sweep()
    app.path = app.path.rename(app.path.with_name("renamed"))
    box.configure(SNAPSHOTS_ON)
    assert [text for text in box.report().warnings if "vanished" in text] == []
