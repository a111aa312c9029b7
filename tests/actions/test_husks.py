"""What a dev server makes again at a removed worktree's path does not block its undo."""

import pytest

from cleanupd.system import durable
from tests.support.box import contents
from tests.support.builds import npm_install, write

HUSK = "mkdir -p .next/cache tmp/pids; echo x > .next/cache/trace"


@pytest.fixture
def tree(box, app):
    tree = app.merged("a")
    box.sweep()
    box.sh(f"mkdir {tree}; cd {tree}; {HUSK}")
    return tree


def test_undo_deletes_it(box, app, tree):
    box.cli("undo", tree)
    assert box.sh("git status --short --ignored --branch", tree) == "## a" and not (tree / "tmp").exists()
    assert list(tree.parent.iterdir()) == [tree]


@pytest.mark.parametrize(
    "mine", ["touch tmp/notes", "ln -s /etc link", "git init -q .next/repo", "echo patch > node_modules/left/index.js"]
)
def test_anything_else_in_it_is_never_overwritten(box, tree, mine):
    npm_install(tree / "node_modules")
    box.sh(mine, tree)
    before = contents(tree.parent)
    assert "is taken" in box.cli("undo", tree, code=1).stderr and contents(tree.parent) == before


def test_a_file_that_arrives_just_before_the_rename_is_put_back(box, tree, monkeypatch):
    move = durable.move

    def late(source, destination):
        write(tree, {"notes": "mine"} if source == tree else {})
        move(source, destination)

    monkeypatch.setattr(durable, "move", late)
    box.cli("undo", tree, code=1)
    assert (tree / "notes").read_text() == "mine" and list(tree.parent.iterdir()) == [tree]


def test_a_path_that_the_user_names_must_be_free(box, tree):
    (box.root / "empty").mkdir()
    assert "is taken" in box.cli("undo", tree, "--to", box.root / "empty", code=1).stderr
