"""What a released version wrote must open whole in every later one. Never regenerate these samples; add new ones.

Format 1 is a box at /tmp/box after one sweep and a compaction: the worktree `fix` was removed and `7-lld` archived,
`held` is held, and `registered` is registered for PR 103.

Each `scenes.tar.xz` has more boxes, of the kind that `tests/recovery` builds. All but `settled` were killed part-way.
`unfinished.tar.xz` has one with a parked and a discarded worktree. `disk.tar.xz` has a trim that was killed after its
first rename, and a compacted worktree with a file in Git LFS. `made-by-hand.tar.xz` has what version 0.2
took without a look: a patch and a key in caches, an ignored plan in an `empty` worktree, and a trial merge.

Format 3 has files that were set aside by a trim and by a compaction, and a trim that was killed while it did that.
Its `whole-box.tar.xz` has a deletion of external output that was killed after its rename, and a teardown that is owed.
Its `snapshots.tar.xz` has snapshots, in their format 1, of two worktrees that git removed. A sweep has noticed one.
"""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.observe.scenes import later
from tests.support.builds import files_in
from tests.support.github import PullRequest

SAMPLE = Path(__file__).with_name("1")
WRITTEN_AT = "/tmp/box"


@pytest.fixture
def old_box(box):
    """The sample, with its paths moved into the box."""
    subprocess.run(["tar", "-xzf", SAMPLE / "disk.tar.gz", "--no-same-owner", "-C", box.root], check=True)
    git_dir = box.root / "code/app/.git"
    for manifest in SAMPLE.glob("*.manifest.json"):
        shutil.copy(manifest, git_dir / "cleanupd" / manifest.name.replace(".", "/", 1))
    box.state.mkdir(parents=True)
    shutil.copy(SAMPLE / "ledger.db", box.ledger)
    move_in(box)
    return box


def scene(box, name, version="1", archive="scenes"):
    """Returns the primary checkout."""
    archive = SAMPLE.with_name(version) / f"{archive}.tar.xz"
    box.sh(
        f"tar -xJf {archive} --no-same-owner --strip-components=1 {name}; mkdir -p {box.state}; mv state/* {box.state}"
    )
    move_in(box)
    box.configure(f'prune_branches = true\n[[repo]]\npath = "{box.root}/code/app"\n[trash]\nretention = "forever"')
    box.github.host("team/app").issues.update({7: None, 8: None})
    return box.root / "code/app"


def move_in(box):
    git_dir = box.root / "code/app/.git"
    names = ("manifest.json", "purging.json", "teardown.json", "gitdir", ".git")
    files = [file for file in box.root.rglob("*") if file.name in names and file.is_file()]
    for file in (*files, *git_dir.glob("cleanupd/snapshots/series/*/*.json")):
        file.write_text(file.read_text().replace(WRITTEN_AT, str(box.root)))
    with closing(sqlite3.connect(box.ledger)) as ledger, ledger:
        columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        for table, column in ledger.execute(f"{columns} AND c.type = 'TEXT'").fetchall():
            ledger.execute(f'UPDATE {table} SET "{column}" = replace("{column}", ?, ?)', (WRITTEN_AT, str(box.root)))
        # tar keeps times only to a fraction of a microsecond, and a worktree is known by this one.
        for target, born_ns in ledger.execute("SELECT target, born_ns FROM marks WHERE born_ns").fetchall():
            os.utime(git_dir / "worktrees" / Path(target).name / "commondir", ns=(born_ns, born_ns))


def check_fix_is_back(box, with_worktree=True):
    """With the commit that was amended away."""
    app = box.root / "code/app"
    box.sh("git gc -q --prune=now; git fsck", app)
    assert box.sh("git show fix@{1}:README; git config branch.fix.remote", app).split("\n") == [
        "draft of fix",
        "origin",
    ]
    if with_worktree:
        shown = box.sh("git status -s; cat .env README lib/core.py; stat -c %a README lib", box.root / "trees/app-fix")
        assert shown.split("\n") == ["SECRET=fix", "fix", "ANSWER = 42", "640", "750"]
    assert "locked" not in box.sh("git worktree list --porcelain", app)


def test_ledger_of_format_1_keeps_its_history_holds_and_registrations(old_box):
    expected = json.loads((SAMPLE / "log.json").read_text().replace(WRITTEN_AT, str(old_box.root)))
    assert [{key: row[key] for key in expected[0]} for row in old_box.json("log")] == expected
    old_box.github.host("team/app").pulls.append(PullRequest(103, "other", ["ab" * 20], "OPEN"))
    reasons = {Path(item.target).name: item.reason for item in old_box.report().items if item.kind == "worktree"}
    assert reasons == {"app-held": "held", "app-registered": "pr-open"}


def test_trash_of_format_1_can_be_undone(old_box):
    assert [entry["state"] for entry in old_box.json("trash", "list")] == ["compacted", "archived"]
    old_box.cli("undo", "--sweep", 1)
    shown = old_box.sh("git status -sb; git config branch.fix.remote; cat .env README", old_box.root / "trees/app-fix")
    assert shown.splitlines() == ["## fix", "origin", "KEY=1", "An app."]
    assert os.listdir(old_box.root / "code/app/docs/lineage/active/7-lld") == ["001-lld.md"]


def test_trash_of_a_newer_format_is_named_and_left_alone(old_box):
    for manifest in old_box.root.rglob("manifest.json"):
        manifest.write_text(manifest.read_text().replace('"format":1', '"format":99'))
    assert "Upgrade cleanupd" in old_box.cli("trash", "purge", "--yes").stderr
    assert len(list(old_box.root.rglob("manifest.json"))) == 2


def test_holds_of_format_1_move_into_the_repo_even_after_it_was_renamed(old_box):
    old_box.sh("mv code/app code/renamed; git -C code/renamed worktree repair")
    old_box.github.host("team/app")
    for _ in range(2):
        items = old_box.report(repos="code/renamed").items
        assert [item.reason for item in items if item.target.endswith("app-held")] == ["held"]
        shutil.rmtree(old_box.state)


@pytest.mark.parametrize(
    "name",
    ["removal-moved", "removal-branch-deleted", "branch-deleted", "undo-expanding", "undo-registered", "compaction"],
)
@pytest.mark.parametrize("power_cut", [False, True])
def test_half_done_work_of_format_1_is_settled(box, name, power_cut):
    app = scene(box, name)
    box.sh("git worktree prune; git gc -q --prune=now", app)
    if power_cut:  # what that version had not flushed
        box.sh(
            "find . -name locked -o -path '*/tree/.git' | xargs -r truncate -s 0; touch .git/refs/heads/fix.lock", app
        )
        if name == "undo-expanding":
            box.sh(
                "cd .git/cleanupd/*/tree; touch -r lib/core.py ../time; : > lib/core.py; touch -r ../time lib/core.py",
                app,
            )
    if name == "compaction":
        box.sh("rm -f .git/refs/heads/fix.lock", app)
        box.cli("undo", "fix")
    assert box.report().warnings == () and box.json("verify")["clean"] and box.json("trash", "list") == []
    check_fix_is_back(box, with_worktree=name != "branch-deleted")


def test_half_done_archive_and_purge_of_format_1_are_settled(box):
    app = scene(box, "archive-moved")
    assert box.report().warnings == () and (app / "docs/lineage/active/7-lld/001-lld.md").exists()
    box.sh(f"chmod -R u+w code; rm -r code trees {box.state}")
    scene(box, "purge")
    assert box.report().warnings == () and box.sh("git for-each-ref refs/cleanupd; find .git -name .env", app) == ""


def test_first_sweep_ends_the_leaks_of_format_1(box):
    app = scene(box, "settled")
    assert "Draft" in box.sh("git log --format=%s --glob=refs/cleanupd", app)
    (move,) = box.json("status")["awaiting_commit"]
    assert [item.reason for item in box.sweep().values() if item.kind != "trash"].count("held") == 2
    box.sh(move["command"])
    history = box.sh("git gc -q --prune=now; git log --all -p", app)
    assert "done/7-testing/001-lld.md" in history and "draft of fix" not in history and "private" not in history
    box.cli("undo", "fix")
    check_fix_is_back(box)


@pytest.mark.parametrize("name", ["removal-branch-deleted", "branch-deleted", "undo-registered", "compaction"])
def test_half_done_work_of_format_2_is_settled(box, name):
    box.sh("git worktree prune; git gc -q --prune=now", scene(box, name, "2"))
    if name == "compaction":
        box.cli("undo", "fix")
    assert box.report().warnings == () and box.json("verify")["clean"] and box.json("trash", "list") == []
    check_fix_is_back(box, with_worktree=name != "branch-deleted")


def test_half_done_purge_of_format_2_is_settled(box):
    app = scene(box, "purge", "2")
    assert box.report().warnings == () and box.sh("git for-each-ref refs/cleanupd; find .git -name .env", app) == ""


def test_entries_holds_and_notes_of_format_2_open(box):
    app = scene(box, "settled", "2")
    status = box.json("status")
    assert [os.path.basename(target) for target in status["held"]] == ["app-kept", "held", "8-held"]
    assert status["awaiting_commit"][0]["targets"] == [str(app / "docs/lineage/active/7-lld")]
    box.sh("git gc -q --prune=now", app)
    for target in ("fix", "7-lld", "9-lld"):
        box.cli("undo", target)
    check_fix_is_back(box)
    assert box.sh("git status --porcelain -uno; git branch --list 'cleanupd/*'", app) == ""


def test_parked_and_discarded_work_of_format_2_comes_back(box):
    app = scene(box, "unfinished", "2", archive="unfinished")
    assert {entry["reason"] for entry in box.json("trash", "list")} == {"parked", "discarded"}
    for name in ("parked", "discarded"):
        box.cli("undo", name)
        shown = box.sh("git status -sb; git show :README :3:new; cat README .env", box.root / "trees" / name)
        assert shown.split("\n") == [
            *(f"## {name}", "MM README", " D lib/core.py", "UU new", "?? notes"),
            *(f"staged {name}", f"stashed {name}", "unstaged", "SECRET"),
        ]
        assert box.sh(f"git show {name}@{{1}}:new; git rev-parse worktree-{name}", app).startswith(f"draft of {name}")


def test_half_done_trim_of_format_2_is_carried_through(box):
    scene(box, "trim", "2", archive="disk")
    assert box.report().warnings == () and box.json("trash", "list") == []
    assert [row["outcome"] for row in box.json("log", "--kind", "caches")] == ["done"]
    assert box.sh("cat notes node_modules/x; ls lib", box.root / "trees/fix").split() == ["idea", "cached", "core.py"]


def test_lfs_file_of_format_2_comes_back(box):
    scene(box, "lfs", "2", archive="disk")
    box.cli("undo", "fix")
    assert (box.root / "trees/app-fix/model.bin").read_bytes() == b"weights\n" * 200


def test_entry_of_format_2_loses_nothing_made_by_hand_when_it_is_compacted(box):
    scene(box, "by-hand", "2", archive="made-by-hand")
    box.cli("trash", "compact"), box.cli("undo", "fix")
    assert box.cli("trash", "get", "fix", "node_modules/left/index.js").stdout == "patched"
    assert files_in(box.root / "trees/app-fix/vendor") == {"target/CACHEDIR.TAG", "target/deploy/key.json"}


def test_entries_of_format_2_are_checked_before_their_purge(box):
    app = scene(box, "by-hand", "2", archive="made-by-hand")
    box.sh("git reset -q --hard HEAD^", app)
    box.configure(f'[[repo]]\npath = "{app}"')

    def sweep(days):
        with later(days=days):
            warnings = box.report().warnings
        return warnings, {Path(entry["target"]).name: entry["reason"] for entry in box.json("trash", "list")}

    warnings, left = sweep(days=9000)
    assert left == {"app-fix": "merged", "app-plan": "parked", "app-trial": "parked"} and len(warnings) == 3
    assert "vendor/target/deploy/key.json) is purged on" in "".join(warnings)
    assert sweep(days=9029) == ((), left)
    assert sweep(days=9031) == ((), {"app-plan": "parked", "app-trial": "parked"})


@pytest.mark.parametrize(("name", "targets"), [("settled", ["fix", "built"]), ("trim", ["fix"])])
def test_set_aside_files_of_format_3_can_be_read(box, name, targets):
    scene(box, name, "3")
    assert box.report().warnings == () and box.json("verify")["clean"]
    for target in targets:
        for path in ("node_modules/mine.js", "node_modules/a/patched.js"):
            assert box.cli("trash", "get", target, path).stdout == "patched"
    if name == "settled":
        box.cli("undo", "fix")
        check_fix_is_back(box)


def test_format_3_deletion_of_external_output_is_finished_and_an_owed_teardown_runs(box):
    app = scene(box, "killed", "3", "whole-box")
    box.config.write_text(f'{box.config.read_text()}\n[hooks]\nteardown = ["sh", "-c", "echo $CLEANUPD_BRANCH > torn"]')
    box.sweep()
    (entry,) = box.json("trash", "list")
    assert box.cli("trash", "get", entry["action"], *entry["set_aside"]).stdout == "patched"
    assert [row["reason"] for row in box.json("log", "--kind", "caches")] == ["external"]
    assert (app / "torn").read_text() == "fix\n" and box.json("verify")["clean"]


@pytest.mark.parametrize("name", ["noticed", "unnoticed"])
def test_a_vanished_entry_and_a_snapshot_come_back(box, name):
    scene(box, "vanished", "3", "snapshots")
    assert [entry["branch"] for entry in box.json("trash", "list")] == ["noticed"]
    assert [snapshot["files"] for snapshot in box.json("snapshot", "list", name)] == [3]
    box.cli("undo", name)
    look = "git fsck >&2; git status --short --branch; git show :README; cat README idea notes .env"
    status = [f"## {name}", "MM README", " D core.py", "?? notes"]
    assert box.sh(look, box.root / "trees" / name).split("\n") == [
        *status,
        "staged",
        "unstaged",
        name,
        "notes",
        "SECRET",
    ]
