"""Takes and lists snapshots by hand. Neither needs the lock, so neither waits for a sweep."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from cleanupd.actions.snapshots.take import Taken, take_snapshot
from cleanupd.config.settings import Config
from cleanupd.errors import ErrorBoundary
from cleanupd.git.run import Git
from cleanupd.model.repo import RepoLocation, Worktree
from cleanupd.model.snapshot import Snapshot
from cleanupd.observe.checkouts import find_checkouts
from cleanupd.observe.locate import RepoFinder
from cleanupd.observe.targets import best_matches
from cleanupd.trash.snapshots import SnapshotStore, registered_worktrees


class ListedSnapshot(Struct, frozen=True):
    location: RepoLocation
    snapshot: Snapshot
    target: str  # where its checkout is now, or was last


def take_by_hand(
    config: Config, targets: Sequence[str], repos: Sequence[str], errors: list[str]
) -> Iterator[tuple[Worktree, Taken]]:
    """Takes a snapshot of each target, or of the checkout around the working directory. It waits for no sweep."""
    git = Git(config.git_timeout)
    for repo, worktree in find_checkouts(git, config, targets, repos):
        with ErrorBoundary() as boundary:
            taken = take_snapshot(git, config, repo, worktree, time.time(), even_if_clean=True)
        if boundary.error:
            errors.append(f"{worktree.path} has no new snapshot: {boundary.error}")
        else:
            yield worktree, taken


def list_snapshots(finder: RepoFinder, target: str | None, problems: list[str]) -> list[ListedSnapshot]:
    """Returns the snapshots in these repos, or those of one target, newest first."""
    found = []
    for location in finder:
        places = {key: str(tree) for key, (tree, _) in registered_worktrees(location.git_dir).items()}
        for series in SnapshotStore(location.git_dir).all_series():
            for record in series.records:
                with ErrorBoundary(problems.append), suppress(FileNotFoundError):  # it has just expired
                    snapshot = record.read()
                    found.append(ListedSnapshot(location, snapshot, places.get(series.key, snapshot.target)))
    found.sort(key=lambda it: it.snapshot.time)
    if target is not None:
        found = best_matches(target, found, lambda it: ((it.target, it.snapshot.target), it.snapshot.branch))
    return found[::-1]
