"""Gathers what `status` shows, from the ledger and the trash. It takes no lock and asks no forge."""

from collections.abc import Container, Sequence
from contextlib import suppress

from msgspec import Struct

from cleanupd.config.settings import Config
from cleanupd.errors import CleanupdError, ErrorBoundary
from cleanupd.git.run import Git
from cleanupd.git.worktrees import admin_directories
from cleanupd.ledger.audit import PastSweep, bytes_freed, last_sweep
from cleanupd.ledger.database import Ledger, read_ledger
from cleanupd.ledger.state import KeptItem, known_repos, load_memos, read_kept_items, read_marks
from cleanupd.model.entry import Entry
from cleanupd.model.report import Item, Reason, Upcoming
from cleanupd.model.state import Memos, upcoming_key
from cleanupd.model.usage import KnownSize, LowDisk
from cleanupd.observe.known_sizes import find_low_disks, known_size
from cleanupd.observe.lineage_moves import checkout_of, commit_command, moves_not_yet_noted, read_move_progress
from cleanupd.observe.locate import RepoFinder, all_entries, locate_all_repos
from cleanupd.observe.stuck_entries import find_troubles
from cleanupd.paths import LOCK, state_directory
from cleanupd.service.presence import Presence, read_presence
from cleanupd.system.locks import is_locked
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
    worktrees: dict[str, str]  # the repo of each linked worktree, by its path
    checkouts: list[str]  # the primary checkouts, where that is plain without asking git
    sizes: dict[str, KnownSize]  # of the worktrees that have been measured, by path
    low_disks: list[LowDisk]
    freed: int  # bytes, by all actions so far
    problems: list[str]


def read_status(config: Config) -> Status:
    state = state_directory()
    git = Git(config.git_timeout)
    problems: list[str] = []
    with read_ledger() as ledger:
        finder = locate_all_repos(config, ledger)
        entries = all_entries(finder, problems)
        troubles = find_troubles(ledger, entries)
        repos = [repo for repo in known_repos(ledger) if repo.git_dir.is_dir()]
        present = {str(repo.path) for repo in repos}
        held = _held(git, ledger, finder, present, problems)
        memos = load_memos(ledger)
        worktrees, sizes = _worktrees_and_sizes(memos, finder)
        kept = [
            it for it in read_kept_items(ledger) if it.item.repo in present and _still_applies(it.item, worktrees, held)
        ]
        return Status(
            daemon=read_presence(state),
            sweeping=is_locked(state / LOCK),
            last_sweep=last_sweep(ledger),
            kept=kept,
            held=held,
            half_done=troubles.half_done,
            stuck=troubles.stuck,
            awaiting_commit=_awaiting_commit(git, finder, entries),
            unknown_hosts={str(repo.path): repo.unknown_hosts for repo in repos if repo.unknown_hosts},
            entries=entries,
            upcoming=_upcoming(memos, present, {it.item.target for it in kept} - set(held)),
            worktrees=worktrees,
            checkouts=[str(it.path) for it in finder if it.path != it.git_dir],
            sizes=sizes,
            low_disks=find_low_disks(finder),
            freed=bytes_freed(ledger),
            problems=problems,
        )


def _still_applies(kept: Item, worktrees: Container[str], held: Sequence[str]) -> bool:
    """Tells whether what the last sweep said may still be true. Its worktree may have gone since, or its hold ended."""
    if kept.kind == "worktree" and kept.outcome == "kept" and kept.target not in worktrees:
        return False
    # A worktree is also held through its branch, which is not known here.
    return kept.reason != Reason.HELD or any(name == kept.target or not name.startswith("/") for name in held)


def _worktrees_and_sizes(memos: Memos, finder: RepoFinder) -> tuple[dict[str, str], dict[str, KnownSize]]:
    repos, sizes = {}, {}
    for location in finder:
        with suppress(OSError):  # a sweep reports this error
            for tree, admin in admin_directories(location.git_dir).items():
                repos[str(tree)] = str(location.path)
                if size := known_size(memos, tree, admin):
                    sizes[str(tree)] = size
    return repos, sizes


def _upcoming(memos: Memos, repos: set[str], targets: Container[str]) -> list[Upcoming]:
    upcoming = (it for repo in repos for it in memos.get(upcoming_key(repo), list[Upcoming]) or ())
    return sorted((it for it in upcoming if it.target in targets), key=lambda it: (it.time, it.target))


def _held(git: Git, ledger: Ledger, finder: RepoFinder, present: set[str], problems: list[str]) -> list[str]:
    targets = [mark.target for mark in read_marks(ledger) if mark.type == "hold" and mark.repo in present]
    for location in finder:
        with ErrorBoundary(problems.append):
            targets += [target for _, target in list_holds(git, location.git_dir)]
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
