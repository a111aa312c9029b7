"""Looks things up across all known repos: trash entries by name, short names for targets, and archive directories."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from cleanupd.config.settings import Config
from cleanupd.errors import CleanupdError, UsageError
from cleanupd.git.run import Git
from cleanupd.ledger.audit import last_event
from cleanupd.ledger.database import Ledger, read_ledger
from cleanupd.model.entry import Entry
from cleanupd.model.repo import ARCHIVE_BRANCH, Repo
from cleanupd.model.report import Kind
from cleanupd.observe.locate import all_entries, locate_all_repos, locate_repos_around, repos_searched_by_name
from cleanupd.observe.repos import read_repos_offline
from cleanupd.observe.short_names import short_names
from cleanupd.observe.targets import ambiguous_number_error, parse_action_number, recorded_targets, resolve_entry
from cleanupd.text import shell_quote
from cleanupd.trash.store import TrashCache

CANNOT_UNDO_TRIM = "{} was only trimmed. That cannot be undone: build there again."


def find_entry(
    config: Config,
    ledger: Ledger,
    text: str,
    repos: Sequence[str],
    problems: list[str],
    trash: TrashCache | None = None,
) -> Entry:
    """Returns the trash entry for an action number or a target. If there is none, the error says what became of it."""
    finder = locate_repos_around(config, ledger, text, repos)
    action = parse_action_number(text)
    if entry := resolve_entry(text, all_entries(finder, problems, trash)):
        return entry
    if unreadable := [problem for problem in problems if f"/cleanupd/{action}-" in problem]:
        raise CleanupdError(unreadable[0])
    from cleanupd.operations.snapshots import list_snapshots

    if list_snapshots(finder, text, []):
        raise CleanupdError(
            f"{text} is not in the trash, but it has snapshots. If it is gone, `cleanupd undo` brings it back. If not, "
            f"see `cleanupd snapshot list {shell_quote(text)}` and `cleanupd snapshot restore ID --to PATH`."
        )
    kinds = [kind for kind in get_args(Kind) if kind != "process"]
    among: Mapping[str, Sequence[object]] = (
        {"action": [action]} if action else {"target": recorded_targets(ledger, text), "kind": kinds}
    )
    event = last_event(ledger, among)
    if event is None:
        raise UsageError(f"the trash has no action or target {text}. `cleanupd trash list` shows what can be undone.")
    if event["kind"] == "caches":
        raise CleanupdError(CANNOT_UNDO_TRIM.format(event["target"]))
    if event["kind"] == "trash" or event["outcome"] == "done":
        raise CleanupdError(f"{event['target']} is no longer in the trash: it was purged, or its repo has gone.")
    last_seen = f"it was {event['outcome']} at {event['time']}"
    raise CleanupdError(f"the trash has nothing for {event['target']}: {last_seen}, and it has no snapshot.")


def refuse_name_of_live_worktree(config: Config, ledger: Ledger, text: str, entry: Entry, repos: Sequence[str]) -> None:
    """Raises if `text` was read as an action number, but is also the name or branch of an existing worktree."""
    if text != str(entry.action):
        return
    live, _ = read_repos_offline(Git(config.git_timeout), locate_all_repos(config, ledger, repos), config)
    for worktree in (tree for repo in live for tree in repo.linked):
        if text in (worktree.path.name, worktree.branch):
            raise ambiguous_number_error(text, entry, str(worktree.path))


def find_archives(config: Config, problems: list[str]) -> tuple[list[Path], int]:
    """Returns the lineage `done` directory of every known repo, and how many folders wait on archive branches."""
    with read_ledger() as ledger:
        finder = locate_all_repos(config, ledger)
    repos, unreadable = read_repos_offline(Git(config.git_timeout), finder, config)
    problems += (*finder.problems, *unreadable)
    return [repo.lineage_home for repo in repos if repo.lineage_home], sum(map(_count_waiting_folders, repos))


def _count_waiting_folders(repo: Repo) -> int:
    """Counts the folders that are archived on the archive branch, but are not in the checkout's `done` yet."""
    if repo.primary is None:
        return 0
    destinations = {it.destination for commit in repo.notes.archive_commits.values() for it in commit.proposals}
    absent = [path for path in destinations if not os.path.isdir(repo.primary.path / path)]
    return len(absent) if ARCHIVE_BRANCH in repo.branches else 0


def short_target_names(config: Config, targets: set[str]) -> dict[str, str]:
    """Returns a short name for each target, which the user can type as a TARGET."""
    with read_ledger() as ledger:
        finder = locate_all_repos(config, ledger)
        by_name = repos_searched_by_name(config, ledger)
    repos, _ = read_repos_offline(Git(config.git_timeout), finder, config)
    return short_names(targets, repos, all_entries(finder, []), by_name)
