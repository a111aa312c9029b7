"""Chooses trash entries across all known repos, and compacts, purges or undoes them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from cleanupd.actions.kinds.base import hold_target
from cleanupd.actions.maintenance import run_maintenance
from cleanupd.actions.recover import recover
from cleanupd.actions.retention import renew_set_aside
from cleanupd.actions.undo import undo
from cleanupd.errors import CleanupdError
from cleanupd.ledger.audit import last_event, read_events
from cleanupd.model.entry import Entry
from cleanupd.model.report import Item
from cleanupd.observe.locate import all_entries, locate_all_repos
from cleanupd.operations.lookups import CANNOT_UNDO_TRIM
from cleanupd.policy.maintenance import Maintenance, retention_start, without_parked
from cleanupd.session import Session, lock_repo
from cleanupd.system.platforms import current as platform
from cleanupd.text import format_list
from cleanupd.trash import store
from cleanupd.trash.directories import describe_loss


def _known_entries(session: Session, repos: Sequence[str] = ()) -> list[Entry]:
    return all_entries(locate_all_repos(session.config, session.ledger, repos), session.warnings, session.trash)


def compact_or_purge(session: Session, entries: Sequence[Entry], task: Maintenance) -> list[Item]:
    """Compacts or purges the entries, as `task` says, holding each repo's lock in turn."""
    items = []
    for git_dir in dict.fromkeys(entry.git_dir for entry in entries):
        with session.reporting_errors(str(git_dir)), lock_repo(session, git_dir):
            items += run_maintenance(session, None, [entry for entry in entries if entry.git_dir == git_dir], task)
    session.errors += [f"{item.target}: {item.detail}" for item in items if item.outcome == "failed"]
    return items


def entries_after_recovery(session: Session, repos: Sequence[str]) -> list[Entry]:
    """Recovers any interrupted actions, and then returns the entries of the trash."""
    recover(session, {entry.git_dir for entry in _known_entries(session, repos)})
    return _known_entries(session, repos)


def choose_to_purge(entries: Sequence[Entry], by_age: bool) -> list[Entry]:
    """Returns the entries for a purge without targets: all but parked work and half-done removals or archives.

    Those may hold unsaved work. A purge by age also spares a half-done undo, as a sweep does, because that entry's
    age is the age of the original action.
    """
    spared = ("acting", "restoring") if by_age else ("acting",)
    return [entry for entry in without_parked(entries) if entry.state not in spared]


def entries_older_than(entries: Sequence[Entry], seconds: float, now: float) -> list[Entry]:
    uptime = platform.read_uptime()
    return [entry for entry in entries if now - retention_start(entry, now, uptime) >= seconds]


def purge_chosen(session: Session, chosen: Sequence[Entry], repos: Sequence[str]) -> list[Item]:
    """Purges the chosen entries, except any whose state has changed since they were chosen."""
    recover(session, {entry.git_dir for entry in (*_known_entries(session, repos), *chosen)})
    present = [fresh for old in chosen if (fresh := store.load(old.path)) and fresh.state in (old.state, "purging")]
    return compact_or_purge(session, present, "purged")


def entries_of_sweep(session: Session, sweep: int, repos: Sequence[str]) -> list[Entry]:
    """Returns the entries of one sweep that can be undone, or raises if there are none."""
    done = read_events(session.ledger, {"sweep": [sweep], "outcome": ["done"]})
    actions = {row["action"] for row in done} - {None}
    # Sweep numbers restart if the ledger is lost. So if the ledger knows this sweep, trust its list of actions.
    entries: list[Entry] = [e for e in _known_entries(session, repos) if e.sweep == sweep and e.can_undo]
    if entries := [e for e in entries if e.action in actions or not actions or e.state != "done"]:
        return entries
    raise CleanupdError(f"the trash holds nothing from sweep {sweep}. `cleanupd trash list` shows what can be undone.")


def undo_all(session: Session, entries: Sequence[Entry]) -> list[Item]:
    """Undoes the entries, newest first. An entry that is refused does not stop the others."""
    recover(session, {entry.git_dir for entry in entries})
    # Recovery's errors become warnings. Any that concerns a chosen entry is raised again by its undo.
    session.warnings += session.errors
    session.errors.clear()
    items: list[Item] = []
    set_aside = cache(store.read_entries_with_set_aside)
    for entry in sorted(entries, key=lambda entry: -entry.action):
        if session.should_stop:
            break
        with session.reporting_errors(f"cannot undo action {entry.action}"):
            with lock_repo(session, entry.git_dir):
                saved = renew_set_aside(session, entry, set_aside(entry.git_dir)) if entry.is_parked else ()
                undone = _undo_chosen(session, entry)
            items += [replace(item, set_aside=tuple(sorted({*item.set_aside, *saved}))) for item in undone]
    return items


def _undo_chosen(session: Session, chosen: Entry) -> list[Item]:
    """Reloads an entry and undoes it. Recovery, or a cleanupd with another ledger, may have changed it meanwhile."""
    if not chosen.can_undo:
        message = CANNOT_UNDO_TRIM.format(chosen.target)
        if chosen.set_aside:
            message += f" `cleanupd trash get {chosen.action} PATH` gives {format_list(chosen.set_aside)}."
        session.errors.append(message)
        return []
    entry = store.load(chosen.path)
    if entry and entry.can_undo:
        item = undo(session, entry)
        if item.kind != entry.kind:
            session.errors.append(f"only the branch of {entry.target} came back: {describe_loss(entry)}")
        return [item]
    if chosen.state == "purging":
        session.errors.append(f"{chosen.target} was purged from the trash, which cannot be undone.")
        return []
    if chosen.state == "done" and not _was_restored(session, chosen):
        session.errors.append(f"{chosen.target} has just been purged or undone by another cleanupd.")
        return []
    hold_target(chosen)  # recovery put it back, and a rollback sets no hold
    return [chosen.item("undone", "put back by recovery")]


def _was_restored(session: Session, entry: Entry) -> bool:
    """Tells whether recovery has just finished an undo of this entry."""
    last = last_event(session.ledger, {"action": [entry.action], "target": [entry.target]})
    return last is not None and last["outcome"] in ("undone", "rolled-back")
