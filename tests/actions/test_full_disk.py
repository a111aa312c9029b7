"""Freeing a disk that is full, and going on past what cannot be freed."""

import json
import os
import re
import subprocess
from contextlib import closing

import pytest

from cleanupd.actions import remove
from cleanupd.actions.kinds import archive, worktree
from cleanupd.observe import candidates, gather, inspection, proofs
from cleanupd.policy import plan
from tests.observe.scenes import entries_of
from tests.support.box import Box, contents
from tests.support.builds import npm_install, write
from tests.support.users import as_a_user

MIB = 1 << 20


@pytest.fixture(params=["with the ledger", "without the ledger"])
def small(request, tmp_path, monkeypatch):
    """A box whose repo and worktrees are on a small filesystem, and the top of that."""
    top = tmp_path / "box" if request.param == "with the ledger" else tmp_path / "box/code"
    top.mkdir(parents=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m,nr_inodes=4000", "none", top]).returncode:
        pytest.skip("cannot mount a tmpfs here")
    try:
        with closing(Box(tmp_path / "box")) as box:
            monkeypatch.setenv("HOME", str(box.home))
            yield box, top
    finally:
        subprocess.run(["umount", "--lazy", top])


def free(top):
    return os.statvfs(top).f_bavail * os.statvfs(top).f_frsize


FILLS = {"bytes": "cat /dev/zero >> fill || :", "files": "mkdir many; cd many; seq 4000 | xargs touch || :"}


@pytest.mark.parametrize(
    ("command", "fill"),
    [
        ("trash compact", "bytes"),
        ("trash purge --yes", "bytes"),
        ("sweep --once", "bytes"),
        ("trash purge --yes", "files"),
    ],
)
def test_trash_frees_a_full_disk_and_that_is_recorded(small, command, fill):
    box, top = small
    tree = box.project().merged("a", at=box.root / "code/a")
    box.sh("mkdir node_modules; head -c 8M /dev/zero > node_modules/x", tree)
    box.sweep()
    box.configure('[trash]\ncompact_after = "0s"')
    box.sh(FILLS[fill], top)
    before = free(top)
    assert len(box.json("trash", "list")) == 1 and box.json("status")["trash"]["entries"] == 1
    box.cli(*command.split())
    assert free(top) - before > 7 * MIB and [row["outcome"] for row in box.json("log", "--kind", "trash")] == ["done"]


def test_full_disk_is_freed_with_no_cache_and_a_list_larger_than_the_reserve(small):
    box, top = small
    app = box.project()
    app.sh("for n in $(seq 1500); do echo same > lib/$(printf %0240d $n); done; git add .; git commit -qm Many")
    tree = app.merged("a", at=box.root / "code/a")
    before = contents(tree)
    box.sweep()
    box.sh("rm -f home/.local/state/cleanupd/reserve/{1,2,3,4,5,6,7,8,9,10,11,12,13}")
    box.sh(FILLS["bytes"], top)
    box.cli("trash", "compact")
    assert free(top) > 3 * MIB
    box.sh(FILLS["bytes"], top)
    assert "No space" in box.cli("undo", tree, code=1).stderr and box.json("trash", "list")[0]["state"] == "compacted"
    (top / "fill").unlink()
    box.cli("undo", tree)
    assert contents(tree) == before


def test_sweeps_of_a_full_disk_remove_and_then_free_and_keep_their_reserve(small):
    box, top = small
    app = box.project()
    tree = app.open_pr("a", at=box.root / "code/a")
    box.sh("mkdir node_modules; head -c 8M /dev/zero > node_modules/x", tree)
    box.configure('[trash]\ncompact_after = "0s"')
    for _ in range(3):
        box.sweep()
        box.sh(FILLS["bytes"], top)
    app.hosted.pulls[0].state = "MERGED"
    box.sweep(), box.sweep()
    assert not tree.exists() and free(top) > 7 * MIB


def test_trim_frees_a_full_disk_as_much_as_it_says(small):
    box, top = small
    tree = box.project().open_pr("a", at=box.root / "code/a")
    box.sh("mkdir node_modules; head -c 4M /dev/zero | tee node_modules/own > ../store; ln ../store node_modules", tree)
    box.sh("truncate -s 1G node_modules/sparse; ln node_modules/{own,again}", tree)
    box.sweep()
    foreseen = box.json("du")["cache_bytes"], box.json("trim", tree, "--dry-run")["items"][0]["bytes"]
    box.sh(FILLS["bytes"], top)
    (item,) = box.json("trim", tree)["items"]
    assert [amount // MIB for amount in (*foreseen, item["bytes"])] == [4, 4, 4] and 3.5 * MIB < free(top) <= 4 * MIB


def test_files_of_a_container_are_named_once_and_all_else_is_freed(box, app):
    as_a_user("--version")
    tree = app.merged("a")
    box.sh("mkdir -p node_modules/{a,theirs,z}; for d in node_modules/*; do head -c 1M /dev/zero > $d/f; done", tree)
    box.sh("chown -R 1234 node_modules/theirs; chown 1234 lib", tree)
    box.configure('[trash]\ncompact_after = "0s"')
    sweeps = [as_a_user("sweep", "--once") for _ in range(3)]
    box.configure('[trash]\nretention = "0s"')
    sweeps += [as_a_user("sweep", "--once") for _ in range(2)]
    assert [(done.returncode, "sudo rm" in done.stderr) for done in sweeps] == [(0, it) for it in (0, 1, 0, 1, 0)]
    (entry,) = entries_of(app)
    left = {str(path.relative_to(entry)) for path in entry.rglob("*") if path.is_file()}
    assert left == {"purging.json", "compacted.json", "tree/lib/core.py", "tree/node_modules/theirs/f"}
    assert app.sh("git for-each-ref refs/cleanupd") == ""
    (stuck,) = json.loads(as_a_user("verify", "--json").stdout)["stuck"]
    box.sh(re.search("`sudo (.*)`", stuck)[1])
    assert as_a_user("sweep", "--once").returncode == 0 and entries_of(app) == []


def test_sparse_partial_clone_is_compacted_and_comes_back(box, app):
    app.sh("git config uploadpack.allowFilter true; mkdir other; echo o > other/o; git add .; git commit -qm Other")
    box.sh(f"mv {app.path} up; git clone -q --filter=blob:none --sparse -o up file://$PWD/up {app.path}")
    app.sh("git remote add origin https://hub.test/team/app")
    tree = app.merged("a")
    box.sh("git commit -q --allow-empty -m Dropped; git reset -q HEAD^", tree)
    before = contents(tree)
    box.sweep(), box.cli("trash", "compact"), box.cli("verify")
    assert not (entries_of(app)[0] / "tree/README").exists()
    box.cli("undo", tree)
    assert contents(tree) == before


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (candidates, "read_candidate"),
        (gather, "read_folder"),
        (proofs, "prove_merged"),
        (proofs, "prove_complete"),
        (inspection, "read_contents"),
        (plan, "decide_removal"),
        (plan, "decide_archive"),
        (remove, "_draft"),
        (remove, "rescue_lineage"),
        (archive, "_draft"),
        (archive, "_rename"),
        (worktree, "compact"),
    ],
)
def test_unforeseen_error_in_one_item_stops_no_other(box, app, monkeypatch, module, name):
    app.merged("old-unlucky"), app.merged("old")
    box.sweep()
    box.configure('[trash]\ncompact_after = "0s"')
    app.merged("unlucky"), app.lineage("7-unlucky", "closed")
    others, real = [app.merged("fine"), app.lineage("8-fine", "closed")], getattr(module, name)

    def sometimes(*args):
        subjects = [getattr(arg, "subject", getattr(arg, "entry", arg)) for arg in args]
        if any("unlucky" in str(getattr(subject, "target", "")) for subject in subjects):
            raise RecursionError("too deep")
        return real(*args)

    monkeypatch.setattr(module, name, sometimes)
    report = box.report()
    assert any("RecursionError" in text for text in (*report.errors, *report.warnings))
    assert not any(map(os.path.exists, others)) and box.json("trash", "list")[-1]["state"] == "compacted"


def test_lineage_of_any_depth_is_rescued(box, app):
    tree, deep = app.merged("a"), "d/" * 600
    box.sh(f"mkdir -p {deep}; touch {deep}f", app.lineage("7-lld", checkout=tree))
    try:
        assert box.sweep()[tree].outcome == "done" and os.path.exists(f"{app.done}/7-lld/{deep}f")
    finally:
        box.sh("rm -rf code trees")  # too deep for pytest's own tidying


def test_edited_file_is_set_aside_on_a_full_disk(small):
    box, top = small
    tree = box.project().open_pr("a", at=box.root / "code/a")
    npm_install(tree / "node_modules")
    box.sh("head -c 8M /dev/zero > node_modules/x", tree)
    write(tree, {"node_modules/left/index.js": "p" * MIB})
    box.sweep()
    box.sh(FILLS["bytes"], top)
    box.cli("trim", tree)
    assert box.cli("trash", "get", tree, "node_modules/left/index.js").stdout == "p" * MIB and free(top) > 6 * MIB


@pytest.mark.parametrize("fill", FILLS)
def test_free_works_through_every_stage_on_a_full_disk(small, fill):
    box, top = small
    app = box.project()
    trees = [app.open_pr(name, at=box.root / "code" / name) for name in ("merged", "open")]
    for tree in trees:
        box.sh("mkdir node_modules; head -c 4M /dev/zero > node_modules/x", tree)
    box.sweep()
    app.hosted.pulls[0].state = "MERGED"
    box.sh(FILLS[fill], top)
    before = free(top)
    box.cli("free", "7MiB", "--dry-run"), box.cli("free", "7MiB", "--yes")
    assert free(top) - before > 7 * MIB and not trees[0].exists() and not (trees[1] / "node_modules").exists()
