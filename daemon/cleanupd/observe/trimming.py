"""The facts for trimming. They are costly, so a policy gathers them only once it has come due."""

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
from cleanupd.system.disk import has_less_free
from cleanupd.system.processes import find_processes

_MOST_NAMED = 3


def due_for_trimming(
    session: Session, repos: Sequence[Repo], candidates: Sequence[Candidate], now: float, for_room: bool
) -> list[Candidate]:
    """Returns the worktrees that stay and that a policy may trim, inspected. With `for_room`, `min_free` applies."""

    def is_due(candidate: Candidate) -> bool:
        min_free = candidate.repo.settings.idle.min_free
        on_full_disk = bool(for_room and candidate.worktree and has_less_free(candidate.worktree.path, min_free))
        wait = wait_before_trim(candidate, on_full_disk)
        if not has_been_idle(candidate, wait, now) or trim_obstacle(candidate, now) or may_go(candidate, now):
            return False
        # A cache that was built after the last look cannot have been idle for the whole wait yet.
        looked = session.memos.get(_key(session, candidate), float)
        return looked is None or not 0 <= now - looked < wait

    due = read_each(session, partial(with_dated_files, session), list(filter(is_due, candidates)))
    if not (due := list(filter(is_due, due))):
        return []
    scans = scan_for_processes(session, [Path(candidate.target) for candidate in due])
    found = inspect_for_trim(session, repos, add_processes(session, due, scans, now), now, by_hand=False)
    for candidate in found:
        if not cache_paths(candidate) or trim_obstacle(candidate, now):
            note_look(session, candidate, now)
    return found


def inspect_for_trim(
    session: Session, repos: Sequence[Repo], candidates: Sequence[Candidate], now: float, by_hand: bool
) -> list[Candidate]:
    """Adds the caches of each worktree, and all that could keep them."""
    inspector = Inspector(session, repos, now, thorough=True, for_trim=True)
    found = ready_to_trim(inspect_worktrees(session, inspector, candidates))
    _warn_of_spared(session, found, by_hand)
    return found


def with_dated_files(session: Session, candidate: Candidate) -> Candidate:
    return candidate if candidate.inspected.files_dated else with_newest_write(candidate, session.memos)


def _warn_of_spared(session: Session, candidates: Sequence[Candidate], by_hand: bool) -> None:
    """Of what looks like a cache but stays. A policy gives each warning once."""
    for it in candidates:
        if it.inspected.caches and it.inspected.caches.spared:
            text = f"in {it.target}, {'; '.join(it.inspected.caches.spared[:_MOST_NAMED])}."
            key = f"spared {it.target}"
            if by_hand or session.memos.get(key, str) != text:
                session.warnings.append(text)
            if not session.is_read_only:
                session.memos.put(key, text)


def note_look(session: Session, candidate: Candidate, now: float) -> None:
    """No policy looks at its files again until it has had time to be idle anew."""
    session.memos.put(_key(session, candidate), now)


def ready_to_trim(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Without the caches that cannot be moved, and with the programs that run from the others."""
    movable = list(map(with_movable_caches, candidates))
    users = find_processes((path for it in movable for path in cache_paths(it)), include_mapped=True)

    def with_more_users(it: Candidate, known: ProcessScan) -> Candidate:
        more = (process for path in cache_paths(it) for process in users[path].processes)
        return it.with_inspected(
            processes=structs.replace(known, processes=tuple(dict.fromkeys((*known.processes, *more))))
        )

    return [with_more_users(it, it.inspected.processes) if it.inspected.processes else it for it in movable]


def cache_paths(candidate: Candidate) -> list[Path]:
    return (
        [Path(candidate.target, path) for path in candidate.inspected.caches.paths]
        if candidate.inspected.caches
        else []
    )


def with_movable_caches(it: Candidate) -> Candidate:
    if it.inspected.caches is None:
        return it
    tree = Path(it.target)
    if it.inspected.caches.paths and not _has_somewhere_to_go(tree, it.repo.git_dir):
        why = f"its caches stay, as they can be renamed neither into the trash nor into {tree.parent}"
        return it.with_inspected(caches=Caches(spared=(why,)))
    fixed = {path for path in it.inspected.caches.paths if not _may_move(tree / path)}
    spared = (f"{path} stays, as this user may not move it (a container may have made it)" for path in sorted(fixed))
    movable = tuple(sorted({*it.inspected.caches.paths} - fixed))
    return it.with_inspected(
        caches=structs.replace(it.inspected.caches, paths=movable, spared=(*it.inspected.caches.spared, *spared))
    )


def _has_somewhere_to_go(tree: Path, git_dir: Path) -> bool:
    try:
        device = os.stat(tree).st_dev
        beside = os.stat(tree.parent).st_dev == device and os.access(tree.parent, os.W_OK | os.X_OK)
        return beside or os.stat(git_dir).st_dev == device
    except OSError:
        return False


def _may_move(path: Path) -> bool:
    """A directory must itself be writable to get another parent. Its owner can make it so."""
    try:
        about = os.lstat(path)
    except OSError:
        return False
    is_free = not stat.S_ISDIR(about.st_mode) or about.st_uid == os.geteuid() or os.access(path, os.W_OK)
    return is_free and os.access(path.parent, os.W_OK | os.X_OK)


def _key(session: Session, it: Candidate) -> str:
    assert it.worktree
    what_counts = zlib.crc32(repr((session.config.trash.caches, session.config.trash.detect_caches)).encode())
    return f"untrimmable {it.worktree.admin} {it.worktree.born_ns} {what_counts}"
