"""Looks for work that exists only in a worktree: in its files, its submodules and its lineage."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from cleanupd.config.settings import RepoSettings
from cleanupd.git.files import read_checkout_status, staged_changes
from cleanupd.git.layout import is_git_dir, paused_operation, pointer_target, read_small_file
from cleanupd.git.objects import has_unpushed_commits
from cleanupd.git.refs import fetched_objects, head_commit
from cleanupd.git.run import Git
from cleanupd.model.facts import Candidate, Contents, Submodule
from cleanupd.model.repo import Worktree, matches
from cleanupd.observe.agent_tools import is_stray
from cleanupd.paths import CaseInsensitiveSet, real_path
from cleanupd.system.disk import is_real_directory, parents_of, walk, written_at


@dataclass
class FileListing:
    """The files of a worktree and of its submodules, relative to the worktree."""

    tracked: set[str] = field(default_factory=set)
    changed: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    immovable: list[str] = field(default_factory=list)
    submodules: list[Submodule] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)  # their digests
    lineage: list[str] = field(default_factory=list)  # its stages, and each folder where it really is
    unlisted: list[str] = field(default_factory=list)  # submodules of whose files git tells nothing

    @property
    def pointers(self) -> list[str]:
        """The `.git` of each."""
        return [".git", *(f"{module.path}/.git" for module in self.submodules)]

    @cached_property
    def tracked_places(self) -> CaseInsensitiveSet:
        """Each file that the index or HEAD has, and each directory above one. Ask only once the listing is whole."""
        files = (*self.tracked, *self.changed)
        return CaseInsensitiveSet((*files, *parents_of(files)))

    @cached_property
    def untracked_places(self) -> CaseInsensitiveSet:
        """The same for the files that git neither tracks nor ignores."""
        return CaseInsensitiveSet((*self.untracked, *parents_of(self.untracked)))


def read_contents(
    git: Git, candidate: Candidate, worktree: Worktree, tree: Path, caches: Sequence[str]
) -> tuple[Contents, FileListing]:
    """`tree` is where the worktree's directory is now, which may be in the trash."""
    listing = FileListing()
    settings = candidate.repo.settings
    _list_checkout(git, worktree, tree, Submodule("", worktree.admin), listing)
    embedded = [module.git_dir for module in listing.submodules if tree in module.git_dir.parents]
    _add_submodule_work(git, worktree.admin, embedded, listing)
    lineage = dict(_lineage_files(worktree, tree, settings.lineage.stages))
    listing.lineage = [*settings.lineage.stages, *lineage]
    edited = parents_of(listing.changed)
    unsaved = tuple(name for name, files in lineage.items() if name in edited or not listing.tracked.issuperset(files))
    saved = tuple(f"{folder}/" for folder in unsaved)

    def is_work(path: str) -> bool:
        return not (path.startswith(saved) or is_dispensable(tree, path, settings, caches))

    watched = {*listing.tracked, *listing.untracked, *(file for files in lineage.values() for file in files)}
    dated = candidate.requested.grace or not (candidate.proof and candidate.proof.finished)
    visible = listing.tracked.union(listing.untracked)
    contents = Contents(
        changed=tuple(listing.changed),
        untracked=tuple(filter(is_work, listing.untracked)),
        faults=tuple(listing.faults),
        immovable=tuple(listing.immovable),
        lineage=unsaved,
        ignored_lineage=tuple(file for folder in unsaved for file in lineage[folder] if file not in visible),
        submodules=tuple(listing.submodules),
        newest=_newest(tree, watched - {module.path for module in listing.submodules}) if dated else None,
        fingerprint=_fingerprint(tree, listing),
    )
    return contents, listing


def read_remains(git: Git, worktree: Worktree) -> Contents:
    """With its directory gone, a worktree still has an index and the repos of its submodules."""
    listing = FileListing()
    _add_submodule_work(git, worktree.admin, [], listing)
    if os.path.exists(worktree.admin / "index"):
        staged = staged_changes(git, worktree.admin)
        listing.indexes = list(staged.values())
        listing.changed = list(staged)
    return Contents(
        tuple(listing.changed),
        faults=tuple(listing.faults),
        immovable=tuple(listing.immovable),
        fingerprint=_fingerprint(worktree.path, listing),
    )


def _list_checkout(git: Git, worktree: Worktree, tree: Path, checkout: Submodule, listing: FileListing) -> None:
    files = read_checkout_status(git, checkout.git_dir, tree / checkout.path)
    prefix = checkout.path and f"{checkout.path}/"
    listing.tracked.update(prefix + path for path in files.tracked)
    listing.indexes.append(files.index)
    listing.changed += [prefix + path for path in files.changed]
    listing.untracked += [prefix + path for path in files.untracked]
    for name, commit in files.submodules.items():
        path = prefix + name
        if not (is_real_directory(tree / path) and os.listdir(tree / path)):
            continue
        # A relative pointer leads nowhere from the trash, so it is read as from the worktree's own place.
        pointed = pointer_target(read_small_file(tree / path / ".git"), worktree.path / path)
        git_dir = _as_moved(pointed, worktree, tree) if pointed else tree / path / ".git"
        if not (is_git_dir(git_dir) and (worktree.admin in git_dir.parents or tree in git_dir.parents)):
            listing.faults.append(f"it has files in {path}, a submodule that is not initialised")
            listing.unlisted.append(path)
            continue
        listing.submodules.append(Submodule(path, git_dir))
        if head_commit(git.at(git_dir, tree / path)) != commit and path not in listing.changed:
            listing.changed.append(path)
        _list_checkout(git, worktree, tree, listing.submodules[-1], listing)


def _as_moved(real: Path, worktree: Worktree, tree: Path) -> Path:
    """A path that lies in the worktree is given below `tree`, wherever that is now."""
    for top in map(real_path, (tree, worktree.path)):
        if real.is_relative_to(top):
            return tree / real.relative_to(top)
    return real


def _add_submodule_work(git: Git, admin: Path, embedded: list[Path], listing: FileListing) -> None:
    """Also in submodules that are no longer checked out: their repos go with the worktree all the same."""
    git_dirs = list(embedded)
    for top in (admin, *embedded):
        git_dirs += _module_repos(top)
    for git_dir in git_dirs:
        name = git_dir.parent.name if git_dir.name == ".git" else git_dir.name
        inside = git.at(git_dir, git_dir)  # its core.worktree may name a directory that has gone
        if has_unpushed_commits(inside, fetched_objects(git_dir)):
            listing.faults.append(f"submodule {name} has unpushed commits or a stash")
        elif operation := paused_operation(inside, git_dir):
            listing.faults.append(f"in submodule {name}, {operation}")
        if os.path.isdir(git_dir / "worktrees") and os.listdir(git_dir / "worktrees"):
            listing.immovable.append(f"submodule {name} has worktrees of its own")
        elif any(git_dir.glob("cleanupd/[0-9]*")):
            listing.immovable.append(f"submodule {name} has a trash of its own; undo or purge what is in it")


def _module_repos(git_dir: Path) -> Iterator[Path]:
    for parent, folders, _ in os.walk(git_dir / "modules"):
        if is_git_dir(Path(parent)):
            folders[:] = ["modules"]
            yield Path(parent)


def _lineage_files(worktree: Worktree, tree: Path, stages: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    for named in stages:
        place = _as_moved(Path(real_path(tree / named)), worktree, tree)
        # What a symlink shows of the world outside does not go with the worktree.
        if tree not in place.parents or not os.path.isdir(place):
            continue
        stage = str(place.relative_to(tree))
        for name in sorted(os.listdir(tree / stage)):
            if is_real_directory(tree / stage / name):
                entries = walk(tree / stage / name)
                files = [f"{stage}/{name}/{path}" for path, entry in entries if not entry.is_dir(follow_symlinks=False)]
                yield f"{stage}/{name}", files


def is_dispensable(tree: Path, path: str, settings: RepoSettings, caches: Sequence[str]) -> bool:
    """Tells whether a file that git does not track is a stray, or `disposable` by the config."""
    return _is_disposable(path, settings.disposable) or (settings.strays and _is_stray(tree, path, caches))


def _is_disposable(path: str, globs: tuple[str, ...]) -> bool:
    patterns = [form for glob in globs for form in (glob.strip("/"), glob.strip("/").removeprefix("**/"))]
    return bool(globs) and any(matches(name, patterns) for name in (path, *parents_of([path])))


def _is_stray(tree: Path, path: str, caches: Sequence[str]) -> bool:
    try:
        about = os.lstat(f"{tree}/{path}")
    except OSError:
        return False
    if stat.S_ISLNK(about.st_mode):  # which a rule such as `node_modules/` does not ignore
        return matches(os.path.basename(path), [glob.strip("/") for glob in caches])
    return is_stray(path, is_empty_file=stat.S_ISREG(about.st_mode) and about.st_size == 0)


def _fingerprint(tree: Path, listing: FileListing) -> str:
    marks: list[object] = [listing.indexes, listing.faults]
    for path in (*listing.changed, *listing.untracked):
        marks.append(path)
        with suppress(OSError):
            about = os.lstat(f"{tree}/{path}")
            marks.append((about.st_ino, about.st_mode, about.st_size, about.st_mtime_ns, about.st_ctime_ns))
    return hashlib.sha256(ascii(marks).encode()).hexdigest()


def _newest(tree: Path, paths: Iterable[str]) -> tuple[float, str] | None:
    times = []
    for path in paths:
        try:
            about = os.lstat(f"{tree}/{path}")
            times.append((max(about.st_mtime, written_at(about)), path))
        except (FileNotFoundError, NotADirectoryError):
            continue  # left out by a sparse checkout, or deleted, which status reports
    return max(times, default=None)
