"""Undo restores, or refuses and changes nothing. A stuck entry fails no sweep, is reported, and can be purged."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from cleanupd.git import blobs
from cleanupd.operations import undo
from cleanupd.system import durable
from cleanupd.trash import directories
from tests.observe.scenes import add_submodules, entries_of, state_of
from tests.support.box import CLEANUPD, contents

FORGET = "git worktree prune; git reflog expire --expire=now --all; git gc -q --prune=now"
REWRITE = (
    "FILTER_BRANCH_SQUELCH_WARNING=1 git filter-branch --index-filter 'git rm -q --cached README' -- --all;"
    f"git for-each-ref --format='delete %(refname)' refs/original | git update-ref --stdin; {FORGET}"
)


def everything(box, app):
    view = app.sh("git for-each-ref; git worktree list; git config --local --list")
    return contents(box.root / "trees"), [contents(entry) for entry in entries_of(app)], view


def check_stuck(box, cause):
    """Follows the remedy, too."""
    box.configure('[trash]\ncompact_after = "0s"')
    first, second = box.report(), box.report()
    assert first.success and second.success and second.warnings == ()
    (stuck,) = box.json("verify", code=1)["stuck"]
    assert cause in stuck and stuck in box.cli("doctor", code=1).stdout
    box.cli(*re.search(r"`cleanupd (trash purge .*)`", stuck)[1].split(), "--yes")


@pytest.mark.parametrize("compacted", [False, True])
def test_rewritten_history(box, app, compacted):
    tree = app.merged("a")
    box.sweep()
    if compacted:
        box.cli("trash", "compact")
    app.sh(REWRITE)
    before = everything(box, app)
    assert "history rewritten" in box.cli("undo", tree, code=1).stderr
    box.cli("trash", "compact", code=0 if compacted else 1)
    assert everything(box, app) == before
    check_stuck(box, "history rewritten")
    assert (entries_of(app), app.sh("git for-each-ref refs/cleanupd; git fsck --no-dangling")) == ([], "")
    box.cli("verify")


def test_undo_that_was_cut_off_before_the_history_was_rewritten(box, app):
    app.merged("a")
    box.sweep()
    manifest = entries_of(app)[0] / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"done"', '"restoring"'))
    app.sh(REWRITE)
    assert "history rewritten" in box.report().warnings[0] and "history rewritten" in box.json("status")["stuck"][0]
    box.cli("trash", "purge", "--older-than", "0s", "--yes")
    check_stuck(box, "half done")
    assert entries_of(app) == [] and box.json("verify")["clean"]


@pytest.mark.parametrize("first", ["compact", "purge --yes", "undo"])
def test_copy_of_the_repo_leaves_the_originals_annex_alone(box, app, other_filesystem, first):
    tree = app.merged("a", at=other_filesystem / "a")
    before, copy = state_of(box, tree), f"{app.path}-copy"
    box.sweep()
    box.sh(f"cp -a {app.path} {copy}")
    command = ["undo", "a"] if first == "undo" else ["trash", *first.split()]
    result = box.cli(*command, "--repo", copy, code=0 if "purge" in first else 1)
    assert "purge" in first or f"a copy of {app.path}" in result.stderr
    box.cli("undo", "a", "--repo", app.path)
    assert state_of(box, tree) == before and os.listdir(other_filesystem) == ["a"]


def test_annex_goes_to_the_first_copy_that_uses_it_once_the_repo_has_moved(box, app, other_filesystem):
    tree = app.merged("a", at=other_filesystem / "a")
    before = contents(tree)
    box.sweep()
    box.sh(f"cp -a {app.path} first; mv {app.path} second")
    box.cli("trash", "compact", "--repo", "first")
    assert f"copy of {box.root}/first" in box.cli("undo", "a", "--repo", "second", code=1).stderr
    shutil.rmtree(box.root / "first")  # and with it the list of what was compacted
    assert "had gone from the trash" in box.cli("undo", "a", "--repo", "second").stderr
    assert contents(tree) == before


@pytest.mark.parametrize("compacted", [False, True])
def test_repo_that_has_moved_to_another_filesystem(box, app, other_filesystem, compacted):
    add_submodules(app)
    tree = app.merged("a")
    box.sh("git submodule -q update --init; mkdir vendor; cd vendor; echo x > a; ln a b; ln -s a c; mkfifo d", tree)
    before = state_of(box, tree)
    box.sweep()
    if compacted:
        box.cli("trash", "compact")
    box.sh(f"mv {app.path} {other_filesystem}")
    app.path = other_filesystem / "app"
    box.configure()
    box.cli("undo", tree)
    assert state_of(box, tree) == before and (tree / "vendor/a").samefile(tree / "vendor/b")
    assert box.sh("git rev-parse --show-toplevel; git status --porcelain", tree / "outer") == str(tree / "outer")
    assert (entries_of(app), os.listdir(tree.parent)) == ([], [tree.name])


def test_branch_comes_back_from_an_emptied_tmp(box, app, other_filesystem):
    tree, detached = (app.merged(name, at=other_filesystem / name) for name in "ab")
    dropped = box.sh("git commit -q --allow-empty -m Gone; git rev-parse HEAD; git reset -q HEAD^", tree)
    tip = box.sh("git switch -q --detach; git branch -qD b; git rev-parse HEAD", detached)
    box.sweep()
    box.sh(f"rm -r {other_filesystem}/.cleanupd-*")
    app.sh(FORGET)
    assert tip in box.cli("undo", detached, code=1).stderr
    box.cli("trash", "purge", detached, "--yes")
    assert "only the branch" in box.cli("undo", tree, code=1).stderr
    check_stuck(box, "no longer there")
    box.configure("prune_branches = true")
    assert box.reason("a") == "held" and app.sh(f"git gc -q --prune=now; git cat-file -t {dropped}") == "commit"


def test_files_that_a_cleaner_took_from_the_trash_are_missed_aloud(box, app):
    whole, compacted = app.merged("a"), app.merged("b")
    (compacted / ".env").write_text("KEY=1")
    before = contents(whole)
    box.sweep(compacted), box.cli("trash", "compact"), box.sweep()
    box.sh(f"rm -r {entries_of(app)[0]}/tree/.env {entries_of(app)[1]}/tree/lib")
    assert "lib/core.py" in box.cli("undo", whole).stderr and contents(whole) == before
    assert "1 file" in box.cli("undo", compacted).stderr


def test_what_only_an_alternate_had_comes_back_after_it_is_dropped_there(box, app):
    tree = app.merged("a")
    (tree / "node_modules").mkdir()
    box.sh(f"git clone -q --mirror --no-hardlinks {app.path} cache; git -C cache gc -q")
    app.sh(f"echo {box.root}/cache/objects > .git/objects/info/alternates; git gc -q --prune=now")
    before = state_of(box, tree)
    box.sweep()
    box.cli("trash", "compact")
    box.sh("git branch -qD a; git gc -q --prune=now", box.root / "cache")
    assert box.report().success and box.json("verify")["clean"]
    app.sh("git log --all; git gc -q --prune=now")
    box.cli("undo", tree)
    (tree / "node_modules").mkdir()
    assert state_of(box, tree) == before and app.sh("git fsck --no-dangling") == ""


def test_large_file_is_streamed(box, app, monkeypatch):
    monkeypatch.setattr(blobs, "BYTES_IN_MEMORY", 1000)
    app.sh("seq 500000 > large; seq 200 > one; seq 210 > two; seq 220 > three; git add .; git commit -qm Data")
    tree = app.merged("a")
    before = contents(tree)
    box.sweep(), box.cli("trash", "compact")
    assert not (entries_of(app)[0] / "tree/large").exists()
    box.cli("undo", tree)
    assert contents(tree) == before


@pytest.mark.parametrize("damage", ["rm -f {}", "cp -f $(ls .git/objects/*/* | grep -v {0} | head -n 1) {0}"])
def test_blob_that_is_gone_or_damaged(box, app, damage):
    tree = app.merged("a")
    blob = app.sh("git rev-parse a:pr101.txt")
    box.sweep(), box.cli("trash", "compact")
    app.sh(damage.format(f".git/objects/{blob[:2]}/{blob[2:]}"))
    before = everything(box, app)
    box.cli("undo", tree, code=1)
    assert everything(box, app) == before and box.report().success


@pytest.mark.parametrize("lock", ["refs/heads/a.lock", "packed-refs.lock", "config.lock"])
def test_lock_of_somebody_elses_is_named_and_left(box, app, lock):
    tree = app.merged("a")
    box.sweep()
    (app.path / ".git" / lock).touch()
    before = everything(box, app)
    assert lock in box.cli("undo", tree, code=1).stderr
    assert everything(box, app) == before and box.report().success and (app.path / ".git" / lock).exists()


@pytest.mark.parametrize(("module", "name"), [(directories, "move_to_restore_path"), (durable, "move_all")])
def test_undo_that_fails_unforeseen_retreats(box, app, monkeypatch, module, name):
    tree = app.merged("a")
    app.sh("git config branch.a.description mine")
    state = state_of(box, tree)
    box.sweep()
    before = everything(box, app)
    with monkeypatch.context() as patch:
        patch.setattr(module, name, lambda *_: 1 / 0)
        assert "ZeroDivisionError" in box.cli("undo", tree, code=1).stderr
    assert everything(box, app) == before and box.json("verify")["clean"]
    box.cli("undo", tree)
    assert state_of(box, tree) == state


def test_commit_that_was_reset_away_is_kept_behind_no_ref(box, app):
    tree = app.merged("a")
    dropped = app.commit(tree, "secret", "KEY")
    box.sh("git reset -q --hard HEAD^", tree)
    box.sweep()
    app.sh(f"git init -q --bare {box.root}/mirror; git push -q --mirror {box.root}/mirror")
    assert subprocess.run(["git", "-C", box.root / "mirror", "cat-file", "-e", dropped]).returncode
    assert dropped not in app.sh(f"git rev-list --all; {FORGET}")
    box.cli("undo", tree)
    assert box.sh(f"git gc -q --prune=now; git show {dropped}:secret", tree) == "KEY"


def test_blobs_of_a_resolved_conflict_come_back(box, app):
    tree = app.merged("a")
    box.sh(
        "echo stashed > pr101.txt; git stash -q; echo staged > pr101.txt; git add .; git stash pop -q || :;"
        "git checkout HEAD -- pr101.txt; git stash drop -q; git ls-files --resolve-undo | grep -q pr101",
        tree,
    )
    box.sweep()
    app.sh(FORGET)
    box.cli("undo", tree)
    blobs = box.sh("git ls-files --resolve-undo | cut -d' ' -f2 | git cat-file --batch-check='%(objecttype)'", tree)
    assert blobs.split() == ["blob"] * 3


def test_purge_of_a_name_that_is_not_in_the_trash_touches_nothing(box, app):
    app.merged("a")
    box.sweep()
    done = subprocess.run([*CLEANUPD, "trash", "purge", "a", "nothing", "--yes"], capture_output=True, text=True)
    assert done.returncode == 2 and "trash list" in done.stderr and len(entries_of(app)) == 1


def test_shallow_history_ends_where_it_did(box, app):
    app.sh("git switch -qc deep; for n in 1 2 3; do git commit -q --allow-empty -m $n; done; git switch -q main")
    box.sh(f"mv {app.path} up; git clone -q --depth 1 -o up file://$PWD/up {app.path}")
    app.sh("git remote add origin https://hub.test/team/app")
    tree = app.merged("a")
    box.sh("git fetch -q --depth 1 up deep; git switch -q --detach FETCH_HEAD; git switch -q a", tree)
    before = state_of(box, tree)
    box.sweep(), app.sh(FORGET), box.cli("undo", tree)
    assert state_of(box, tree) == before and app.sh("git gc -q --prune=now; git fsck --no-dangling") == ""


def test_trunk_history_is_not_copied_and_its_loss_breaks_nothing(box, app):
    tree = app.merged("a")
    app.sh(
        "head -c 1M /dev/urandom > big; git add big; git commit -qm Big; git update-ref refs/remotes/origin/main main"
    )
    box.sh("git switch -q --detach main; git commit -q --allow-empty -m Idea; git switch -q a", tree)
    box.sweep()
    assert 0 < sum(file.stat().st_size for file in entries_of(app)[0].glob("objects/pack/*")) < 100_000
    app.sh(f"git reset -q --hard HEAD^; git update-ref refs/remotes/origin/main main; rm .git/ORIG_HEAD; {FORGET}")
    assert "rewritten trunk" in box.cli("undo", tree).stderr
    assert app.sh("git gc -q --prune=now; git fsck --no-dangling") == ""


def test_file_is_not_compacted_while_gits_copy_is_damaged(box, app):
    app.sh("seq 20000 > data; git add .; git commit -qm Data")
    app.merged("a")
    box.sweep()
    blob = app.sh("git rev-parse main:data")
    box.sh(f"chmod u+w {blob[2:]}; truncate -s 5000 {blob[2:]}", app.path / ".git/objects" / blob[:2])
    box.cli("trash", "compact")
    assert (entries_of(app)[0] / "tree/data").exists()


def test_broken_branch_of_the_users_does_not_stop_an_undo(box, app):
    tree = app.merged("a")
    box.sweep()
    (app.path / ".git/refs/heads/broken").write_text("1" * 40 + "\n")
    box.cli("undo", tree)
    assert tree.exists()


def test_another_directory_is_not_taken_for_a_worktree_whose_annex_is_gone(box, app, other_filesystem):
    tree = app.merged("a", at=other_filesystem / "a")
    box.sweep()
    manifest = entries_of(app)[0] / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"done"', '"restoring"'))
    box.sh(f"rm -r {other_filesystem}/.cleanupd-*; mkdir {tree}")
    assert "no longer there" in box.cli("undo", tree, code=1).stderr and app.worktrees() == []
    app.sh("git branch -D a")
    box.sweep()
    assert app.branches() == ["main"] and len(entries_of(app)) == 1


def test_branch_that_is_checked_out_anew_is_not_checked_out_twice(box, app):
    tree = app.merged("a")
    box.sweep()
    app.sh(f"git switch -qc a {app.hosted.pulls[0].commits[0]}")
    assert "detached" in box.cli("undo", tree).stderr and box.sh("git status -sb", tree) == "## HEAD (no branch)"


def test_damaged_manifest_and_notes_are_named_with_a_remedy_that_works(box, app):
    app.merged("a")
    folder = app.lineage("7-lld", "closed")
    box.sweep()
    (app.path / ".git/cleanupd/notes.json").write_text("")
    assert "notes.json" in box.cli("undo", folder, code=1).stderr and not folder.exists()
    (app.path / ".git/cleanupd/notes.json").unlink()
    (entries_of(app)[1] / "manifest.json").write_text("")
    box.sh(re.search("run `(.*)`", box.cli("trash", "purge", 2, "--yes", code=1).stderr)[1])
    assert box.json("verify")["clean"] and app.sh("git for-each-ref refs/cleanupd") == ""


def lose_object(app, name):
    (app.path / ".git/objects" / name[:2] / name[2:]).unlink()


def test_tip_is_checked_even_if_a_remote_trunk_has_it(box, app):
    tree = app.merged("a")
    files = app.sh("git update-ref refs/remotes/origin/HEAD a; git rev-parse a^{tree}")
    box.sweep()
    lose_object(app, files)
    assert "no longer has commit" in box.cli("undo", tree, code=1).stderr and not tree.exists()


def test_entry_whose_pinned_commit_is_lost_can_still_be_purged(box, app):
    app.merged("a")
    tip = app.sh("git rev-parse a")
    box.sweep()
    lose_object(app, tip)
    box.cli("trash", "purge", "--yes")
    assert app.sh("git gc -q; git for-each-ref refs/cleanupd") == "" and box.json("trash", "list") == []


def test_undo_acts_on_its_entry_as_it_is_once_it_has_the_repos_lock(box, app, monkeypatch):
    before = contents(tree := app.merged("a"))
    box.sweep()
    real, pending = undo.lock_repo, [f"XDG_STATE_HOME={box.root}/other {shlex.join(CLEANUPD)} trash compact"]

    def after_another_cleanupd(*arguments):
        while pending:
            box.sh(pending.pop())
        return real(*arguments)

    monkeypatch.setattr(undo, "lock_repo", after_another_cleanupd)
    box.cli("undo", tree)
    assert contents(tree) == before and not pending
