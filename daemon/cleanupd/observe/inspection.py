"""Gathers the costly facts about worktrees: their processes, their files, what depends on them, and their age.

Each function adds its facts only where a rule asks for them, unless it is told to be thorough.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import structs

from cleanupd.errors import ErrorBoundary
from cleanupd.git.layout import is_git_dir, own_git_dir
from cleanupd.model.facts import Candidate, Contents, Dependent, Fact, ProcessScan, TreeScan
from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.report import Reason
from cleanupd.model.state import Memos
from cleanupd.observe.agent_tools import AgentRecords, last_transcript_time
from cleanupd.observe.caches import find_caches, find_ignored_work
from cleanupd.observe.candidates import read_each
from cleanupd.observe.clones import fingerprint_if_downloaded, fingerprint_if_unchanged, without_downloads
from cleanupd.observe.contents import FileListing, read_contents, read_missing_worktree
from cleanupd.observe.dependents import find_dependents
from cleanupd.paths import real_path
from cleanupd.policy.worktree_rules import may_go, needed_facts
from cleanupd.session import Session
from cleanupd.system.concurrency import map_parallel
from cleanupd.system.disk import parents_of, walk
from cleanupd.system.filesystems import paths_within, read_mounts
from cleanupd.system.processes import find_processes
from cleanupd.system.usage import measure

GIT_NAMES = frozenset({".git", "HEAD"})  # a tree with neither holds no repo

_MIN_IGNORED_FILES_FOR_MEMO = 1000
_MEMO_SECONDS = 86400


class Inspector:
    """Reads what is in worktrees. Unless `thorough`, it stops once more facts could not change a decision at `now`."""

    def __init__(
        self,
        session: Session,
        repos: Iterable[Repo],
        now: float,
        thorough: bool = False,
        also: Iterable[Path] = (),
        for_trim: bool = False,
    ) -> None:
        """Notes where the mounts and checkouts are. The paths in `also` count as checkouts too."""
        self.now = now
        self.thorough = thorough
        self.agent_records = AgentRecords()
        self._for_trim = for_trim
        self._session = session
        self._mounts = read_mounts()
        self._checkouts_below: dict[str, list[str]] = defaultdict(list)
        checkouts = [checkout.path for repo in repos for checkout in repo.checkouts]
        for path in map(str, (*checkouts, *also)):
            for parent in parents_of([path]):
                self._checkouts_below[parent].append(path)

    def inspect(
        self,
        candidate: Candidate,
        moved_to: Path | None = None,
        only_advice: bool = False,
        assumed: TreeScan | None = None,
    ) -> Candidate:
        """Reads a worktree's contents anew, and scans its whole tree if a rule still needs that.

        If `thorough` or `moved_to` is set, it also finds the caches and uses no memo. It then scans the tree unless
        `assumed` gives the result. With `only_advice` errors are ignored, as the worktree stays in any case.
        """
        earlier = candidate.inspected.tree_scan or TreeScan()
        candidate = candidate.with_inspected(contents=None, tree_scan=None, caches=None, ignored_work=None)
        assert candidate.worktree
        subject = f"cannot inspect {candidate.target}"
        with ErrorBoundary() if only_advice else self._session.reporting_errors(subject) as boundary:
            return self._inspect(candidate, candidate.worktree, moved_to, assumed, earlier)
        return candidate if only_advice else candidate.as_unreadable(f"it cannot be inspected: {boundary.error}")

    def known_repos_and_mounts(self, home: Path, directory: Path) -> TreeScan:
        """Returns the registered checkouts and the mounts in `directory`, which git believes to be at `home`."""
        checkouts = [os.path.relpath(path, home) for path in self._checkouts_below.get(str(home), ())]
        mounts = [f"{'it' if mount == '.' else mount} is a mount" for mount in self.mounts_in(directory)]
        return TreeScan(tuple(path for path in checkouts if os.path.lexists(directory / path)), tuple(mounts))

    def nested_checkouts_and_mounts(self, directory: Path) -> list[str]:
        """Lists the other checkouts and the mounts inside a directory, relative to it."""
        return [*self.known_repos_and_mounts(directory, directory).repos, *self.mounts_in(directory)]

    def _inspect(
        self,
        candidate: Candidate,
        worktree: Worktree,
        moved_to: Path | None,
        assumed: TreeScan | None,
        earlier: TreeScan,
    ) -> Candidate:
        session = self._session
        tree = moved_to or worktree.path
        if candidate.is_missing:
            return candidate.with_inspected(
                contents=read_missing_worktree(session.git, worktree), tree_scan=TreeScan(), ignored_work=()
            )
        if os.path.islink(tree):
            return _as_replaced(candidate, TreeScan(mounts=("its path has become a symlink",)))
        known = self.known_repos_and_mounts(worktree.path, tree)
        if moved_to is None and (git_dir := own_git_dir(tree)) != Path(real_path(worktree.admin)):
            if git_dir:
                return _as_replaced(candidate, TreeScan(repos=("it has taken the worktree's place",)))
            with suppress(NotADirectoryError):
                os.listdir(tree)  # raises if the real cause is a missing permission
            stale = "its .git file is gone or stale; run `git worktree repair` in the primary checkout"
            return candidate.with_inspected(contents=Contents(immovable=(stale,)), tree_scan=known)

        contents, listing = read_contents(session.git, candidate, worktree, tree, session.config.trash.caches)
        candidate = candidate.with_inspected(contents=contents)
        mounts = self.mounts_in(tree)
        afresh = bool(moved_to) or self.thorough
        others = [*mounts, *known.repos]

        @cache
        def downloaded(path: str) -> str | None:
            if path in listing.tracked_paths or path in listing.untracked_paths or path in others:
                return None
            if moved_to:
                return fingerprint_if_unchanged(tree / path, earlier.clones.get(path))
            return fingerprint_if_downloaded(session.git, tree / path, tree)

        if self._wants_ignored_work(candidate, afresh):
            work = find_ignored_work(tree, listing, others, candidate.repo, session.config.trash, downloaded)
            candidate = candidate.with_inspected(ignored_work=work)
        if not self.thorough and Fact.TREE_SCAN not in needed_facts(candidate, self.now):
            return candidate
        if afresh:
            scan = assumed or scan_tree(tree, listing.tracked, [*others, *listing.dot_git_paths])[0]
        else:
            scan = scan_tree_cached(tree, listing, mounts, session.memos, self.now)
        if scan.repos and not assumed:
            scan = without_downloads(tree, scan, downloaded)
        scan = structs.replace(scan, repos=tuple(dict.fromkeys((*known.repos, *scan.repos))), mounts=known.mounts)
        caches = find_caches(tree, listing, scan, mounts, session.config.trash) if afresh else None
        return candidate.with_inspected(tree_scan=scan, caches=caches)

    def _wants_ignored_work(self, candidate: Candidate, afresh: bool) -> bool:
        """Tells whether to look for ignored work: to report it on removal, or before a worktree counts as empty."""
        if self._for_trim or candidate.is_primary:
            return False
        if afresh or (self._session.is_read_only and may_go(candidate, self.now)):
            return True
        contents = candidate.inspected.contents
        looks_clean = contents and not (contents.changed or contents.untracked)
        return bool(looks_clean and candidate.proof and candidate.proof.work != "own")

    def mounts_in(self, directory: Path) -> list[str]:
        return paths_within(directory, self._mounts)


def _as_replaced(candidate: Candidate, scan: TreeScan) -> Candidate:
    """Marks a worktree whose path now holds something else."""
    return candidate.with_inspected(contents=Contents(is_checkout=False), tree_scan=scan)


def scan_for_processes(session: Session, directories: Iterable[Path]) -> dict[Path, ProcessScan]:
    """Finds the processes that use each directory, and warns if they cannot be seen.

    Call it before cleanupd runs git in those directories, or git would be among the processes.
    """
    scans = find_processes(directories)
    if why := max((scan.incomplete for scan in scans.values()), default=""):
        session.warnings.append(f"{why}, so everything counts as in use.")
    return scans


def add_processes(
    session: Session, candidates: Sequence[Candidate], scans: Mapping[Path, ProcessScan], now: float
) -> list[Candidate]:
    """Adds the processes that use each worktree, and the newest write that an earlier run found in it."""
    results = []
    for candidate in candidates:
        if candidate.worktree:
            scan = scans[candidate.worktree.path]
            candidate = candidate.with_inspected(
                processes=scan, last_active=max(candidate.last_active, now if scan.processes else 0)
            )
        results.append(with_remembered_write(candidate, session.memos))
    return results


def inspect_worktrees(session: Session, inspector: Inspector, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Adds what is in each worktree, and what depends on it."""

    def is_needed(fact: Fact, candidate: Candidate) -> bool:
        return inspector.thorough or fact in needed_facts(candidate, inspector.now)

    def with_contents(candidate: Candidate) -> Candidate:
        if candidate.worktree is None:
            return candidate
        needed = is_needed(Fact.CONTENTS, candidate)
        # The advice for a worktree without a PR depends on its contents.
        if not (needed or (candidate.tip and candidate.proof and candidate.proof.reason == Reason.NO_PR)):
            return candidate
        session.setup.progress(f"Checking {candidate.worktree.path.name}")
        return inspector.inspect(candidate, only_advice=not needed)

    by_repo: dict[Path, dict[Path, tuple[Dependent, ...]]] = {}

    def with_dependents(candidate: Candidate) -> Candidate:
        if not (candidate.worktree and is_needed(Fact.DEPENDENTS, candidate)):
            return candidate
        if candidate.repo.path not in by_repo:
            by_repo[candidate.repo.path] = find_dependents(candidate.repo)
        return candidate.with_inspected(dependents=by_repo[candidate.repo.path].get(candidate.worktree.path, ()))

    # Dependents come last so that they cannot cut the inspection short: they keep a worktree only if they stay too.
    return read_each(session, with_dependents, map_parallel(with_contents, candidates))


def with_remembered_write(candidate: Candidate, memos: Memos) -> Candidate:
    """Adds the newest write that `with_newest_write` found earlier, so a busy worktree is not walked at each sweep."""
    written = memos.get(_newest_write_key(candidate.worktree), float) if candidate.worktree else None
    if not written:
        return candidate
    return candidate.with_inspected(last_active=max(candidate.last_active, written), last_written=written)


def with_newest_write(candidate: Candidate, memos: Memos) -> Candidate:
    """Walks a worktree to find the time of its newest write, and saves the time as a memo."""
    worktree = candidate.worktree
    if worktree and not candidate.is_missing and not os.path.islink(worktree.path):
        memos.put(_newest_write_key(worktree), max(measure(worktree.path).newest, last_transcript_time(worktree.path)))
    elif worktree and candidate.is_missing:  # if it was only moved, git still writes its index
        memos.put(_newest_write_key(worktree), measure(worktree.admin / "index").newest)
    return with_remembered_write(candidate, memos).with_inspected(write_times_read=True)


def _newest_write_key(worktree: Worktree) -> str:
    return f"written {worktree.admin} {worktree.born_ns}"


def scan_tree(tree: Path, tracked: Container[str], skip: Iterable[str]) -> tuple[TreeScan, int]:
    """Finds the nested repos and unreadable directories of a tree, and counts its entries. Paths are relative."""
    repos = []
    unreadable = []
    seen = 0
    skip = set(skip)
    for path, entry in walk(tree, skip):
        if path in skip:
            continue
        seen += 1
        if entry.name in GIT_NAMES and _marks_a_repo(entry, path in tracked):
            repos.append(path.rpartition("/")[0])
            skip.add(path)
        elif entry.is_dir(follow_symlinks=False) and not os.access(entry.path, os.R_OK | os.X_OK):
            unreadable.append(path)
            skip.add(path)
    return TreeScan(tuple(sorted(repos)), (), tuple(unreadable)), seen


def scan_output(directory: Path) -> TreeScan:
    """Finds the repos in external output. Bazel makes unreadable directories there, and links to a project's `.git`."""
    scan, _ = scan_tree(directory, tracked=(), skip=())
    return TreeScan(tuple(repo for repo in scan.repos if not os.path.islink(directory / repo / ".git")))


def scan_tree_cached(tree: Path, listing: FileListing, mounts: Collection[str], memos: Memos, now: float) -> TreeScan:
    """Scans a tree, but a large unchanged tree only once a day. A removal never relies on this: it scans again."""
    key = f"walk {tree}"
    signature = _signature(tree, listing, mounts)
    if remembered := memos.get(key, tuple[str, float, TreeScan]):
        old_signature, scanned_at, scan = remembered
        still_there = all(os.path.lexists(tree / repo / ".git") or is_git_dir(tree / repo) for repo in scan.repos)
        still_unreadable = not any(os.access(tree / path, os.R_OK | os.X_OK) for path in scan.unreadable)
        if old_signature == signature and 0 <= now - scanned_at < _MEMO_SECONDS and still_there and still_unreadable:
            return scan
    scan, seen = scan_tree(tree, listing.tracked, [*mounts, *listing.dot_git_paths])
    if seen - len(listing.tracked) > _MIN_IGNORED_FILES_FOR_MEMO:
        memos.put(key, (signature, now, scan))
    return scan


def _marks_a_repo(entry: os.DirEntry[str], is_tracked: bool) -> bool:
    if entry.name == "HEAD":
        return not is_tracked and is_git_dir(Path(entry.path).parent)
    return not (entry.is_file(follow_symlinks=False) and entry.stat(follow_symlinks=False).st_size == 0)


def _signature(tree: Path, listing: FileListing, mounts: Collection[str]) -> str:
    with os.scandir(tree) as top:
        folders = sorted((e.name, e.stat().st_mtime_ns) for e in top if e.is_dir(follow_symlinks=False))
    state = (os.lstat(tree).st_mtime_ns, folders, listing.changed, listing.untracked, sorted(mounts))
    return hashlib.sha256(ascii(state).encode()).hexdigest()
