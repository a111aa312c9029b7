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
        return structs.replace(primary, path=Path(real_path(site.git_dir / config["core.worktree"][-1])))
    return structs.replace(primary, path=site.found_at) if own_git_dir(site.found_at) == site.git_dir else primary


def _lineage_home(site: RepoLocation, primary: Worktree | None) -> Path | None:
    """None also if a symlink leads out of the checkout: a repo must not be able to aim us at other directories."""
    if primary is None or primary.path == site.git_dir:
        return None
    active, done = (primary.path / site.settings.lineage.stage(name) for name in ("active", "done"))
    top = Path(real_path(primary.path))
    inside = all(top in Path(real_path(stage)).parents for stage in (active, done))
    return done if inside and real_path(active) != real_path(done) else None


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
