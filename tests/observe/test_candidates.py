import os
import shutil
import time

import pytest

from tests.observe.scenes import ADMIN, check_reasons, later, merged_and_then, needs_git
from tests.support.users import run_obeying_modes

FORMATS = pytest.mark.parametrize("ref_format", ["files", "reftable"])


def project_in(box, ref_format):
    if ref_format == "reftable":
        needs_git(2, 45)
    return box.project(init="--ref-format=reftable" * (ref_format == "reftable"))


def test_hold_lasts_until_release_and_follows_a_move(box, app):
    tree, moved = app.merged("a"), box.root / "moved"
    box.cli("hold", tree)
    assert box.reason(tree) == "held"
    app.sh(f"git worktree move {tree} {moved}")
    assert box.reason(moved) == "held"
    box.cli("release", moved)
    assert box.reason(moved) == "merged"


def test_hold_ends_with_its_worktree(box, app):
    tree = app.merged("a")
    box.cli("hold", tree)
    app.sh(f"git worktree remove {tree}")
    assert box.reason(app.merged("b", at=tree)) == "merged"


def test_trunks_protected_branches_and_locks_stay(box, app):
    box.configure('protect = ["keep/*"]')
    items = check_reasons(
        app,
        {
            "develop": ("true", "protected"),
            "release/1.0": ("true", "protected"),
            "live": (
                "git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/live;"
                "git update-ref refs/remotes/origin/live main",
                "protected",
            ),
            "keep/this": ("true", "protected"),
            "keeper": ("true", "merged"),
            "bare-lock": ("git worktree lock .", "locked"),
            "lock": ("git worktree lock --reason 'on a stick' .", "locked"),
        },
    )
    assert "on a stick" in items["lock"].detail
    assert box.github.calls and "keep/this" not in str(box.github.calls)


@FORMATS
def test_paused_operation_keeps_a_worktree_with_a_clean_status(box, ref_format):
    app = project_in(box, ref_format)
    app.sh("git checkout -qb side; git commit -q --allow-empty -m One; git commit -q --allow-empty -m Two")
    app.sh("git checkout -q main")
    clean = '; test -z "$(git status --porcelain)"'
    scripts = {
        "rebase": "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi main",
        "am": "git format-patch -1 --stdout | git am || true",
        "merge": "git merge -q --no-ff --no-commit side",
        "cherry-pick": "git cherry-pick side || true",
        "revert": "git revert --no-commit side",
        "series": "git cherry-pick main..side || git update-ref -d CHERRY_PICK_HEAD",
        "bisect": "git bisect start",
        "index-lock": f"touch {ADMIN}/index.lock",
    }
    check_reasons(app, {name: (script + clean, "busy") for name, script in scripts.items()} | {"idle": (":", "merged")})


def test_missing_directory_goes_after_it_has_been_seen_missing_for_the_whole_grace(box, app):
    tree = app.merged("a")
    shutil.rmtree(tree)
    with later(days=100):
        assert box.reason(tree) == "missing"
    with later(days=113):
        assert box.reason(tree) == "missing"
    with later(days=114, minutes=5):
        assert box.reason(tree) == "merged"
    assert (app.worktrees(), app.branches()) == ([], ["main"])


def test_directory_that_comes_back_starts_the_missing_clock_again(box, app):
    tree, away = app.merged("a"), box.root / "away"
    (tree / "notes").touch()
    tree.rename(away)
    assert box.reason(tree) == "missing"
    away.rename(tree)
    assert box.reason(tree) == "dirty"
    tree.rename(away)
    with later(days=15):
        assert box.reason(tree) == "missing"


def test_directory_that_may_not_be_looked_at_is_not_missing(box, app):
    tree = app.merged("a")
    box.configure('missing_grace = "0s"')
    tree.parent.chmod(0)
    done = run_obeying_modes("sweep", "--once")
    tree.parent.chmod(0o755)
    assert (done.returncode, app.worktrees()) == (1, [tree])
    assert "Permission denied" in done.stderr


@FORMATS
def test_each_kind_of_activity_restarts_the_grace(box, ref_format):
    app = project_in(box, ref_format)
    box.configure('disposable = ["PLAN.md"]', grace="1h")
    moment = int(time.time()) + 86400 - 600
    touch, dated = f"touch -d @{moment}", f"GIT_COMMITTER_DATE='@{moment} +0000'"
    lineage = "mkdir -p docs/lineage/active/7-lld; {} docs/lineage/active/7-lld/001-lld.md".format
    git_files = f"$(find {ADMIN} ! -name commondir) .git"
    cases = {
        "tracked-file": (f"{touch} lib/core.py", "lib/core.py was written"),
        "untracked-file": (f"{touch} PLAN.md", "PLAN.md was written"),
        "ignored-lineage": (lineage(touch), "001-lld.md was written"),
        "created": (f"{touch} {ADMIN}/commondir", "created"),
        "head-moved": (f"git checkout -q --detach; {dated} git checkout -q head-moved", "last git activity"),
        "branch-moved": (
            f"cd {app.path}; r=refs/heads/branch-moved; t=$(git rev-parse $r); git update-ref $r main;"
            f"{dated} git update-ref $r $t",
            "last git activity",
        ),
        "just-merged": (":", "merged"),
        "ignored-file": (f"{touch} .env", None),
        "directories": (f"{touch} . lib", None),
        "git-files": (f"{touch} {git_files}", None),
        "sparse": ("git sparse-checkout set nothing", None),
    }
    trees = merged_and_then(app, {name: script for name, (script, _) in cases.items()})
    pull = next(pull for pull in app.hosted.pulls if pull.branch == "just-merged")
    pull.merged_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
    with later(days=1):
        items = box.sweep()
    found = {name: items[tree].reason for name, tree in trees.items()}
    assert found == {name: "recent" if cause else "merged" for name, (_, cause) in cases.items()}
    assert [name for name, (_, cause) in cases.items() if cause and cause not in items[trees[name]].detail] == []
    with later(days=1, hours=1):
        assert {item.reason for item in box.sweep().values() if item.kind == "worktree"} == {"merged"}


def test_no_grace_ignores_a_clock_that_is_ahead(app):
    check_reasons(app, {"ahead": (f"touch -d tomorrow README {ADMIN}/commondir", "merged")})


def test_branches_without_a_worktree_go_only_with_prune_branches(box, app):
    names = ("merged", "held", "keep", "rebased", "bisected", "in-primary")
    trees = {name: app.merged(name) for name in names} | {"open": app.open_pr("open")}
    box.sh("GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi main", trees.pop("rebased"))
    box.sh("git bisect start; git checkout -q --detach", trees.pop("bisected"))
    app.sh("".join(f"git worktree remove {tree};" for tree in trees.values()) + "git checkout -q in-primary")
    app.sh("git symbolic-ref refs/heads/alias refs/heads/main; git tag merged main")
    assert {item.kind for item in box.sweep().values()} == {"worktree"}
    box.configure('protect = ["keep"]', repo="prune_branches = true")
    box.cli("hold", "held")
    before, items = app.branches(), box.sweep()
    assert {name: item.reason for name, item in items.items() if item.kind == "branch"} == {
        "merged": "merged",
        "held": "held",
        "keep": "protected",
        "main": "protected",
        "open": "pr-open",
    }
    assert set(before) - set(app.branches()) == {"merged"}
    box.cli("undo", items["merged"].action)
    assert (app.branches(), box.reason("merged")) == (before, "held")


def test_unreadable_reflog_keeps_only_its_own_worktree(box, app):
    shut, sound = app.merged("shut"), app.merged("sound")
    os.chmod(app.path / ".git/logs/refs/heads/shut", 0)
    assert run_obeying_modes("sweep", "--once").returncode == 1
    assert (shut.exists(), sound.exists()) == (True, False)
    assert box.json("status")["kept"][0]["reason"] == "unreadable"
