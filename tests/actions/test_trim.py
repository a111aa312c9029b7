import os
import re
import subprocess
import sys

import pytest

import cleanupd
from cleanupd.actions.kinds import trim
from cleanupd.observe import inspection
from tests.observe.scenes import backdate, entries_of, later
from tests.support.box import contents, eventually
from tests.support.terminal import on_terminal
from tests.support.users import as_a_user


def built(app, name, **options):
    tree = app.open_pr(name, **options)
    app.box.sh("mkdir -p node_modules/a; echo built > node_modules/a/x; echo idea > notes; echo KEY > .env", tree)
    return tree


def is_whole(tree):
    return (tree / "node_modules/a/x").exists()


def test_trim_is_recorded_once_asks_no_forge_and_cannot_be_undone(box, app):
    tree = built(app, "a")
    app.sh("mkdir node_modules; touch node_modules/x")
    (planned,) = cleanupd.trim("a", dry_run=True).items
    assert is_whole(tree) and box.json("log") == []
    shown = box.cli("trim", "a").stdout
    assert "Trimmed 1 worktree (" in shown and "undo" not in shown
    assert cleanupd.trim(tree).items == () and box.github.calls == [] and entries_of(app) == []
    (row,) = box.json("log")
    assert (row["kind"], row["reason"], row["target"], row["action"]) == ("caches", "trimmed", str(tree), None)
    assert 0 <= row["bytes"] - planned.bytes <= 4096 and box.json("status")["freed_bytes"] == row["bytes"]
    assert "cannot be undone" in box.cli("undo", "app-a", code=1).stderr
    assert "primary checkout" in box.cli("trim", app.path, code=2).stderr and (app.path / "node_modules/x").exists()


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("git worktree lock .", "locked"),
        ("touch $(git rev-parse --git-path index.lock)", "busy"),
        ("ln -s $PWD/node_modules ../../code/app/node_modules", "needed"),
        ("$CLEANUPD hold .", "held"),
        ("rm .git", "unreadable"),
    ],
)
def test_what_stops_a_trim(box, app, script, reason):
    box.sh(f"CLEANUPD='{sys.executable} -m cleanupd'; {script}", tree := built(app, "a"))
    assert f"is not trimmed ({reason})" in box.cli("trim", tree, code=1).stderr
    box.configure('[idle]\ntrim = "0s"')
    assert [item.kind for item in box.report().items] == ["worktree"] and is_whole(tree)


@pytest.mark.parametrize("way", ["working directory", "argument", "option", "mapping"])
def test_program_that_runs_from_a_cache_stops_a_trim(box, app, way):
    file = (tree := built(app, "a")) / "node_modules/a/x"
    mapping = (
        f"import ctypes; f = open({str(file)!r}); ctypes.CDLL(None).mmap(0, 4096, 1, 2, f.fileno(), 0); f.close();"
    )
    script = f"{mapping if way == 'mapping' else ''}print(flush=True); input()".replace("/", "\\57")
    (box.root / "link").symlink_to(tree)
    arguments = {"argument": [os.path.relpath(file)], "option": [f"--require={box.root}/link/node_modules/a/x"]}
    command = [sys.executable, "-c", script, *arguments.get(way, [])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    box.spawn(command, tree if way == "working directory" else None, **pipes).stdout.readline()
    assert "(in-use)" in box.cli("trim", tree, code=1).stderr and is_whole(tree)
    assert "cleanupd trim" not in box.cli("du").stdout


def test_trim_by_reason_lists_and_asks(box, app):
    chosen, other = built(app, "a"), built(app, "b", state="CLOSED")
    box.cli("trim", "--reason", "pr-open", code=2)
    assert "node_modules" in on_terminal("trim", "--reason", "pr-open", typed="n\n") and is_whole(chosen)
    assert cleanupd.trim(idle="1h").items == ()
    assert "Trimmed 1 worktree" in on_terminal("trim", "--reason", "pr-open", typed="y\n")
    assert (is_whole(chosen), is_whole(other)) == (False, True)


def before(monkeypatch, module, name, deed):
    real = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args, **options: (deed(), real(*args, **options))[1])


@pytest.mark.parametrize(
    "script",
    [
        "git add -f node_modules/a/x",
        "git init -q node_modules/a",
        "git init -q node_modules",
        "git worktree lock .",
        "touch $(git rev-parse --git-path cleanupd-hold)",
        ": > .gitignore",
        "echo more >> notes",
        "git commit -q --allow-empty -m More",
        "ln -s $PWD/node_modules ../../code/app/node_modules",
    ],
)
def test_change_between_the_plan_and_the_trim_keeps_the_cache(box, app, monkeypatch, script):
    tree = built(app, "a")
    box.configure('[idle]\ntrim = "0s"')
    before(monkeypatch, trim, "trim", lambda: box.sh(script, tree))
    assert box.report().errors == () and is_whole(tree) and entries_of(app) == []
    assert "done" not in [row["outcome"] for row in box.json("log")]


@pytest.mark.parametrize("script", ["git add -f node_modules/a/x", ": > .gitignore"])
def test_trim_by_hand_finds_its_caches_anew(box, app, monkeypatch, script):
    tree = built(app, "a")
    before(monkeypatch, trim, "trim", lambda: box.sh(script, tree))
    assert cleanupd.trim(tree).items == () and is_whole(tree)


def test_directory_that_becomes_a_symlink_leads_no_trim_elsewhere(box, app, monkeypatch):
    tree = built(app, "a")
    box.sh("mkdir vendor; mv node_modules vendor", tree)
    before(monkeypatch, trim, "move_away", lambda: box.sh("mv vendor ../common; ln -s ../common vendor", tree))
    assert "symlink" in box.cli("trim", tree, code=1).stderr and is_whole(tree.parent / "common")


def test_process_that_comes_during_the_move_gets_its_cache_back(box, app, monkeypatch):
    original = contents(tree := built(app, "a"))
    before(monkeypatch, trim, "move_away", lambda: box.spawn(["sleep", "60"], tree))
    assert "(in-use)" in box.cli("trim", tree, code=1).stderr and contents(tree) == original
    assert [row["outcome"] for row in box.json("log")] == ["rolled-back"]


def test_caches_that_must_go_back_do_not_wait_for_the_search_of_the_others(box, app, monkeypatch):
    used, other, seen = built(app, "a"), built(app, "b"), []
    before(monkeypatch, trim, "move_away", lambda: box.spawn(["sleep", "60"], used))
    before(monkeypatch, trim, "find_hand_edits", lambda: seen.append(is_whole(used)))
    box.cli("trim", used, other, code=1)
    assert seen == [True] and not is_whole(other)


def test_build_that_begins_after_the_move_keeps_all_that_it_makes(box, app, monkeypatch):
    tree = built(app, "a")
    before(
        monkeypatch,
        trim.TrimHandler,
        "delete_contents",
        lambda: box.sh("mkdir node_modules; touch node_modules/new", tree),
    )
    box.cli("trim", tree)
    assert os.listdir(tree / "node_modules") == ["new"]


def test_cache_in_use_whose_place_is_taken_waits_and_stops_no_sweep(box, app, monkeypatch):
    tree = built(app, "a")
    with monkeypatch.context() as patch:
        late = []
        before(patch, trim, "move_away", lambda: late.append(box.spawn(["sleep", "60"], tree / "node_modules")))
        before(patch, trim, "move_back", (tree / "node_modules").mkdir)
        assert "cannot go back" in box.cli("trim", tree, code=1).stderr
    assert box.report().errors == () and box.json("verify", code=1)["stuck"]
    assert "cannot be undone" in box.cli("undo", tree, code=1).stderr
    late[0].kill()
    eventually(lambda: late[0].poll())
    box.ledger.unlink()
    assert box.report().errors == () and entries_of(app) == [] and os.listdir(tree / "node_modules") == []


def test_files_of_a_container_are_named_once(box, app):
    as_a_user("--version")
    tree = built(app, "a")
    box.sh("mkdir -p lib/node_modules node_modules/b; touch {lib/node_modules,node_modules/b}/x", tree)
    box.sh("chown -R 1234 lib/node_modules node_modules/b", tree)
    box.configure('[idle]\ntrim = "0s"')
    first, second = as_a_user("sweep", "--once"), as_a_user("sweep", "--once")
    assert (first.returncode, second.returncode, second.stderr) == (0, 0, "")
    assert "lib/node_modules stays" in first.stderr and not (tree / "node_modules").exists()
    box.sh(re.search("`sudo (.*?)`", first.stderr)[1])
    assert as_a_user("sweep", "--once").returncode == 0 and entries_of(app) == []


def test_idle_policy_trims_only_what_has_been_idle_and_is_not_spared(box, app):
    idle, spared, written = (built(app, name) for name in ("idle", "spared", "written"))
    with later(days=30):
        box.sweep()
    assert is_whole(idle)
    box.configure('[idle]\ntrim = "3d"\nspare = ["app-spared"]', grace="4d")
    with later(days=3.5):
        box.sweep()
    assert is_whole(idle)
    with later(days=4.5):
        box.spawn(["sleep", "60"], written)
        assert "next sweep trims" in box.cli("why", idle).stdout and "would trim" in box.cli("verify", code=1).stdout
        box.sweep()
    assert list(map(is_whole, (idle, spared, written))) == [False, True, True]


def test_write_inside_a_cache_puts_off_its_trim(box, app):
    tree = built(app, "a")
    backdate(box, tree, "9 days ago")
    box.sh("touch node_modules/a/x", tree)
    box.sh("touch -d '9 days ago' .git/worktrees/*/commondir; rm -r .git/logs .git/worktrees/*/logs", app.path)
    box.configure('[idle]\ntrim = "3d"')
    box.sweep()
    assert is_whole(tree)
    with later(days=3.1):
        box.sweep()
    assert not is_whole(tree)


@pytest.mark.parametrize("by_hand", [True, False])
def test_trim_moves_the_idle_time_neither_way(box, app, by_hand):
    tree = built(app, "a", state="CLOSED")
    backdate(box, tree, "20 days ago")
    box.sh("touch -d '5 days ago' node_modules/a/x", tree)
    app.sh("touch -d '20 days ago' .git/worktrees/*/commondir; rm -r .git/logs .git/worktrees/*/logs")
    box.configure('[idle]\ntrim = "3d"\npark = "14d"')
    box.cli("trim", tree) if by_hand else box.sweep()
    assert not is_whole(tree)
    box.ledger.unlink()
    for days, stays in ((0, True), (8.9, True), (9.1, False)):
        with later(days=days):
            box.sweep()
        assert tree.exists() == stays


def test_worktree_whose_caches_have_nowhere_to_go_is_one_warning(box, app, other_filesystem):
    as_a_user("--version")
    tree = built(app, "a", at=other_filesystem / "shut/a")
    tree.parent.chmod(0o555)
    box.configure('[idle]\ntrim = "0s"')
    runs = [as_a_user("sweep", "--once", *options) for options in (["--dry-run"], [], [])]
    assert [(it.returncode, "caches stay" in it.stderr) for it in runs] == [(0, True), (0, True), (0, False)]
    assert "cleanupd trim" not in as_a_user("du").stdout


def test_trimmed_worktree_is_not_looked_into_until_it_could_be_due_again(box, app, monkeypatch):
    built(app, "a")
    box.configure('[idle]\ntrim = "3d"')
    looks = []
    before(monkeypatch, inspection, "read_contents", lambda: looks.append(True))
    for days, expected in ((2, False), (3.1, True), (4, False), (6, False), (6.2, True), (7, False)):
        looks.clear()
        with later(days=days):
            box.sweep()
        assert bool(looks) == expected, days


def test_name_of_a_repo_trims_no_worktree_that_is_called_after_it(box, app):
    tree = built(app, "a", at=box.home / ".codex/worktrees/a1/app")
    assert "also the name of its repo" in box.cli("trim", "app", code=2).stderr and is_whole(tree)
    box.cli("trim", "a1/app")
    assert not is_whole(tree)


def test_dry_run_foresees_what_two_worktrees_free_together(box, app):
    first, second = built(app, "a"), built(app, "b")
    box.sh(f"head -c 2M /dev/zero > node_modules/big; ln node_modules/big {second}/node_modules", first)
    totals = [sum(item.bytes for item in cleanupd.trim(["a", "b"], dry_run=dry).items) >> 20 for dry in (True, False)]
    assert totals == [2, 2]


@pytest.mark.parametrize("name", ["trees/app-a", "a"])
def test_a_paused_rebase_stops_a_policy_but_not_a_trim_by_name(box, app, name):
    app.commit(tree := app.worktree("a"), "README", "mine"), app.commit(app.path, "README", "theirs")
    box.sh("mkdir node_modules; touch node_modules/x; ! git rebase main", tree)
    assert [item["reason"] for item in box.json("trim", "--idle", "0s", "--yes")["items"]] == ["busy"]
    box.cli("trim", name)
    assert not (tree / "node_modules").exists()
    box.sh("git add README; GIT_EDITOR=true git rebase --continue", tree)
