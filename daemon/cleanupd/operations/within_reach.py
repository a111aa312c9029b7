"""What commands that open no session need to know of all the repos."""

from pathlib import Path

from cleanupd.config.schema import Config
from cleanupd.git.run import Git
from cleanupd.ledger.database import read_ledger
from cleanupd.observe.locate import all_entries, found_by_name, locate_all_repos
from cleanupd.observe.names import short_names
from cleanupd.observe.repos import read_repos_offline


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
