"""A throwaway repo for the demo. It needs no forge, as its proof is git's history."""

import os
from pathlib import Path

from cleanupd.config.schema import Config, Duration, RepoEntry
from cleanupd.git.run import Git

_TEST_RUN = """\
Name       Stmts   Miss  Cover   Missing
login.py      40      {missed}    {percent:.0f}%   {lines}
TOTAL         40      {missed}    {percent:.0f}%
{verdict}. Total coverage: {percent:.2f}%
==== {tests} passed in 0.40s ====
"""
_SETTINGS = {"user.name": "cleanupd demo", "user.email": "demo@example.invalid", "core.excludesFile": os.devnull}


def build_demo(root: Path) -> Config:
    app = root / "app"

    def git(where: Path, *args: str) -> None:
        Git().within(where)(*args, env={"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"})

    def commit(where: Path, name: str, text: str) -> None:
        (where / name).write_text(text)
        git(where, "add", name)
        git(where, "commit", "-m", f"Add {name}")

    git(root, "init", "--initial-branch=main", "--template=", "app")
    for key, value in _SETTINGS.items():
        git(app, "config", key, value)
    commit(app, ".gitignore", ".env\ndocs/lineage/\n")
    for branch, message in (("login", "Add login (Closes #7)"), ("search", "Add search"), ("billing", None)):
        git(app, "worktree", "add", "-b", branch, f"../app-{branch}")
        commit(root / f"app-{branch}", f"{branch}.py", f'"""The {branch} page."""\n')
        if message:
            git(app, "merge", "--squash", branch)
            git(app, "commit", "-m", message)
    (root / "app-search/draft.py").touch()
    (root / "app-billing/.env").write_text("SECRET=only-here\n")
    (root / "app-billing/notes.md").write_text("An idea that was never committed.\n")

    lineage = app / "docs/lineage/active/7-testing"
    lineage.mkdir(parents=True)
    below, reached = "FAIL Required test coverage of 95% not reached", "Required test coverage of 95% reached"
    for number, missed, lines, verdict, tests in ((1, 6, "31-36", below, 9), (2, 1, "36", reached, 12)):
        run = _TEST_RUN.format(missed=missed, percent=100 - missed * 2.5, lines=lines, verdict=verdict, tests=tests)
        (lineage / f"{number:03}-green-phase.txt").write_text(run)
    return Config(repo=(RepoEntry(path=str(app), proof="git", grace=Duration(0)),))
