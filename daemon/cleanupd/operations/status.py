"""How things stand, from the ledger and the trash. It takes no lock and asks no forge."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from cleanupd import locations
from cleanupd.config.schema import Config
from cleanupd.errors import CleanupdError
from cleanupd.git.run import Git
from cleanupd.ledger.audit import PastSweep, last_sweep
from cleanupd.ledger.database import Ledger, read_ledger
from cleanupd.ledger.journal import unfinished_intents
from cleanupd.ledger.marks import read_marks
from cleanupd.ledger.repos import known_repos
from cleanupd.ledger.standing import Standing, read_standing
from cleanupd.model.entry import ArchiveEntry, Entry
from cleanupd.observe.moves import commit_command, files_left_behind
from cleanupd.observe.trash import all_entries, describe_half_done, reachable_sites
from cleanupd.service.presence import Presence, read_presence
from cleanupd.system import locks


@dataclass(frozen=True, slots=True)
class AwaitingCommit:
    targets: tuple[str, ...]
    command: str


@dataclass(frozen=True, slots=True)
class Status:
    daemon: Presence | None
    sweeping: bool
    last_sweep: PastSweep | None
    kept: list[Standing]
    held: list[str]
    half_done: list[str]
    awaiting_commit: list[AwaitingCommit]
    unknown_hosts: dict[str, tuple[str, ...]]
    entries: list[Entry]
    problems: list[str]


def read_status(config: Config) -> Status:
    state = locations.state_directory()
    problems: list[str] = []
    with read_ledger() as ledger:
        entries = all_entries(reachable_sites(config, ledger), problems)
        repos = [repo for repo in known_repos(ledger) if repo.git_dir.is_dir()]
        present = {str(repo.path) for repo in repos}
        return Status(
            daemon=read_presence(state),
            sweeping=locks.is_held(state / locations.LOCK),
            last_sweep=last_sweep(ledger),
            kept=[kept for kept in read_standing(ledger) if kept.item.repo in present],
            held=[mark.target for mark in read_marks(ledger) if mark.type == "hold" and mark.repo in present],
            half_done=half_done(ledger, entries),
            awaiting_commit=_awaiting_commit(Git(config.git_timeout), entries),
            unknown_hosts={str(repo.path): repo.unknown_hosts for repo in repos if repo.unknown_hosts},
            entries=entries,
            problems=problems,
        )


def half_done(ledger: Ledger, entries: Sequence[Entry]) -> list[str]:
    unfinished = {intent.entry.path: intent.entry for intent in unfinished_intents(ledger)}
    unfinished |= {e.path: e for e in entries if e.state != "done" or e.path in unfinished}
    return [describe_half_done(entry) for entry in unfinished.values()]


def _awaiting_commit(git: Git, entries: Sequence[Entry]) -> list[AwaitingCommit]:
    found, archives = [], [entry for entry in entries if isinstance(entry, ArchiveEntry)]
    for checkout in dict.fromkeys(filter(None, (entry.uncommitted_in for entry in archives))):
        with suppress(CleanupdError):  # a checkout that cannot be read is the sweep's to report
            if moved := [e for e in archives if e.uncommitted_in == checkout and files_left_behind(git, e)]:
                found.append(AwaitingCommit(tuple(e.target for e in moved), commit_command(git, moved)))
    return found
