"""Archives complete lineage folders, and handles their trash entries.

A folder moves to `done` by one rename. It goes to the trash instead if `done` already has all its files, or if `done`
is on another filesystem and has been given a copy. A folder that git tracks in a linked worktree is only copied, since
moving it would leave that worktree dirty for ever.
"""

import errno
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from cleanupd.actions.jobs import Job, begin_actions, draft_fields, prepare_each, record_done, run_each, run_parallel
from cleanupd.actions.kinds.base import DirectoryHandler
from cleanupd.actions.kinds.proposal import propose
from cleanupd.actions.lineage.commit import forget_move, note_moves
from cleanupd.actions.lineage.copies import (
    contains_all_files,
    copy_atomically,
    drop_unfinished_copy,
    find_duplicate,
    free_name,
)
from cleanupd.actions.lineage.summaries import has_summary, remove_summaries, summary_to_write, write_summaries
from cleanupd.errors import StepError
from cleanupd.git.ignores import add_rules, remove_rules
from cleanupd.git.layout import Checkout, checkout_around, find_checkout
from cleanupd.git.run import Git
from cleanupd.model.entry import ArchiveEntry, ArchiveMethod
from cleanupd.model.facts import Folder
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item, Reason
from cleanupd.observe.archive_branch import reserved_done_paths
from cleanupd.observe.ignored_lineage import ignored_files_by_folder, plan_ignore_rules, withheld_from_summary
from cleanupd.observe.lineage import newest_write
from cleanupd.policy.plan import Decision, as_kept, decide_archive
from cleanupd.session import Session
from cleanupd.system import durable
from cleanupd.system.disk import is_real_directory, make_writable, mode_of
from cleanupd.system.processes import find_processes
from cleanupd.system.usage import measure
from cleanupd.trash import directories, store
from cleanupd.trash.notes import folder_is_held, read_notes


def archive(session: Session, sweep: int, repo: Repo, decisions: Sequence[Decision[Folder]]) -> list[Item]:
    """Checks folders of one directory again, and archives them: either all on the archive branch, or all in place."""
    scans = find_processes(decision.subject.path for decision in decisions)
    notes = read_notes(repo.git_dir)

    def check_again(decision: Decision[Folder]) -> Decision[Folder] | Item:
        path = decision.subject.path
        held = folder_is_held(repo.git_dir, notes, path)
        folder = structs.replace(decision.subject, held=held, processes=scans[path], newest=newest_write(path))
        fresh = decide_archive(folder, session.now())
        return fresh if fresh.goes else fresh.item

    going, items = prepare_each(decisions, check_again)
    if not going:
        return items
    act = propose if going[0].subject.uses_archive_branch else _archive_in_place
    return items + act(session, sweep, repo, going)


def _archive_in_place(session: Session, sweep: int, repo: Repo, decisions: Sequence[Decision[Folder]]) -> list[Item]:
    assert repo.primary and repo.lineage_home
    first = decisions[0].subject
    checkout = checkout_around(repo.lineage_home, within=repo.primary)
    paths = [decision.subject.path for decision in decisions]
    ignored = ignored_files_by_folder(session.git, checkout_around(first.path.parent, within=first.checkout), paths)
    taken = reserved_done_paths(session.git, repo)
    drafts, items = prepare_each(decisions, lambda it: _draft(session, sweep, it, ignored[it.subject.path], taken))
    drafts = _protect_ignored_files(session.git, checkout, drafts, ignored)

    batch = begin_actions(session, "archive", repo, drafts)
    add_rules(checkout.git_dir, [rule for draft in drafts for rule in draft.ignore_rules])
    run_parallel(batch, _rename)
    for job in batch:  # one at a time, so that a copy which fills the disk fails alone
        if job.entry.state != "done":
            run_each([job], _copy_or_trash)
        if job.stopped:
            items.append(ArchiveHandler().roll_back(session, job))
    return items + record_done(session, batch)


def _draft(
    session: Session, sweep: int, decision: Decision[Folder], ignored: Sequence[str], taken: set[Path]
) -> ArchiveEntry | Item:
    """Builds the entry for archiving a folder, or returns the item that says why it stays. Adds its name to `taken`."""
    folder = decision.subject
    done_dir = folder.repo.lineage_home
    assert done_dir and folder.proof
    only_copy = folder.tracked and folder.checkout != folder.repo.primary
    duplicate = find_duplicate(done_dir, folder.path)
    if duplicate and only_copy:
        detail = "git tracks it in this worktree, and it is archived already"
        return replace(as_kept(decision.item, Reason.TRACKED, detail), destination=str(duplicate))
    directories.check_movable(folder.path)
    destination = duplicate or free_name(done_dir, folder.path.name, taken)
    taken.add(destination)
    detail = decision.item.detail
    owed = []
    method: ArchiveMethod
    if duplicate is None:
        method = "copy" if only_copy else "rename"
        if destination.name != folder.path.name:
            detail += f"; archived as {destination.name}"
        owed.append(summary_to_write(folder.path, destination, folder.proof, folder.coverage_target))
    else:
        method = "trash"
        detail += f"; {duplicate.name} in done holds all of it already, so this copy went to the trash"
        if folder.handed_over and not has_summary(duplicate):
            withheld = withheld_from_summary(session.git, duplicate, ignored)
            owed.append(summary_to_write(duplicate, duplicate, folder.proof, folder.coverage_target, withheld))
    return ArchiveEntry(
        **draft_fields(session, sweep, folder.repo, replace(decision.item, detail=detail)),
        method=method,
        destination=str(destination),
        lineage_home=str(done_dir),
        mode=mode_of(folder.path),
        inode=os.lstat(folder.path).st_ino,
        uncommitted_in=str(folder.checkout.path) if folder.tracked and not only_copy else None,
        owed_summaries=tuple(owed),
    )


def _protect_ignored_files(
    git: Git, checkout: Checkout, drafts: list[ArchiveEntry], ignored: Mapping[Path, Sequence[str]]
) -> list[ArchiveEntry]:
    """Returns the drafts with what keeps ignored files out of git and the summary. A duplicate needs nothing."""
    destinations = {draft.original_path: Path(draft.destination) for draft in drafts if draft.method != "trash"}
    protections = plan_ignore_rules(git, checkout, destinations, ignored)
    result = []
    for draft in drafts:
        if found := protections.get(draft.original_path):
            owed = tuple(structs.replace(summary, withheld=found.withheld) for summary in draft.owed_summaries)
            draft = structs.replace(draft, owed_summaries=owed, ignore_rules=found.rules)
        result.append(draft)
    return result


def _rename(job: Job[ArchiveEntry]) -> None:
    """Writes the manifest, and finishes the job unless that takes more than a rename."""
    entry = job.entry
    store.create(entry)
    if entry.method != "rename":
        return
    destination = Path(entry.destination)
    durable.make_directory(destination.parent)
    make_writable(entry.original_path)
    try:
        durable.move(entry.original_path, destination)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return
        raise
    directories.restore_mode(entry, destination)
    job.entry = store.mark_done(entry)


def _copy_or_trash(job: Job[ArchiveEntry]) -> None:
    """Finishes a job that a rename could not: copies the folder to `done`, moves it to the trash, or both."""
    entry = job.entry
    destination = Path(entry.destination)
    is_duplicate = entry.method == "trash"
    if entry.method == "rename":
        entry = store.amend(entry, method="trash")
    if is_duplicate:
        durable.flush_tree(destination)  # a recent `git pull` may have written it without flushing
    else:
        copy_atomically(entry, entry.original_path, destination)
    if entry.method == "trash":
        entry = directories.move_to_trash(entry)
        if not contains_all_files(destination, entry.tree):
            raise StepError("it changed while it was being archived")
        entry = structs.replace(entry, bytes=measure(entry.tree).bytes)
    if not os.path.isdir(destination):
        raise StepError(f"{destination} is not there after the move")
    job.entry = store.mark_done(entry)


class ArchiveHandler(DirectoryHandler[ArchiveEntry]):
    verb = "archive"

    def check_can_undo(self, session: Session, entry: ArchiveEntry) -> None:
        super().check_can_undo(session, entry)
        if entry.method == "copy":
            return
        directories.check_path_is_free(entry)
        directories.check_movable(entry.original_path)
        if _moved_folder(entry) is None:
            raise StepError(f"{entry.moved_to} is no longer there. Put it back, or mount its filesystem.")

    def put_back(self, session: Session, entry: ArchiveEntry) -> ArchiveEntry:
        directories.claim(entry)
        drop_unfinished_copy(entry)
        if directories.has_lost_fallback_trash(entry) and not os.path.lexists(entry.original_path):
            raise StepError(directories.describe_loss(entry))
        if source := _moved_folder(entry):
            entry = directories.move_to_restore_path(entry, source)
        if entry.method == "rename" and entry.state == "restoring" and is_real_directory(entry.original_path):
            make_writable(entry.original_path)
            remove_summaries(entry, entry.original_path)
        directories.restore_mode(entry, entry.original_path)
        if entry.state == "restoring" and entry.method != "copy":
            forget_move(entry)
        _drop_ignore_rules(entry)
        return entry

    def drop_without_manifest(self, entry: ArchiveEntry) -> None:
        super().drop_without_manifest(entry)
        _drop_ignore_rules(entry)

    def is_back(self, git: Git, entry: ArchiveEntry) -> bool:
        return _moved_folder(entry) is None

    def follow_up(self, session: Session, entry: ArchiveEntry) -> None:
        note_moves(entry.git_dir, [write_summaries(session, entry, quietly=True)])


def _moved_folder(entry: ArchiveEntry) -> Path | None:
    """Returns where a lineage folder is now, or None if it has not been moved or cannot be found."""
    destination = Path(entry.destination)
    if entry.method != "rename":
        return entry.tree if os.path.lexists(entry.tree) else None
    if not is_real_directory(destination):
        return None
    # Before the action is done, a folder of that name may be somebody else's.
    return destination if entry.state != "acting" or os.lstat(destination).st_ino == entry.inode else None


def _drop_ignore_rules(entry: ArchiveEntry) -> None:
    """Removes the ignore rules that the action added, unless a copy that needs them has stayed in `done`."""
    destination = Path(entry.destination)
    if entry.ignore_rules and not os.path.lexists(destination):
        checkout = find_checkout(destination)
        remove_rules(checkout.git_dir if checkout else entry.git_dir, entry.ignore_rules)
