import json
import shlex
import shutil

import psutil

from tests.observe.scenes import check_reasons
from tests.support.box import eventually
from tests.support.github import TOKEN


def hook(name, script, table="hooks"):
    return f"[{table}]\n{name} = {json.dumps(['sh', '-c', script])}\n"


def test_before_remove_runs_in_the_worktree_with_details_and_without_tokens(box, app, monkeypatch):
    tree, _, dirty, missing = app.merged("a"), app.open_pr("open"), app.merged("dirty"), app.merged("missing")
    (dirty / "notes").touch()
    shutil.rmtree(missing)
    box.configure('missing_grace = "0s"\n' + hook("before_remove", f"env >> {box.root}/seen"))
    box.sweep(dry_run=True)
    assert not (box.root / "seen").exists()
    for name in ("GH_TOKEN", "GITHUB_TOKEN", "GIT_DIR", "NOTIFY_SOCKET"):
        monkeypatch.setenv(name, TOKEN)
    items = box.sweep()
    assert (items[tree].outcome, items[missing].outcome) == ("done", "done")
    seen = (box.root / "seen").read_text()
    assert TOKEN not in seen
    given = set(seen.split("\n")) - {"CLEANUPD_PORTABLE=1"}
    assert sorted(line for line in given if line.startswith(("CLEANUPD_", "PWD"))) == [
        "CLEANUPD_BRANCH=a",
        f"CLEANUPD_COMMIT={app.hosted.pulls[0].commits[0]}",
        "CLEANUPD_HOOK=before_remove",
        "CLEANUPD_PR=101",
        "CLEANUPD_REASON=merged",
        f"CLEANUPD_REPO={app.path}",
        f"CLEANUPD_WORKTREE={tree}",
        f"PWD={tree}",
    ]


def test_what_before_remove_says_or_does_keeps_the_worktree(box, app):
    box.configure(hook("before_remove", ". ./.env"))
    cases = {
        "agrees": ("echo fine", "merged"),
        "refuses": ("echo first; echo still deployed >&2; exit 3", "hook-failed"),
        "is-killed": ("kill -9 $$", "hook-failed"),
        "writes": ("touch dump.sql", "dirty"),
        "commits": ("git commit -q --allow-empty -m Hook", "unmerged-commits"),
        "locks": ("git worktree lock .", "locked"),
        "bisects": ("git bisect start", "busy"),
    }
    items = check_reasons(app, {name: (f"echo {shlex.quote(it)} > .env", why) for name, (it, why) in cases.items()})
    assert items["refuses"].detail.endswith("exited 3: still deployed")


def test_hook_that_hangs_is_ended_with_its_children(box, app):
    tree = app.merged("a")
    box.configure(hook("before_remove", f"sleep 600 & echo $! > {box.root}/pid; wait") + 'timeout = "1s"')
    item = box.sweep()[tree]
    assert (item.reason, item.detail.endswith("did not finish within 1 s")) == ("hook-failed", True)
    pid = int((box.root / "pid").read_text())
    eventually(lambda: not any(it.pid == pid and it.info["cmdline"] for it in psutil.process_iter(["cmdline"])))


def test_missing_program_keeps_the_worktrees_of_its_own_repo_only(box, app):
    tree, other = app.merged("a"), box.project("other").merged("a")
    box.config.write_text(box.config.read_text() + '[repo.hooks]\nbefore_remove = ["~/no such; program"]\n')
    items = box.sweep()
    assert (items[tree].reason, items[other].reason) == ("merged", "hook-failed")
    assert items[other].detail.endswith(f"{box.home}/no such; program")


def test_after_sweep_runs_once_with_the_report_and_the_lock_free(box, app):
    app.merged("a"), box.project("other")
    script = f"cat >> seen; echo $CLEANUPD_SWEEP $CLEANUPD_SUCCESS > details; flock -n {box.state}/lock true"
    box.configure(hook("after_sweep", script))
    box.sweep(dry_run=True)
    report = box.report()
    assert report.success and json.loads((box.home / "seen").read_text()) == report.as_dict()
    assert (box.home / "details").read_text() == "1 true\n"


def test_after_sweep_that_fails_is_an_error_and_undoes_nothing(box, app):
    tree = app.merged("a")
    box.configure(repo=hook("after_sweep", "exit 2", "repo.hooks"))
    assert box.report().errors == ("the after_sweep hook exited 2",) and not tree.exists()
    assert box.json("status")["last_sweep"]["errors"] == ["the after_sweep hook exited 2"]


def test_verify_does_not_wait_for_what_a_hook_refuses(box, app):
    tree = app.merged("a")
    box.configure(hook("before_remove", "exit 1"))
    box.cli("verify", code=1)
    box.sweep()
    assert [item["target"] for item in box.json("verify")["refused"]] == [str(tree)]
    assert f"{tree} stayed at the last sweep: PR #101 merged" in box.cli("verify").stdout
    box.configure()
    box.cli("verify", code=1)
