"""Runs `commit-lineage`, which commits the moves of tracked lineage that sweeps have left uncommitted."""

from pathlib import Path

from cleanupd.actions.lineage.commit import commit_waiting_moves
from cleanupd.actions.recover import recover
from cleanupd.observe.locate import locate_repos
from cleanupd.observe.repos import observe_repos
from cleanupd.session import Session, lock_repo
from cleanupd.text import format_list


def commit_moves(session: Session, repos: tuple[str, ...]) -> dict[Path, int]:
    """Commits the pending moves. Returns the number of folders for each repo that got a commit."""
    finder = locate_repos(session, repos=repos)
    committed = {}
    recover(session, [location.git_dir for location in finder])
    for repo in observe_repos(session, finder):
        with session.reporting_errors(f"cannot commit in {repo.path}") as boundary, lock_repo(session, repo.git_dir):
            commit = commit_waiting_moves(session.git, repo)
        if boundary.error:
            continue
        if commit.moves:
            committed[repo.path] = len(commit.moves)
        if commit.staged:
            session.errors.append(
                f"in {repo.path}, the index has the only copy of a version of {format_list(commit.staged)}, so "
                "that folder is left out. Keep the version with `git commit`, or drop it with `git restore --staged`; "
                "then try again."
            )
    return committed
