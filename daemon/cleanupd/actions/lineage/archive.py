"""Archives complete lineage folders.

A folder moves to `done` by one rename. If `done` already holds all of it, or lies on another filesystem and has been
given a copy, the folder goes to the trash instead. One that git tracks in a linked worktree is only copied, since
moving it would leave that worktree dirty for ever.
"""

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import structs

from cleanupd.actions import intents
from cleanupd.actions.lineage.copies import copy_whole, find_twin, free_name, holds_all
from cleanupd.actions.lineage.propose import propose
from cleanupd.actions.lineage.summaries import has_summary, summary_to_write
from cleanupd.actions.restore import roll_back
from cleanupd.errors import StepError, describe
from cleanupd.git.ignores import add_rules
from cleanupd.git.layout import Checkout, checkout_around
from cleanupd.git.run import Git
from cleanupd.ledger import journal
from cleanupd.model.entry import ArchiveEntry, ArchiveMethod, Entry
from cleanupd.model.facts import Folder
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item, Reason
from cleanupd.observe.archive_branch import names_spoken_for
from cleanupd.observe.ignored import ignored_in, screen, withheld_from_summary
from cleanupd.observe.lineage import newest_write
from cleanupd.policy.plan import Decision, decide_archive, failure, kept_for
from cleanupd.session import Session
from cleanupd.system import durable
from cleanupd.system.disk import make_writable, mode_of
from cleanupd.system.parallel import map_parallel_io
from cleanupd.system.processes import find_processes
from cleanupd.system.usage import measure
from cleanupd.trash import directories, store
from cleanupd.trash.notes import folder_is_held, read_notes


def archive(session: Session, sweep: int, repo: Repo, decisions: Sequence[Decision[Folder]]) -> list[Item]:
    """For folders of one directory, which all go by the branch or none."""
    users = find_processes(decision.subject.path for decision in decisions)
    notes = read_notes(repo.git_dir)
    items, going = [], []
    for decision in decisions:
        path = decision.subject.path
        try:
            held = folder_is_held(repo.git_dir, notes, path)
            folder = replace(decision.subject, held=held, users=users[path], newest=newest_write(path))
            fresh = decide_archive(folder, session.now())
        except Exception as error:
            fresh = replace(decision, item=failure(decision.item, error))
        if fresh.goes:
            going.append(fresh)
        else:
            items.append(fresh.item)
    if not going:
        return items
    if going[0].subject.goes_by_branch:
        return items + propose(session, sweep, repo, going)
    return items + _archive_in_place(session, sweep, repo, going)


def _archive_in_place(session: Session, sweep: int, repo: Repo, decisions: Sequence[Decision[Folder]]) -> list[Item]:
    assert repo.primary and repo.lineage_home
    first = decisions[0].subject
    checkout = checkout_around(repo.lineage_home, within=repo.primary)
    paths = [decision.subject.path for decision in decisions]
    ignored = ignored_in(session.git, checkout_around(first.path.parent, within=first.checkout), paths)
    items = []
    drafts = []
    taken = names_spoken_for(session.git, repo)
    for decision in decisions:
        try:
            prepared = _draft(session, sweep, decision, ignored[decision.subject.path], taken)
        except Exception as error:
            prepared = failure(decision.item, error)
        if isinstance(prepared, Item):
            items.append(prepared)
        else:
            drafts.append(prepared)
    drafts = _screened(session.git, checkout, drafts, ignored)

    begun = intents.begin_new(session, "archive", repo, drafts)
    done = []
    add_rules(checkout.git_dir, [rule for draft in drafts for rule in draft.ignore_rules])
    renamed = map_parallel_io(partial(_attempt, _rename), [it.entry for it in begun])
    for intent, result in zip(begun, renamed, strict=True):
        # Copies are made one at a time, so that one which fills the disk fails alone.
        if isinstance(result, ArchiveEntry) and result.state != "done":
            result = _attempt(_copy_or_trash, result)
        if isinstance(result, Item):
            items.append(roll_back(session, intent, result))
        else:
            done.append((intent, result.item("done")))
    journal.finish(session.ledger, done, session.now())
    return [*items, *(item for _, item in done)]


def _draft(
    session: Session, sweep: int, decision: Decision[Folder], ignored: Sequence[str], taken: set[Path]
) -> ArchiveEntry | Item:
    folder = decision.subject
    home = decision.subject.repo.lineage_home
    assert home and folder.proof
    only_copy = folder.tracked and folder.checkout != folder.repo.primary
    twin = find_twin(home, folder.path)
    if twin and only_copy:
        detail = "git tracks it in this worktree, and it is archived already"
        return replace(kept_for(decision.item, Reason.TRACKED, detail), destination=str(twin))
    directories.check_movable(folder.path)
    destination = twin or free_name(home, folder.path.name, taken)
    taken.add(destination)
    detail = decision.item.detail
    owed = []
    method: ArchiveMethod
    if twin is None:
        method = "copy" if only_copy else "rename"
        if destination.name != folder.path.name:
            detail += f"; archived as {destination.name}"
        owed.append(summary_to_write(folder.path, destination, folder.proof, folder.coverage_target))
    else:
        method = "trash"
        detail += f"; {twin.name} in done holds all of it already, so this copy went to the trash"
        if folder.handed_over and not has_summary(twin):
            withheld = withheld_from_summary(session.git, twin, ignored)
            owed.append(summary_to_write(twin, twin, folder.proof, folder.coverage_target, withheld))
    return ArchiveEntry(
        **intents.draft_fields(session, sweep, folder.repo, replace(decision.item, detail=detail)),
        method=method,
        destination=str(destination),
        lineage_home=str(home),
        mode=mode_of(folder.path),
        inode=os.lstat(folder.path).st_ino,
        uncommitted_in=str(folder.checkout.path) if folder.tracked and not only_copy else None,
        owed_summaries=tuple(owed),
    )


def _screened(
    git: Git, checkout: Checkout, drafts: list[ArchiveEntry], ignored: Mapping[Path, Sequence[str]]
) -> list[ArchiveEntry]:
    """A duplicate brings nothing new into `done`."""
    destinations = {draft.home: Path(draft.destination) for draft in drafts if draft.method != "trash"}
    screenings = screen(git, checkout, destinations, ignored)
    screened = []
    for draft in drafts:
        if found := screenings.get(draft.home):
            owed = tuple(structs.replace(summary, withheld=found.withheld) for summary in draft.owed_summaries)
            draft = structs.replace(draft, owed_summaries=owed, ignore_rules=found.rules)
        screened.append(draft)
    return screened


def _attempt(step: Callable[[ArchiveEntry], ArchiveEntry], entry: Entry) -> ArchiveEntry | Item:
    assert isinstance(entry, ArchiveEntry)
    try:
        return step(entry)
    except Exception as error:
        return entry.item("failed", describe(error))


def _rename(entry: ArchiveEntry) -> ArchiveEntry:
    """The entry is done, unless it takes more than a rename."""
    store.create(entry)
    if entry.method != "rename":
        return entry
    destination = Path(entry.destination)
    durable.make_directory(destination.parent)
    make_writable(entry.home)
    try:
        durable.move(entry.home, destination)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return entry
        raise
    directories.restore_mode(entry, destination)
    return store.mark_done(entry)


def _copy_or_trash(entry: ArchiveEntry) -> ArchiveEntry:
    destination = Path(entry.destination)
    has_twin = entry.method == "trash"
    if entry.method == "rename":
        entry = store.amend(entry, method="trash")
    if has_twin:
        durable.flush_tree(destination)  # it may be as new as the last `git pull`
    else:
        copy_whole(entry, entry.home, destination)
    if entry.method == "trash":
        entry = directories.move_to_trash(entry)
        if not holds_all(destination, entry.tree):
            raise StepError("it changed while it was being archived")
        entry = structs.replace(entry, bytes=measure(entry.tree).bytes)
    if not os.path.isdir(destination):
        raise StepError(f"{destination} is not there after the move")
    return store.mark_done(entry)
