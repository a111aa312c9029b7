"""Gathers the facts for trimming. They are costly, so a sweep gathers them only for worktrees that are due."""

import os
import stat
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import structs

from cleanupd.model.facts import Caches, Candidate, ProcessScan
from cleanupd.model.repo import Repo
from cleanupd.observe.candidates import read_each
from cleanupd.observe.inspection import (
    Inspector,
    add_processes,
    inspect_worktrees,
    scan_for_processes,
    with_newest_write,
)
from cleanupd.policy.idle import has_been_idle, wait_before_trim
from cleanupd.policy.trims import trim_obstacle
from cleanupd.policy.worktree_rules import may_go
from cleanupd.session import Session
from cleanupd.system.filesystems import has_less_free
from cleanupd.system.processes import find_processes

_MOST_NAMED = 3


def due_for_trimming(
    session: Session, repos: Sequence[Repo], candidates: Sequence[Candidate], now: float, for_low_disk: bool
) -> list[Candidate]:
    """Inspects and returns the worktrees that stay but are due for a trim. `for_low_disk` turns `min_free` on."""

    def is_due(candidate: Candidate) -> bool:
        min_free = candidate.repo.settings.idle.min_free
        on_full_disk = bool(for_low_disk and candidate.worktree and has_less_free(candidate.worktree.path, min_free))
        wait = wait_before_trim(candidate, on_full_disk)
        if not has_been_idle(candidate, wait, now) or trim_obstacle(candidate, now) or may_go(candidate, now):
            return False
        # A cache that was built after the last check cannot have been idle for the whole wait yet.
        checked_at = session.memos.get(_last_check_key(session, candidate), float)
        return checked_at is None or not 0 <= now - checked_at < wait

    due = read_each(session, partial(ensure_newest_write, session), list(filter(is_due, candidates)))
    if not (due := list(filter(is_due, due))):
        return []
    scans = scan_for_processes(session, [Path(candidate.target) for candidate in due])
    inspected = inspect_for_trim(session, repos, add_processes(session, due, scans, now), now, by_hand=False)
    for candidate in inspected:
        if not cache_paths(candidate) or trim_obstacle(candidate, now):
            remember_trim_check(session, candidate, now)
    return inspected


def inspect_for_trim(
    session: Session, repos: Sequence[Repo], candidates: Sequence[Candidate], now: float, by_hand: bool
) -> list[Candidate]:
    """Adds each worktree's caches, and every fact that could prevent a trim."""
    inspector = Inspector(session, repos, now, thorough=True, for_trim=True)
    found = add_trim_checks(inspect_worktrees(session, inspector, candidates))
    _warn_of_spared(session, found, by_hand)
    return found


def ensure_newest_write(session: Session, candidate: Candidate) -> Candidate:
    return candidate if candidate.inspected.write_times_read else with_newest_write(candidate, session.memos)


def _warn_of_spared(session: Session, candidates: Sequence[Candidate], by_hand: bool) -> None:
    """Warns of what looks like a cache but stays. Unless the trim is `by_hand`, each warning is given only once."""
    for candidate in candidates:
        if (caches := candidate.inspected.caches) and caches.spared:
            text = f"in {candidate.target}, {'; '.join(caches.spared[:_MOST_NAMED])}."
            key = f"spared {candidate.target}"
            if by_hand or session.memos.get(key, str) != text:
                session.warnings.append(text)
            if not session.is_read_only:
                session.memos.put(key, text)


def add_trim_checks(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Drops the caches that cannot be moved, and adds the processes that run from the other caches."""
    movable = list(map(with_movable_caches, candidates))
    # A part may be a symlink, such as `bin/python`, and it does not matter who uses the file that it leads to.
    watched = (path for it in movable for path in cache_paths(it) if not os.path.islink(path))
    scans = find_processes(watched, include_mapped=True)

    def with_cache_processes(candidate: Candidate, known: ProcessScan) -> Candidate:
        more = (process for path in cache_paths(candidate) if path in scans for process in scans[path].processes)
        processes = tuple(dict.fromkeys((*known.processes, *more)))
        return candidate.with_inspected(processes=structs.replace(known, processes=processes))

    return [with_cache_processes(it, it.inspected.processes) if it.inspected.processes else it for it in movable]


def cache_paths(candidate: Candidate) -> list[Path]:
    caches = candidate.inspected.caches
    return [Path(candidate.target, path) for path in caches.paths] if caches else []


def with_movable_caches(candidate: Candidate) -> Candidate:
    if (caches := candidate.inspected.caches) is None:
        return candidate
    tree = Path(candidate.target)
    if caches.paths and not _can_rename_out_of(tree, candidate.repo.git_dir):
        why = f"its caches stay, as they can be renamed neither into the trash nor into {tree.parent}"
        return candidate.with_inspected(caches=Caches(spared=(why,)))
    immovable = {path for path in caches.paths if not _may_move(tree / path)}
    spared = (f"{it} stays, as this user may not move it (a container may have made it)" for it in sorted(immovable))
    movable = tuple(sorted({*caches.paths} - immovable))
    return candidate.with_inspected(caches=structs.replace(caches, paths=movable, spared=(*caches.spared, *spared)))


def _can_rename_out_of(tree: Path, git_dir: Path) -> bool:
    try:
        device = os.stat(tree).st_dev
        beside = os.stat(tree.parent).st_dev == device and os.access(tree.parent, os.W_OK | os.X_OK)
        return beside or os.stat(git_dir).st_dev == device
    except OSError:
        return False


def _may_move(path: Path) -> bool:
    """Tells whether this user can rename a path. A directory must itself be writable, which its owner can arrange."""
    try:
        info = os.lstat(path)
    except OSError:
        return False
    is_writable = not stat.S_ISDIR(info.st_mode) or info.st_uid == os.geteuid() or os.access(path, os.W_OK)
    return is_writable and os.access(path.parent, os.W_OK | os.X_OK)


def remember_trim_check(session: Session, candidate: Candidate, now: float) -> None:
    """Remembers this check, so that sweeps skip the worktree's caches until its idle time has passed again."""
    session.memos.put(_last_check_key(session, candidate), now)


def _last_check_key(session: Session, candidate: Candidate) -> str:
    assert candidate.worktree
    settings_hash = zlib.crc32(repr((session.config.trash.caches, session.config.trash.detect_caches)).encode())
    return f"untrimmable {candidate.worktree.admin} {candidate.worktree.born_ns} {settings_hash}"
