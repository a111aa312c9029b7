"""Finds the repos that a command works on, and their trash entries. It reads directories, and runs no git."""

import os
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from cleanupd.config.settings import Config, RepoSettings
from cleanupd.errors import UsageError
from cleanupd.git.layout import common_git_dir, enclosing_top, is_git_dir
from cleanupd.ledger.database import Ledger
from cleanupd.ledger.state import known_repos
from cleanupd.model.entry import Entry
from cleanupd.model.repo import RepoLocation, repo_path
from cleanupd.paths import absolute, possible_paths
from cleanupd.trash.store import TrashCache

if TYPE_CHECKING:
    from cleanupd.session import Session

ROOT_DEPTH = 4


@dataclass
class RepoFinder:
    """Collects repo locations. A repo is listed once, however many worktrees or spellings of its path lead to it."""

    config: Config
    found: dict[Path, RepoLocation] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._settings: dict[Path | None, RepoSettings] = {common_git_dir(Path(r.path)): r for r in self.config.repo}

    def __iter__(self) -> Iterator[RepoLocation]:
        return iter(self.found.values())

    def __bool__(self) -> bool:
        return bool(self.found)

    def add_top(self, top: Path | None) -> bool:
        """Adds the repo whose checkout or bare directory is `top`, and tells whether there is such a repo."""
        git_dir = top and common_git_dir(top)
        if top and git_dir and git_dir not in self.found:
            settings = self._settings.get(git_dir, self.config)
            self.found[git_dir] = RepoLocation(repo_path(git_dir), git_dir, settings, top)
        return git_dir is not None

    def add_containing(self, path: str | Path) -> bool:
        return self.add_top(find_checkout_top(path))

    def add_named(self, paths: Sequence[str]) -> None:
        for path in paths:
            if not self.add_containing(path):
                raise UsageError(f"{path} is not in a git repo. Give the path of a checkout.")

    def add_configured(self) -> None:
        for repo in self.config.repo:
            if not self.add_top(Path(repo.path)):
                cause = "is not the top of a git repo" if os.path.exists(repo.path) else "does not exist"
                self.problems.append(f"{repo.path} {cause}. Fix or remove its [[repo]] entry.")
        for root in self.config.roots:
            if not os.path.isdir(root):
                self.problems.append(f"{root} is not a directory. Fix or remove it in `roots`.")
            for top in search_root(Path(root)):
                self.add_top(top)

    def add_default_repos(self, from_ledger: Sequence[Path], use_cwd: bool) -> None:
        """Adds the repos that a sweep covers when none is named: the configured repos and those in `from_ledger`."""
        self.add_configured()
        if use_cwd and not (self.config.repo or self.config.roots):
            self.add_containing(".")
        for path in from_ledger:
            self.add_top(path)


def locate_repos(
    session: "Session", targets: Sequence[str] = (), repos: Sequence[str] = (), use_cwd: bool = True
) -> RepoFinder:
    """Finds the repos that a command works on: those in `repos`, else those of its targets, else the usual ones."""
    finder = RepoFinder(session.config)
    finder.add_named(repos)
    if repos:
        return finder
    # A target's path identifies its repo. Only a plain name has to be looked up in every repo.
    located = [finder.add_containing(target) for target in targets]
    if not (located and all(located)):
        finder.add_default_repos([known.path for known in known_repos(session.ledger) if known.is_registered], use_cwd)
        if targets:
            finder.add_containing(".")
    if use_cwd and not (finder or finder.problems or session.config.roots or targets):
        raise UsageError(
            "no repo to sweep. Run this in a git repo, pass --repo, or write a config with `cleanupd init`."
        )
    return finder


def locate_all_repos(config: Config, ledger: Ledger, named: Sequence[str] = ()) -> RepoFinder:
    """Finds the named repos, or else all that are configured, were ever swept, or contain the current directory."""
    finder = RepoFinder(config)
    finder.add_named(named)
    if not named:
        finder.add_default_repos([known.git_dir for known in known_repos(ledger)], use_cwd=False)
        finder.add_containing(".")
    return finder


def locate_repos_around(config: Config, ledger: Ledger, target: str | None, named: Sequence[str]) -> RepoFinder:
    """Finds the repos of `locate_all_repos`, and those at or above a target's path, where it may be or have been."""
    finder = locate_all_repos(config, ledger, named)
    if target and not named:
        path = Path(possible_paths(target)[0])
        finder.add_containing(path)
        finder.add_containing(next((folder for folder in path.parents if os.path.exists(folder)), path))
    return finder


def repos_searched_by_name(config: Config, ledger: Ledger) -> Set[Path]:
    """Returns the git directories of the repos in which commands look up a target that is given by name, not path."""
    finder = RepoFinder(config)
    finder.add_default_repos([known.path for known in known_repos(ledger) if known.is_registered], use_cwd=False)
    finder.add_containing(".")
    return finder.found.keys()


def all_entries(finder: RepoFinder, problems: list[str], trash: TrashCache | None = None) -> list[Entry]:
    """Returns the repos' trash entries, oldest first. A caller that has a session passes its cache as `trash`."""
    trash = trash or TrashCache()
    entries = [entry for location in finder for entry in trash.entries(location.git_dir, problems)]
    return sorted(entries, key=lambda entry: (entry.time, entry.action))


def find_checkout_top(path: str | Path) -> Path | None:
    """Returns the top of the checkout or bare repo that contains an existing path."""
    try:
        return enclosing_top(absolute(path)) if os.path.exists(os.path.expanduser(path)) else None
    except FileNotFoundError:  # the working directory has been deleted
        return None


def recorded_repo_paths(text: str) -> list[str]:
    """Returns the paths under which the ledger may have recorded the repo at this path, even if the repo has gone."""
    top = find_checkout_top(text)
    git_dir = top and common_git_dir(top)
    return [str(repo_path(git_dir))] if git_dir else possible_paths(text)


def search_root(folder: Path, depth: int = ROOT_DEPTH) -> Iterator[Path]:
    """Yields the repos at or below a directory. It enters no repo, symlink, hidden directory or node_modules."""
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
