"""Ways to set up many situations at once, and to step into a sweep."""

import json
import os
import shlex
import subprocess
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import pytest
from freezegun import freeze_time

from cleanupd.config.loading import load_config
from cleanupd.model.sweep import Request
from cleanupd.operations.park import Selection, run_command
from cleanupd.session import Setup
from cleanupd.sweeper import run_sweep
from cleanupd.system.platforms import current as platform
from tests.support.box import CLEANUPD, contents

ADMIN = "$(git rev-parse --absolute-git-dir)"
NEWER_GIT = os.environ.get("CLEANUPD_TEST_GIT")


def needs_git(*oldest):
    """Puts the git of CLEANUPD_TEST_GIT first on PATH for this test, or else skips it if git is too old."""
    if NEWER_GIT:
        folder = tempfile.mkdtemp(dir=os.environ["HOME"])
        os.symlink(NEWER_GIT, f"{folder}/git")
        os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"  # which the fixture `_isolated` puts back
    found = tuple(map(int, subprocess.check_output(["git", "--version"], text=True).split()[2].split(".")[:2]))
    if found < oldest:
        assert not NEWER_GIT, f"{NEWER_GIT} is too old"
        pytest.skip("needs git {}.{}".format(*oldest))


def merged_and_then(app, scripts):
    """A merged worktree for each name, in which its script has run."""
    trees = {name: app.merged(name) for name in scripts}
    for name, script in scripts.items():
        app.box.sh(script, trees[name])
    return trees


def check_reasons(app, cases, **options):
    """`cases` has a script and the reason it leads to, by name. Returns the items by name."""
    trees = merged_and_then(app, {name: script for name, (script, _) in cases.items()})
    items = app.box.sweep(**options)
    found = {name: items[tree] for name, tree in trees.items()}
    assert {name: item.reason for name, item in found.items()} == {name: case[1] for name, case in cases.items()}
    assert {name for name, tree in trees.items() if not os.path.lexists(tree)} == {
        name for name, (_, reason) in cases.items() if reason == "merged"
    }
    assert app.box.json("log", "--outcome", "rolled-back") == [], "only the last check saw it"
    return found


def sweep_with(box, meanwhile, *targets, on_clock=lambda: None, command=None, **options):
    """Calls `meanwhile` after the plan is made, just before the first batch. Returns the items by path.

    From then on, `on_clock` is called whenever the sweep asks for the time. A `command` runs in the sweep's place.
    """
    pending = [meanwhile]

    def progress(text):
        if text.startswith("Cleaning") and pending:
            pending.pop()()

    def clock():
        if not pending:
            on_clock()
        return time.time()

    setup, names = Setup(load_config(), clock, progress), tuple(map(str, targets))
    report = (
        run_command(setup, command, Selection(names), False) if command else run_sweep(setup, Request(names, **options))
    )
    assert not pending, "nothing was planned"
    return {Path(it.target) if it.target.startswith("/") else it.target: it for it in report.items}


@contextmanager
def later(**offset):
    """Lets time pass: the uptime moves with the clock."""
    seconds, uptime = timedelta(**offset).total_seconds(), platform.read_uptime
    moved = uptime() and (lambda: (uptime()[0], uptime()[1] + seconds))
    with (
        freeze_time(datetime.now(UTC) + timedelta(**offset), tick=True),
        patch.object(platform, "read_uptime", moved or uptime),
    ):
        yield


def backdate(box, root, when):
    """A ctime cannot be set. It counts for no file that has a second link, so each is given one."""
    box.sh(f"cp -al {root} $(mktemp -d -p .); find {root} -exec touch -d '{when}' {{}} +")


def state_of(box, tree):
    """All that a user can see of a worktree."""
    questions = "git status --porcelain -b; git log -g --format='%H %gs' HEAD --; git ls-files --stage"
    return contents(tree), box.sh(questions, tree)


def entries_of(app):
    return sorted(app.path.glob(".git/cleanupd/[0-9]*"))


def items_of(output):
    return {Path(item["target"]): item for item in json.loads(output)["items"]}


def unshared(box, flags, script):
    """Runs a script in namespaces of its own, where `$CLEANUPD` is the command."""
    if subprocess.run(["sh", "-c", f"unshare {flags} true"], capture_output=True).returncode:
        pytest.skip(f"`unshare {flags}` is not allowed here")
    return box.sh(f"unshare {flags} bash -ec {shlex.quote(script.replace('$CLEANUPD', shlex.join(CLEANUPD)))}")


def add_submodules(app):
    """`outer`, which has `inner`."""
    app.box.sh(
        "for name in inner outer; do git init -q $name; echo $name > $name/file; echo '*.log' > $name/.gitignore; done;"
        "git -C inner add .; git -C inner commit -qm Start;"
        'cd outer; git submodule -q add "$PWD/../inner" inner; git add .; git commit -qm Start'
    )
    app.sh(f"git submodule -q add file://{app.box.root}/outer outer; git commit -qm Outer")


def bare_clone(app, into):
    """Takes the place of `app` in the config."""
    app.sh(f"git clone -q --bare . {into}; git -C {into} remote set-url origin $(git remote get-url origin)")
    app.path = into
    app.box.configure()
