"""Measures all that takes disk, with the facts that say what could free it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import structs

from cleanupd.model.entry import Entry, WorktreeEntry
from cleanupd.model.facts import Candidate, Inspected, Requested, TreeScan
from cleanupd.model.repo import Repo
from cleanupd.model.usage import KnownSize, Usage, size_key
from cleanupd.observe.candidates import list_candidates, marks_by_repo, read_candidates
from cleanupd.observe.dependents import find_dependents
from cleanupd.observe.inspection import GIT_NAMES, Inspector, add_processes
from cleanupd.observe.orphans import Orphan
from cleanupd.observe.surplus import deletable_caches
from cleanupd.observe.trimming import ready_to_trim, with_movable_caches
from cleanupd.session import Session
from cleanupd.system.forks import run_in_forks
from cleanupd.system.processes import find_processes
from cleanupd.system.usage import measure
from cleanupd.trash.store import usage_of

# A process returns only the new facts about a worktree, as a whole candidate would bring its repo along.
_Look = tuple[Usage, Inspected | None]


def linked_worktrees(session: Session, repos: list[Repo], now: float) -> list[Candidate]:
    """Lists every linked worktree as if the user had named it, with its processes and dependents."""
    candidates: list[Candidate] = []
    for repo in repos:
        requested = Requested(repo.settings.grace, session.config.missing_grace, named=True)
        candidates += list_candidates(repo, requested, with_branches=False)
    candidates = read_candidates(session, candidates, marks_by_repo(session, repos), now)
    candidates = add_processes(session, candidates, find_processes(Path(it.target) for it in candidates), now)
    dependents = {tree: found for repo in repos if repo.linked for tree, found in find_dependents(repo).items()}
    return [it.with_inspected(dependents=dependents.get(Path(it.target), ())) for it in candidates]


def take_stock(
    session: Session,
    inspector: Inspector,
    worktrees: Sequence[Candidate],
    orphans: Sequence[Orphan],
    entries: Sequence[Entry],
) -> tuple[list[Candidate], dict[Path, Usage]]:
    """The worktrees with what is in them, and the usage of each thing by its path."""
    jobs: dict[Path, Callable[[], _Look]] = {
        **{Path(it.target): partial(_look_at_worktree, inspector, it) for it in worktrees},
        **{it.path: partial(_look_at_orphan, inspector, it) for it in orphans},
        **{it.path: partial(_look_at_entry, it) for it in entries},
    }
    usages, facts = {}, {}
    session.setup.progress("Measuring")
    for path, look in zip(jobs, run_in_forks(list(jobs.values())), strict=True):
        usages[path], facts[path] = look
        session.setup.progress(f"Measuring: {len(usages)} of {len(jobs)}")
    for tree in filter(None, (it.worktree for it in worktrees)):
        known = KnownSize(inspector.now, usages[tree.path].bytes, usages[tree.path].cache_bytes)
        session.memos.put(size_key(tree.admin, tree.born_ns), known)
    return ready_to_trim(
        [structs.replace(it, inspected=facts[Path(it.target)] or it.inspected) for it in worktrees]
    ), usages


def _look_at_worktree(inspector: Inspector, candidate: Candidate) -> _Look:
    assert candidate.worktree
    tree = candidate.worktree.path
    admin = candidate.worktree.admin

    def look(assumed: TreeScan | None) -> _Look:
        it = with_movable_caches(inspector.inspect(candidate, assumed=assumed))
        caches = it.inspected.caches.paths if it.inspected.caches else ()
        usage = measure(tree, caches, skip=inspector.not_its_own(tree), also_deleted=[admin], names_to_notice=GIT_NAMES)
        return usage, it.inspected

    # Few worktrees hold a repo. The walk that looks for one is made only if measuring has come upon a sign.
    usage, facts = look(TreeScan())
    return look(None) if usage.noticed_a_name or usage.unreadable else (usage, facts)


def _look_at_orphan(inspector: Inspector, orphan: Orphan) -> _Look:
    return measure(orphan.path, skip=inspector.not_its_own(orphan.path)), None


def _look_at_entry(entry: Entry) -> _Look:
    caches: Sequence[str] = ()
    if isinstance(entry, WorktreeEntry) and not entry.compacted:
        with suppress(OSError):  # measuring names what cannot be read
            caches = deletable_caches(entry)
    return usage_of(entry, caches), None
