"""Finds the repos to work on, and the settings of each."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cleanupd.config.schema import Config, RepoSettings
from cleanupd.errors import UsageError
from cleanupd.git.layout import common_git_dir, enclosing_top, is_git_dir
from cleanupd.locations import absolute, spellings
from cleanupd.model.repo import Site, repo_path

ROOT_DEPTH = 4


@dataclass
class Sites:
    """Each repo once, however many of its worktrees or spellings lead to it."""

    config: Config
    found: dict[Path, Site] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._settings: dict[Path | None, RepoSettings] = {common_git_dir(Path(r.path)): r for r in self.config.repo}

    def __iter__(self) -> Iterator[Site]:
        return iter(self.found.values())

    def __bool__(self) -> bool:
        return bool(self.found)

    def add_top(self, top: Path | None) -> bool:
        git_dir = top and common_git_dir(top)
        if top and git_dir and git_dir not in self.found:
            self.found[git_dir] = Site(repo_path(git_dir), git_dir, self._settings.get(git_dir, self.config), top)
        return git_dir is not None

    def add_around(self, path: str | Path) -> bool:
        return self.add_top(top_around(path))

    def add_named(self, paths: Sequence[str]) -> None:
        for path in paths:
            if not self.add_around(path):
                raise UsageError(f"{path} is not in a git repo. Give the path of a checkout.")

    def add_configured(self) -> None:
        for repo in self.config.repo:
            if not self.add_top(Path(repo.path)):
                cause = "is not the top of a git repo" if os.path.exists(repo.path) else "does not exist"
                self.problems.append(f"{repo.path} {cause}. Mend or remove its [[repo]] entry.")
        for root in self.config.roots:
            if not os.path.isdir(root):
                self.problems.append(f"{root} is not a directory. Mend or remove it in `roots`.")
            for top in search_root(Path(root)):
                self.add_top(top)

    def add_usual(self, joined: Sequence[Path], use_cwd: bool) -> None:
        """What a sweep covers when no repo is named."""
        self.add_configured()
        if use_cwd and not (self.config.repo or self.config.roots):
            self.add_around(".")
        for path in joined:
            self.add_top(path)


def top_around(path: str | Path) -> Path | None:
    """The top of the checkout or bare repo that an existing path lies in."""
    try:
        return enclosing_top(absolute(path)) if os.path.exists(os.path.expanduser(path)) else None
    except FileNotFoundError:  # the working directory has been deleted
        return None


def repo_spellings(text: str) -> list[str]:
    """The names under which the repo at this path may be recorded, even if it has gone."""
    top = top_around(text)
    git_dir = top and common_git_dir(top)
    return [str(repo_path(git_dir))] if git_dir else spellings(text)


def search_root(folder: Path, depth: int = ROOT_DEPTH) -> Iterator[Path]:
    """Stops at a repo, and enters no symlink, hidden directory or node_modules."""
    if os.path.lexists(folder / ".git") or is_git_dir(folder):
        yield folder
        return
    try:
        with os.scandir(folder) as listing:
            names = sorted(entry.name for entry in listing if depth and entry.is_dir(follow_symlinks=False))
    except OSError:
        return
    for name in names:
        if not name.startswith(".") and name != "node_modules":
            yield from search_root(folder / name, depth - 1)
