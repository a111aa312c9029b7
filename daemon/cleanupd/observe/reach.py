"""Finds the trash of every repo within reach."""

from collections.abc import Sequence, Set
from pathlib import Path

from cleanupd.config.schema import Config
from cleanupd.ledger.database import Ledger
from cleanupd.ledger.repos import known_repos
from cleanupd.model.entry import Entry, branch_of
from cleanupd.observe.sites import Sites
from cleanupd.trash.store import read_entries


def reachable_sites(config: Config, ledger: Ledger, named: Sequence[str] = ()) -> Sites:
    """The named repos. If none, the configured ones, any that was ever swept, and the current directory's."""
    sites = Sites(config)
    sites.add_named(named)
    if not named:
        sites.add_usual([known.git_dir for known in known_repos(ledger)], use_cwd=False)
        sites.add_around(".")
    return sites


def found_by_name(config: Config, ledger: Ledger) -> Set[Path]:
    """The git directories of the repos in which a command looks for a target that is no path."""
    sites = Sites(config)
    sites.add_usual([known.path for known in known_repos(ledger) if known.joined], use_cwd=False)
    sites.add_around(".")
    return sites.found.keys()


def all_entries(sites: Sites, problems: list[str]) -> list[Entry]:
    """Oldest first."""
    entries = [entry for site in sites for entry in read_entries(site.git_dir, problems)]
    return sorted(entries, key=lambda entry: (entry.time, entry.action))


def parked_on(git_dir: Path, branch: str) -> list[Entry]:
    return [entry for entry in read_entries(git_dir, []) if entry.is_parked and branch_of(entry) == branch]
