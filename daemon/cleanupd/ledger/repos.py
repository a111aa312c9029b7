"""The repos that cleanupd has met, so that their trash can be found from anywhere."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cleanupd.ledger.database import Ledger
from cleanupd.model.repo import Repo


@dataclass(frozen=True, slots=True)
class KnownRepo:
    path: Path
    git_dir: Path
    joined: bool  # swept although the config does not name it
    unknown_hosts: tuple[str, ...]


def known_repos(ledger: Ledger) -> list[KnownRepo]:
    return [
        KnownRepo(Path(path), Path(git_dir), bool(joined), tuple(json.loads(hosts)))
        for path, git_dir, joined, hosts in ledger.rows("SELECT path, git_dir, joined, unknown_hosts FROM repos")
    ]


def remember_repos(ledger: Ledger, seen: Sequence[Repo], joined: bool | None = None) -> None:
    from cleanupd.ledger.schema import repos

    before = {known.path: known for known in known_repos(ledger)}
    rows = []
    for repo in seen:
        old = before.get(repo.path)
        hosts = {r.repo.host for r in repo.remotes if r.repo.host and not r.on_known_forge}
        unknown = tuple(sorted(hosts)) if repo.settings.proof != "git" else ()
        now_joined = bool(old and old.joined) if joined is None else joined
        if old != KnownRepo(repo.path, repo.git_dir, now_joined, unknown):
            place = {"path": str(repo.path), "git_dir": str(repo.git_dir)}
            rows.append(place | {"joined": now_joined, "unknown_hosts": json.dumps(unknown)})
    if rows:
        with ledger.writing() as connection:
            connection.execute(repos.insert().prefix_with("OR REPLACE"), rows)
