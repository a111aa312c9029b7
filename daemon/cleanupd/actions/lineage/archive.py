"""Archives complete lineage folders.

A folder moves to `done` by one rename. If `done` already holds all of it, or lies on another filesystem and has been
given a copy, the folder goes to the trash instead. One that git tracks in a linked worktree is only copied, since
moving it would leave that worktree dirty for ever.
"""

import errno
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cleanupd.actions import intents
from cleanupd.actions.lineage.copies import copy_whole, find_twin, free_name, holds_all
from cleanupd.actions.lineage.summaries import has_summary, owe_summary
from cleanupd.actions.restore import roll_back
from cleanupd.errors import STEP_FAILURES, StepError, describe
from cleanupd.ledger import journal
from cleanupd.model.facts import Folder
from cleanupd.model.manifest import Entry, Manifest
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item
from cleanupd.observe.lineage import newest_write
from cleanupd.policy.plan import Decision, decide_archive, failure
from cleanupd.session import Session
from cleanupd.system.disk import disk_usage, make_writable, mode_of, rename_new, walk
from cleanupd.system.processes import find_users
from cleanupd.trash import directories, store


def archive(session: Session, sweep: int, repo: Repo, decisions: Sequence[Decision[Folder]]) -> list[Item]:
    users = find_users(decision.subject.path for decision in decisions)
    items, drafts, taken = [], [], set[Path]()
    for decision in decisions:
        try:
            folder = replace(
                decision.subject, users=users[decision.subject.path], newest=newest_write(decision.subject.path)
            )
            fresh = decide_archive(folder, session.now())
            prepared = _draft(session, sweep, fresh, taken) if fresh.goes else fresh.item
        except STEP_FAILURES as error:
            prepared = failure(decision.item, error)
        if isinstance(prepared, Item):
            items.append(prepared)
        else:
            drafts.append(prepared)

    done = []
    for intent in intents.begin_new(session, "archive", repo, drafts):
        try:
            _carry_out(intent.entry)
            done.append((intent, intent.entry.manifest.item("done")))
        except STEP_FAILURES as error:
            items.append(roll_back(session, intent, intent.entry.manifest.item("failed", describe(error))))
    journal.finish(session.ledger, done, session.now())
    return [*items, *(item for _, item in done)]


def _draft(session: Session, sweep: int, decision: Decision[Folder], taken: set[Path]) -> Manifest | Item:
    folder, home = decision.subject, decision.subject.repo.lineage_home
    assert home and folder.proof
    only_copy = folder.tracked and folder.checkout != folder.repo.primary
    twin = find_twin(home, folder.path)
    if twin and only_copy:
        detail = "git tracks it in this worktree, and it is archived already"
        return replace(decision.item, outcome="kept", reason="tracked", detail=detail, destination=str(twin))
    directories.check_movable(folder.path)
    destination = twin or free_name(home, folder.path.name, taken)
    taken.add(destination)
    manifest = intents.draft(session, sweep, decision.item, destination=str(destination), lineage_home=str(home))
    manifest.method = "copy" if only_copy else "trash" if twin else "rename"
    manifest.mode, manifest.inode = mode_of(folder.path), os.lstat(folder.path).st_ino
    manifest.uncommitted_in = str(folder.checkout.path) if folder.tracked and not only_copy else None
    if twin:
        manifest.detail += f"; {twin.name} in done holds all of it already, so this copy went to the trash"
    elif destination.name != folder.path.name:
        manifest.detail += f"; archived as {destination.name}"
    if twin is None or (folder.handed_over and not has_summary(twin)):
        owe_summary(manifest, twin or folder.path, destination, folder.proof, folder.coverage_target)
    return manifest


def _carry_out(entry: Entry) -> None:
    manifest, destination = entry.manifest, Path(str(entry.manifest.destination))
    store.save(entry)
    if manifest.method == "rename" and not _rename(entry, destination):
        manifest.method = "trash"
        store.save(entry)
        copy_whole(entry, entry.target, destination)
    elif manifest.method == "copy":
        copy_whole(entry, entry.target, destination)
    if manifest.method == "trash":
        directories.move_to_trash(entry)
        if not holds_all(destination, entry.tree):
            raise StepError("it changed while it was being archived")
        manifest.bytes = sum(disk_usage(found) for _, found in walk(entry.tree))
    if not os.path.isdir(destination):
        raise StepError(f"{destination} is not there after the move")
    manifest.state = "done"
    store.save(entry)


def _rename(entry: Entry, destination: Path) -> bool:
    """False if the two are on different filesystems."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    make_writable(entry.target)
    try:
        rename_new(entry.target, destination)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
        raise
    directories.restore_mode(entry, destination)
    return True
