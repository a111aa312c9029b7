"""Runs `done`, which marks a worktree's work as over. It takes no lock, so it never waits for a sweep."""

from collections.abc import Sequence
from pathlib import Path

from cleanupd.config.settings import Config
from cleanupd.errors import CleanupdError, UsageError
from cleanupd.forges.hosts import Hosts
from cleanupd.git.layout import is_checkout_of
from cleanupd.git.run import Git
from cleanupd.ledger.database import read_ledger
from cleanupd.ledger.state import known_repos
from cleanupd.observe.checkouts import find_checkouts
from cleanupd.observe.locate import RepoFinder
from cleanupd.observe.own_work import digest_of_edits
from cleanupd.trash.done_marks import DoneMark, read_done_mark, write_done_mark
from cleanupd.trash.notes import read_holds


def mark_as_done(config: Config, target: str | None, url: str | None, repos: Sequence[str]) -> tuple[Path, list[str]]:
    """Marks a worktree, by default the current one. Returns its path, and notes on what would keep sweeps from it."""
    pull = Hosts(config).require_pull(url) if url is not None else None
    git = Git(config.git_timeout)
    [(repo, worktree)] = find_checkouts(git, config, [] if target is None else [target], repos)
    if worktree == repo.primary:
        raise UsageError(f"{worktree.path} is a primary checkout, which is never removed. Name one of its worktrees.")
    if not is_checkout_of(worktree.path, worktree.admin):
        raise CleanupdError(f"{worktree.path} is missing. `cleanupd discard` removes what git has left of it.")
    earlier = read_done_mark(worktree.admin)
    tied_to = (pull.repo, pull.number) if pull else earlier.pull if earlier else None
    write_done_mark(worktree.admin, DoneMark(digest_of_edits(git, repo, worktree, config.trash), tied_to))

    notes = []
    if read_holds(git, repo.git_dir, repo.notes, worktree.admin, worktree.branch):
        notes.append("it is held, so it stays until `cleanupd release`.")
    swept = RepoFinder(config)
    with read_ledger() as ledger:
        swept.add_default_repos([known.path for known in known_repos(ledger) if known.is_registered], use_cwd=False)
    if repo.git_dir not in swept.found:
        notes.append(
            f"the config does not name {repo.path}, so only `cleanupd sweep --once` in that repo acts on this."
        )
    return worktree.path, notes
