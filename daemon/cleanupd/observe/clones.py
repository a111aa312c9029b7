"""Tells the repos that a build or a person only downloaded from those that may hold work.

A downloaded clone is clean, has no stash, and has no commit that its remote lacks. Git says so once, before anything
moves. After a move git may not work there, so a fingerprint of the clone's files shows that nothing has changed.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from cleanupd.config.settings import DEFAULT_CACHES
from cleanupd.errors import StepError
from cleanupd.git.config import read_config
from cleanupd.git.files import ignored_paths
from cleanupd.git.layout import is_git_dir, paused_operation, pointer_target, read_small_file
from cleanupd.git.objects import has_unpushed_commits
from cleanupd.git.refs import fetched_objects
from cleanupd.git.run import Git
from cleanupd.model.build_tools import BUILD_DIRECTORIES
from cleanupd.model.facts import Submodule, TreeScan
from cleanupd.model.repo import Worktree
from cleanupd.observe.cache_parts import layout_of, parts_made_by_tool
from cleanupd.observe.contents import list_files
from cleanupd.observe.hand_edits import find_hand_edits
from cleanupd.paths import real_path
from cleanupd.system.disk import is_real_directory, parents_of, walk
from cleanupd.text import glob_matcher

_MIRRORS = (".build/repositories/*", "SourcePackages/repositories/*")  # where Swift and Xcode keep bare copies
_BUILD_PRODUCTS = ("*.o", "*.a", "*.so", "*.dylib", "*.class", "*.egg-info", "*.tsbuildinfo", ".DS_Store")


def without_downloads(tree: Path, scan: TreeScan, fingerprint_of: Callable[[str], str | None]) -> TreeScan:
    """Moves the downloaded clones from a scan's `repos` to its `clones`. A clone's submodules count as a part of it."""
    tops = {path: _superproject(tree, path) for path in scan.repos}
    clones = {top: found for top in set(tops.values()) if (found := fingerprint_of(top))}
    return structs.replace(scan, repos=tuple(path for path, top in tops.items() if top not in clones), clones=clones)


def fingerprint_if_downloaded(git: Git, clone: Path, within: Path) -> str | None:
    """Returns the fingerprint of a repo if it is a downloaded clone, and None in any doubt.

    `within` is the checkout or output that it lies in. A remote in there is no safe place, as it may go too.
    """
    with suppress(StepError, OSError):
        before = _fingerprint(clone)  # first, so that a write during the check shows later
        if os.lstat(clone).st_uid == os.geteuid() and (_is_plain_mirror(clone) or _is_downloaded(git, clone, within)):
            return before
    return None


def fingerprint_if_unchanged(clone: Path, earlier: str | None) -> str | None:
    with suppress(OSError):
        return earlier if earlier and _fingerprint(clone) == earlier else None
    return None


def repos_with_work(path: str, location: Path, repos: Iterable[str], clones: Mapping[str, str]) -> list[str]:
    """Returns those of the `repos` in a moved cache that do not lie in one of the `clones`, unchanged."""
    inside = {os.path.relpath(clone, path): it for clone, it in clones.items() if f"{clone}/".startswith(f"{path}/")}
    unchanged = {clone for clone, it in inside.items() if fingerprint_if_unchanged(location / clone, it)}
    return [repo for repo in repos if unchanged.isdisjoint((".", repo, *parents_of([repo])))]


def _is_plain_mirror(repo: Path) -> bool:
    """Tells whether a repo is one of Swift's mirrors, and nothing was pushed to it. A clone packs all its refs."""
    if not (any(map(repo.match, _MIRRORS)) and is_git_dir(repo)):
        return False
    loose = {(read_small_file(entry.path) or "").strip() for _, entry in walk(repo / "refs") if entry.is_file()}
    return loose <= set(fetched_objects(repo))


def _is_downloaded(git: Git, clone: Path, within: Path) -> bool:
    git_dir = clone / ".git"
    if not (is_real_directory(git_dir) and is_git_dir(git_dir)):
        return False
    if any(git_dir.glob("worktrees/*")) or any(git_dir.glob("cleanupd/[0-9]*")) or paused_operation(git, git_dir):
        return False
    inside = git.at(git_dir, clone)
    urls = [it[-1] for key, it in read_config(inside).items() if key.startswith("remote.") and key.endswith(".url")]
    if not (urls and all(_is_lasting_remote(url, clone, within) for url in urls)):
        return False
    if has_unpushed_commits(inside, fetched_objects(git_dir, urls), with_reflogs=True):
        return False
    listing = list_files(git, Worktree(clone, git_dir, None, None, None, 0), clone)
    if listing.changed or listing.untracked or listing.faults or listing.immovable:
        return False
    checkouts = (Submodule("", git_dir), *listing.submodules)
    ignored = (clone / it.path / path for it in checkouts for path in ignored_paths(git, it.git_dir, clone / it.path))
    return all(map(_is_all_generated, ignored))


def _is_all_generated(path: Path) -> bool:
    """Tells whether an ignored path is a cache or a build's output, with nothing in it that a person made."""
    name = path.name
    is_generated = glob_matcher((*_BUILD_PRODUCTS, *DEFAULT_CACHES))(name) or layout_of(name, path) in BUILD_DIRECTORIES
    return bool(is_generated) and parts_made_by_tool(name, path) == [name] and not find_hand_edits({name: path})


def _is_lasting_remote(url: str, clone: Path, within: Path) -> bool:
    """Tells whether a remote is on a server, or is a path that exists and does not go along with the clone."""
    path = url.removeprefix("file://")
    if ":" in path.partition("/")[0]:
        return True
    place = Path(real_path(clone / path))
    return os.path.exists(place) and (not place.is_relative_to(real_path(within)) or _is_plain_mirror(place))


def _superproject(tree: Path, path: str) -> str:
    """Returns the repo that has the git directory of the submodule at `path`, or `path` if it is no submodule."""
    git_dir = pointer_target(read_small_file(tree / path / ".git"), tree / path)
    above = (
        it for it in parents_of([path]) if git_dir and git_dir.is_relative_to(real_path(tree / it / ".git/modules"))
    )
    return next(above, path)


def _fingerprint(clone: Path) -> str:
    """Returns a digest that changes if a file is added, deleted or written, and stays if the whole clone is moved."""
    files = ((path, entry.stat(follow_symlinks=False)) for path, entry in walk(clone))
    state = sorted((path, info.st_size, info.st_mtime_ns) for path, info in files)
    return hashlib.sha256(ascii(state).encode()).hexdigest()
