"""What agents' tools leave in and around a worktree."""

import os

from tests.observe.scenes import ADMIN, check_reasons, merged_and_then, state_of, sweep_with

DEAD = 99999999


def lock(reason, age="2 days"):
    return f"git worktree lock --reason '{reason}' .; touch -d '{age} ago' {ADMIN}/locked"


def test_strays_keep_nothing_but_files_that_only_look_like_them_do(app):
    check_reasons(
        app,
        {
            "finder": ("echo view > .DS_Store; echo view > lib/.DS_Store", "merged"),
            "settings": ("mkdir .claude; echo {} > .claude/settings.local.json", "merged"),
            "sandbox": ("touch .bashrc .gitconfig .mcp.json .codex HEAD config objects refs; chmod 444 HEAD", "merged"),
            "linked": ("ln -s /nowhere node_modules", "merged"),
            "uv": ("mkdir -p vendor/sdists; touch vendor/sdists/.git", "merged"),
            "written": ("echo mine > config", "dirty"),
            "deeper": ("touch lib/config", "dirty"),
            "staged": ("touch .DS_Store; git add .DS_Store", "dirty"),
            "command": ("mkdir -p .claude/commands; echo mine > .claude/commands/go.md", "dirty"),
            "other-link": ("ln -s /nowhere data", "dirty"),
            "pointer": ("mkdir -p vendor/x; echo 'gitdir: /nowhere' > vendor/x/.git", "nested-repo"),
        },
    )


def test_strays_come_back_and_can_be_turned_off(box, app):
    box.sh("echo view > .DS_Store; ln -s /nowhere node_modules; touch HEAD", tree := app.merged("a"))
    before = state_of(box, tree)
    box.configure("strays = false")
    assert box.reason(tree) == "dirty"
    box.configure()
    assert box.reason(tree) == "merged"
    box.cli("trash", "compact"), box.cli("undo", tree)
    assert state_of(box, tree) == before


def test_only_a_tools_old_lock_whose_process_has_ended_is_dead(app):
    check_reasons(
        app,
        {
            "agent": (lock(f"claude agent agent-a1 (pid {DEAD})"), "merged"),
            "session": (lock(f"claude session my name (pid {DEAD} start Mon Jan 5)"), "merged"),
            "hermes": (lock(f"hermes pid={DEAD}"), "merged"),
            "alive": (lock(f"claude agent agent-a1 (pid {os.getpid()})"), "locked"),
            "young": (lock(f"claude agent agent-a1 (pid {DEAD})", "23 hours"), "locked"),
            "mine": (lock(f"keep this (pid {DEAD})"), "locked"),
            "old-index": (f"touch -d '2 days ago' {ADMIN}/index.lock", "merged"),
            "new-index": (f"touch -d '23 hours ago' {ADMIN}/index.lock", "busy"),
        },
    )


def test_lock_that_is_taken_anew_just_before_the_removal_keeps_it(box, app):
    (tree,) = merged_and_then(app, {"a": lock(f"hermes pid={DEAD}")}).values()
    items = sweep_with(box, lambda: box.sh(f"git worktree unlock .; {lock('mine')}", tree))
    assert items[tree].reason == "locked" and "locked mine" in app.sh("git worktree list --porcelain")


def test_tools_branch_goes_with_the_worktree_only_if_it_was_never_used(box, app):
    scripts = {
        "worktree-unused": "true",
        "worktree-used": "git commit -q --allow-empty -m Mine; git reset -q --hard @~",
        "worktree-pushed": "git update-ref refs/remotes/origin/worktree-pushed @",
        "mine": "true",
    }
    for number, (branch, script) in enumerate(scripts.items()):
        box.sh(f"{script}; git switch -qc work{number}", app.worktree(branch))
    everything = app.branches()
    report = box.json("discard", *app.worktrees())
    assert app.branches() == ["main", "mine", "worktree-pushed", "worktree-used"]
    box.cli("undo", "--sweep", report["sweep"])
    assert app.branches() == everything


def test_directory_that_a_tool_made_for_it_alone_goes_too(box, app):
    codex = box.home / ".codex/worktrees"
    alone, _ = app.merged("a", at=codex / "a1/app"), app.merged("b", at=codex / "b2/app")
    app.merged("c", at=box.root / "mine/app")
    app.merged("d", at=codex / "d4/app")
    box.sh("touch b2/notes b2/.DS_Store d4/.DS_Store", codex)
    box.sweep()
    assert os.listdir(codex) == ["b2"] and (box.root / "mine").exists()
    assert sorted(os.listdir(codex / "b2")) == [".DS_Store", "notes"]
    box.cli("undo", alone)
    assert (alone / "README").exists()
