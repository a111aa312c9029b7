"""The facts for trimming. They are costly, so a policy gathers them only once it has come due."""

import os
import stat
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from cleanupd.model.facts import Caches, Candidate, ProcessScan
from cleanupd.model.report import Ground
from cleanupd.observe.activity import with_newest_write
from cleanupd.observe.inspection import Inspector
from cleanupd.observe.survey import Subjects, each_readable, look_inside
from cleanupd.policy.grounds import may_go, obstacle_on
from cleanupd.policy.idle import has_been_idle, wait_before_trim
from cleanupd.session import Session
from cleanupd.system.processes import find_processes
from cleanupd.system.usage import has_less_free

_MOST_NAMED = 3


def due_for_trimming(
    session: Session, candidates: Sequence[Candidate], inspector: Inspector, for_room: bool
) -> list[Candidate]:
    """Of those that stay. `inspector` is thorough, and `for_room` says whether `min_free` applies."""
    now = inspector.now

    def is_due(it: Candidate) -> bool:
        wait = wait_before_trim(it)
        if not has_been_idle(it, wait, now) or obstacle_on(Ground.TRIMMED, it, now) or may_go(it, now):
            return False
        # A cache that was built after the last look cannot have been idle for the whole wait yet.
        looked = session.memos.get(_key(session, it), float)
        return looked is None or not 0 <= now - looked < wait

    def with_disk(it: Candidate) -> Candidate:
        is_full = for_room and it.worktree and has_less_free(it.worktree.path, it.repo.settings.idle.min_free)
        return replace(it, on_full_disk=True) if is_full else it

    due = list(filter(is_due, map(with_disk, candidates)))
    due = each_readable(session, partial(_dated, session), due)
    due = [replace(it, ground=Ground.TRIMMED) for it in due if is_due(it)]
    found = ready_to_trim(look_inside(session, Subjects(due, []), inspector).candidates) if due else []
    for it in found:
        if not (it.caches and it.caches.paths) or obstacle_on(Ground.TRIMMED, it, now):
            note_look(session, it, now)
    _warn_of_spared(session, found)
    return found


def named_for_trimming(
    session: Session, subjects: Subjects, inspector: Inspector, idle: float | None
) -> list[Candidate]:
    """Their files are dated too, as a cache may hold the newest."""
    found = ready_to_trim(look_inside(session, subjects, inspector, idle).candidates)
    _warn_of_spared(session, found)
    return each_readable(session, lambda it: _dated(session, it) if it.caches and it.caches.paths else it, found)


def _dated(session: Session, candidate: Candidate) -> Candidate:
    return candidate if candidate.files_dated else with_newest_write(candidate, session.memos)


def _warn_of_spared(session: Session, candidates: Sequence[Candidate]) -> None:
    """Of what looks like a cache but stays. A policy gives each warning once."""
    for it in candidates:
        if it.caches and it.caches.spared:
            text = f"in {it.target}, {'; '.join(it.caches.spared[:_MOST_NAMED])}."
            key = f"spared {it.target}"
            if it.trimmed_by_hand or session.memos.get(key, str) != text:
                session.warnings.append(text)
            if not session.is_read_only:
                session.memos.put(key, text)


def note_look(session: Session, candidate: Candidate, now: float) -> None:
    """No policy looks at its files again until it has had time to be idle anew."""
    session.memos.put(_key(session, candidate), now)


def ready_to_trim(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Without the caches that cannot be moved, and with the programs that run from the others."""
    movable = list(map(with_movable_caches, candidates))
    users = find_processes((path for it in movable for path in _paths(it)), closely=True)

    def with_more_users(it: Candidate, known: ProcessScan) -> Candidate:
        more = (process for path in _paths(it) for process in users[path].processes)
        return replace(it, users=replace(known, processes=tuple(dict.fromkeys((*known.processes, *more)))))

    return [with_more_users(it, it.users) if it.users else it for it in movable]


def _paths(candidate: Candidate) -> list[Path]:
    return [Path(candidate.target, path) for path in candidate.caches.paths] if candidate.caches else []


def with_movable_caches(it: Candidate) -> Candidate:
    if it.caches is None:
        return it
    tree = Path(it.target)
    if it.caches.paths and not _has_somewhere_to_go(tree, it.repo.git_dir):
        why = f"its caches stay, as they can be renamed neither into the trash nor into {tree.parent}"
        return replace(it, caches=Caches(spared=(why,)))
    fixed = {path for path in it.caches.paths if not _may_move(tree / path)}
    spared = (f"{path} stays, as this user may not move it (a container may have made it)" for path in sorted(fixed))
    movable = tuple(sorted({*it.caches.paths} - fixed))
    return replace(it, caches=replace(it.caches, paths=movable, spared=(*it.caches.spared, *spared)))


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
