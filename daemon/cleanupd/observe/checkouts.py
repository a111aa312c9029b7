"""Finds the checkouts that a command names, or the one that it runs in. It takes no lock and asks no forge."""

from collections.abc import Sequence

from cleanupd.config.settings import Config
from cleanupd.errors import CleanupdError, UsageError
from cleanupd.git.layout import outermost_checkout
from cleanupd.git.run import Git
from cleanupd.ledger.database import read_ledger
from cleanupd.model.repo import Repo, Worktree
from cleanupd.observe.locate import RepoFinder, find_checkout_top, locate_all_repos
from cleanupd.observe.repos import read_repos_offline
from cleanupd.observe.targets import resolve_target
from cleanupd.paths import absolute


def find_checkouts(
    git: Git, config: Config, targets: Sequence[str], repos: Sequence[str] = ()
) -> list[tuple[Repo, Worktree]]:
    """Returns the checkout that each target names. With no target, returns the one around the working directory."""
    finder = RepoFinder(config)
    if not targets:
        here = outermost_checkout(absolute(".")) if find_checkout_top(".") else None
        if here is None:
            raise UsageError("this directory is in no checkout. Run it in one, or name one.")
        targets = [str(here.top)]
    is_path = [finder.add_containing(text) for text in targets]
    if repos or not all(is_path):
        with read_ledger() as ledger:
            finder = locate_all_repos(config, ledger, repos)
        for text in () if repos else targets:
            finder.add_containing(text)
    read, problems = read_repos_offline(git, finder, config)
    if problems and not read:
        raise CleanupdError(problems[0])

    found = []
    for text in targets:
        target = resolve_target(text, read, with_checkouts=True)
        if target.worktree is None:
            raise UsageError(f"{text} is not a worktree. Give the path of one.")
        found.append((target.repo, target.worktree))
    return found
