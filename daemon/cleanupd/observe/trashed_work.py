"""Finds the work that only a trash entry holds: its commits, and its changed, untracked and ignored files.

It reads whole and compacted entries alike, takes no lock and changes nothing.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from msgspec import Struct

from cleanupd.config.settings import TrashSettings
from cleanupd.errors import StepError
from cleanupd.git.blobs import Blob, read_blobs, read_sizes
from cleanupd.git.comparison import Comparison, compare
from cleanupd.git.files import File, staged_changes
from cleanupd.git.layout import is_git_dir
from cleanupd.git.objects import ancestors_among, commits_not_in, has_unpushed_commits, scratch_objects
from cleanupd.git.refs import fetched_objects, read_commit
from cleanupd.git.run import Git
from cleanupd.model.entry import Entry, VanishedEntry, WorktreeEntry
from cleanupd.model.facts import Submodule
from cleanupd.model.repo import Repo
from cleanupd.observe.caches import find_ignored_work
from cleanupd.observe.compactable import with_caches_searched
from cleanupd.observe.contents import FileListing
from cleanupd.system.disk import is_real_directory
from cleanupd.trash import directories
from cleanupd.trash.compacted import DeletedFile, read_deleted


class TrashedFiles(Struct):
    """Lists the files that only an entry holds, by their path in the worktree."""

    changed: list[str] = []
    untracked: list[str] = []
    ignored_work: list[str] = []
    submodules_with_commits: list[str] = []  # those with commits or a stash that no remote has


def read_trashed_files(git: Git, repo: Repo, entry: Entry, settings: TrashSettings) -> TrashedFiles:
    found = TrashedFiles()
    if not isinstance(entry, WorktreeEntry):
        return found
    listing = FileListing()
    for prefix, comparison in _compare_checkouts(git, entry):
        listing.tracked.update(prefix + path for path in comparison.in_base)
        found.changed += [prefix + path for path in comparison.changed()]
        found.untracked += [prefix + path for path in comparison.untracked()]
        if prefix:
            module = Submodule(prefix.rstrip("/"), _submodule_git_dir(entry, prefix.rstrip("/")))
            listing.submodules.append(module)
            if has_unpushed_commits(git.at(module.git_dir, module.git_dir), fetched_objects(module.git_dir)):
                found.submodules_with_commits.append(module.path)

    if entry.holds_files:
        listing.tracked -= {module.path for module in listing.submodules}
        listing.changed, listing.untracked = found.changed, found.untracked
        rescued = () if isinstance(entry, VanishedEntry) else repo.settings.lineage.stages
        work = find_ignored_work(entry.tree, listing, (*rescued, *entry.clones), repo, settings)
        found.ignored_work = sorted({*work, *(entry.ignored_work or ())})
    return found


def write_patch(git: Git, entry: WorktreeEntry, sink: IO[bytes], with_binary: bool) -> list[str]:
    """Writes the entry's uncommitted work as a patch against its tip. Returns the paths whose staged state it lacks."""
    comparisons = _compare_checkouts(git, entry)
    return [prefix + path for prefix, each in comparisons for path in each.write_patch(sink, prefix, with_binary)]


def edits_in_caches(entry: Entry) -> tuple[str, ...]:
    """Returns the files that were set aside from the entry's caches, or that compacting will set aside."""
    return with_caches_searched(entry).set_aside if isinstance(entry, WorktreeEntry) else entry.set_aside


def _compare_checkouts(git: Git, entry: WorktreeEntry) -> Iterator[tuple[str, Comparison]]:
    """Yields the comparison of the worktree and then of each submodule, after the prefix of its paths."""
    if entry.holds_files and not is_real_directory(entry.tree):
        raise StepError(directories.describe_loss(entry))
    deleted = read_deleted(entry).files
    tree = entry.tree if entry.holds_files else None
    with compare(git, entry.git_dir, entry.admin, tree, None if entry.unborn else entry.tip, entry.objects) as top:
        if deleted:
            modes = {path: file.mode for path, file in deleted.items()}
            top.assume_present(modes, _edited_large_files(git, entry, deleted, top.in_base))
        if isinstance(entry, VanishedEntry):
            top.assume_unchanged_if_absent(entry.deleted)
        yield "", top
        yield from _compare_submodules(git, entry, "", top)
    if read_deleted(entry).files != deleted or not os.path.isdir(entry.admin):
        raise StepError(f"the trash entry of {entry.target} changed while it was being read. Try again.")


def _compare_submodules(
    git: Git, entry: WorktreeEntry, prefix: str, outer: Comparison
) -> Iterator[tuple[str, Comparison]]:
    """Compares each submodule with the commit that the outer checkout records, so its own commits show as changes."""
    for name in outer.submodules:
        path = prefix + name
        git_dir = _submodule_git_dir(entry, path)
        if is_real_directory(entry.tree / path) and is_git_dir(git_dir):
            base = outer.in_base[name][1] if name in outer.in_base else read_commit(git.at(git_dir, git_dir))
            with compare(git, git_dir, git_dir, entry.tree / path, base, entry.objects) as inner:
                yield f"{path}/", inner
                yield from _compare_submodules(git, entry, f"{path}/", inner)


def _submodule_git_dir(entry: WorktreeEntry, path: str) -> Path:
    absorbed = (entry.admin / module.git_dir for module in entry.submodules if module.path == path)
    return next(absorbed, entry.tree / path / ".git")


def _edited_large_files(
    git: Git, entry: WorktreeEntry, deleted: Mapping[str, DeletedFile], in_tip: Mapping[str, File]
) -> dict[str, Path]:
    """Returns where the LFS files are that compacting deleted, although the tip points to another version."""
    oids = {path: file.blob for path, file in deleted.items() if file.in_lfs}
    git = git.at(entry.git_dir)
    sizes = read_sizes(git, {in_tip[path][1] for path in oids})
    pointers = read_blobs(git, {path: Blob(in_tip[path][1], sizes.get(in_tip[path][1], 0)) for path in oids})
    return {path: entry.large_files / oids[path] for path, pointer in pointers if oids[path].encode() not in pointer}


@contextmanager
def git_for_entries(git: Git, git_dir: Path, entries: Sequence[Entry]) -> Iterator[Git]:
    """Yields a git that can also read the objects that these entries of one repo have packed."""
    with scratch_objects(git.at(git_dir), git_dir / "objects", *(entry.objects for entry in entries)) as (reader, _):
        yield reader


def staged_blobs_of(git: Git, entry: Entry) -> dict[str, str]:
    """Returns the staged blob of each changed regular file. `git` must come from `git_for_entries`."""
    # A staged blob that the tip lacks is in the entry's pack, which most entries do not have.
    if not (isinstance(entry, WorktreeEntry) and os.path.isdir(entry.objects)):
        return {}
    staged = staged_changes(
        git.with_env(GIT_COMMON_DIR=entry.git_dir).at(entry.admin), None if entry.unborn else entry.tip
    )
    return {path: blob for path, (mode, blob) in staged.items() if mode.startswith("100")}


def own_commits_of(git: Git, repo: Repo, entries: Sequence[Entry]) -> dict[Path, list[str]]:
    """Returns, by each entry's path, the commits up to its tip that no trunk has, newest first."""
    trunks = [tip for _, tip in repo.all_trunks] or [it.tip for it in repo.checkouts[:1] if it.tip]
    return _commits_behind(git, {entry.path: entry.commits[:1] for entry in entries}, trunks)


def reflog_commits_of(git: Git, repo: Repo, entries: Sequence[Entry]) -> dict[Path, list[str]]:
    """Returns, by each entry's path, the commits that only its reflogs lead to, as after a reset or an amend."""
    # Any such commit is in the entry's pack, which most entries do not have.
    visited = {entry.path: entry.commits[1:] if os.path.isdir(entry.objects) else () for entry in entries}
    return _commits_behind(git, visited, {*repo.refs.values(), *(tip for it in entries for tip in it.commits[:1])})


def _commits_behind(git: Git, starts: Mapping[Path, Sequence[str]], known: Iterable[str]) -> dict[Path, list[str]]:
    every_start = {commit for commits in starts.values() for commit in commits}
    parents = commits_not_in(git, every_start, known) if every_start else {}
    position = {commit: number for number, commit in enumerate(parents)}
    found = {
        path: {it for start in commits for it in ancestors_among(start, parents)} for path, commits in starts.items()
    }
    return {path: sorted(commits & parents.keys(), key=position.__getitem__) for path, commits in found.items()}
