"""Keeps an entry's commits from git's garbage collection.

A ref pins the tip. What else its reflogs need goes into a pack inside the entry, with no ref: a commit that the user
reset away must not show in `git log --all`, nor leave with `git push --mirror`.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from cleanupd.git import objects
from cleanupd.git.refs import read_refs, update_refs
from cleanupd.git.run import Git
from cleanupd.model.entry import Removal, WorktreeEntry
from cleanupd.model.repo import Repo
from cleanupd.system.parallel import in_parallel
from cleanupd.trash import store

R = TypeVar("R", bound=Removal)


def pin(git: Git, repo: Repo, entries: Sequence[Removal]) -> None:
    parents = objects.read_parents(git, repo.git_dir, {commit for entry in entries for commit in entry.visited})
    # A pin does not bind an alternate, so there the pack holds all that no trunk has.
    trunks = [tip for _, tip in repo.all_trunks] if objects.borrows_objects(repo.git_dir) else None

    def pack(entry: Removal) -> None:
        admin = repo.git_dir / "worktrees" / entry.admin_name if isinstance(entry, WorktreeEntry) else repo.git_dir
        index = isinstance(entry, WorktreeEntry) and objects.remembers_conflicts(admin)
        if trunks is not None:
            objects.pack_aside(git, admin, entry.objects, (entry.tip, *entry.visited), trunks, index)
        elif (beyond := _not_behind(entry.tip, entry.visited, parents)) or index:
            objects.pack_aside(git, admin, entry.objects, beyond, [entry.tip], index)

    in_parallel(pack, entries)
    update_refs(git, repo.git_dir, [f"update {entry.pin} {entry.tip}" for entry in entries])


def unpin(git: Git, entry: Removal) -> None:
    _drop_lock(entry)
    if is_pinned(git, entry):
        update_refs(git, entry.git_dir, [f"delete {entry.pin}"])


def is_pinned(git: Git, entry: Removal) -> bool:
    return entry.pin in read_refs(git.at(entry.git_dir), entry.pin)[0]


def replace_keep_commit(git: Git, entry: R) -> R:
    """Format 1 pinned a commit whose parents were all that the reflogs had. It may be cut off and run again."""
    if not entry.keep_commit:
        return entry
    for keep, parents in objects.read_parents(git, entry.git_dir, [entry.pin]).items():
        if entry.tip in parents:
            objects.pack_aside(git, entry.git_dir, entry.objects, parents, [entry.tip], index=False)
            entry = store.amend(entry, visited=tuple(parents))
            _drop_lock(entry)
            update_refs(git, entry.git_dir, [f"update {entry.pin} {entry.tip} {keep}"])
    return store.amend(entry, keep_commit=False)


def _not_behind(tip: str, visited: Collection[str], parents: Mapping[str, Sequence[str]]) -> set[str]:
    """Most branches only ever went forward, which their own commits show without a walk through history."""
    behind, pending = set(), [tip]
    while pending:
        if (commit := pending.pop()) not in behind:
            behind.add(commit)
            pending += parents.get(commit, ())
    return set(visited) - behind


def _drop_lock(entry: Removal) -> None:
    """Only a git that was killed outright leaves this, and nobody else writes the ref."""
    Path(entry.git_dir, f"{entry.pin}.lock").unlink(missing_ok=True)
