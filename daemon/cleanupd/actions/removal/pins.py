"""Keeps an entry's commits from git's garbage collection.

A ref pins the tip. What else its reflogs need and no trunk has goes into a pack inside the entry, with no ref: a commit
that the user reset away must not show in `git log --all`, nor leave with `git push --mirror`.
"""

from collections.abc import Collection, Container, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from cleanupd.git import lfs, objects
from cleanupd.git.layout import ref_directory
from cleanupd.git.objects import ancestors_among, read_parents
from cleanupd.git.refs import RefChange, drop_broken_reflog_entries, ref_exists, update_refs
from cleanupd.git.run import Git
from cleanupd.model.entry import Removal, WorktreeEntry
from cleanupd.model.repo import Repo
from cleanupd.system.parallel import map_parallel
from cleanupd.trash import store

R = TypeVar("R", bound=Removal)


def stand_in_for_tip(repo: Repo) -> str | None:
    """A pin does not bind an alternate, and one that dangles breaks the user's fetch and gc.

    So in a repo that borrows objects, the pin is on a trunk, and the pack has the tip.
    """
    return next(iter(_lasting_commits(repo)), None) if objects.has_alternates(repo.git_dir) else None


def pin(git: Git, repo: Repo, entries: Sequence[Removal], dirty: Container[Path]) -> None:
    """`dirty` has the paths of the entries whose index may differ from their tip."""
    parents = read_parents(git, repo.git_dir, {commit for entry in entries for commit in entry.visited})
    large_files = lfs.find_store(repo.git_dir, repo.git_config)

    def pack(entry: Removal) -> None:
        wanted = {entry.tip, *entry.visited} if entry.pinned_instead else _not_behind(entry.tip, entry.visited, parents)
        safe = [entry.pinned_instead or entry.tip, *_lasting_commits(repo)]
        listing = objects.objects_not_in(git, repo.git_dir, wanted, safe) if wanted else ""
        if isinstance(entry, WorktreeEntry):
            admin = repo.git_dir / "worktrees" / entry.admin_name
            if entry.path in dirty or objects.has_resolve_undo(admin):
                listing += objects.objects_of_index(git, admin, entry.tip)
        objects.export_pack(git, repo.git_dir, entry.objects, listing)
        if large_files:  # a prune spares only what a branch or a checkout needs
            listing += objects.objects_not_in(git, repo.git_dir, [entry.tip], _lasting_commits(repo))
            lfs.link_from_store(large_files, lfs.referenced_oids(git, repo.git_dir, listing), entry.large_files)

    map_parallel(pack, entries)
    update_refs(git, repo.git_dir, [RefChange("update", it.pin, it.pinned_instead or it.tip) for it in entries])


def drop_broken_history(git: Git, entry: Removal, admin: Path | None) -> bool:
    """Whether the reflogs that are back had any, as after a trunk was rewritten. It would make each gc fail."""
    if objects.has_history(git, entry.git_dir, list(read_parents(git, entry.git_dir, entry.visited))):
        return False
    if admin:
        drop_broken_reflog_entries(git, admin, "HEAD")
    if entry.branch:
        drop_broken_reflog_entries(git, entry.git_dir, f"refs/heads/{entry.branch.name}")
    return True


def unpin(git: Git, entry: Removal) -> None:
    _drop_lock(entry)
    if is_pinned(git, entry):
        update_refs(git, entry.git_dir, [RefChange("delete", entry.pin)])


def is_pinned(git: Git, entry: Removal) -> bool:
    return ref_exists(git, entry.git_dir, entry.pin)


def replace_keep_commit(git: Git, entry: R) -> R:
    """Format 1 pinned a commit whose parents were all that the reflogs had. It may be cut off and run again."""
    if not entry.keep_commit:
        return entry
    for keep, parents in read_parents(git, entry.git_dir, [entry.pin]).items():
        if entry.tip in parents:
            listing = objects.objects_not_in(git, entry.git_dir, parents, [entry.tip])
            objects.export_pack(git, entry.git_dir, entry.objects, listing)
            entry = store.amend(entry, visited=tuple(parents))
            _drop_lock(entry)
            update_refs(git, entry.git_dir, [RefChange("update", entry.pin, entry.tip, expected=keep)])
    return store.amend(entry, keep_commit=False)


def _lasting_commits(repo: Repo) -> list[str]:
    """The tips of the remote trunks, or of the local ones if there are none. Their history is not copied."""
    return list(repo.remote_trunks.values()) or [tip for _, tip in repo.all_trunks]


def _not_behind(tip: str, visited: Collection[str], parents: Mapping[str, Sequence[str]]) -> set[str]:
    """Most branches only ever went forward, which their own commits show without a walk through history."""
    return set(visited) - ancestors_among(tip, parents)


def _drop_lock(entry: Removal) -> None:
    """Only a git that was killed outright leaves this, and nobody else writes the ref."""
    Path(ref_directory(entry.git_dir), f"{entry.pin}.lock").unlink(missing_ok=True)
