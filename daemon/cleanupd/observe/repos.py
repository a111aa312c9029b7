"""Reads a repo: its worktrees, refs, remotes and lineage folders."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from cleanupd.config.settings import Config
from cleanupd.errors import ErrorBoundary
from cleanupd.forges.hosts import Hosts, resolve_ssh_alias
from cleanupd.git.config import read_config
from cleanupd.git.layout import own_git_dir
from cleanupd.git.refs import head_ref, read_refs
from cleanupd.git.run import Git
from cleanupd.git.worktrees import list_worktrees
from cleanupd.model.entry import HIDDEN_PREFIX
from cleanupd.model.repo import Repo, RepoLocation, Worktree
from cleanupd.observe.locate import RepoFinder
from cleanupd.paths import real_path
from cleanupd.system.concurrency import map_parallel
from cleanupd.trash.notes import read_notes

if TYPE_CHECKING:
    from cleanupd.session import Session


def observe_repos(session: "Session", finder: RepoFinder, has_targets: bool = False) -> list[Repo]:
    """Reads the repos, and reports those that cannot be read: as errors, or as warnings if the command has targets."""
    session.setup.progress("Reading repos")
    repos, problems = read_repos(session.git, finder, session.hosts)
    report_to = session.warnings if has_targets and repos else session.errors
    report_to += (*finder.problems, *problems)
    return repos


def read_repos(git: Git, locations: Iterable[RepoLocation], hosts: Hosts) -> tuple[list[Repo], list[str]]:
    """Returns the repos that could be read, and an error message for each of the others."""
    ssh_host = cache(resolve_ssh_alias)

    def attempt(location: RepoLocation) -> Repo | str:
        with ErrorBoundary() as boundary:
            return _read_repo(git, location, hosts, ssh_host)
        return f"cannot read {location.path}: {boundary.error}"

    results = map_parallel(attempt, list(locations))
    return [r for r in results if isinstance(r, Repo)], [r for r in results if isinstance(r, str)]


def read_repos_offline(git: Git, locations: Iterable[RepoLocation], config: Config) -> tuple[list[Repo], list[str]]:
    """Reads repos without resolving SSH aliases, for a caller that asks no forge."""
    return read_repos(git, locations, Hosts(config, knows_all=True))


def _read_repo(git: Git, location: RepoLocation, hosts: Hosts, ssh_host: Callable[[str], str]) -> Repo:
    # This first call uses `git -C`, so that git applies its safe.directory check.
    refs, symbolic = read_refs(git.within(location.path), "refs/heads", "refs/remotes")
    config = read_config(git.at(location.git_dir))
    primary, linked = list_worktrees(git, location.git_dir)
    defaults = {
        target.removeprefix(name.removesuffix("HEAD"))
        for name, target in symbolic.items()
        if name.startswith("refs/remotes/") and name.endswith("/HEAD")
    }
    is_bare = primary is None
    if primary is None:
        head = (head_ref(git, location.git_dir) or "").removeprefix("refs/heads/")
        defaults.add(head)
        primary = next((tree for tree in linked if tree.branch == head and own_git_dir(tree.path)), None)
    elif primary.path == location.git_dir:
        primary = _with_real_checkout(primary, location, config)
    by_age = [] if primary else sorted(linked, key=lambda tree: tree.born_ns)
    return Repo(
        location.path,
        location.git_dir,
        location.settings,
        location.found_at,
        primary=primary,
        linked=tuple(tree for tree in linked if tree != primary),
        refs=refs,
        default_branches=frozenset(defaults),
        remotes=tuple(hosts.remotes(config, ssh_host)),
        git_config=config,
        lineage_home=_lineage_home(location, primary),
        bare_worktrees=tuple(tree.path for tree in by_age if own_git_dir(tree.path)),
        is_bare=is_bare,
        notes=read_notes(location.git_dir),
    )


def _with_real_checkout(primary: Worktree, location: RepoLocation, config: Mapping[str, tuple[str, ...]]) -> Worktree:
    """Corrects the path of a checkout made with `--separate-git-dir`, for which git lists the git directory."""
    if "core.worktree" in config:
        return structs.replace(primary, path=Path(real_path(location.git_dir / config["core.worktree"][-1])))
    top = location.found_at
    return structs.replace(primary, path=top) if own_git_dir(top) == location.git_dir else primary


def _lineage_home(location: RepoLocation, primary: Worktree | None) -> Path | None:
    """Returns the `done` directory, or None. A repo's symlinks must not lead cleanupd out of the checkout."""
    if primary is None or primary.path == location.git_dir:
        return None
    active, done = (primary.path / location.settings.lineage.stage(name) for name in ("active", "done"))
    top = Path(real_path(primary.path))
    inside = all(top in Path(real_path(stage)).parents for stage in (active, done))
    return done if inside and real_path(active) != real_path(done) else None


def active_folders(repo: Repo) -> list[Path]:
    """Lists the lineage folders in the primary checkout's `active`. Loose files and symlinks are left out."""
    if repo.primary is None or repo.lineage_home is None:
        return []
    try:
        with os.scandir(repo.primary.path / repo.settings.lineage.stage("active")) as listing:
            folders = [e for e in listing if e.is_dir(follow_symlinks=False) and not e.name.startswith(HIDDEN_PREFIX)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [Path(path) for path in sorted(entry.path for entry in folders)]
