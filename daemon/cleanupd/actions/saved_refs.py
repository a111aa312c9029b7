"""Keeps a trash entry's commits from git's garbage collection, and deletes and restores its branches.

A ref, the pin, keeps the tip. The reflogs may name other commits. Those that are in no trunk are packed inside the
entry, with no ref: a commit that the user reset away must not show in `git log --all`, nor leave with
`git push --mirror`.
"""

import os
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from cleanupd.errors import StepError
from cleanupd.git import config, lfs, objects, refs
from cleanupd.git.layout import ref_directory, uses_reftable
from cleanupd.git.objects import ancestors_among, has_commits_on_no_branch, read_parents
from cleanupd.git.run import Git
from cleanupd.model.entry import BaseEntry, Removal, SavedBranch, WorktreeEntry
from cleanupd.model.facts import ReflogEntry
from cleanupd.model.repo import Repo
from cleanupd.system import durable
from cleanupd.system.concurrency import map_parallel
from cleanupd.trash import store

R = TypeVar("R", bound=Removal)


def pin_commits(git: Git, repo: Repo, entries: Sequence[Removal], dirty: Container[Path]) -> None:
    """Packs and pins each entry's commits. `dirty` has the paths of the entries whose index may differ from the tip."""
    parents = read_parents(git, repo.git_dir, {commit for entry in entries for commit in entry.visited})
    lfs_store = lfs.find_store(repo.git_dir, repo.git_config)

    def pack(entry: Removal) -> None:
        wanted = set(entry.commits) if entry.pinned_instead else _not_known_ancestors(entry.tip, entry.visited, parents)
        kept_anyway = [entry.pinned_instead or entry.tip, *repo.lasting_tips]
        listing = objects.objects_not_in(git, repo.git_dir, wanted, kept_anyway) if wanted else ""
        if isinstance(entry, WorktreeEntry):
            admin = repo.git_dir / "worktrees" / entry.admin_name
            if entry.path in dirty or objects.has_resolve_undo(admin):
                listing += objects.objects_of_index(git, admin, entry.tip)
        objects.export_pack(git, repo.git_dir, entry.objects, listing)
        if lfs_store:  # `git lfs prune` keeps only what a branch or a checkout needs
            listing += objects.objects_not_in(git, repo.git_dir, [entry.tip], repo.lasting_tips)
            lfs.link_from_store(lfs_store, lfs.referenced_oids(git, repo.git_dir, listing), entry.large_files)

    map_parallel(pack, entries)
    refs.update_refs(
        git, repo.git_dir, [refs.RefChange("update", it.pin, it.pinned_instead or it.tip) for it in entries]
    )


def trunk_to_pin_instead(repo: Repo) -> str | None:
    """Returns the trunk commit to pin in place of the tip if the repo has alternates. The tip then goes in the pack.

    A pin does not stop an alternate from pruning the tip, and a dangling pin breaks the user's fetch and gc.
    """
    return next(iter(repo.lasting_tips), None) if objects.has_alternates(repo.git_dir) else None


def drop_broken_history(git: Git, entry: Removal, admin: Path | None) -> bool:
    """Drops restored reflog lines whose history git has lost, as they break gc. Tells whether any history was lost."""
    if objects.has_history(git, entry.git_dir, list(read_parents(git, entry.git_dir, entry.visited))):
        return False
    if admin:
        refs.drop_broken_reflog_entries(git, admin, "HEAD")
    if entry.branch:
        refs.drop_broken_reflog_entries(git, entry.git_dir, f"refs/heads/{entry.branch.name}")
    return True


def unpin(git: Git, entry: Removal) -> None:
    _delete_pin_lock(entry)
    if is_pinned(git, entry):
        refs.update_refs(git, entry.git_dir, [refs.RefChange("delete", entry.pin)])


def is_pinned(git: Git, entry: Removal) -> bool:
    return refs.ref_exists(git, entry.git_dir, entry.pin)


def upgrade_old_pin(git: Git, entry: R) -> R:
    """Converts a format 1 pin, which is on a commit with all visited commits as parents. It is safe to repeat."""
    if not entry.has_format_1_pin:
        return entry
    for old_pin, parents in read_parents(git, entry.git_dir, [entry.pin]).items():
        if entry.tip in parents:
            listing = objects.objects_not_in(git, entry.git_dir, parents, [entry.tip])
            objects.export_pack(git, entry.git_dir, entry.objects, listing)
            entry = store.amend(entry, visited=tuple(parents))
            _delete_pin_lock(entry)
            refs.update_refs(git, entry.git_dir, [refs.RefChange("update", entry.pin, entry.tip, expected=old_pin)])
    return store.amend(entry, has_format_1_pin=False)


def _not_known_ancestors(tip: str, visited: Collection[str], parents: Mapping[str, Sequence[str]]) -> set[str]:
    """Returns the visited commits that `parents` does not link to `tip`. This spares most branches a history walk."""
    return set(visited) - ancestors_among(tip, parents)


def _delete_pin_lock(entry: Removal) -> None:
    """Deletes the pin's lock file. Only cleanupd writes the pin, so such a lock is from a git that was killed."""
    Path(ref_directory(entry.git_dir), f"{entry.pin}.lock").unlink(missing_ok=True)


class NameReused(StepError):
    """Is raised when a branch cannot be restored because its name now holds other work."""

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
    """Deletes the branches in one transaction, which fails unless each is still at its given tip."""
    refs.update_refs(
        git, git_dir, [refs.RefChange("delete", f"refs/heads/{name}", expected=tip) for name, tip in tips.items()]
    )


def delete_branch_configs(git: Git, git_dir: Path, branches: Iterable[str]) -> None:
    config.remove_branch_sections(git, git_dir, configs_by_branch(git, git_dir).keys() & branches)


def branch_in_the_way(git: Git, entry: Removal) -> str | None:
    return _blocking_branch(git, entry.git_dir, entry.branch.name, entry.tip) if entry.branch else None


def _blocking_branch(git: Git, git_dir: Path, branch: str, wanted: str) -> str | None:
    """Returns the branch that blocks creating `branch`: itself at another commit, or a clash like `a` with `a/b`."""
    ref = f"refs/heads/{branch}"
    if tip := refs.read_ref(git, git_dir, ref):
        return None if tip == wanted else branch
    other = refs.clashing_ref(git, git_dir, ref)
    return other.removeprefix("refs/heads/") if other else None


def branch_with_other_work(git: Git, entry: Removal) -> str | None:
    """Returns the branch in the way, unless all the entry's commits are in its reflog or on some branch."""
    if (name := branch_in_the_way(git, entry)) is None:
        return None
    git = git.at(entry.git_dir)
    log = refs.read_reflog(git, entry.git_dir, f"refs/heads/{name}")
    logged = {commit for step in log for commit in (step.old, step.new) if commit.strip("0")}
    return name if has_commits_on_no_branch(git, entry.commits, logged) else None


def restore_branch(git: Git, entry: Removal, branch: SavedBranch, tip: str) -> None:
    """Restores a branch with its reflog and config, and is safe to repeat. No other branch may be in the way."""
    ref = f"refs/heads/{branch.name}"
    reftable = uses_reftable(entry.git_dir)
    if not refs.ref_exists(git, entry.git_dir, ref):
        if reftable and branch.reflog:
            refs.create_with_reflog(git, entry.git_dir, branch.name, tip, branch.reflog, _temporary_branch_name(entry))
        else:
            refs.update_refs(git, entry.git_dir, [refs.RefChange("create", ref, tip)], entry.action_label)
    if not reftable:
        _restore_reflog(git, entry, ref, branch.reflog)
    present = config.read_local_config(git, entry.git_dir) if branch.config else {}
    missing: list[tuple[str, str]] = []
    for key, values in branch.config.items():
        already = present.get(key, ())
        if values[: len(already)] == already:
            missing += [(key, value) for value in values[len(already) :]]
    config.add_settings(git, entry.git_dir, missing)


def _restore_reflog(git: Git, entry: Removal, ref: str, saved: Sequence[ReflogEntry]) -> None:
    """Writes the saved reflog back. If the user has made the branch again, its new lines follow the saved ones."""
    present = refs.read_reflog(git, entry.git_dir, ref)
    known = set(saved)
    if not known.issubset(present):
        later = [step for step in present if step not in known and step.message != entry.action_label]
        log = ref_directory(entry.git_dir) / "logs" / ref
        durable.make_directory(log.parent)
        durable.write_atomically(log, os.fsencode(refs.format_reflog([*saved, *later])), _scratch_for(log, entry))


def _scratch_for(file: Path, entry: Removal) -> Path:
    """Returns a temporary path on the file's filesystem, which may not be the trash's. Git ignores a dot file."""
    return entry.scratch if entry.git_dir in file.parents else file.with_name(entry.hidden_name)


def restore_unused_branch(git: Git, entry: WorktreeEntry) -> None:
    """Restores the empty branch that a tool made with the worktree, unless its name is taken: that loses no work."""
    if (branch := entry.unused_branch) and not _blocking_branch(git, entry.git_dir, branch.name, branch.reflog[-1].new):
        restore_branch(git, entry, branch, branch.reflog[-1].new)


def branch_exists(git: Git, entry: Removal) -> bool:
    return entry.branch is not None and refs.ref_exists(git, entry.git_dir, f"refs/heads/{entry.branch.name}")


def existing_branch_tips(git: Git, entry: BaseEntry) -> dict[str, str]:
    tips = {
        branch.name: refs.read_ref(git, entry.git_dir, f"refs/heads/{branch.name}") for branch in entry.saved_branches
    }
    return {name: tip for name, tip in tips.items() if tip}


def delete_temporary_branch(git: Git, entry: Removal) -> None:
    """Deletes the temporary branch that `restore_branch` may have left if it was cut off."""
    if uses_reftable(entry.git_dir):
        refs.update_refs(git, entry.git_dir, [refs.RefChange("delete", f"refs/heads/{_temporary_branch_name(entry)}")])


def _temporary_branch_name(entry: Removal) -> str:
    return f"cleanupd-restoring-{entry.path.name}"


def delete_restored_branches(git: Git, entry: Removal, prior_branches: Container[str]) -> None:
    """Deletes the branches that a failed undo brought back. Those in `prior_branches` existed before, and stay."""
    tips = existing_branch_tips(git, entry)
    restored = {name: tip for name, tip in tips.items() if name not in prior_branches and tip in entry.commits}
    delete_branches(git, entry.git_dir, restored)
    delete_branch_configs(git, entry.git_dir, restored)
