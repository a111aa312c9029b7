"""Moves of tracked lineage that git has not been told of yet."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from cleanupd.git.run import Git
from cleanupd.model.manifest import Entry

COMMIT_MESSAGE = "Archive finished lineage"


def paths_of_move(entry: Entry) -> tuple[str, str]:
    """From where to where, relative to the checkout."""
    top = os.path.realpath(str(entry.manifest.uncommitted_in))
    source, destination = entry.manifest.target, str(entry.manifest.destination)
    return os.path.relpath(os.path.realpath(source), top), os.path.relpath(os.path.realpath(destination), top)


def files_left_behind(git: Git, entry: Entry) -> list[str]:
    """What HEAD or the index still has at the old place. A folder that is there again is new work, not this move."""
    if entry.manifest.uncommitted_in is None or entry.manifest.state != "done" or os.path.lexists(entry.target):
        return []
    git = git.within(Path(entry.manifest.uncommitted_in))
    return sorted(set(git("ls-files", "-z", "--with-tree=HEAD", "--", paths_of_move(entry)[0]).split("\0")[:-1]))


def commit_command(git: Git, entries: Sequence[Entry]) -> str:
    """For moves in one checkout."""
    checkout = Path(str(entries[0].manifest.uncommitted_in))
    sources, destinations = zip(*map(paths_of_move, entries), strict=True)
    ignored = not git.within(checkout)("ls-files", "--cached", "--others", "--exclude-standard", "--", *destinations)
    add = ["git", "-C", str(checkout), "add", *(["--force"] * ignored), "--", *destinations]
    commit = ["git", "-C", str(checkout), "commit", "-m", COMMIT_MESSAGE, "--", *sources, *destinations]
    return f"{shlex.join(add)} && {shlex.join(commit)}"
