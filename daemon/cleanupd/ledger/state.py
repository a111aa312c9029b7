"""Reads and writes the ledger's tables of present state: known repos, marks, memos and kept items."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from msgspec import Struct, structs

from cleanupd.ledger.database import Ledger
from cleanupd.ledger.journal import KEPT_COLUMNS, record
from cleanupd.model.facts import Candidate, PullRef
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item
from cleanupd.model.state import Mark, Memos, RepoMarks
from cleanupd.system.filesystems import mount_point

_DAY = 86400


class KnownRepo(Struct, frozen=True):
    path: Path
    git_dir: Path
    is_registered: bool  # `register` added it, so it is swept even if the config does not name it
    unknown_hosts: tuple[str, ...]  # the hosts of its remotes that are on no known forge


def known_repos(ledger: Ledger) -> list[KnownRepo]:
    return [
        KnownRepo(Path(path), Path(git_dir), bool(is_registered), tuple(json.loads(hosts)))
        for path, git_dir, is_registered, hosts in ledger.execute(
            "SELECT path, git_dir, joined, unknown_hosts FROM repos"
        )
    ]


def remember_repos(ledger: Ledger, seen: Sequence[Repo], is_registered: bool | None = None) -> None:
    """Adds or updates the rows of these repos. If `is_registered` is None, each repo keeps its earlier value."""
    before = {known.path: known for known in known_repos(ledger)}
    rows = []
    for repo in seen:
        old = before.get(repo.path)
        hosts = {r.repo.host for r in repo.remotes if r.repo.host and not r.on_known_forge}
        unknown = tuple(sorted(hosts)) if repo.settings.proof != "git" else ()
        registered = bool(old and old.is_registered) if is_registered is None else is_registered
        if old != KnownRepo(repo.path, repo.git_dir, registered, unknown):
            place = {"path": str(repo.path), "git_dir": str(repo.git_dir)}
            rows.append(place | {"joined": registered, "unknown_hosts": json.dumps(unknown)})
    if rows:
        with ledger.transaction():
            ledger.insert("repos", rows, or_replace=True)


def read_marks(ledger: Ledger) -> list[Mark]:
    rows = ledger.execute("SELECT type, repo, kind, target, born_ns, time, pull, issue FROM marks ORDER BY time")
    return [
        Mark(type_, repo, kind, target, born_ns, time, _decode_pull(pull), issue)
        for type_, repo, kind, target, born_ns, time, pull, issue in rows
    ]


def change_marks(ledger: Ledger, add: Sequence[Mark] = (), drop: Sequence[Mark] = ()) -> None:
    if not (add or drop):
        return
    with ledger.transaction():
        for mark in drop:
            key = (mark.type, mark.repo, mark.kind, mark.target, mark.born_ns)
            ledger.execute("DELETE FROM marks WHERE (type, repo, kind, target, born_ns) = (?, ?, ?, ?, ?)", *key)
        for mark in add:
            pull = mark.pull and json.dumps([*astuple(mark.pull.repo), mark.pull.number])
            ledger.insert("marks", [structs.asdict(mark) | {"pull": pull}], or_replace=True)


def _decode_pull(text: str | None) -> PullRef | None:
    from cleanupd.model.questions import RepoName

    if text is None:
        return None
    host, owner, name, number = json.loads(text)
    return PullRef(RepoName(host, owner, name), number)


def load_memos(ledger: Ledger) -> Memos:
    return Memos(dict(ledger.execute("SELECT key, value FROM memos")))


def save_memos(ledger: Ledger, memos: Memos, now: float) -> None:
    """Stores the memos that have changed, and drops those that no run has used for a week."""
    with ledger.transaction():
        ageing = {key for (key,) in ledger.execute("SELECT key FROM memos WHERE used < ?", now - _DAY)}
        keys = memos.written | (memos.read & ageing)
        ledger.insert("memos", [{"key": key, "value": memos.stored[key], "used": now} for key in keys], or_replace=True)
        if ageing - keys:
            ledger.execute("DELETE FROM memos WHERE used < ?", now - 7 * _DAY)


class KeptItem(Struct, frozen=True):
    item: Item
    since: float


def read_kept_items(ledger: Ledger) -> list[KeptItem]:
    rows = ledger.execute(f"SELECT since, {', '.join(KEPT_COLUMNS)} FROM standing")
    return [KeptItem(Item(*fields), since) for since, *fields in rows]


def update_kept_items(
    ledger: Ledger, sweep: int, items: Sequence[Item], whole_repos: Collection[str], now: float
) -> None:
    """Records what a sweep has kept. A `kept` event is written only when the reason changes.

    An earlier item of one of `whole_repos` that is not among `items` is dropped.
    """
    before = {old.item.key: old for old in read_kept_items(ledger)}
    gone = {key for key in before if key[0] in whole_repos} | ({item.key for item in items} & before.keys())
    rows, new_events = [], []
    for item in items:
        if item.outcome not in ("kept", "failed"):
            continue
        gone.discard(item.key)
        old = before.get(item.key)
        if old and (old.item.outcome, old.item.reason) != (item.outcome, item.reason):
            old = None
        if old is None and item.action is None:  # the journal has the result of an action already
            new_events.append(item)
        if old is None or old.item.detail != item.detail:
            rows.append({name: getattr(item, name) for name in KEPT_COLUMNS} | {"since": old.since if old else now})
    if not (rows or gone):
        return
    with ledger.transaction():
        for item in new_events:
            record(ledger, item, now, sweep)
        for key in gone:
            forget_kept_item(ledger, key)
        ledger.insert("standing", rows, or_replace=True)


def forget_kept_item(ledger: Ledger, key: tuple[str, str, str]) -> None:
    ledger.execute("DELETE FROM standing WHERE (repo, kind, target) = (?, ?, ?)", *key)


def record_seen(
    ledger: Ledger, repos: Sequence[Repo], marks: Mapping[Path, RepoMarks], candidates: Sequence[Candidate], now: float
) -> None:
    """Records the repos, marks the worktrees that are missing or in use, and drops the marks of those that are gone."""
    remember_repos(ledger, repos)
    # A registration also ties a PR to its issue, and that outlives the worktree.
    drop = [mark for of_repo in marks.values() for mark in of_repo.stale_marks if mark.issue is None]
    add = [mark for repo in repos for mark in _new_filesystems(repo, marks[repo.path], now)]
    for candidate in candidates:
        repo, kind, target, worktree = candidate.repo.path, candidate.kind, candidate.target, candidate.worktree
        missing_mark = marks[repo].on("missing", kind, target)
        if worktree and candidate.listed.missing_since is not None and missing_mark is None:
            add.append(Mark("missing", str(repo), kind, target, worktree.born_ns, candidate.listed.missing_since))
        elif missing_mark and not candidate.is_missing:
            drop.append(missing_mark)
        scan, ground = candidate.inspected.processes, candidate.requested.ground
        if worktree and scan and scan.processes and not (ground and ground.by_hand):
            add.append(Mark("seen", str(repo), kind, target, worktree.born_ns, now))
    change_marks(ledger, add, drop)


def _new_filesystems(repo: Repo, marks: RepoMarks, now: float) -> list[Mark]:
    """Returns marks for the other filesystems that have its worktrees, so that an unmounted one is told from a loss."""
    by_device = {}
    for path in (*(tree.path for tree in repo.linked), repo.git_dir):
        with suppress(OSError):
            by_device[os.stat(path).st_dev] = path
    mount_points = {mount_point(path) for path in by_device.values() if path != repo.git_dir}
    new = mount_points - {mark.target for mark in marks.filesystems}
    return [Mark("filesystem", str(repo.path), "mount", path, time=now) for path in sorted(new)]
