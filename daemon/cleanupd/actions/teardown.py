"""Runs the `teardown` hook once for each worktree that is gone, whoever removed it.

A file in the repo lists the worktrees that are still owed a teardown. A worktree leaves the list only after its hook
has run, so a crash may run the hook twice, but never skips it.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from cleanupd.errors import StepError
from cleanupd.git.worktrees import born_at
from cleanupd.model.repo import Repo
from cleanupd.session import Session
from cleanupd.system import durable
from cleanupd.system.disk import is_gone

_FILE = "cleanupd/teardown.json"
_RETRY_SECONDS = 86400


class Owed(Struct, frozen=True):
    """Holds what the hook is told about one worktree."""

    path: str
    admin_name: str  # this and `born_ns` stay the same if the worktree is moved
    born_ns: int
    branch: str | None
    tip: str | None
    pr: int | None = None
    reason: str = "vanished"  # unless a trash entry says why cleanupd removed it
    failing_since: float | None = None


def note_worktrees(repo: Repo, pull_numbers: Mapping[str, int]) -> None:
    """Adds a repo's worktrees to the list. One that has taken the path of another takes over its teardown."""
    before = _read(repo)
    owed = dict(before)
    for tree in repo.linked:
        path = str(tree.path)
        old = before.get(path)
        known = old.pr if old and (old.born_ns, old.branch) == (tree.born_ns, tree.branch) else None
        owed[path] = Owed(path, tree.admin.name, tree.born_ns, tree.branch, tree.tip, pull_numbers.get(path, known))
    if owed != before:
        _write(repo, owed)


def tear_down(session: Session, repo: Repo, run_hook: Callable[[Owed], str | None]) -> None:
    """Runs the hook for each listed worktree that is gone. `run_hook` returns its failure, if any."""
    owed = _read(repo)
    absent = [worktree for worktree in owed.values() if is_gone(Path(worktree.path, ".git"))]
    if not absent:
        return
    from cleanupd.observe.gone import FormerWorktrees

    former = FormerWorktrees(session, repo)
    still_there = {(admin.name, born_at(admin)) for admin in former.registered.values()}
    for worktree in absent:
        path = Path(worktree.path)
        entry = former.entries.get(path)
        was_removed = entry and entry.born_ns == worktree.born_ns
        if session.should_stop or path in former.registered:
            continue
        was_moved = not was_removed and (worktree.admin_name, worktree.born_ns) in still_there
        if not was_moved and (doubt := former.why_not_removed(path)):
            _warn_once(session, f"the teardown of {path} waits, as {doubt}.")
            continue
        del owed[worktree.path]
        if not was_moved:
            if entry and was_removed:
                worktree = structs.replace(worktree, reason=entry.reason, pr=entry.pr or worktree.pr)
            if failure := run_hook(worktree):
                owed |= _retry_or_give_up(session, worktree, failure)
        _write(repo, owed)


def _warn_once(session: Session, text: str) -> None:
    if not session.memos.get(f"warned {text}", bool):
        session.warnings.append(text)
        session.memos.put(f"warned {text}", True)


def _retry_or_give_up(session: Session, worktree: Owed, failure: str) -> dict[str, Owed]:
    since = worktree.failing_since or session.now()
    gives_up = session.now() - since >= _RETRY_SECONDS
    next_step = "It has failed for a day, and is not tried again" if gives_up else "Sweeps try again for a day"
    session.warnings.append(f"for {worktree.path}, {failure.rstrip('.')}. {next_step}.")
    return {} if gives_up else {worktree.path: structs.replace(worktree, failing_since=since)}


def _read(repo: Repo) -> dict[str, Owed]:
    file = repo.git_dir / _FILE
    try:
        return {it.path: it for it in msgspec.convert(json.loads(file.read_bytes()), list[Owed])}
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError):
        raise StepError(f"{file} is damaged. Delete it; worktrees that are gone by now then get no teardown.") from None


def _write(repo: Repo, owed: Mapping[str, Owed]) -> None:
    file = repo.git_dir / _FILE
    if not owed:
        durable.remove(file)
        return
    durable.make_directory(file.parent)
    text = json.dumps(msgspec.to_builtins(list(owed.values())))
    durable.write_atomically(file, text.encode(), file.with_suffix(".new"))
