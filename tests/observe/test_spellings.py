"""On a filesystem that ignores case and Unicode form, git's spelling of a name may not be the disk's."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support import folding
from tests.support.box import Box, eventually
from tests.support.builds import files_in, write

LIBFUSE = os.environ.get("FUSE_LIBRARY_PATH")  # where this is set, the tests fail rather than skip
COMPOSED, DECOMPOSED = "caf\N{LATIN SMALL LETTER E WITH ACUTE}", "cafe\N{COMBINING ACUTE ACCENT}"


@pytest.fixture
def box(tmp_path, monkeypatch):
    """Its repos and worktrees are on such a filesystem."""
    top, store = tmp_path / "box/code", tmp_path / "store"
    top.mkdir(parents=True), store.mkdir()
    environment = os.environ | {"FUSE_LIBRARY_PATH": LIBFUSE or ""}
    with subprocess.Popen([sys.executable, folding.__file__, store, top], env=environment) as server:
        try:
            eventually(lambda: os.path.ismount(top) or server.poll() is not None)
            if not os.path.ismount(top):
                assert not (LIBFUSE and os.access("/dev/fuse", os.W_OK) and os.geteuid() == 0)
                pytest.skip("cannot mount a FUSE filesystem here")
            with closing(Box(top.parent)) as made:
                monkeypatch.setenv("HOME", str(made.home))
                yield made
        finally:
            server.terminate()


def test_trim_takes_no_file_that_git_spells_another_way(box, app):
    tree = app.open_pr("a", at=box.root / "code/a")
    write(tree, {"web/node_modules/ours.js": "tracked", f"{COMPOSED}/node_modules/ours.js": "tracked"})
    write(tree, {"api/.gitignore": "", "api/.venv/mine.py": "untracked", "node_modules/x": "built"})
    box.sh(f"git add -f web {COMPOSED} api/.gitignore; git commit -qm Vendored", tree)
    box.sh(f"mv web x; mv x Web; mv api x; mv x API; mv {COMPOSED} x; mv x {DECOMPOSED}", tree)
    before = files_in(tree)
    box.cli("trim", tree)
    assert before - files_in(tree) == {"node_modules/x"}


def test_branch_that_is_checked_out_under_another_spelling_stays(box, app):
    merged = app.merged("fix", at=box.root / "code/fix")
    app.sh("git worktree remove ../fix; git worktree add -q ../live Fix; echo wip > ../live/notes")
    box.configure("prune_branches = true")
    box.sweep()
    assert not merged.exists() and app.branches() == ["fix", "main"]
    assert box.sh("git status --porcelain", box.root / "code/live") == "?? notes"


def test_process_and_link_keep_a_worktree_that_they_spell_another_way(box, app):
    used, linked, free = (app.merged(name, at=box.root / "code" / name) for name in ("used", "linked", "free"))
    box.spawn(["sleep", 600], box.root / "code/USED")
    box.sh(f"mkdir ~/bin; ln -s {box.root}/code/Linked/README ~/bin/tool")
    items = box.sweep()
    assert [items[tree].reason for tree in (used, linked, free)] == ["in-use", "needed", "merged"]
