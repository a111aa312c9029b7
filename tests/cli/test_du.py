"""Tests `du`: its sizes, its chart, and that the commands it suggests work."""

import json
import re
import shlex
from pathlib import Path

import pytest

from cleanupd.paths import LOCK
from cleanupd.system.locks import lock_file
from tests.observe.scenes import later
from tests.support.terminal import on_terminal
from tests.support.users import run_obeying_modes

MIB = 1 << 20


def fill(box, tree, **mebibytes):
    for folder, amount in mebibytes.items():
        box.sh(f"mkdir -p {folder}; head -c {amount}M /dev/zero > {folder}/x", tree)
    return tree


def listed(box, *options):
    """Returns the items of `du --json` by path, leaving out any real orphans outside the test's directory."""
    return {
        Path(it["target"]): it for it in box.json("du", *options)["items"] if it["target"].startswith(str(box.root))
    }


def test_each_byte_is_counted_once_and_the_largest_comes_first(box, app):
    outer = fill(box, app.open_pr("outer"), node_modules=2, vendor=1)
    inner = fill(box, app.worktree("inner", at=outer / "vendor/inner"), node_modules=5)
    with_repo = fill(box, app.worktree("with-repo"), node_modules=1)
    box.sh("git init -q node_modules/linked; echo idea > notes", with_repo)
    gone = fill(box, app.merged("gone"), node_modules=4)
    box.sweep()
    box.github.calls.clear()
    items = listed(box)
    assert [(path, it["kind"], it["bytes"] // MIB, it["cache_bytes"] // MIB) for path, it in items.items()] == [
        (inner, "worktree", 5, 5),
        (gone, "trash", 4, 4),
        (outer, "worktree", 3, 2),
        (with_repo, "worktree", 1, 0),
    ]
    assert [(items[it]["reason"], items[it]["work"]) for it in (outer, with_repo)] == [
        ("pr-open", "1 unpushed commit, 1 ignored file"),
        ("no-pr", "1 uncommitted change"),
    ]
    assert box.github.calls == [] and items[gone]["bytes"] == box.json("trash", "list")[0]["bytes"]


def test_every_command_that_it_gives_works(box, app):
    trees = {
        name: fill(box, app.open_pr(name, state=state), node_modules=1)
        for name, state in [("review", "OPEN"), ("closed", "CLOSED"), ("merged", "MERGED")]
    }
    trees |= {name: fill(box, app.worktree(name), node_modules=1) for name in ("idle", "dev", "held", "used", "needed")}
    box.cli("hold", "held"), box.spawn(["sleep", "60"], trees["used"]), box.sweep()
    (app.path / "vendor").symlink_to(trees["needed"])
    with later(days=2):
        items = listed(box)
    assert {name: (items[tree]["command"] or "").split()[1:2] for name, tree in trees.items()} == {
        "review": ["trim"],
        "dev": ["trim"],
        "closed": ["discard"],
        "idle": ["park"],
        "merged": ["trash"],
        "held": [],
        "used": [],
        "needed": [],
    }
    assert "used by sleep" in items[trees["used"]]["obstacle"]
    for command in (*filter(None, (it["command"] for it in items.values())), "cleanupd trash compact"):
        box.cli(*shlex.split(command)[1:])
    assert box.json("du")["cache_bytes"] // MIB == 3
    box.cli(*listed(box)[trees["closed"]]["command"].split()[1:], "--yes")
    assert trees["closed"] not in listed(box)


@pytest.mark.parametrize(
    ("place", "tool"),
    [
        ("code/app/.claude/worktrees/x", "claude-code"),
        ("code/app/.worktrees/x", None),
        ("code/app.worktrees/x", "vscode"),
        ("code/x", None),
        ("home/.codex/worktrees/a1/app", "codex"),
        ("home/.cursor/worktrees/app/x", "cursor"),
        ("home/conductor/workspaces/app/x", "conductor"),
    ],
)
def test_path_identifies_the_tool_of_a_worktree_and_of_an_orphan(box, app, place, tool):
    tree = app.worktree("a", at=box.root / place)
    assert [(it["kind"], it["tool"]) for it in listed(box).values()] == [("worktree", tool)]
    app.sh("rm -r .git/worktrees")
    assert [(it["kind"], it["tool"], it["repo"]) for it in listed(box).values()] == [("orphan", tool, str(app.path))]
    assert "is an orphan" in box.cli("discard", tree, code=2).stderr
    assert list(listed(box, "--repo", app.path)) == [tree] and listed(box, "--repo", box.project("other").path) == {}


def test_moved_worktree_and_submodule_are_not_orphans(box, app):
    tree = app.worktree("a")
    app.worktree("b")
    box.sh(f"mv {tree} trees/moved; mkdir trees/module; echo 'gitdir: ../modules/x' > trees/module/.git")
    assert [it["kind"] for it in listed(box).values()] == ["worktree"] * 2


def test_directory_that_cannot_be_read_is_flagged_and_the_rest_counted(box, app):
    tree = fill(box, app.open_pr("a"), vendor=2, node_modules=1)
    box.sh("mkdir node_modules/shut; chmod 0 node_modules/shut", tree)
    done = run_obeying_modes("du", "--json", "--repo", app.path)
    (item,) = json.loads(done.stdout)["items"]
    assert (done.returncode, item["bytes"] // MIB, item["unreadable"]) == (0, 3, ["node_modules/shut"])
    assert "larger than shown" in done.stderr


def test_many_worktrees_fit_a_narrow_terminal_and_their_names_are_escaped(box, app):
    for number in range(14):
        app.worktree(f"worktree-agent-{number}", at=app.path / f".claude/worktrees/agent-{number}")
    fill(box, app.worktree("a", at=box.root / "trees/red\x1b[31m"), node_modules=1, vendor=1)
    screen = on_terminal("du", "--repo", app.path, NO_COLOR="1")
    picture = screen[re.search(r"[0-9.]+ MiB in 15 worktrees", screen).start() :]
    assert "░░░░░░░░████████  red\\x1b[31m" in picture and "\x1b" not in picture
    assert "in 5 more; see them with --all" in picture and "claude-code (14)" in picture
    assert max(len(line) for line in picture.splitlines() if str(box.root) not in line) <= 80
    assert "--------########" in on_terminal("du", "--all", PYTHONIOENCODING="ascii")


def test_status_has_the_last_known_totals(box, app):
    trees = [fill(box, app.open_pr(name), node_modules=2, vendor=1) for name in "ab"]

    def known():
        totals = box.json("status")["worktrees"]
        return totals["measured"], totals["bytes"] // MIB, totals["cache_bytes"] // MIB

    assert known() == (0, 0, 0) and "`cleanupd du`" in box.cli("status").stdout
    box.cli("du")
    assert known() == (2, 6, 4)
    box.cli("trim", trees[0])
    assert known() == (2, 4, 2)
    box.cli("park", trees[1]), box.cli("trash", "compact")
    assert known() == (1, 1, 0) and "Freed       4.0 MiB so far" in box.cli("status").stdout


def test_dry_runs_predict_the_bytes_of_a_removal_a_compaction_and_a_purge(box, app):
    tree = fill(box, app.merged("a"), node_modules=2, vendor=1)
    box.sh(f"head -c 8M /dev/zero > store; ln store {tree}/node_modules")
    for settings, expected in (("", 3), ('compact_after = "0s"', 2), ('retention = "0s"', 1)):
        box.configure(f"[trash]\n{settings}")
        (planned,), (done,) = box.report(dry_run=True).items, box.report().items
        assert planned.bytes // MIB == expected and abs(planned.bytes - done.bytes) <= 16384


def test_read_only_commands_do_not_wait_for_a_sweep(box, app):
    tree = app.open_pr("a")
    app.merged("b"), box.sweep()
    box.configure('lock_timeout = "0s"')
    with lock_file(box.state / LOCK, 0):
        for command in ("status", "log", "trash list", "trash get b README", "why b"):
            box.cli(*command.split())
        for command in ("du", "why a", "sweep --once --dry-run", "park a --dry-run", "trim --idle 0s --dry-run"):
            assert "another cleanupd is at work" in box.cli(*command.split()).stderr
        box.cli("trim", tree, code=3)


def test_command_works_for_a_repo_that_was_only_once_swept(box, app):
    fill(box, app.open_pr("a"), node_modules=1), box.sweep()
    box.projects.clear(), box.configure()
    box.cli(*shlex.split(re.search(r"\$ cleanupd (.*)", box.cli("du").stdout)[1]))
    assert box.json("du")["cache_bytes"] == 0


def test_without_a_config_it_says_what_it_left_out_and_takes_a_directory(box, app):
    tree = fill(box, app.open_pr("a"), node_modules=1, vendor=3)
    other = fill(box, box.project("other").open_pr("b"), node_modules=1)
    box.projects.clear(), box.configure()
    assert "covers no repo" in box.cli("du").stderr and list(listed(box, "code")) == [tree, other]
    assert "no git repo was found" in box.cli("du", "home", code=2).stderr
    shown = box.cli("du", app.path).stdout
    assert "not a cache: vendor/ (3.0 MiB)" in shown
    box.cli(*shlex.split(re.search(r"cleanupd (trim --idle.*)", shown)[1], comments=True), "--yes")
    assert [(it / "node_modules").exists() for it in (tree, other)] == [False, True]


def test_du_suggests_no_purge_of_parked_work_and_the_purge_prompt_names_it(box, app):
    box.cli("park", tree := app.worktree("a")), box.cli("trash", "compact")
    assert listed(box)[tree]["command"] is None and "for good" in listed(box)[tree]["obstacle"]
    assert f"unmerged commits of {tree}?" in on_terminal("trash", "purge", "a", typed="n\n")


def test_commits_that_are_known_to_be_merged_are_not_called_unpushed(box, app):
    (app.merged("a") / "notes.md").write_text("wip")
    (tree,) = box.sweep()
    assert box.json("du")["items"][0]["work"] == "1 uncommitted change"
    app.commit(tree, "later.txt"), box.sweep()
    assert box.json("du")["items"][0]["work"] == "1 uncommitted change, 1 unpushed commit"
