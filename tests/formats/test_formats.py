"""What a released version wrote must open whole in every later one. Never regenerate these samples; add new ones.

Format 1 is a box at /tmp/box after one sweep and a compaction: the worktree `fix` was removed and `7-lld` archived,
`held` is held, and `registered` is registered for PR 103.
"""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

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
    for file in (*git_dir.rglob("manifest.json"), *git_dir.rglob("gitdir"), *box.root.glob("trees/*/.git")):
        file.write_text(file.read_text().replace(WRITTEN_AT, str(box.root)))
    box.state.mkdir(parents=True)
    shutil.copy(SAMPLE / "ledger.db", box.ledger)
    with closing(sqlite3.connect(box.ledger)) as ledger, ledger:
        columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        for table, column in ledger.execute(f"{columns} AND c.type = 'TEXT'").fetchall():
            ledger.execute(f'UPDATE {table} SET "{column}" = replace("{column}", ?, ?)', (WRITTEN_AT, str(box.root)))
        # tar keeps times only to a fraction of a microsecond, and a worktree is known by this one.
        for target, born_ns in ledger.execute("SELECT target, born_ns FROM marks").fetchall():
            os.utime(git_dir / "worktrees" / Path(target).name / "commondir", ns=(born_ns, born_ns))
    return box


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
