"""A downloaded clone keeps nothing. Any work in it makes it a repo like any other."""

import pytest

from cleanupd.actions.kinds import trim
from tests.observe.scenes import sweep_with
from tests.support.box import contents
from tests.support.builds import cmake_build, files_in, pip_install, write

WORK = {
    "edit": "echo mine >> README",
    "hidden edit": "git update-index --assume-unchanged README; echo mine >> README",
    "untracked": "touch notes",
    "ignored": "echo secret > .env",
    "commit": "git commit -q --allow-empty -m Mine",
    "commit in the reflog": "git checkout -q --detach; git commit -q --allow-empty -m Mine; git checkout -q main",
    "branch": "git branch side $(git commit-tree -m Mine @^{tree})",
    "stash": "echo mine >> README; git stash -q",
    "bisect": "git bisect start",
    "worktree": "git worktree add -q --detach ../../../../elsewhere",
    "no remote": "git config --remove-section remote.origin",
    "lost remote": "git remote set-url origin /nowhere/library",
    "pulled": "git clone -q . ~/s; git -C ~/s commit -qm Mine --allow-empty; git pull -q ~/s; rm -rf ~/s",
    "remote in the worktree": "git remote set-url origin ../library",
    "note in its environment": "mkdir .venv; touch .venv/pyvenv.cfg .venv/notes.md",
    "ignored results": "mkdir build; touch build/results.csv",
    "repo inside": "git init -q node_modules/mine",
}


@pytest.fixture
def library(box):
    write(box.root / "library", {"README": "text\n", ".gitignore": ".env\n*.o\nnode_modules\n.venv\nbuild\n"})
    box.sh("git init -q; git add .; git commit -qm Start", box.root / "library")
    return box.root / "library"


def test_any_work_in_it_keeps_the_worktree(box, app, library):
    trees = {name: app.merged(name.replace(" ", "-")) for name in (*WORK, "built")}
    for name, tree in trees.items():
        box.sh(f"git clone -q {library} vendor/library; cd vendor/library; {WORK.get(name, 'echo code > a.o')}", tree)
    items = box.sweep()
    assert {name: items[tree].reason for name, tree in trees.items()} == dict.fromkeys(WORK, "nested-repo") | {
        "built": "merged"
    }


def test_it_is_no_ignored_work_and_comes_back_whole(box, app, library):
    tree = app.worktree("a")
    box.sh(f"git clone -q {library} vendor/library", tree)
    before = contents(tree)
    box.configure('[idle]\nempty = "0s"')
    assert box.sweep()[tree].reason == "empty" and box.json("trash", "show", tree)["ignored_work"] == []
    box.cli("trash", "compact"), box.cli("undo", tree)
    assert contents(tree) == before and box.sh("git fsck; git status --short", tree / "vendor/library") == ""


def test_one_that_git_does_not_ignore_keeps_the_worktree(box, app, library):
    box.sh(f"git clone -q {library} library", tree := app.merged("a"))
    assert box.reason(tree) == "nested-repo"


@pytest.mark.parametrize(
    ("work", "reason"), [("true", "merged"), (WORK["commit"], "nested-repo"), ("touch x", "nested-repo")]
)
def test_its_submodules_count_as_part_of_it(box, app, library, work, reason):
    box.sh(f"git init -q outer; cd outer; git submodule add -q {library} inner; git commit -qm Inner")
    tree = app.merged("a")
    box.sh(f"git clone -q --recurse-submodules {box.root}/outer vendor/outer; cd vendor/outer/inner; {work}", tree)
    assert box.reason(tree) == reason


def test_work_that_arrives_after_the_first_check_keeps_the_worktree(box, app, library):
    box.sh(f"git clone -q {library} vendor/library", tree := app.merged("a"))
    items = sweep_with(box, lambda: box.sh(WORK["commit"], tree / "vendor/library"))
    assert items[tree].reason == "nested-repo" and tree.exists()


def test_it_goes_with_the_cache_that_it_lies_in(box, app, library):
    (app.path / ".git/info/exclude").write_text("build/\n.venv/\n")
    tree = app.open_pr("a")
    cmake_build(tree / "build"), pip_install(tree / ".venv")
    for place in ("build/_deps/fmt-src", "build/third/fmt", ".venv/src/fmt", "vendor/fmt"):
        box.sh(f"git clone -q {library} {place}", tree)
    write(tree, {"build/third/notes.md": "mine"})
    assert box.json("trim", tree)["items"][0]["set_aside"] == []
    assert files_in(tree / "build") == {"CMakeCache.txt", "third/notes.md"} and files_in(tree / ".venv") == {
        ".gitignore"
    }
    assert (tree / "vendor/fmt/README").exists()


def test_swifts_checkouts_and_mirrors_go_although_git_fails_in_them_after_a_move(box, app, library):
    (app.path / ".git/info/exclude").write_text(".build/\n")
    tree = app.merged("a")
    app.commit(tree, "Package.swift"), app.hosted.pulls[-1].commits.append(app.git("rev-parse", "a"))
    box.sh(f"git clone -q --mirror {library} .build/repositories/log-1", tree)
    box.sh("git clone -q --shared $PWD/.build/repositories/log-1 .build/checkouts/log", tree)
    assert box.reason(tree) == "merged"
    box.cli("trash", "compact"), box.cli("undo", tree)
    assert not (tree / ".build").exists()


def test_a_commit_that_was_only_pushed_to_swifts_mirror_keeps_the_build(box, app, library):
    (app.path / ".git/info/exclude").write_text(".build/\n")
    write(tree := app.open_pr("a"), {"Package.swift": "source"})
    box.sh(
        f"git clone -q --mirror {library} .build/repositories/log-1; git clone -q .build/r*/* .build/checkouts/log",
        tree,
    )
    box.sh(f"{WORK['commit']}; git push -q origin @:refs/heads/fix", tree / ".build/checkouts/log")
    assert "is a repo" in box.json("trim", tree)["warnings"][0] and (tree / ".build/repositories/log-1").exists()


def test_a_cache_is_put_back_if_its_clone_is_worked_in_before_the_move(box, app, library, monkeypatch):
    box.sh(f"git clone -q {library} node_modules/fmt", tree := app.open_pr("a"))
    move = trim.move_away
    monkeypatch.setattr(trim, "move_away", lambda entry: (box.sh(WORK["edit"], tree / "node_modules/fmt"), move(entry)))
    assert box.json("trim", tree, code=1)["items"][0]["reason"] == "nested-repo"
    assert (tree / "node_modules/fmt/README").read_text() == "text\nmine\n"
