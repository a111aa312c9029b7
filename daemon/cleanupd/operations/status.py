"""Gathers what `status` shows, from the ledger and the trash. It takes no lock and asks no forge."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from cleanupd.config.settings import Config
from cleanupd.errors import CleanupdError, ErrorBoundary
from cleanupd.git.run import Git
from cleanupd.git.worktrees import admin_directories, born_at
from cleanupd.ledger.audit import PastSweep, bytes_freed, last_sweep
from cleanupd.ledger.database import Ledger, read_ledger
from cleanupd.ledger.state import KeptItem, known_repos, load_memos, read_kept_items, read_marks
from cleanupd.model.entry import Entry
from cleanupd.model.report import Upcoming
from cleanupd.model.state import Memos, upcoming_key
from cleanupd.model.usage import KnownSize, size_key
from cleanupd.observe.lineage_moves import checkout_of, commit_command, moves_not_yet_noted, read_move_progress
from cleanupd.observe.locate import RepoFinder, all_entries, locate_all_repos
from cleanupd.observe.stuck_entries import find_troubles
from cleanupd.paths import LOCK, state_directory
from cleanupd.service.presence import Presence, read_presence
from cleanupd.system.concurrency import is_locked
from cleanupd.trash.notes import list_holds, read_notes


class AwaitingCommit(Struct, frozen=True):
    targets: tuple[str, ...]  # tracked lineage folders that have moved
    command: str  # commits the moves


class Status(Struct, frozen=True):
    daemon: Presence | None
    sweeping: bool
    last_sweep: PastSweep | None
    kept: list[KeptItem]
    held: list[str]
    half_done: list[str]
    stuck: list[str]
    awaiting_commit: list[AwaitingCommit]
    unknown_hosts: dict[str, tuple[str, ...]]
    entries: list[Entry]
    upcoming: list[Upcoming]  # the soonest first
    sizes: list[KnownSize]  # of the worktrees that have been measured
    freed: int  # bytes, by all actions so far
    problems: list[str]


def read_status(config: Config) -> Status:
    state = state_directory()
    problems: list[str] = []
    with read_ledger() as ledger:
        finder = locate_all_repos(config, ledger)
        entries = all_entries(finder, problems)
        troubles = find_troubles(ledger, entries)
        repos = [repo for repo in known_repos(ledger) if repo.git_dir.is_dir()]
        present = {str(repo.path) for repo in repos}
        held = _held(ledger, finder, present, problems)
        memos = load_memos(ledger)
        return Status(
            daemon=read_presence(state),
            sweeping=is_locked(state / LOCK),
            last_sweep=last_sweep(ledger),
            kept=[kept for kept in read_kept_items(ledger) if kept.item.repo in present],
            held=held,
            half_done=troubles.half_done,
            stuck=troubles.stuck,
            awaiting_commit=_awaiting_commit(Git(config.git_timeout), finder, entries),
            unknown_hosts={str(repo.path): repo.unknown_hosts for repo in repos if repo.unknown_hosts},
            entries=entries,
            upcoming=[it for it in _upcoming(ledger, memos, present) if it.target not in held],
            sizes=_known_sizes(memos, finder),
            freed=bytes_freed(ledger),
            problems=problems,
        )


def _known_sizes(memos: Memos, finder: RepoFinder) -> list[KnownSize]:
    sizes = []
    for location in finder:
        with suppress(OSError):  # a sweep reports this error
            for admin in admin_directories(location.git_dir).values():
                sizes.append(memos.get(size_key(admin, born_at(admin) or 0), KnownSize))
    return list(filter(None, sizes))


def _upcoming(ledger: Ledger, memos: Memos, repos: set[str]) -> list[Upcoming]:
    still_kept = {kept.item.target for kept in read_kept_items(ledger)}
    upcoming = (it for repo in repos for it in memos.get(upcoming_key(repo), list[Upcoming]) or ())
    return sorted((it for it in upcoming if it.target in still_kept), key=lambda it: (it.time, it.target))


def _held(ledger: Ledger, finder: RepoFinder, present: set[str], problems: list[str]) -> list[str]:
    targets = [mark.target for mark in read_marks(ledger) if mark.type == "hold" and mark.repo in present]
    for location in finder:
        with ErrorBoundary(problems.append):
            targets += [target for _, target in list_holds(location.git_dir)]
    return list(dict.fromkeys(targets))


def _awaiting_commit(git: Git, finder: RepoFinder, entries: Sequence[Entry]) -> list[AwaitingCommit]:
    found = []
    for location in finder:
        git_dir = location.git_dir
        with suppress(CleanupdError, OSError):  # a sweep reports a checkout that cannot be read
            moves = read_notes(git_dir).moves | moves_not_yet_noted(it for it in entries if it.git_dir == git_dir)
            if waiting := read_move_progress(git, git_dir, moves.values()).waiting:
                targets = tuple(str(checkout_of(git_dir, move) / move.source) for move in waiting)
                found.append(AwaitingCommit(targets, commit_command(git_dir)))
    return found
