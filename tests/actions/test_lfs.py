"""Against the real Git LFS. `.ci/run` installs it."""

import shutil

import pytest

from tests.observe.scenes import entries_of
from tests.support.box import contents

pytestmark = pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")

MIB = 1 << 20


@pytest.fixture
def app(box):
    app = box.project()
    app.sh(
        f"git config lfs.url {box.github.url}/lfs; git lfs install --local --skip-repo; git lfs track '*.bin';"
        "head -c 2M /dev/urandom > lib/model.bin; git add .; git commit -qm Model;"
        "git update-ref refs/remotes/origin/main HEAD"
    )
    return app


def test_file_shares_its_bytes_with_the_store_and_outlives_it(box, app):
    original = contents(tree := app.merged("a"))
    box.sweep()
    box.configure('[trash]\ncompact_after = "0s"')
    (planned,), (done,) = box.report(dry_run=True).items, box.report().items
    assert (planned.bytes // MIB, done.bytes // MIB, box.json("du")["bytes"] // MIB) == (2, 2, 0)
    app.sh("rm -r .git/lfs/objects")
    assert box.json("du")["bytes"] // MIB == 2
    assert box.cli("trash", "get", "a", "lib/model.bin").stdout_bytes == original["lib/model.bin"][1]
    box.cli("undo", tree)
    assert contents(tree) == original and (tree / "lib/model.bin").stat().st_nlink == 1


@pytest.mark.parametrize("damage", ["rm $f", "chmod u+w $f; printf damaged | dd of=$f conv=notrunc"])
def test_file_that_the_store_lacks_or_has_damaged_stays(box, app, damage):
    original = contents(tree := app.merged("a"))
    box.sweep()
    app.sh(f"f=$(find .git/lfs/objects -type f); {damage}")
    box.cli("trash", "compact")
    assert (entries_of(app)[0] / "tree/lib/model.bin").exists()
    box.cli("undo", tree)
    assert contents(tree) == original


def test_discarded_commits_and_staged_versions_outlive_a_real_prune(box, app):
    tree = app.worktree("a")
    box.sh(
        "for v in one two; do echo $v > new.bin; git add .; git commit -qm $v; done;"
        "echo staged > new.bin; git add .; echo unstaged > new.bin",
        tree,
    )
    box.cli("discard", tree), box.cli("trash", "compact")
    count = "find .git/lfs/objects -type f | wc -l"
    before, after = app.sh(f"{count}; git lfs prune > /dev/null; {count}").split()
    assert int(after) <= int(before) - 2
    box.cli("undo", tree)
    shown = box.sh("for v in HEAD^ HEAD ''; do git cat-file --filters $v:new.bin; done; cat new.bin", tree)
    assert shown.split() == ["one", "two", "staged", "unstaged"]


@pytest.mark.parametrize("stage", ["git add .", "true"])
def test_patch_has_an_edited_file_whole_and_no_other(box, app, stage):
    app.sh("echo small > other.bin; git add .; git commit -qm Other")
    box.sh(f"echo retrained > lib/model.bin; {stage}", tree := app.worktree("a"))
    box.cli("park", tree), box.cli("trash", "compact")
    assert box.json("trash", "show", "a")["changed"] == ["lib/model.bin"]
    assert "lib/model.bin:1:retrained" in box.cli("trash", "grep", "retrained").stdout
    (box.root / "patch").write_bytes(patch := box.cli("trash", "diff", "a").stdout_bytes)
    box.sh(f"git apply {box.root}/patch", copy := app.worktree("copy"))
    assert (copy / "lib/model.bin").read_text() == "retrained\n" and b"other.bin" not in patch
