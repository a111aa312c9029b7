"""Runs `undo`: chooses trash entries, puts each back, and says which caches must be built again."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from msgspec import Struct, structs

from cleanupd.actions.kinds.base import hold_target
from cleanupd.actions.recover import recover
from cleanupd.actions.retention import renew_set_aside
from cleanupd.actions.undo import undo
from cleanupd.errors import CleanupdError, LedgerError, UsageError
from cleanupd.ledger.audit import last_event, past_trims, read_events
from cleanupd.model.build_tools import BYTECODE
from cleanupd.model.entry import Entry, TrimEntry, WorktreeEntry
from cleanupd.model.report import Item
from cleanupd.observe.locate import locate_repos_around
from cleanupd.operations.lookups import CANNOT_UNDO_TRIM, find_entry
from cleanupd.operations.restore import bring_to_trash
from cleanupd.operations.trash import known_entries
from cleanupd.paths import new_path
from cleanupd.session import Session, lock_repo
from cleanupd.text import format_list
from cleanupd.trash import store
from cleanupd.trash.directories import describe_loss

_TAKEN_MEANWHILE = "{} has just been purged or undone by another cleanupd."


class Restored(Struct, frozen=True):
    item: Item
    to_rebuild: list[str]  # the deleted caches, by their path in the worktree

    @property
    def place(self) -> str:
        return self.item.destination or self.item.target


def entries_named(session: Session, names: Sequence[str], repos: Sequence[str]) -> list[Entry]:
    """Returns the entries that the names mean. Among several names, a bad one is an error that stops no other."""
    entries = {}
    for name in names:
        try:
            entry = _entry_named(session, name, repos)
            entries[entry.path] = entry
        except CleanupdError as error:
            if len(names) == 1 or isinstance(error, LedgerError):
                raise
            session.errors.append(str(error))
    return list(entries.values())


def _entry_named(session: Session, name: str, repos: Sequence[str]) -> Entry:
    """Returns the entry that a name means. For a worktree that something else has removed, it makes one."""
    bring_to_trash(session, locate_repos_around(session.config, session.ledger, name, repos), name)
    return find_entry(session.config, session.ledger, name, repos, session.warnings, session.trash)


def entries_of_sweep(session: Session, sweep: int, repos: Sequence[str]) -> list[Entry]:
    """Returns the entries of one sweep that can be undone, or raises if there are none."""
    done = read_events(session.ledger, {"sweep": [sweep], "outcome": ["done"]})
    actions = {row["action"] for row in done} - {None}
    # Sweep numbers restart if the ledger is lost. So if the ledger knows this sweep, trust its list of actions.
    entries: list[Entry] = [e for e in known_entries(session, repos) if e.sweep == sweep and e.can_undo]
    if entries := [e for e in entries if e.action in actions or not actions or e.state != "done"]:
        return entries
    raise CleanupdError(f"the trash holds nothing from sweep {sweep}. `cleanupd trash list` shows what can be undone.")


def undo_all(session: Session, entries: Sequence[Entry], to: str | None = None) -> list[Restored]:
    """Undoes the entries, newest first. One that is refused stops no other. `to` is a new path for a worktree."""
    if to is not None:
        if others := [entry for entry in entries if entry.kind in ("branch", "lineage")]:
            raise UsageError(f"--to is for a worktree, and {others[0].target} is not one. Leave it out.")
        to = new_path(to)

    gone = [entry for entry in entries if _has_left_the_trash(entry)]  # `browse` may have listed it long ago
    session.errors += [_TAKEN_MEANWHILE.format(entry.target) for entry in gone]
    entries = [entry for entry in entries if entry not in gone]
    earlier_errors = len(session.errors)
    recover(session, {entry.git_dir for entry in entries})
    # Recovery's errors become warnings. Any that concerns a chosen entry is raised again by its undo.
    session.warnings += session.errors[earlier_errors:]
    del session.errors[earlier_errors:]

    restored = []
    set_aside = cache(store.read_entries_with_set_aside)
    trims = past_trims(session.ledger)
    for entry in sorted(entries, key=lambda entry: -entry.action):
        if session.should_stop:
            break
        with session.reporting_errors(f"cannot undo action {entry.action}"), lock_repo(session, entry.git_dir):
            saved = renew_set_aside(session, entry, set_aside(entry.git_dir)) if entry.is_parked else ()
            if item := _undo_chosen(session, entry, None if to == entry.target else to):
                item = replace(item, set_aside=tuple(sorted({*item.set_aside, *saved})))
                restored.append(Restored(item, _deleted_caches(entry, item, trims.get(entry.target, ()))))
    return restored


def _has_left_the_trash(entry: Entry) -> bool:
    """Tells whether an entry is gone since it was read, or has only its set-aside files left."""
    current = store.load(entry.path)
    return current is None or current.kind != entry.kind


def _undo_chosen(session: Session, chosen: Entry, to: str | None) -> Item | None:
    """Reloads an entry and undoes it. Recovery, or a cleanupd with another ledger, may have changed it meanwhile."""
    if not chosen.can_undo:
        message = CANNOT_UNDO_TRIM.format(chosen.target)
        if chosen.set_aside:
            message += f" `cleanupd trash get {chosen.action} PATH` gives {format_list(chosen.set_aside)}."
        session.errors.append(message)
        return None

    entry = store.load(chosen.path)
    if entry and entry.can_undo:
        item = undo(session, structs.replace(entry, restore_to=to) if entry.state == "done" else entry)
        if item.kind != entry.kind:
            session.errors.append(f"only the branch of {entry.target} came back: {describe_loss(entry)}")
        return item

    if chosen.state == "purging":
        session.errors.append(f"{chosen.target} was purged from the trash, which cannot be undone.")
        return None
    last = last_event(session.ledger, {"action": [chosen.action], "target": [chosen.target]})
    if last and last["outcome"] == "undone":  # recovery has just finished an undo that was cut off
        return replace(chosen.item("undone", "put back by recovery"), destination=last["destination"])
    if chosen.state == "done" and not (last and last["outcome"] == "rolled-back"):
        session.errors.append(_TAKEN_MEANWHILE.format(chosen.target))
        return None
    hold_target(chosen)  # recovery put it back, and a rollback sets no hold
    return chosen.item("undone", "put back by recovery")


def _deleted_caches(entry: Entry, undone: Item, trims: Iterable[TrimEntry]) -> list[str]:
    """Returns the caches that a restored worktree lacks because it was compacted, or trimmed before its removal."""
    if not (isinstance(entry, WorktreeEntry) and entry.holds_files and undone.kind == "worktree"):
        return []
    trimmed = (path for trim in trims if trim.time >= (entry.born_ns or 0) / 1e9 for path in trim.caches)
    tree = undone.destination or undone.target
    gone = {path for path in (*entry.caches, *trimmed) if not os.path.lexists(f"{tree}/{path}")}
    needs_a_build = (path for path in gone if not path.endswith(BYTECODE))
    return sorted(needs_a_build, key=lambda path: (path.count("/"), path))
