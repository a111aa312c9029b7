"""Chooses trash entries across all known repos, and compacts or purges them."""

from collections.abc import Sequence

from cleanupd.actions.maintenance import run_maintenance
from cleanupd.actions.recover import recover
from cleanupd.model.entry import Entry
from cleanupd.model.report import Item, Reason
from cleanupd.observe.locate import all_entries, locate_all_repos
from cleanupd.observe.repos import read_repos_offline
from cleanupd.policy.maintenance import Maintenance, retention_start, without_parked
from cleanupd.policy.trims import decide_output
from cleanupd.session import Session, lock_repo
from cleanupd.system.platforms import current as platform
from cleanupd.trash import store


def known_entries(session: Session, repos: Sequence[str] = ()) -> list[Entry]:
    return all_entries(locate_all_repos(session.config, session.ledger, repos), session.warnings, session.trash)


def compact_or_purge(session: Session, entries: Sequence[Entry], task: Maintenance) -> list[Item]:
    """Compacts or purges the entries, as `task` says, holding each repo's lock in turn."""
    items = []
    for git_dir in dict.fromkeys(entry.git_dir for entry in entries):
        with session.reporting_errors(str(git_dir)), lock_repo(session, git_dir):
            items += run_maintenance(session, None, [entry for entry in entries if entry.git_dir == git_dir], task)
    session.errors += [f"{item.target}: {item.detail}" for item in items if item.outcome == "failed"]
    return items


def compact_all(session: Session, repos: Sequence[str]) -> list[Item]:
    """Compacts every entry that can be, and with `trash.external` deletes the external output of their worktrees."""
    items = compact_or_purge(
        session, [it for it in entries_after_recovery(session, repos) if it.can_compact], "compacted"
    )
    if not session.config.trash.external:
        return items
    from cleanupd.actions.kinds.external import delete_outputs
    from cleanupd.observe.external import output_of_compacted

    read, problems = read_repos_offline(
        session.git, locate_all_repos(session.config, session.ledger, repos), session.config
    )
    session.warnings += problems
    for repo in read:
        session.trash.forget(repo.git_dir)
    planned = list(map(decide_output, output_of_compacted(session, read)))
    deleted = delete_outputs(session, None, planned)
    session.errors += [f"{item.target}: {item.detail}" for item in deleted if item.outcome == "failed"]
    return [*items, *deleted, *(trim.item for trim in planned if trim.item.reason == Reason.IN_USE)]


def entries_after_recovery(session: Session, repos: Sequence[str]) -> list[Entry]:
    """Recovers any interrupted actions, and then returns the entries of the trash."""
    recover(session, {entry.git_dir for entry in known_entries(session, repos)})
    return known_entries(session, repos)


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
    recover(session, {entry.git_dir for entry in (*known_entries(session, repos), *chosen)})
    present = [fresh for old in chosen if (fresh := store.load(old.path)) and fresh.state in (old.state, "purging")]
    return compact_or_purge(session, present, "purged")
