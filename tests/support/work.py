"""Unfinished work in a worktree, and all of it that must come back."""

from tests.support.box import contents

SNAPSHOTS_ON = "[snapshots]\nenabled = true\n"
EVERY_KIND = (
    "echo staged > new; git add new; echo edited >> new; echo wip >> README; rm lib/core.py; echo KEY=1 > .env;"
    "chmod 600 .env; mkdir -m 700 notes; echo idea > notes/plan; ln -s ../README notes/link; touch empty"
)


def at_work(app, branch="spike", script=EVERY_KIND, **options):
    tree = app.worktree(branch, **options)
    app.commit(tree, "idea.txt", branch)
    app.box.sh(script, tree)
    return tree


def state_of(app, tree):
    look = "git --no-optional-locks status --porcelain=2 --branch; git ls-files -v --stage; git diff --cached"
    return contents(tree), app.box.sh(look, tree)


def destroy(app, tree, branch=None):
    """As thoroughly as any tool could."""
    app.git("worktree", "remove", "--force", "--force", tree)
    app.sh(f"git branch -qD {branch}" if branch else "true")
    collect_garbage(app)


def collect_garbage(app):
    app.sh("git worktree prune; git reflog expire --expire=now --all; git gc -q --prune=now")


def snapshot_ids(box, *target):
    return [it["id"] for it in box.json("snapshot", "list", *target)]


def stored_objects(app):
    return set(app.path.glob(".git/cleanupd/snapshots/objects/*/*"))
