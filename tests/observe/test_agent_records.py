"""Claims, and sessions that an agent's app can still resume."""

import json
import re
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from tests.observe.scenes import later, sweep_with
from tests.support.box import contents
from tests.support.builds import npm_install, write

IDLE = '[idle]\nempty = "1d"\npark = "9d"'
THREADS = ".codex/state_5.sqlite"
PINS = ".codex/.codex-global-state.json"
LEASES = ".config/Claude/git-worktrees.json"


def codex_worktree(box, app, thread, make=None, archived=False, updated=0, journal="wal"):
    tree = (make or app.worktree)(thread, at=box.home / ".codex/worktrees" / thread / "app")
    owner = json.dumps({"version": 1, "ownerThreadId": thread})
    box.sh(f"echo '{owner}' > $(git rev-parse --git-path codex-thread.json)", tree)
    with closing(sqlite3.connect(box.home / THREADS)) as threads, threads:
        threads.execute(f"PRAGMA journal_mode = {journal}")
        threads.execute("CREATE TABLE IF NOT EXISTS threads (id, cwd, updated_at, archived)")
        threads.execute("INSERT INTO threads VALUES (?, ?, ?, ?)", (thread, str(tree), updated, archived))
    return tree


def lease(box, leases, version=2):
    worktrees = {tree.name: {"path": str(tree), "leasedBy": session} for tree, session in leases.items()}
    write(box.home, {LEASES: json.dumps({"schemaVersion": version, "worktrees": worktrees})})


def test_claim_stops_every_policy_but_no_command_by_name(box, app):
    kept, pinned = app.merged("kept"), codex_worktree(box, app, "pinned", app.merged)
    write(kept, {".worktree-keep": ""}), write(box.home, {PINS: '{"pinned-thread-ids": ["pinned"]}'})
    npm_install(kept / "node_modules")
    box.configure(f'{IDLE}\ntrim = "1d"')
    with later(days=30):
        items = box.sweep()
        box.cli("discard", "--idle", "1d", "--yes", code=None)
    assert [items[tree].reason for tree in (kept, pinned)] == ["claimed"] * 2
    assert (kept / "node_modules").exists() and pinned.exists()
    box.cli("trim", kept), box.cli("park", kept), box.cli("discard", pinned)
    assert app.worktrees() == []


def test_pin_that_is_set_after_the_plan_keeps_its_worktree(box, app):
    tree = codex_worktree(box, app, "a", app.merged)
    items = sweep_with(box, lambda: write(box.home, {PINS: '{"pinned-thread-ids": ["a"]}'}))
    assert items[tree].reason == "claimed" and tree.exists()


def test_worktree_with_a_session_is_parked_and_never_taken_for_empty(box, app):
    resumable, archived = codex_worktree(box, app, "a"), codex_worktree(box, app, "b", archived=True)
    active = codex_worktree(box, app, "c", updated=(time.time() + 5 * 86400) * 1000)
    merged = codex_worktree(box, app, "d", app.merged)
    leased, free = app.worktree("leased"), app.worktree("free")
    lease(box, {leased: "session-1", free: None})
    box.configure(IDLE)
    with later(days=6):
        items = box.sweep()
    assert [items[tree].reason for tree in (archived, free, merged)] == ["empty", "empty", "merged"]
    assert "Codex thread" in items[resumable].detail and "Claude" in items[leased].detail
    with later(days=10):
        items = box.sweep()
    assert [items[tree].reason for tree in (resumable, leased, active)] == ["parked", "parked", "no-pr"]


def test_claude_transcript_is_activity(box, app):
    tree = app.worktree("a")
    folder = box.home / ".claude/projects" / re.sub(r"\W|_", "-", str(tree))
    write(folder, {"session.jsonl": "{}"}, seconds_ago=-5 * 86400)
    box.configure(IDLE)
    for days, stays in ((5.5, True), (6.5, False)):
        with later(days=days):
            box.sweep()
        assert tree.exists() == stays


DAMAGE = {
    "cut off": f"truncate -s 30 {THREADS} {LEASES}",
    "other bytes": f"printf '\\xff\\0[' | tee {THREADS} {LEASES} {PINS}",
    "new version": f"touch .codex/state_6.sqlite; sed -i.old 's/: 2,/: 3,/' {LEASES}",
    "other shape": f"rm {THREADS}; echo [] | tee {LEASES} {PINS}",
    "directory": f"rm {THREADS} {LEASES}; mkdir {THREADS} {LEASES}",
    "locked": f"echo null > {LEASES}",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_record_that_cannot_be_read_means_a_session_only_in_that_apps_worktrees(box, app, damage):
    codex = codex_worktree(box, app, "a", archived=True, journal="delete")
    app.sh("echo .claude >> .git/info/exclude")
    claude, other = app.worktree("claude/b", at=app.path / ".claude/worktrees/b"), app.worktree("c")
    lease(box, {claude: None})
    box.sh(DAMAGE[damage], box.home)
    before = contents(box.home / ".codex"), contents(box.home / ".config/Claude")
    if damage == "locked":
        hold = (
            f"import sqlite3; c = sqlite3.connect('{THREADS}'); c.execute('BEGIN EXCLUSIVE'); print(flush=1); input()"
        )
        box.spawn([sys.executable, "-c", hold], box.home, stdin=-1, stdout=-1).stdout.readline()
    box.configure(IDLE)
    with later(days=2):
        items = box.sweep()
    assert [items[tree].outcome for tree in (codex, claude, other)] == ["kept", "kept", "done"]
    assert (contents(box.home / ".codex"), contents(box.home / ".config/Claude")) == before


@pytest.mark.parametrize("codex_is_running", [True, False])
def test_reading_codexs_database_changes_none_of_its_files(box, app, codex_is_running):
    tree = codex_worktree(box, app, "a", archived=codex_is_running)
    if codex_is_running:  # its change is only in the write-ahead log
        change = f"c = sqlite3.connect('{THREADS}'); c.execute('UPDATE threads SET archived = 0'); c.commit()"
        script = f"import sqlite3; {change}; print(flush=True); input()"
        box.spawn([sys.executable, "-c", script], box.home, stdin=-1, stdout=-1).stdout.readline()
    before = contents(box.home / ".codex")
    box.configure(IDLE)
    with later(days=2):
        assert "thread that is not archived" in box.sweep()[tree].detail
    assert contents(box.home / ".codex") == before


def test_thread_that_was_started_through_a_symlink_is_found(box, app):
    codex_worktree(box, app, "other")
    (box.root / "link").symlink_to(tree := app.merged("a"))
    with closing(sqlite3.connect(box.home / THREADS)) as threads, threads:
        threads.execute("INSERT INTO threads VALUES ('a', ?, 0, 0)", (f"{box.root}/link/lib",))
    write(box.home, {PINS: '{"pinned-thread-ids": ["a"]}'})
    assert box.reason(tree) == "claimed"
