"""Looks for work that exists only in a worktree: in its files, its submodules and its lineage."""

import hashlib
import os
import stat
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from cleanupd.config.settings import RepoSettings
from cleanupd.git.files import read_checkout_status, staged_changes
from cleanupd.git.layout import is_git_dir, paused_operation, pointer_target, read_small_file
from cleanupd.git.objects import has_unpushed_commits
from cleanupd.git.refs import fetched_objects, read_commit
from cleanupd.git.run import Git
from cleanupd.model.facts import Candidate, Contents, Submodule
from cleanupd.model.repo import Worktree, matches
from cleanupd.observe.agent_tools import is_stray
from cleanupd.paths import CaseInsensitiveSet, real_path
from cleanupd.system.disk import is_real_directory, parents_of, walk
from cleanupd.system.usage import written_at


@dataclass
class FileListing:
    """Lists the files of a worktree and of its submodules. Paths are relative to the worktree."""

    tracked: set[str] = field(default_factory=set)
    changed: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # describes work in submodules, which `park` can take along
    immovable: list[str] = field(default_factory=list)  # describes what any move would break, even by `park`
    submodules: list[Submodule] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)  # a digest of each checkout's index
    lineage: list[str] = field(default_factory=list)  # the stage directories, and each folder, symlinks resolved
    uninitialised: list[str] = field(default_factory=list)  # submodules whose files git cannot list
    submodules_with_commits: list[str] = field(default_factory=list)  # by name; no remote has those commits
    index_is_plain: bool = True  # the worktree's own index has just the files of HEAD, and no flags
    hides_changes: bool = False  # one `git status` would miss edits, in submodules or in files that have a flag

    @property
    def dot_git_paths(self) -> list[str]:
        return [".git", *(f"{module.path}/.git" for module in self.submodules)]

    @cached_property
    def tracked_paths(self) -> CaseInsensitiveSet:
        """Returns the files in the index or HEAD, and their parents. It is cached, so finish the listing first."""
        files = (*self.tracked, *self.changed)
        return CaseInsensitiveSet((*files, *parents_of(files)))

    @cached_property
    def untracked_paths(self) -> CaseInsensitiveSet:
        """Returns the files that git neither tracks nor ignores, and their parents."""
        return CaseInsensitiveSet((*self.untracked, *parents_of(self.untracked)))


def read_contents(
    git: Git, candidate: Candidate, worktree: Worktree, tree: Path, caches: Sequence[str]
) -> tuple[Contents, FileListing]:
    """Reads a worktree's changes, submodules and lineage. `tree` is where its files are now, perhaps in the trash."""
    listing = list_files(git, worktree, tree)
    settings = candidate.repo.settings
    lineage = dict(_lineage_files(worktree, tree, settings.lineage.stages))
    listing.lineage = [*settings.lineage.stages, *lineage]
    edited = parents_of(listing.changed)
    unsaved = tuple(name for name, files in lineage.items() if name in edited or not listing.tracked.issuperset(files))
    rescued_prefixes = tuple(f"{folder}/" for folder in unsaved)

    def is_work(path: str) -> bool:
        return not (path.startswith(rescued_prefixes) or is_dispensable(tree, path, settings, caches))

    watched = {*listing.tracked, *listing.untracked, *(file for files in lineage.values() for file in files)}
    watched -= {module.path for module in listing.submodules}
    needs_times = candidate.requested.grace or not (candidate.proof and candidate.proof.finished)
    visible = listing.tracked.union(listing.untracked)
    unchanged = listing.tracked.difference(listing.changed)
    contents = Contents(
        changed=tuple(listing.changed),
        untracked=tuple(filter(is_work, listing.untracked)),
        faults=tuple(listing.faults),
        immovable=tuple(listing.immovable),
        lineage=unsaved,
        ignored_lineage=tuple(file for folder in unsaved for file in lineage[folder] if file not in visible),
        submodules=tuple(listing.submodules),
        newest=_newest_file(tree, watched, unchanged) if needs_times else None,
        fingerprint=_fingerprint(tree, listing),
    )
    return contents, listing


def list_files(git: Git, worktree: Worktree, tree: Path) -> FileListing:
    """Lists the files of a checkout and its submodules, and the work in the submodules' repos."""
    listing = FileListing()
    _list_checkout(git, worktree, tree, Submodule("", worktree.admin), listing)
    git_dirs = (module.git_dir for module in listing.submodules)
    embedded = [it for it in git_dirs if tree in it.parents and worktree.admin not in it.parents]
    _add_submodule_work(git, worktree.admin, embedded, listing)
    return listing


def read_missing_worktree(git: Git, worktree: Worktree) -> Contents:
    """Reads what is left of a worktree whose directory has gone: its index and the repos of its submodules."""
    listing = FileListing()
    _add_submodule_work(git, worktree.admin, [], listing)
    if os.path.exists(worktree.admin / "index"):
        staged = staged_changes(git.at(worktree.admin), worktree.tip)
        listing.indexes = [" ".join(file) for file in staged.values()]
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
    if not prefix:
        listing.index_is_plain = not (files.has_staged or files.has_flags)
        listing.hides_changes = files.has_flags or bool(files.submodules)
    listing.changed += [prefix + path for path in files.changed]
    listing.untracked += [prefix + path for path in files.untracked]
    for name, commit in files.submodules.items():
        path = prefix + name
        if not (is_real_directory(tree / path) and os.listdir(tree / path)):
            continue
        # A relative path in a `.git` file is broken in the trash, so resolve it from the worktree's original path.
        pointed = pointer_target(read_small_file(tree / path / ".git"), worktree.path / path)
        git_dir = _relocated(pointed, worktree, tree) if pointed else tree / path / ".git"
        if not (is_git_dir(git_dir) and (worktree.admin in git_dir.parents or tree in git_dir.parents)):
            listing.faults.append(f"it has files in {path}, a submodule that is not initialised")
            listing.uninitialised.append(path)
            continue
        listing.submodules.append(Submodule(path, git_dir))
        if read_commit(git.at(git_dir, tree / path)) != commit and path not in listing.changed:
            listing.changed.append(path)
        _list_checkout(git, worktree, tree, listing.submodules[-1], listing)


def _relocated(real: Path, worktree: Worktree, tree: Path) -> Path:
    """Maps a real path inside the worktree to the same path below `tree`. Any other path is returned unchanged."""
    for top in map(real_path, (tree, worktree.path)):
        if real.is_relative_to(top):
            return tree / real.relative_to(top)
    return real


def _add_submodule_work(git: Git, admin: Path, embedded: list[Path], listing: FileListing) -> None:
    """Notes the work in submodules' repos. A repo goes with the worktree even if it is no longer checked out."""
    git_dirs = list(embedded)
    for top in (admin, *embedded):
        git_dirs += _submodule_git_dirs(top)
    for git_dir in git_dirs:
        name = git_dir.parent.name if git_dir.name == ".git" else git_dir.name
        in_submodule = git.at(git_dir, git_dir)  # its core.worktree may name a directory that has gone
        if has_unpushed_commits(in_submodule, fetched_objects(git_dir)):
            listing.faults.append(f"submodule {name} has unpushed commits or a stash")
            listing.submodules_with_commits.append(name)
        elif operation := paused_operation(in_submodule, git_dir):
            listing.faults.append(f"in submodule {name}, {operation}")
        if os.path.isdir(git_dir / "worktrees") and os.listdir(git_dir / "worktrees"):
            listing.immovable.append(f"submodule {name} has worktrees of its own")
        elif any(git_dir.glob("cleanupd/[0-9]*")):
            listing.immovable.append(f"submodule {name} has a trash of its own; undo or purge what is in it")


def _submodule_git_dirs(git_dir: Path) -> Iterator[Path]:
    for parent, folders, _ in os.walk(git_dir / "modules"):
        if is_git_dir(Path(parent)):
            folders[:] = ["modules"]
            yield Path(parent)


def _lineage_files(worktree: Worktree, tree: Path, stages: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    for configured in stages:
        real = _relocated(Path(real_path(tree / configured)), worktree, tree)
        # If a symlink leads out of the worktree, its target is not removed with the worktree.
        if tree not in real.parents or not os.path.isdir(real):
            continue
        stage = str(real.relative_to(tree))
        for name in sorted(os.listdir(tree / stage)):
            if is_real_directory(tree / stage / name):
                entries = walk(tree / stage / name)
                files = [f"{stage}/{name}/{path}" for path, entry in entries if not entry.is_dir(follow_symlinks=False)]
                yield f"{stage}/{name}", files


def is_dispensable(tree: Path, path: str, settings: RepoSettings, caches: Sequence[str]) -> bool:
    """Tells whether a file that git does not track is a tool's stray file, or is `disposable` by the config."""
    return _is_disposable(path, settings.disposable) or (settings.strays and _is_stray(tree, path, caches))


def _is_disposable(path: str, globs: tuple[str, ...]) -> bool:
    patterns = [form for glob in globs for form in (glob.strip("/"), glob.strip("/").removeprefix("**/"))]
    return bool(globs) and any(matches(name, patterns) for name in (path, *parents_of([path])))


def _is_stray(tree: Path, path: str, caches: Sequence[str]) -> bool:
    try:
        info = os.lstat(f"{tree}/{path}")
    except OSError:  # it is only in a snapshot
        return is_stray(path, is_empty_file=False)
    if stat.S_ISLNK(info.st_mode):  # an ignore rule such as `node_modules/` does not match a symlink
        return matches(os.path.basename(path), [glob.strip("/") for glob in caches])
    return is_stray(path, is_empty_file=stat.S_ISREG(info.st_mode) and info.st_size == 0)


def _fingerprint(tree: Path, listing: FileListing) -> str:
    state: list[object] = [listing.indexes, listing.faults]
    for path in (*listing.changed, *listing.untracked):
        state.append(path)
        with suppress(OSError):
            info = os.lstat(f"{tree}/{path}")
            state.append((info.st_ino, info.st_mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns))
    return hashlib.sha256(ascii(state).encode()).hexdigest()


def _newest_file(tree: Path, paths: Iterable[str], unchanged: Container[str]) -> tuple[float, str] | None:
    """Returns the last write and its file. A file that is `unchanged` from git's copy counts by its mtime alone."""
    times = []
    for path in paths:
        try:
            info = os.lstat(f"{tree}/{path}")
            times.append((info.st_mtime if path in unchanged else max(info.st_mtime, written_at(info)), path))
        except (FileNotFoundError, NotADirectoryError):
            continue  # left out by a sparse checkout, or deleted, which status reports
    return max(times, default=None)
