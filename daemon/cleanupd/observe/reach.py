"""Finds the trash of every repo within reach."""

from collections.abc import Sequence, Set
from pathlib import Path

from cleanupd.config.schema import Config
from cleanupd.ledger.database import Ledger
from cleanupd.ledger.state import known_repos
from cleanupd.model.entry import Entry
from cleanupd.observe.repos import RepoFinder
from cleanupd.trash.store import TrashCache


def locate_all_repos(config: Config, ledger: Ledger, named: Sequence[str] = ()) -> RepoFinder:
    """The named repos. If none, the configured ones, any that was ever swept, and the current directory's."""
    sites = RepoFinder(config)
    sites.add_named(named)
    if not named:
        sites.add_usual([known.git_dir for known in known_repos(ledger)], use_cwd=False)
        sites.add_around(".")
    return sites


def found_by_name(config: Config, ledger: Ledger) -> Set[Path]:
    """The git directories of the repos in which a command looks for a target that is no path."""
    sites = RepoFinder(config)
    sites.add_usual([known.path for known in known_repos(ledger) if known.joined], use_cwd=False)
    sites.add_around(".")
    return sites.found.keys()


def all_entries(sites: RepoFinder, problems: list[str], trash: TrashCache | None = None) -> list[Entry]:
    """Oldest first. A caller that has a session gives its snapshot."""
    trash = trash or TrashCache()
    entries = [entry for site in sites for entry in trash.entries(site.git_dir, problems)]
    return sorted(entries, key=lambda entry: (entry.time, entry.action))
