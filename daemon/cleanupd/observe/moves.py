"""Moves of tracked lineage that git has not been told of yet."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from cleanupd.git.run import Git
from cleanupd.model.entry import ArchiveEntry

COMMIT_MESSAGE = "Archive finished lineage"


def paths_of_move(entry: ArchiveEntry) -> tuple[str, str]:
    """From where to where, relative to the checkout."""
    top = os.path.realpath(str(entry.uncommitted_in))
    source, destination = entry.target, str(entry.destination)
    return os.path.relpath(os.path.realpath(source), top), os.path.relpath(os.path.realpath(destination), top)


def files_left_behind(git: Git, entry: ArchiveEntry) -> list[str]:
    """What HEAD or the index still has at the old place. A folder that is there again is new work, not this move."""
    if entry.uncommitted_in is None or entry.state != "done" or os.path.lexists(entry.home):
        return []
    git = git.within(Path(entry.uncommitted_in))
    return sorted(set(git.fields("ls-files", "-z", "--with-tree=HEAD", "--", paths_of_move(entry)[0])))


def files_moved(entry: ArchiveEntry, left_behind: Sequence[str]) -> list[str]:
    """The new paths of those tracked files that are still there."""
    source, destination = paths_of_move(entry)
    moved = (destination + path.removeprefix(source) for path in left_behind)
    return [path for path in moved if os.path.lexists(Path(str(entry.uncommitted_in), path))]


def commit_command(git: Git, entries: Sequence[ArchiveEntry]) -> str:
    """For moves in one checkout. What was tracked stays tracked, and what was ignored stays out."""
    checkout = Path(str(entries[0].uncommitted_in))
    git = git.within(checkout)
    sources, folders, forced = [], [], []
    for entry in entries:
        source, destination = paths_of_move(entry)
        listing = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", destination)
        visible = set(listing.split("\0")[:-1])
        sources.append(source)
        folders += [destination] if visible else []
        forced += [path for path in files_moved(entry, files_left_behind(git, entry)) if path not in visible]
    steps = [["add", "--", *folders]] if folders else []
    steps += [["add", "--force", "--", *forced]] if forced else []
    steps.append(["commit", "-m", COMMIT_MESSAGE, "--", *sources, *folders, *forced])
    return " && ".join(shlex.join(["git", "-C", str(checkout), *step]) for step in steps)
