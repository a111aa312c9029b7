"""Copies lineage folders into `done`, for archiving and for rescuing them from a worktree that is being removed.

A copy appears in `done` only once it is complete, and stays there after an undo. Nothing is ever merged or overwritten.
"""

import filecmp
import itertools
import os
import re
import shutil
from collections.abc import Container
from pathlib import Path

from msgspec import structs

from cleanupd.actions.lineage.summaries import has_summary, summary_to_write
from cleanupd.errors import StepError, describe
from cleanupd.git.ignores import add_rules
from cleanupd.git.layout import checkout_around
from cleanupd.git.objects import touched_since
from cleanupd.git.run import Git
from cleanupd.model.entry import DirectoryEntry, OwedSummary, WorktreeEntry
from cleanupd.model.facts import Candidate, Proof
from cleanupd.model.report import Ground, Reason
from cleanupd.observe.archive_branch import reserved_done_paths
from cleanupd.observe.ignored_lineage import plan_ignore_rules, withheld_from_summary
from cleanupd.paths import real_path
from cleanupd.system import durable
from cleanupd.system.disk import delete, is_real_directory, parents_of, walk


def free_name(done_dir: Path, name: str, taken: Container[Path] = ()) -> Path:
    """Returns the first free path among `name`, `name-2`, `name-3` and so on."""
    paths = (done_dir / (f"{name}-{n}" if n > 1 else name) for n in itertools.count(1))
    return next(path for path in paths if path not in taken and not os.path.lexists(path))


def archived_folders_named(done_dir: Path, name: str) -> list[Path]:
    """Returns the archived folders called `name` or `name-N`, oldest first."""
    pattern = re.compile(re.escape(name) + r"(?:-([1-9][0-9]{0,8}))?")
    found = filter(None, map(pattern.fullmatch, os.listdir(done_dir) if os.path.isdir(done_dir) else ()))
    paths = [done_dir / match[0] for match in sorted(found, key=lambda match: int(match[1] or 0))]
    return [path for path in paths if is_real_directory(path)]


def find_duplicate(done_dir: Path, source: Path) -> Path | None:
    """Returns an archived folder of the same name that already has every file of `source`."""
    return next(
        (folder for folder in archived_folders_named(done_dir, source.name) if contains_all_files(folder, source)), None
    )


def contains_all_files(archive: Path, source: Path) -> bool:
    """Tells whether `archive` has every file of `source`, byte for byte. A symlink does not count as the file."""
    filecmp.clear_cache()
    try:
        archived = dict(walk(archive))
    except OSError:
        return False
    for path, entry in walk(source):
        other = archived.get(path)
        if entry.is_symlink():
            same = other and other.is_symlink() and os.readlink(other.path) == os.readlink(entry.path)
        elif entry.is_file():
            same = other and other.is_file(follow_symlinks=False) and filecmp.cmp(entry.path, other.path, shallow=False)
        else:
            continue
        if not same:
            return False
    return True


def copy_atomically(entry: DirectoryEntry, source: Path, destination: Path) -> None:
    """Copies a folder under a hidden name, verifies the copy, and then renames it to `destination`."""
    staging = destination.parent / entry.hidden_name
    durable.make_directory(destination.parent)
    try:
        _copy_tree(source, staging)
    except OSError as error:
        raise StepError(f"cannot copy {source.name}: {describe(error)}") from None
    if not contains_all_files(staging, source):
        raise StepError(f"{source.name} changed while it was being copied")
    durable.flush_tree(staging)
    durable.move(staging, destination)


def drop_unfinished_copy(entry: DirectoryEntry) -> None:
    if entry.lineage_home:
        delete(Path(entry.lineage_home, entry.hidden_name))


def _copy_tree(source: Path, copy: Path) -> None:
    """Copies a tree, except pipes and sockets. Unlike shutil.copytree it does not recurse, so any depth works."""
    directories = [""]
    copy.mkdir()
    for path, found in walk(source):
        if found.is_dir(follow_symlinks=False):
            (copy / path).mkdir()
            directories.append(path)
        elif found.is_symlink() or found.is_file():
            shutil.copy2(found.path, copy / path, follow_symlinks=False)
    for path in reversed(directories):
        shutil.copystat(source / path, copy / path)


def rescue_lineage(git: Git, entry: WorktreeEntry, candidate: Candidate) -> WorktreeEntry:
    """Copies a trashed worktree's lineage into `done`. Returns the entry, with the summaries still to write."""
    done_dir = candidate.repo.lineage_home
    primary = candidate.repo.primary
    contents = candidate.inspected.contents
    if not (done_dir and primary and contents) or entry.was_missing:
        return entry
    if not (folders := list(dict.fromkeys((*contents.lineage, *_unmerged_lineage(git, entry, candidate))))):
        return entry
    if candidate.requested.ground is Ground.MERGED and candidate.proof:
        why = Proof(True, Reason.RESCUED, f"rescued from its worktree: {candidate.proof.detail}", at=candidate.proof.at)
    else:
        why = Proof(True, Reason.RESCUED, f"rescued from its worktree, which was {entry.reason}", at=entry.time)
    checkout = checkout_around(done_dir, within=primary)
    names = []
    owed = dict[Path, OwedSummary]()
    taken = reserved_done_paths(git, candidate.repo, {entry.tip, *candidate.repo.remote_trunks.values()})
    for folder in folders:
        source = entry.tree / folder
        prefix = f"{folder}/"
        ignored = [path.removeprefix(prefix) for path in contents.ignored_lineage if path.startswith(prefix)]
        if duplicate := find_duplicate(done_dir, source):
            destination = duplicate
            durable.flush_tree(duplicate)
            # A duplicate with no summary may be the copy from an earlier rescue that was cut off.
            if not has_summary(duplicate) and duplicate not in owed:
                withheld = withheld_from_summary(git, duplicate, ignored)
                owed[duplicate] = summary_to_write(duplicate, duplicate, why, withheld=withheld)
        else:
            destination = free_name(done_dir, source.name, taken)
            protection = plan_ignore_rules(git, checkout, {source: destination}, {source: ignored})[source]
            add_rules(checkout.git_dir, protection.rules)
            copy_atomically(entry, source, destination)
            owed[destination] = summary_to_write(destination, destination, why, withheld=protection.withheld)
        names.append(destination.name)
    detail = f"{entry.detail}, lineage saved as {', '.join(dict.fromkeys(names))}"
    return structs.replace(entry, detail=detail, owed_summaries=tuple(owed.values()))


def _unmerged_lineage(git: Git, entry: WorktreeEntry, candidate: Candidate) -> list[str]:
    """Returns the lineage folders that the worktree's unmerged commits change, if unfinished work is being removed."""
    stages = candidate.repo.settings.lineage.stages
    trunks = [tip for _, tip in candidate.repo.all_trunks]
    if not (candidate.requested.ground and candidate.requested.ground.takes_unfinished_work):
        return []
    paths = touched_since(git.at(entry.git_dir), entry.tip, trunks, stages)
    folders = sorted(folder for folder in parents_of(paths) if os.path.dirname(folder) in stages)
    not_linked = (it for it in folders if real_path(entry.tree / it) == f"{real_path(entry.tree)}/{it}")
    return [folder for folder in not_linked if is_real_directory(entry.tree / folder)]
