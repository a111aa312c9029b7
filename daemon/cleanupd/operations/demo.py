"""Builds the demo's throwaway repo. It needs no forge, because git's history proves the merges."""

import os
from pathlib import Path

from cleanupd.config.settings import Config, Duration, RepoEntry, SnapshotSettings
from cleanupd.git import demo_repo

_TEST_RUN = """\
Name       Stmts   Miss  Cover   Missing
login.py      40      {missed}    {percent:.0f}%   {lines}
TOTAL         40      {missed}    {percent:.0f}%
{verdict}. Total coverage: {percent:.2f}%
==== {tests} passed in 0.40s ====
"""
_CACHE_BYTES = 8 << 20


def build_demo(root: Path) -> Config:
    """Creates a repo in `root` with a merged, a dirty and an unmerged worktree. Returns a config that sweeps it."""
    app = root / "app"
    demo_repo.create_repo(app)
    demo_repo.commit_file(app, ".gitignore", ".env\nnode_modules/\ndocs/lineage/\n")
    for branch, merged_as in (("login", "Add login (Closes #7)"), ("search", "Add search"), ("billing", None)):
        tree = root / f"app-{branch}"
        demo_repo.add_worktree(app, branch, tree)
        demo_repo.commit_file(tree, f"{branch}.py", f'"""The {branch} page."""\n')
        (tree / "node_modules").mkdir()
        (tree / "node_modules/bundle.js").write_bytes(os.urandom(_CACHE_BYTES))  # no filesystem can compress this
        if merged_as:
            demo_repo.squash_merge(app, branch, merged_as)
    (root / "app-search/draft.py").write_text("# A day of work, never committed.\n")
    (root / "app-billing/.env").write_text("SECRET=only-here\n")
    (root / "app-billing/notes.md").write_text("An idea that was never committed.\n")
    _write_lineage(app / "docs/lineage/active/7-testing")
    repo = RepoEntry(path=str(app), proof="git", grace=Duration(0), snapshots=SnapshotSettings(enabled=True))
    return Config(repo=(repo,))


def _write_lineage(folder: Path) -> None:
    folder.mkdir(parents=True)
    below = "FAIL Required test coverage of 95% not reached"
    reached = "Required test coverage of 95% reached"
    for number, missed, lines, verdict, tests in ((1, 6, "31-36", below, 9), (2, 1, "36", reached, 12)):
        run = _TEST_RUN.format(missed=missed, percent=100 - missed * 2.5, lines=lines, verdict=verdict, tests=tests)
        (folder / f"{number:03}-green-phase.txt").write_text(run)
