"""Copies lineage into `done`, also out of a worktree that is being removed. Such a copy outlives an undo.

A copy appears there only when it is whole. Nothing is ever merged or overwritten.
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
from cleanupd.observe.archive_branch import names_spoken_for
from cleanupd.observe.ignored import screen, withheld_from_summary
from cleanupd.paths import real_path
from cleanupd.system import durable
from cleanupd.system.disk import delete, is_real_directory, parents_of, walk


def free_name(home: Path, name: str, taken: Container[Path] = ()) -> Path:
    paths = (home / (f"{name}-{n}" if n > 1 else name) for n in itertools.count(1))
    return next(path for path in paths if path not in taken and not os.path.lexists(path))


def archived_as(home: Path, name: str) -> list[Path]:
    """The folders of that name, suffixed or not, oldest first."""
    pattern = re.compile(re.escape(name) + r"(?:-([1-9][0-9]{0,8}))?")
    found = filter(None, map(pattern.fullmatch, os.listdir(home) if os.path.isdir(home) else ()))
    paths = [home / match[0] for match in sorted(found, key=lambda match: int(match[1] or 0))]
    return [path for path in paths if is_real_directory(path)]


def find_twin(home: Path, source: Path) -> Path | None:
    return next((folder for folder in archived_as(home, source.name) if holds_all(folder, source)), None)


def holds_all(archive: Path, source: Path) -> bool:
    """Every file of `source`, byte for byte. A symlink in the archive stands in for no file."""
    filecmp.clear_cache()
    try:
        held = dict(walk(archive))
    except OSError:
        return False
    for path, entry in walk(source):
        other = held.get(path)
        if entry.is_symlink():
            same = other and other.is_symlink() and os.readlink(other.path) == os.readlink(entry.path)
        elif entry.is_file():
            same = other and other.is_file(follow_symlinks=False) and filecmp.cmp(entry.path, other.path, shallow=False)
        else:
            continue
        if not same:
            return False
    return True


def copy_whole(entry: DirectoryEntry, source: Path, destination: Path) -> None:
    staging = destination.parent / entry.hidden_name
    durable.make_directory(destination.parent)
    try:
        _copy_tree(source, staging)
    except OSError as error:
        raise StepError(f"cannot copy {source.name}: {describe(error)}") from None
    if not holds_all(staging, source):
        raise StepError(f"{source.name} changed while it was being copied")
    durable.flush_tree(staging)
    durable.move(staging, destination)


def drop_unfinished_copy(entry: DirectoryEntry) -> None:
    if entry.lineage_home:
        delete(Path(entry.lineage_home, entry.hidden_name))


def _copy_tree(source: Path, copy: Path) -> None:
    """Without pipes and sockets. Unlike shutil.copytree, it does not recurse, and so takes any depth."""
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
    home = candidate.repo.lineage_home
    primary = candidate.repo.primary
    contents = candidate.inspected.contents
    if not (home and primary and contents) or entry.was_missing:
        return entry
    if not (folders := list(dict.fromkeys((*contents.lineage, *_unmerged_lineage(git, entry, candidate))))):
        return entry
    if candidate.requested.ground is Ground.MERGED and candidate.proof:
        why = Proof(True, Reason.RESCUED, f"rescued from its worktree: {candidate.proof.detail}", at=candidate.proof.at)
    else:
        why = Proof(True, Reason.RESCUED, f"rescued from its worktree, which was {entry.reason}", at=entry.time)
    checkout = checkout_around(home, within=primary)
    names = []
    owed = dict[Path, OwedSummary]()
    taken = names_spoken_for(git, candidate.repo, {entry.tip, *candidate.repo.remote_trunks.values()})
    for folder in folders:
        source = entry.tree / folder
        prefix = f"{folder}/"
        ignored = [path.removeprefix(prefix) for path in contents.ignored_lineage if path.startswith(prefix)]
        if twin := find_twin(home, source):
            destination = twin
            durable.flush_tree(twin)
            # One without a summary may be the copy of an attempt that was cut off.
            if not has_summary(twin) and twin not in owed:
                owed[twin] = summary_to_write(twin, twin, why, withheld=withheld_from_summary(git, twin, ignored))
        else:
            destination = free_name(home, source.name, taken)
            screening = screen(git, checkout, {source: destination}, {source: ignored})[source]
            add_rules(checkout.git_dir, screening.rules)
            copy_whole(entry, source, destination)
            owed[destination] = summary_to_write(destination, destination, why, withheld=screening.withheld)
        names.append(destination.name)
    detail = f"{entry.detail}, lineage saved as {', '.join(dict.fromkeys(names))}"
    return structs.replace(entry, detail=detail, owed_summaries=tuple(owed.values()))


def _unmerged_lineage(git: Git, entry: WorktreeEntry, candidate: Candidate) -> list[str]:
    """The folders that only its own commits have as they are."""
    stages = candidate.repo.settings.lineage.stages
    trunks = [tip for _, tip in candidate.repo.all_trunks]
    if not (candidate.requested.ground and candidate.requested.ground.takes_unfinished_work):
        return []
    paths = touched_since(git.at(entry.git_dir), entry.tip, trunks, stages)
    folders = sorted(folder for folder in parents_of(paths) if os.path.dirname(folder) in stages)
    return [
        folder
        for folder in folders
        if real_path(entry.tree / folder) == f"{real_path(entry.tree)}/{folder}"
        and is_real_directory(entry.tree / folder)
    ]
