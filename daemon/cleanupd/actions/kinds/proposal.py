"""Archives tracked lineage in one commit on the archive branch, for `tracked = "branch"`. No checkout is touched.

A proposal is one folder's move in that commit, which the user then merges. The commit moves only files that the trunk
has, and summarizes only those, so it publishes nothing new. It is rebuilt whenever a proposal is added or undone.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cleanupd.actions.jobs import begin_actions, draft_fields, prepare_each, record_done
from cleanupd.actions.kinds.base import Handler
from cleanupd.actions.lineage.commit import COMMIT_MESSAGE
from cleanupd.actions.lineage.copies import free_name
from cleanupd.actions.lineage.summaries import render_summary, summary_to_write
from cleanupd.errors import StepError
from cleanupd.git.commits import store_blob, write_commit
from cleanupd.git.layout import Checkout, find_checkout
from cleanupd.git.lock_files import ref_locks, require_unlocked
from cleanupd.git.objects import list_tree
from cleanupd.git.refs import RefChange, read_commit, read_ref, update_refs
from cleanupd.git.run import Git
from cleanupd.model.entry import ProposalEntry
from cleanupd.model.facts import Folder
from cleanupd.model.repo import ARCHIVE_BRANCH, ArchiveCommit, Proposal, Repo
from cleanupd.model.report import Item, Reason
from cleanupd.observe.archive_branch import (
    ARCHIVE_REF,
    ArchiveBranch,
    TrunkComparison,
    compare_with_trunk,
    read_archive_branch,
)
from cleanupd.policy.plan import Decision, as_kept
from cleanupd.session import Session
from cleanupd.system.concurrency import map_parallel_io
from cleanupd.system.disk import parents_of, walk
from cleanupd.trash import store
from cleanupd.trash.notes import change_notes, folder_is_held, read_notes, set_hold


def propose(session: Session, sweep: int, repo: Repo, decisions: Sequence[Decision[Folder]]) -> list[Item]:
    """Adds folders to the archive branch. If this raises part-way, recovery goes by which folders the branch has."""
    assert repo.primary
    checkout = Checkout.of(repo.primary)
    comparison = compare_with_trunk(session.git, repo, checkout)
    if comparison is None:
        raise StepError("its trunk was deleted during the sweep. The next sweep tries again.")
    notes = read_notes(repo.git_dir)
    proposals = {
        name: it
        for name, it in comparison.current.items()
        if not folder_is_held(repo.git_dir, notes, checkout.top / name)
    }

    def draft(decision: Decision[Folder]) -> ProposalEntry | Item:
        source = checkout.name_of(decision.subject.path)
        if objection := comparison.objection(source):
            return as_kept(decision.item, Reason.TRACKED, f"git tracks it, and {objection}")
        proposals[source] = _make_proposal(
            session.git, decision.subject, checkout, comparison, list(proposals.values())
        )
        detail = f"{decision.item.detail}; archived on the branch {ARCHIVE_BRANCH}, for you to merge"
        item = replace(decision.item, detail=detail)
        destination = str(checkout.top / proposals[source].destination)
        fields = draft_fields(session, sweep, repo, item)
        return ProposalEntry(**fields, source=source, destination=destination, base_ref=comparison.base_ref)

    drafts, items = prepare_each(decisions, draft)
    if not drafts:
        return items

    commit = ArchiveCommit(comparison.base, tuple(proposals.values()))
    tip = _write_archive_commit(session.git, repo.git_dir, commit)  # first, so a failure leaves nothing to roll back
    batch = begin_actions(session, "archive", repo, drafts)
    for source in comparison.reverted:  # the user reverted these moves, and the new commit has no record of that
        set_hold(repo.git_dir, "lineage", str(checkout.top / source), True)
    map_parallel_io(store.create, [job.entry for job in batch])
    _move_branch(session.git, repo.git_dir, comparison.branch, tip, commit)
    map_parallel_io(store.mark_done, [job.entry for job in batch])
    return items + record_done(session, batch)


def _make_proposal(
    git: Git, folder: Folder, checkout: Checkout, comparison: TrunkComparison, others: list[Proposal]
) -> Proposal:
    """Chooses a folder's place in `done`, and stores its summaries as blobs. A duplicate gets no summary."""
    assert folder.proof and folder.repo.lineage_home
    git = git.at(checkout.admin, checkout.top)
    source = checkout.name_of(folder.path)
    done_dir = checkout.top / checkout.name_of(folder.repo.lineage_home)
    tree = comparison.in_base[source]
    files = list_tree(git, tree)
    same_name = checkout.name_of(done_dir / folder.path.name)
    if same_name in comparison.in_base and files.items() <= list_tree(git, comparison.in_base[same_name]).items():
        return Proposal(source, same_name, tree, {}, duplicate=True)

    taken = {checkout.top / path for path in (*comparison.in_base, *(proposal.destination for proposal in others))}
    destination = checkout.name_of(free_name(done_dir, folder.path.name, taken))
    untracked = tuple(path for path, found in walk(folder.path) if path not in files and not found.is_dir())
    owed = summary_to_write(folder.path, folder.path, folder.proof, folder.coverage_target, untracked)
    rendered = {path.name: content for path, content in render_summary(owed).items()}
    summaries = {name: store_blob(git, f"{destination}/{name}", content) for name, content in rendered.items()}
    return Proposal(source, destination, tree, summaries)


def _write_archive_commit(git: Git, git_dir: Path, commit: ArchiveCommit) -> str:
    by_source = {proposal.source: proposal for proposal in commit.proposals}
    stages = {os.path.dirname(source) for source in by_source}
    changes: dict[str, tuple[str, str] | None] = {}
    for path, file in list_tree(git.at(git_dir), commit.parent, *stages).items():
        for source in parents_of([path]) & by_source.keys():
            changes[path] = None
            changes[by_source[source].destination + path.removeprefix(source)] = file
    for proposal in commit.proposals:
        changes |= {f"{proposal.destination}/{name}": ("100644", blob) for name, blob in proposal.summaries.items()}
    return write_commit(git, git_dir, git_dir, commit.parent, changes, COMMIT_MESSAGE)


def _move_branch(git: Git, git_dir: Path, branch: ArchiveBranch, tip: str, commit: ArchiveCommit) -> None:
    """Moves the archive branch. Both tips are noted as ours first, so after a crash neither looks like the user's."""
    old = {branch.tip: branch.commit} if branch.tip and branch.commit else {}
    change_notes(git_dir, archive_commits=old | {tip: commit})
    update_refs(git, git_dir, [RefChange("update" if branch.tip else "create", ARCHIVE_REF, tip, expected=branch.tip)])
    change_notes(git_dir, archive_commits={tip: commit})


class ProposalHandler(Handler[ProposalEntry]):
    verb = "archive"

    def check_can_undo(self, session: Session, entry: ProposalEntry) -> None:
        git = session.git
        require_unlocked(self.lock_files(entry))
        branch = read_archive_branch(git, entry.git_dir)
        if entry.source in branch.proposals and branch.objection:
            raise StepError(f"{branch.objection}.")
        checkout = find_checkout(Path(entry.target))
        base = read_ref(git, entry.git_dir, entry.base_ref)
        head = read_commit(git.at(checkout.admin)) if checkout else None
        destination = checkout.name_of(Path(entry.destination)) if checkout else entry.source
        for commit in filter(None, (base, head)):
            present = list_tree(git.at(entry.git_dir), commit, entry.source, destination, recursive=False)
            if set(present) == {destination}:
                raise StepError("its move has been merged. Take it back with `git mv`, or revert that commit.")

    def put_back(self, session: Session, entry: ProposalEntry) -> ProposalEntry:
        """Takes the folder out of the commit, and deletes the branch if no other folder is left."""
        git = session.git
        branch = read_archive_branch(git, entry.git_dir)
        if branch.commit is None or entry.source not in branch.proposals:
            return entry
        if branch.objection:
            raise StepError(f"{branch.objection}.")
        others = tuple(proposal for proposal in branch.commit.proposals if proposal.source != entry.source)
        if others:
            commit = ArchiveCommit(branch.commit.parent, others)
            _move_branch(git, entry.git_dir, branch, _write_archive_commit(git, entry.git_dir, commit), commit)
        else:
            update_refs(git, entry.git_dir, [RefChange("delete", ARCHIVE_REF, expected=branch.tip)])
            change_notes(entry.git_dir, archive_commits={})
        return entry

    def is_back(self, git: Git, entry: ProposalEntry) -> bool:
        return entry.source not in read_archive_branch(git, entry.git_dir).proposals

    def lock_files(self, entry: ProposalEntry) -> list[Path]:
        return ref_locks(entry.git_dir, [ARCHIVE_REF])

    def recover(self, session: Session, begun: ProposalEntry) -> Item:
        entry = self.reload(begun)
        if entry and entry.state == "acting" and not self.is_back(session.git, entry):
            return store.mark_done(entry).item("done")  # the user may have pushed the branch since
        return super().recover(session, begun)
