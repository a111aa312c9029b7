"""Where the disk went: worktrees, trash and orphans, each with what would free it. It asks no forge."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from cleanupd.errors import CleanupdError, describe
from cleanupd.git.objects import count_beyond
from cleanupd.ledger.standing import read_standing
from cleanupd.model.agent_tools import tool_of
from cleanupd.model.entry import Entry, WorktreeEntry, branch_of
from cleanupd.model.facts import Candidate, Interior
from cleanupd.model.reasons import Ground
from cleanupd.model.repo import Repo
from cleanupd.model.usage import Disk, KnownSize, Usage, size_key
from cleanupd.observe.candidates import list_candidates, read_candidate
from cleanupd.observe.dependents import find_dependents
from cleanupd.observe.facts import marks_by_repo
from cleanupd.observe.inspection import Inspector
from cleanupd.observe.interior import GIT_NAMES
from cleanupd.observe.names import short_names
from cleanupd.observe.orphans import Orphan, find_orphans
from cleanupd.observe.repos import read_repos
from cleanupd.observe.room import place_of
from cleanupd.observe.survey import each_readable, with_users
from cleanupd.observe.trash import found_by_name, reachable_sites
from cleanupd.policy.advice import way_to_free
from cleanupd.policy.chores import can_compact
from cleanupd.policy.grounds import obstacle_on
from cleanupd.session import Session
from cleanupd.system.forks import in_forks
from cleanupd.system.processes import find_users
from cleanupd.system.usage import disk_of, measure
from cleanupd.text import count
from cleanupd.trash.store import usage_of


@dataclass(frozen=True, slots=True)
class Holding:
    """One thing that takes disk."""

    repo: str
    kind: Literal["worktree", "trash", "orphan"]
    target: str
    usage: Usage
    last_active: float
    tool: str | None
    reason: str | None = None  # for which it was last kept, or went
    work: str | None = None  # in words: what exists only there
    obstacle: str | None = None  # to freeing any of it
    command: tuple[str, ...] = ()  # what follows `cleanupd`
    action: int | None = None


@dataclass(frozen=True, slots=True)
class DiskUse:
    now: float
    holdings: list[Holding]  # the largest first
    disks: dict[str, Disk]  # that they are on, by mount point
    names: dict[str, str]  # short ones, by target


def read_disk_use(session: Session, named_repos: Sequence[str]) -> DiskUse:
    now, sites = session.now(), reachable_sites(session.config, session.ledger, named_repos)
    repos, problems = read_repos(session.git, sites, lambda _: True)
    session.warnings += (*sites.problems, *problems)
    candidates = _worktrees(session, repos, now)
    entries = [entry for repo in repos for entry in session.trash.entries(repo.git_dir, session.warnings)]
    orphans = find_orphans(repos)
    inspector = Inspector(session, repos, now, thorough=True, also=[it.path for it in orphans])
    reasons = {
        kept.item.target: kept.item.reason for kept in read_standing(session.ledger) if kept.item.kind == "worktree"
    }
    unpushed = {tip: number for repo in repos for tip, number in _unpushed(session, repo).items()}

    jobs: list[Callable[[], Holding]] = []
    for it in candidates:
        jobs.append(partial(_of_worktree, inspector, it, reasons.get(it.target), unpushed.get(it.tip or "", 0)))
    for orphan in orphans:
        if not named_repos or any(repo.path == orphan.repo for repo in repos):
            jobs.append(partial(_of_orphan, inspector, orphan))
    jobs += [partial(_of_entry, entry) for entry in entries]
    holdings: list[Holding] = []
    session.setup.progress("Measuring")
    for holding in in_forks(jobs):
        holdings.append(holding)
        session.setup.progress(f"Measuring: {len(holdings)} of {len(jobs)}")
    for candidate, holding in zip(candidates, holdings, strict=False):
        assert candidate.worktree
        known = KnownSize(now, holding.usage.bytes, holding.usage.cache_bytes)
        session.memos.put(size_key(candidate.worktree.admin, candidate.worktree.born_ns), known)

    places = [*(Path(it.target) for it in holdings if it.kind != "trash"), *map(place_of, entries)]
    return DiskUse(
        now,
        sorted(holdings, key=lambda it: (-it.usage.bytes, it.target)),
        _disks(places),
        short_names((it.target for it in holdings), repos, entries, found_by_name(session.config, session.ledger)),
    )


def _worktrees(session: Session, repos: list[Repo], now: float) -> list[Candidate]:
    marks = marks_by_repo(session, repos)
    listed = [it for repo in repos for it in list_candidates(repo, session.config.missing_grace, with_branches=False)]
    read = each_readable(session, lambda it: read_candidate(session.git, it, marks[it.repo.path], now), listed)
    users = find_users(Path(it.target) for it in read)
    dependents = {tree: found for repo in repos if repo.linked for tree, found in find_dependents(repo).items()}
    return [
        replace(with_users(session, it, users, now), named=True, dependents=dependents.get(Path(it.target), ()))
        for it in read
    ]


def _unpushed(session: Session, repo: Repo) -> dict[str, int]:
    if tips := {tree.tip for tree in repo.linked if tree.tip}:
        safe = {*repo.remote_branches.values(), *(tip for _, tip in repo.all_trunks)}
        try:
            return count_beyond(session.git, repo.git_dir, tips, safe)
        except CleanupdError as error:
            session.warnings.append(f"cannot count the unpushed commits of {repo.path}: {describe(error)}")
    return {}


def _of_worktree(inspector: Inspector, candidate: Candidate, reason: str | None, unpushed: int) -> Holding:
    assert candidate.worktree
    tree, admin = candidate.worktree.path, candidate.worktree.admin

    def usage_with(it: Candidate) -> Usage:
        return measure(tree, it.caches.paths if it.caches else (), inspector.not_its_own(tree), [admin], GIT_NAMES)

    # Few worktrees hold a repo. The walk that looks for one is made only if measuring has come upon a sign.
    usage = usage_with(candidate := inspector.inspect(candidate, assumed=Interior()))
    if usage.saw_watched or usage.unreadable:
        usage = usage_with(candidate := inspector.inspect(candidate))
    candidate = replace(candidate, last_active=max(candidate.last_active, usage.newest))
    verb = way_to_free(candidate, reason, usage, inspector.now)
    obstacle = None if verb else obstacle_on(Ground.PARKED, candidate, inspector.now)
    return Holding(
        *(str(candidate.repo.path), "worktree", candidate.target, usage, candidate.last_active),
        tool=tool_of(tree, candidate.branch),
        reason=reason,
        work=_describe_work(candidate, unpushed),
        obstacle=obstacle.detail if obstacle else None,
        command=(verb, candidate.target) if verb else (),
    )


def _describe_work(candidate: Candidate, unpushed: int) -> str | None:
    contents, parts = candidate.contents, []
    if contents and (changes := len(contents.changed) + len(contents.untracked)):
        parts.append(count(changes, "uncommitted change"))
    if unpushed:
        parts.append(count(unpushed, "unpushed commit"))
    if contents and contents.lineage:
        parts.append(count(len(contents.lineage), "lineage folder"))
    if contents and contents.faults:
        parts.append("work in a submodule")
    return ", ".join(parts) or None


def _of_orphan(inspector: Inspector, orphan: Orphan) -> Holding:
    usage = measure(orphan.path, skip=inspector.not_its_own(orphan.path))
    obstacle = "git has lost track of it: look inside, then delete it yourself"
    return Holding(
        str(orphan.repo), "orphan", str(orphan.path), usage, usage.newest, tool_of(orphan.path, None), obstacle=obstacle
    )


def _of_entry(entry: Entry) -> Holding:
    is_whole = isinstance(entry, WorktreeEntry) and can_compact(entry)
    usage = usage_of(entry, entry.caches if isinstance(entry, WorktreeEntry) and is_whole else ())
    holding = Holding(
        *(entry.repo, "trash", entry.target, usage, entry.time),
        tool=tool_of(Path(entry.target), branch_of(entry)) if entry.kind in ("worktree", "caches") else None,
        reason=entry.reason,
        work="unfinished work" if entry.reason in ("parked", "discarded") else None,
        action=entry.action,
    )
    if entry.state != "done":
        return replace(holding, obstacle="it is half done; see `cleanupd status`")
    return replace(holding, command=("trash", "compact") if is_whole else ("trash", "purge", str(entry.action)))


def _disks(places: Sequence[Path]) -> dict[str, Disk]:
    found = {disk.device: (place, disk) for place in places if (disk := disk_of(place))}
    return {_mount_point(place): disk for place, disk in found.values()}


def _mount_point(place: Path) -> str:
    real = Path(os.path.realpath(place))
    return str(next(folder for folder in (real, *real.parents) if os.path.ismount(folder)))
