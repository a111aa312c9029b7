"""The main job, alone and beside another cleaner: gwp, from the package git-worktrees."""

import os
import shutil
import statistics
from contextlib import chdir

from benchmarks.measuring import SCRIPT, command, fresh_box, project
from tests.support.github import TOKEN, GitHub

_ROUNDS = {10: 7, 100: 3}  # by the number of worktrees
_LATENCY = 0.15
_PLAIN_HTTP_HOST = "github.localhost"  # the one host that gh asks without TLS
_MEASURES = ("gone", "disk freed", "nothing to do")


class GitHubForGh(GitHub):
    """Also takes a token as gh sends it, and has the fields for which gwp asks."""

    def respond(self, call):
        call.headers["authorization"] = call.headers["authorization"].replace("token ", "Bearer ", 1)
        call.body.setdefault("variables", {})
        return super().respond(call)

    def _pull(self, repo, pull):
        fields = super()._pull(repo, pull)
        listed = fields["commits"]
        return fields | {
            "isDraft": False,
            "mergeable": "MERGEABLE",
            "commits": lambda info, last=None, **paging: listed(info, **({"first": last} | paging)),
        }


def sweeps():
    """10 and 100 worktrees of 500 files, half of them squashed into main, with the forge 150 ms away."""
    tools = {"cleanupd": _cleanupd}
    if shutil.which("gwp") and shutil.which("gh"):
        tools["gwp"] = _gwp
    else:
        yield "There is no race, as gwp and gh are not both on PATH."
    for worktrees, rounds in _ROUNDS.items():
        yield from (f"{worktrees} worktrees, {line}" for line in _race(tools, worktrees, rounds))


def _race(tools, worktrees, number_of_rounds):
    rounds = [[_run(tool, worktrees) for tool in tools.values()] for _ in range(number_of_rounds)]
    medians = [list(map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]
    for name, (*seconds, cleaning, idle) in zip(tools, medians, strict=True):
        times = ", ".join(f"{measure} {it:.2f} s" for measure, it in zip(_MEASURES, seconds, strict=True))
        yield f"{name}: {times}; {cleaning} requests, then {idle}"
    ours, *others = medians
    for theirs in others:
        yield ", ".join(f"{measure} {theirs[n] / ours[n]:.2f} times faster" for n, measure in enumerate(_MEASURES))


def _run(tool, worktrees):
    """The seconds for each of the measures, and the requests of the first run and of the second."""
    with fresh_box(_LATENCY, GitHubForGh) as box:
        app, trees = project(box, files=500, worktrees=worktrees)
        _push_and_squash(app)
        box.report(dry_run=True)  # the forge loads its schema
        box.github.calls.clear()
        clean, free = tool(app)
        os.sync()
        gone, cleaning = clean(), len(box.github.calls)
        assert app.worktrees() == sorted(trees[1::2])
        freed = gone + free()
        idle = clean()
        assert not box.github.rejected, box.github.rejected
        return gone, freed, idle, cleaning, len(box.github.calls) - cleaning


def _push_and_squash(app):
    """A merged branch is deleted on the forge, and pruned by a fetch."""
    for pull in app.hosted.pulls:
        name = pull.branch
        app.sh(f"git update-ref refs/remotes/origin/{name} {name}; git branch -qu origin/{name} {name}")
        if pull.state == "MERGED":
            pull.merge_commit = app.sh(f"git merge --squash {name} >&2; git commit -qm Squash; git rev-parse HEAD")
            app.sh(f"git update-ref -d refs/remotes/origin/{name}")
    app.sh("git update-ref refs/remotes/origin/main main")


def _cleanupd(app):
    return lambda: command(SCRIPT, "sweep", "--once"), lambda: command(SCRIPT, "trash", "compact")


def _gwp(app):
    """It fetches from a copy on the disk. Its gh has the forge on loopback as a proxy, and so reaches nothing else."""
    copy = app.box.root / "origin.git"
    app.sh(
        f"git clone -q --bare . {copy}; git remote set-url origin {copy};"
        f"git remote add forge http://{_PLAIN_HTTP_HOST}/{app.hosted.name}"
    )
    os.environ.update(dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), app.box.github.url))
    os.environ.update(GH_HOST=_PLAIN_HTTP_HOST, GH_TOKEN=TOKEN, GH_NO_UPDATE_NOTIFIER="1", GH_TELEMETRY="0")

    def clean():
        with chdir(app.path):
            return command("gwp", "--yes")

    return clean, lambda: 0
