"""Builds the throwaway repo of `cleanupd demo`, ignoring the user's git config."""

import os
from pathlib import Path

from cleanupd.git.run import Git

_SETTINGS = {"user.name": "cleanupd demo", "user.email": "demo@example.invalid", "core.excludesFile": os.devnull}


def create_repo(path: Path) -> None:
    _git(path.parent, "init", "--initial-branch=main", "--template=", path.name)
    for key, value in _SETTINGS.items():
        _git(path, "config", key, value)


def commit_file(checkout: Path, name: str, text: str) -> None:
    (checkout / name).write_text(text)
    _git(checkout, "add", name)
    _git(checkout, "commit", "-m", f"Add {name}")


def add_worktree(repo: Path, branch: str, path: Path) -> None:
    _git(repo, "worktree", "add", "-b", branch, str(path))


def destroy_worktree(repo: Path, path: Path) -> None:
    """Does what a careless tool does, to show that the work comes back. Only the demo's own repo is ever given."""
    _git(repo, "worktree", "remove", "--force", str(path))


def squash_merge(repo: Path, branch: str, message: str) -> None:
    _git(repo, "merge", "--squash", branch)
    _git(repo, "commit", "-m", message)


def _git(where: Path, *args: str) -> None:
    Git().within(where)(*args, env={"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"})
