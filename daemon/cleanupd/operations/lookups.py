"""Looks things up across all known repos: trash entries by name, short names for targets, and archive directories."""

import os
from collections.abc import Sequence
from pathlib import Path

from cleanupd.config.settings import Config
from cleanupd.errors import CleanupdError, UsageError
from cleanupd.git.run import Git
from cleanupd.ledger.audit import last_event
from cleanupd.ledger.database import Ledger, read_ledger
from cleanupd.model.entry import Entry
from cleanupd.observe.locate import all_entries, found_by_name, locate_all_repos
from cleanupd.observe.names import short_names
from cleanupd.observe.repos import read_repos_offline
from cleanupd.observe.targets import ambiguous_number, as_action, recorded_targets, resolve_entry
from cleanupd.paths import possible_paths

CANNOT_UNDO_TRIM = "{} was only trimmed. That cannot be undone: build there again."


def refuse_name_of_live_worktree(config: Config, ledger: Ledger, text: str, entry: Entry, repos: Sequence[str]) -> None:
    """Refuses a number that was read as an action, if a worktree that is still in place has it as its name."""
    if text != str(entry.action):
        return
    live, _ = read_repos_offline(Git(config.git_timeout), locate_all_repos(config, ledger, repos), config)
    for worktree in (tree for repo in live for tree in repo.linked):
        if text in (worktree.path.name, worktree.branch):
            raise ambiguous_number(text, entry, str(worktree.path))


def entry_named(config: Config, ledger: Ledger, text: str, repos: Sequence[str], problems: list[str]) -> Entry:
    """If the trash has none, the error says what has become of it."""
    sites = locate_all_repos(config, ledger, repos)
    action = as_action(text)
    if not repos:
        sites.add_around(os.path.dirname(possible_paths(text)[0]))
    if entry := resolve_entry(text, all_entries(sites, problems)):
        return entry
    if unreadable := [problem for problem in problems if f"/cleanupd/{action}-" in problem]:
        raise CleanupdError(unreadable[0])
    known = last_event(ledger, {"action": [action]} if action else {"target": recorded_targets(ledger, text)})
    if known is None:
        raise UsageError(f"the trash has no action or target {text}. `cleanupd trash list` shows what can be undone.")
    if known["kind"] == "caches":
        raise CleanupdError(CANNOT_UNDO_TRIM.format(known["target"]))
    if known["kind"] == "trash" or known["outcome"] == "done":
        raise CleanupdError(f"{known['target']} is no longer in the trash: it was purged, or its repo has gone.")
    raise CleanupdError(f"the trash has nothing for {known['target']}: it was {known['outcome']} at {known['time']}.")


def archive_directories(config: Config, problems: list[str]) -> list[Path]:
    """The `done` directory of each."""
    with read_ledger() as ledger:
        sites = locate_all_repos(config, ledger)
    repos, unreadable = read_repos_offline(Git(config.git_timeout), sites, config)
    problems += (*sites.problems, *unreadable)
    return [repo.lineage_home for repo in repos if repo.lineage_home]


def names_for(config: Config, targets: set[str]) -> dict[str, str]:
    """Short ones, that can be typed as a TARGET."""
    with read_ledger() as ledger:
        sites = locate_all_repos(config, ledger)
        by_name = found_by_name(config, ledger)
    repos, _ = read_repos_offline(Git(config.git_timeout), sites, config)
    return short_names(targets, repos, all_entries(sites, []), by_name)
