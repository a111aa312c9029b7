"""Finds the repos to work on, and reads their worktrees, refs and remotes."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from cleanupd.config.schema import Config, RepoSettings
from cleanupd.errors import ErrorBoundary, UsageError
from cleanupd.forges.hosts import Hosts, resolve_ssh_alias
from cleanupd.git.config import read_config
from cleanupd.git.layout import common_git_dir, enclosing_top, is_git_dir, own_git_dir
from cleanupd.git.refs import head_ref, read_refs
from cleanupd.git.run import Git
from cleanupd.git.worktrees import list_worktrees
from cleanupd.ledger.state import known_repos
from cleanupd.locations import absolute, possible_paths
from cleanupd.model.entry import HIDDEN_PREFIX
from cleanupd.model.repo import Repo, RepoLocation, Worktree, repo_path
from cleanupd.paths import real_path
from cleanupd.system.parallel import map_parallel
from cleanupd.trash.notes import read_notes

if TYPE_CHECKING:
    from cleanupd.session import Session

ROOT_DEPTH = 4


@dataclass
class RepoFinder:
    """Each repo once, however many of its worktrees or spellings lead to it."""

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
        git_dir = top and common_git_dir(top)
        if top and git_dir and git_dir not in self.found:
            self.found[git_dir] = RepoLocation(
                repo_path(git_dir), git_dir, self._settings.get(git_dir, self.config), top
            )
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
    return [str(repo_path(git_dir))] if git_dir else possible_paths(text)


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


def read_repos(git: Git, sites: Iterable[RepoLocation], hosts: Hosts) -> tuple[list[Repo], list[str]]:
    """Those that could be read, and why the others could not."""
    ssh_host = cache(resolve_ssh_alias)

    def attempt(site: RepoLocation) -> Repo | str:
        with ErrorBoundary() as boundary:
            return _read_repo(git, site, hosts, ssh_host)
        return f"cannot read {site.path}: {boundary.error}"

    results = map_parallel(attempt, list(sites))
    return [r for r in results if isinstance(r, Repo)], [r for r in results if isinstance(r, str)]


def read_repos_offline(git: Git, sites: Iterable[RepoLocation], config: Config) -> tuple[list[Repo], list[str]]:
    """For a caller that asks no forge: no SSH alias is resolved."""
    return read_repos(git, sites, Hosts(config, knows_all=True))


def _read_repo(git: Git, site: RepoLocation, hosts: Hosts, ssh_host: Callable[[str], str]) -> Repo:
    # Found by -C this once, so that git applies its safe.directory check.
    refs, symbolic = read_refs(git.within(site.path), "refs/heads", "refs/remotes")
    config = read_config(git.at(site.git_dir))
    primary, linked = list_worktrees(git, site.git_dir)
    defaults = {
        target.removeprefix(name.removesuffix("HEAD"))
        for name, target in symbolic.items()
        if name.startswith("refs/remotes/") and name.endswith("/HEAD")
    }
    is_bare = primary is None
    if primary is None:
        head = (head_ref(git, site.git_dir) or "").removeprefix("refs/heads/")
        defaults.add(head)
        primary = next((tree for tree in linked if tree.branch == head and own_git_dir(tree.path)), None)
    elif primary.path == site.git_dir:
        primary = _with_separate_git_dir(primary, site, config)
    by_age = [] if primary else sorted(linked, key=lambda tree: tree.born_ns)
    return Repo(
        site.path,
        site.git_dir,
        site.settings,
        site.found_at,
        primary=primary,
        linked=tuple(tree for tree in linked if tree != primary),
        refs=refs,
        default_branches=frozenset(defaults),
        remotes=tuple(hosts.remotes(config, ssh_host)),
        git_config=config,
        lineage_home=_lineage_home(site, primary),
        only_checkouts=tuple(tree.path for tree in by_age if own_git_dir(tree.path)),
        is_bare=is_bare,
        notes=read_notes(site.git_dir),
    )


def _with_separate_git_dir(primary: Worktree, site: RepoLocation, config: Mapping[str, tuple[str, ...]]) -> Worktree:
    """Git lists the git directory in place of such a checkout."""
    if "core.worktree" in config:
        return replace(primary, path=Path(real_path(site.git_dir / config["core.worktree"][-1])))
    return replace(primary, path=site.found_at) if own_git_dir(site.found_at) == site.git_dir else primary


def _lineage_home(site: RepoLocation, primary: Worktree | None) -> Path | None:
    """None also if a symlink leads out of the checkout: a repo must not be able to aim us at other directories."""
    if primary is None or primary.path == site.git_dir:
        return None
    active, done = (primary.path / site.settings.lineage.stage(name) for name in ("active", "done"))
    top = Path(real_path(primary.path))
    inside = all(top in Path(real_path(stage)).parents for stage in (active, done))
    return done if inside and real_path(active) != real_path(done) else None


def locate_repos(
    session: "Session", targets: Sequence[str] = (), repos: Sequence[str] = (), use_cwd: bool = True
) -> RepoFinder:
    """Finds the repos that a command works on: those in `repos`, else those of its targets, else the usual ones."""
    finder = RepoFinder(session.config)
    finder.add_named(repos)
    if repos:
        return finder
    # A target's path tells its repo. Only a bare name has to be looked for in all of them.
    placed = [finder.add_around(target) for target in targets]
    if not (placed and all(placed)):
        finder.add_usual([known.path for known in known_repos(session.ledger) if known.joined], use_cwd)
        if targets:
            finder.add_around(".")
    if use_cwd and not (finder or finder.problems or session.config.roots or targets):
        raise UsageError(
            "no repo to sweep. Run this in a git repo, pass --repo, or write a config with `cleanupd init`."
        )
    return finder


def observe_repos(session: "Session", finder: RepoFinder, has_targets: bool = False) -> list[Repo]:
    """Reads the repos, and reports those that cannot be read. For a command with targets that is only a warning."""
    session.setup.progress("Reading repos")
    repos, problems = read_repos(session.git, finder, session.hosts)
    report_to = session.warnings if has_targets and repos else session.errors
    report_to += (*finder.problems, *problems)
    return repos


def active_folders(repo: Repo) -> list[Path]:
    """Loose files and symlinks are left alone."""
    if repo.primary is None or repo.lineage_home is None:
        return []
    try:
        with os.scandir(repo.primary.path / repo.settings.lineage.stage("active")) as listing:
            folders = [e for e in listing if e.is_dir(follow_symlinks=False) and not e.name.startswith(HIDDEN_PREFIX)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [Path(path) for path in sorted(entry.path for entry in folders)]
