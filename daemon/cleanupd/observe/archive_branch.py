"""Reads the archive branch, on which archived lineage waits to be merged if `tracked = "branch"` is set."""

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from cleanupd.git.files import read_checkout_status
from cleanupd.git.layout import Checkout
from cleanupd.git.objects import deleted_between, list_tree, merge_base, read_parents
from cleanupd.git.refs import read_commit, read_refs
from cleanupd.git.run import Git
from cleanupd.git.worktrees import branches_in_use_now
from cleanupd.model.repo import ARCHIVE_BRANCH, ArchiveCommit, Proposal, Repo
from cleanupd.system.disk import parents_of
from cleanupd.trash.notes import read_notes

ARCHIVE_REF = f"refs/heads/{ARCHIVE_BRANCH}"


class ArchiveBranch(Struct, frozen=True):
    tip: str | None
    commit: ArchiveCommit | None  # cleanupd's commit: the tip, or an ancestor of it
    objection: str | None  # why cleanupd must not change the branch

    @property
    def proposals(self) -> dict[str, Proposal]:
        return {proposal.source: proposal for proposal in self.commit.proposals} if self.commit else {}


class TrunkComparison(Struct, frozen=True):
    """Compares a checkout's tracked lineage with the archive branch's base, a trunk. Paths are relative to its top."""

    branch: ArchiveBranch
    base_ref: str
    base: str
    in_base: dict[str, str]  # the tree id of each folder in `active` and `done`
    in_head: dict[str, str]
    in_merge_base: dict[str, str]  # of the base and HEAD
    changed: set[str]  # the directories above each file that differs from HEAD
    reverted: set[str]  # folders whose move was merged into the base and then reverted

    @property
    def trunk(self) -> str:
        return self.base_ref.removeprefix("refs/heads/").removeprefix("refs/remotes/")

    @property
    def current(self) -> dict[str, Proposal]:
        """Returns the proposals that still apply to the base."""
        return {
            source: proposal
            for source, proposal in self.branch.proposals.items()
            if self.in_base.get(source) == proposal.tree
            and source not in self.reverted
            and proposal.duplicate == (proposal.destination in self.in_base)
        }

    def awaiting(self, source: str) -> str | None:
        """Describes a folder's move if that is already made, but has not reached this checkout."""
        if source in self.current:
            return f"it is archived on the branch {ARCHIVE_BRANCH}"
        if source in self.in_merge_base and source not in self.in_base:
            return f"it has left {self.trunk}, and the checkout has not caught up"
        return None

    def objection(self, source: str) -> str | None:
        """Returns why a folder cannot be archived on the branch, or None if it can."""
        if source in self.reverted:
            return (
                f"its move was merged and then reverted. Delete the branch {ARCHIVE_BRANCH} to have it proposed again"
            )
        if source not in self.in_base:
            return f"{self.trunk} does not have it yet"
        if source in self.changed or self.in_head.get(source) != self.in_base[source]:
            return f"it is not as {self.trunk} has it"
        return self.branch.objection


def read_archive_branch(git: Git, git_dir: Path, base: str | None = None) -> ArchiveBranch:
    """Reads the branch. Other people's commits on it stop cleanupd from changing it, until `base` has them."""
    git = git.at(git_dir)
    refs, _ = read_refs(git, "refs/heads/cleanupd")
    tip = refs.get(ARCHIVE_REF)
    ours = read_notes(git_dir).archive_commits
    objection = None
    commit = ours.get(tip or "")
    if "refs/heads/cleanupd" in refs:
        objection = f"a branch named cleanupd is in the way of {ARCHIVE_BRANCH}"
    elif tip and commit is None and not (base and merge_base(git, tip, base) == tip):
        objection = f"someone has committed to {ARCHIVE_BRANCH}, so it is left alone. Merge or delete it"
        commit = next((ours[id_] for id_ in read_parents(git, git_dir, ours) if merge_base(git, id_, tip) == id_), None)
    elif ARCHIVE_BRANCH in branches_in_use_now(git, git_dir):
        objection = f"{ARCHIVE_BRANCH} is checked out, so it is left alone. Switch away from it"
    return ArchiveBranch(tip, commit, objection)


def compare_with_trunk(git: Git, repo: Repo, checkout: Checkout) -> TrunkComparison | None:
    """Compares a checkout's tracked lineage with the trunk. Returns None if the repo has no trunk."""
    refs, _ = read_refs(git.at(repo.git_dir), *repo.base_candidates)
    base_ref = next((ref for ref in repo.base_candidates if ref in refs), None)
    if base_ref is None:
        return None
    base = refs[base_ref]
    in_checkout = git.at(checkout.admin, checkout.top)
    stages = [checkout.name_of(checkout.top / repo.settings.lineage.stage(name)) for name in ("active", "done")]

    def folders_at(commit: str | None) -> dict[str, str]:
        listed = list_tree(in_checkout, commit, *(f"{stage}/" for stage in stages), recursive=False) if commit else {}
        return {path: tree for path, (mode, tree) in listed.items() if mode == "040000"}

    head = read_commit(in_checkout)
    branch = read_archive_branch(git, repo.git_dir, base)
    in_base = folders_at(base)
    unchanged = {source for source, proposal in branch.proposals.items() if in_base.get(source) == proposal.tree}
    deleted = deleted_between(in_checkout, branch.commit.parent, base, stages[0]) if branch.commit and unchanged else []
    return TrunkComparison(
        branch=branch,
        base_ref=base_ref,
        base=base,
        in_base=in_base,
        in_head=folders_at(head),
        in_merge_base=folders_at(head and merge_base(in_checkout, head, base)),
        changed=parents_of(read_checkout_status(git, checkout.admin, checkout.top, stages[0]).changed),
        reverted=unchanged & parents_of(deleted),
    )


def reserved_done_paths(git: Git, repo: Repo, commits: Iterable[str] = ()) -> set[Path]:
    """Returns the paths in `done` that the archive branch or the `commits` use. A folder there would block a merge."""
    if repo.primary is None or repo.lineage_home is None:
        return set()
    archive_commits = read_notes(repo.git_dir).archive_commits.values()
    paths = [proposal.destination for commit in archive_commits for proposal in commit.proposals]
    done = Checkout.of(repo.primary).name_of(repo.lineage_home)
    for commit in commits:
        paths += list_tree(git.at(repo.git_dir), commit, f"{done}/", recursive=False)
    return {repo.lineage_home / os.path.basename(path) for path in paths}
