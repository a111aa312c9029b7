"""Takes snapshots of the checkouts that an agent's next command may destroy. It needs neither ledger nor lock."""

import os
import time
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from cleanupd.actions.snapshots.take import take_snapshot
from cleanupd.agents.shell import Risk
from cleanupd.config.loading import load_config
from cleanupd.config.settings import Config
from cleanupd.errors import ErrorBoundary
from cleanupd.git.layout import common_git_dir, is_checkout_of, outermost_checkout
from cleanupd.git.run import Git
from cleanupd.model.repo import Repo, Worktree
from cleanupd.observe.locate import RepoFinder, search_root
from cleanupd.observe.repos import read_repos_offline
from cleanupd.paths import real_path
from cleanupd.system.concurrency import Deadline, map_parallel
from cleanupd.text import format_list, printable
from cleanupd.trash.snapshots import SnapshotStore

_SECONDS_FOR_LATECOMERS = 0.7  # past the deadline, each further checkout still gets its smallest files saved


def snapshot_checkouts_at_risk(risks: Sequence[Risk], config_option: str, stop_at: float) -> list[str]:
    """Takes the snapshots, those of the likeliest victims first, and returns the warnings."""
    warnings: list[str] = []
    config = Config()
    with ErrorBoundary(lambda error: warnings.append(f"the defaults apply, since {error}")):
        config = load_config(config_option)
    git = Git(config.git_timeout)
    deadline = Deadline(stop_at)
    late = []

    def take(checkout: tuple[Repo, Worktree]) -> None:
        repo, worktree = checkout
        if time.monotonic() > stop_at + _SECONDS_FOR_LATECOMERS:
            late.append(str(worktree.path))
            return
        with ErrorBoundary(lambda error: warnings.append(f"{worktree.path} has no new snapshot: {error}")):
            taken = take_snapshot(git, config, repo, worktree, time.time(), deadline=deadline)
            warnings.extend(taken.warnings)
            if taken.is_new:  # no sweep may ever come to this repo
                store = SnapshotStore(repo.git_dir)
                series = store.series_of(worktree.admin.name, worktree.born_ns)
                store.expire(series, repo.settings.snapshots.keep, time.time())

    with ErrorBoundary(warnings.append):
        finder = _CheckoutFinder(git, config, warnings)
        for checkouts in finder.at_risk(risks, deadline):
            map_parallel(take, checkouts)
        for repo in finder.repos.values():
            if repo and not deadline.passed:
                SnapshotStore(repo.git_dir).collect_garbage()
    if late:
        warnings.append(f"there was no time for a snapshot of {format_list(late)}.")
    return list(map(printable, warnings))


class _CheckoutFinder:
    def __init__(self, git: Git, config: Config, warnings: list[str]) -> None:
        self.repos: dict[Path, Repo | None] = {}  # by git directory; None if it cannot be read
        self._git = git
        self._config = config
        self._warnings = warnings
        self._seen: set[Path] = set()

    def at_risk(self, risks: Sequence[Risk], deadline: Deadline) -> Iterator[list[tuple[Repo, Worktree]]]:
        """Yields groups of checkouts. The search for the later groups is slower, so it waits for the earlier ones."""
        paths = [(Path(real_path(risk.path)), risk.reach) for risk in risks]
        own = {path: self._checkout_around(path) for path, _ in paths}
        yield self._new([found for path, reach in paths if reach != "repo" and (found := own[path])])

        roots = {path for path, reach in paths if reach == "below"}
        for root in (it for it in roots if it.name != "node_modules" and os.path.isdir(it)):
            for top in takewhile(lambda _: not deadline.passed, search_root(root)):
                if not os.path.isdir(top / ".git"):  # a whole repo takes its snapshots with it
                    self._repo_at(top)
        homes = (found[0] if (found := own[path]) else self._repo_at(path) for path, reach in paths if reach == "repo")
        whole_repos = {repo.git_dir for repo in homes if repo}
        checkouts = [(repo, tree) for repo in self.repos.values() if repo for tree in repo.checkouts]
        at_risk = [it for it in checkouts if it[0].git_dir in whole_repos or not roots.isdisjoint(it[1].path.parents)]
        yield self._new(sorted(at_risk, key=lambda it: it[1] == it[0].primary))  # which is the least likely victim

    def _checkout_around(self, path: Path) -> tuple[Repo, Worktree] | None:
        checkout = outermost_checkout(path)
        repo = self._repo_at(checkout.top) if checkout else None
        if checkout is None or repo is None:
            return None
        return next(((repo, tree) for tree in repo.checkouts if is_checkout_of(checkout.top, tree.admin)), None)

    def _repo_at(self, top: Path) -> Repo | None:
        git_dir = common_git_dir(top)
        if git_dir and git_dir not in self.repos:
            finder = RepoFinder(self._config)
            finder.add_top(top)
            repos, problems = read_repos_offline(self._git, finder, self._config)
            self.repos[git_dir] = repos[0] if repos else None
            self._warnings += problems
        return self.repos[git_dir] if git_dir else None

    def _new(self, checkouts: list[tuple[Repo, Worktree]]) -> list[tuple[Repo, Worktree]]:
        new = {tree.admin: (repo, tree) for repo, tree in checkouts if tree.admin not in self._seen}
        self._seen |= new.keys()
        return [(repo, tree) for repo, tree in new.values() if os.path.lexists(tree.path / ".git")]
