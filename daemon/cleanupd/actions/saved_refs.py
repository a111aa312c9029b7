"""Keeps a trash entry's commits from git's garbage collection, and deletes and restores its branches.

A ref, the pin, keeps the tip. The other commits that its reflogs need and no trunk has go into a pack inside the entry,
with no ref: a commit that the user reset away must not show in `git log --all`, nor leave with `git push --mirror`.
"""

import os
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from cleanupd.errors import StepError
from cleanupd.git import config, lfs, objects
from cleanupd.git.layout import ref_directory, uses_reftable
from cleanupd.git.objects import ancestors_among, has_commits_on_no_branch, read_parents
from cleanupd.git.refs import (
    RefChange,
    clashing_ref,
    create_with_reflog,
    drop_broken_reflog_entries,
    format_reflog,
    read_ref,
    read_reflog,
    ref_exists,
    update_refs,
)
from cleanupd.git.run import Git
from cleanupd.model.entry import Removal, SavedBranch, WorktreeEntry
from cleanupd.model.facts import ReflogEntry
from cleanupd.model.repo import Repo
from cleanupd.system import durable
from cleanupd.system.concurrency import map_parallel
from cleanupd.trash import store

R = TypeVar("R", bound=Removal)


def stand_in_for_tip(repo: Repo) -> str | None:
    """A pin does not bind an alternate, and one that dangles breaks the user's fetch and gc.

    So in a repo that borrows objects, the pin is on a trunk, and the pack has the tip.
    """
    return next(iter(_lasting_commits(repo)), None) if objects.has_alternates(repo.git_dir) else None


def pin_commits(git: Git, repo: Repo, entries: Sequence[Removal], dirty: Container[Path]) -> None:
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


class NameReused(StepError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"the branch {name} now holds other work, and is never overwritten. Rename it with `git branch -m`."
        )


def configs_by_branch(git: Git, git_dir: Path) -> dict[str, config.Settings]:
    found: dict[str, config.Settings] = {}
    for key, values in config.read_local_config(git, git_dir).items():
        if name := config.branch_of_key(key):
            found.setdefault(name, {})[key] = values
    return found


def delete_branches(git: Git, git_dir: Path, tips: Mapping[str, str]) -> None:
    """All or none, and only if each is still at its tip."""
    update_refs(git, git_dir, [RefChange("delete", f"refs/heads/{name}", expected=tip) for name, tip in tips.items()])


def delete_branch_configs(git: Git, git_dir: Path, branches: Iterable[str]) -> None:
    config.remove_branch_sections(git, git_dir, configs_by_branch(git, git_dir).keys() & branches)


def branch_in_the_way(git: Git, entry: Removal) -> str | None:
    return _in_the_way(git, entry.git_dir, entry.branch.name, entry.tip) if entry.branch else None


def _in_the_way(git: Git, git_dir: Path, branch: str, wanted: str) -> str | None:
    """The same name at another commit, or a name that cannot stand beside it."""
    ref = f"refs/heads/{branch}"
    if tip := read_ref(git, git_dir, ref):
        return None if tip == wanted else branch
    other = clashing_ref(git, git_dir, ref)
    return other.removeprefix("refs/heads/") if other else None


def restore_unused_branch(git: Git, entry: WorktreeEntry) -> None:
    """It held nothing, so if its name is taken, nothing is lost."""
    if (branch := entry.unused_branch) and not _in_the_way(git, entry.git_dir, branch.name, branch.reflog[-1].new):
        restore_branch(git, entry, branch, branch.reflog[-1].new)


def would_lose_commits_to(git: Git, entry: Removal) -> str | None:
    """The branch in the way, unless that is the old one, which has only moved on."""
    if (name := branch_in_the_way(git, entry)) is None:
        return None
    git = git.at(entry.git_dir)
    log = read_reflog(git, entry.git_dir, f"refs/heads/{name}")
    logged = {commit for step in log for commit in (step.old, step.new) if commit.strip("0")}
    return name if has_commits_on_no_branch(git, (entry.tip, *entry.visited), logged) else None


def branch_exists(git: Git, entry: Removal) -> bool:
    return entry.branch is not None and ref_exists(git, entry.git_dir, f"refs/heads/{entry.branch.name}")


def existing_branch_tips(git: Git, entry: Removal) -> dict[str, str]:
    """The tip of each of its branches that is there."""
    tips = {branch.name: read_ref(git, entry.git_dir, f"refs/heads/{branch.name}") for branch in entry.saved_branches}
    return {name: tip for name, tip in tips.items() if tip}


def delete_branches_again(git: Git, entry: Removal, had: Container[str]) -> None:
    """For an undo that brought them back, and then failed."""
    new = {
        name: tip
        for name, tip in existing_branch_tips(git, entry).items()
        if name not in had and tip in (entry.tip, *entry.visited)
    }
    delete_branches(git, entry.git_dir, new)
    delete_branch_configs(git, entry.git_dir, new)


def drop_draft_branch(git: Git, entry: Removal) -> None:
    """What a cut-off `restore_branch` may have left."""
    if uses_reftable(entry.git_dir):
        update_refs(git, entry.git_dir, [RefChange("delete", f"refs/heads/{_draft_name(entry)}")])


def restore_branch(git: Git, entry: Removal, branch: SavedBranch, tip: str) -> None:
    """May be run again after a crash. The caller has seen that no other branch is in the way."""
    ref = f"refs/heads/{branch.name}"
    reftable = uses_reftable(entry.git_dir)
    if not ref_exists(git, entry.git_dir, ref):
        if reftable and branch.reflog:
            create_with_reflog(git, entry.git_dir, branch.name, tip, branch.reflog, _draft_name(entry))
        else:
            update_refs(git, entry.git_dir, [RefChange("create", ref, tip)], entry.signature)
    if not reftable:
        _restore_reflog(git, entry, ref, branch.reflog)
    present = config.read_local_config(git, entry.git_dir) if branch.config else {}
    lacking: list[tuple[str, str]] = []
    for key, values in branch.config.items():
        already = present.get(key, ())
        if values[: len(already)] == already:
            lacking += [(key, value) for value in values[len(already) :]]
    config.add_settings(git, entry.git_dir, lacking)


def _restore_reflog(git: Git, entry: Removal, ref: str, saved: Sequence[ReflogEntry]) -> None:
    """The user may have made the branch again at its tip. What that logged comes after what was saved."""
    present = read_reflog(git, entry.git_dir, ref)
    known = set(saved)
    if not known.issubset(present):
        later = [step for step in present if step not in known and step.message != entry.signature]
        log = ref_directory(entry.git_dir) / "logs" / ref
        durable.make_directory(log.parent)
        durable.write_atomically(log, os.fsencode(format_reflog([*saved, *later])), _scratch_for(log, entry))


def _scratch_for(file: Path, entry: Removal) -> Path:
    """Returns a draft's place on the file's filesystem, which may not be the trash's. Git passes over a dot file."""
    return entry.scratch if entry.git_dir in file.parents else file.with_name(entry.hidden_name)


def _draft_name(entry: Removal) -> str:
    return f"cleanupd-restoring-{entry.path.name}"
