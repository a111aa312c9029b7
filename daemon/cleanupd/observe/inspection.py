"""The costly look inside a worktree, taken only once nothing cheaper keeps it, and again just before it goes."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cleanupd.errors import describe
from cleanupd.git.layout import own_git_dir
from cleanupd.model.facts import Candidate, Contents, TreeScan
from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.report import Ground
from cleanupd.observe.agent_records import AgentRecords
from cleanupd.observe.caches import find_caches, find_ignored_work
from cleanupd.observe.contents import read_contents, read_remains
from cleanupd.observe.interior import recall_interior, walk_interior
from cleanupd.paths import real_path
from cleanupd.policy.grounds import may_go
from cleanupd.policy.worktree_rules import BEFORE_CONTENTS
from cleanupd.session import Session
from cleanupd.system.disk import parents_of, paths_within, read_mounts


class Inspector:
    """Unless `thorough`, it stops as soon as the rest could not change the reason to keep, as judged at `now`."""

    def __init__(
        self, session: Session, repos: Iterable[Repo], now: float, thorough: bool = False, also: Iterable[Path] = ()
    ) -> None:
        """What is in `also` counts as a checkout too."""
        self.now = now
        self.thorough = thorough
        self.agent_records = AgentRecords()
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
        """It finds caches, and ignores the memo of an earlier walk, only if `thorough` or `moved_to` is set.

        What is `assumed` takes the place of the walk through all of it.
        """
        candidate = replace(candidate, contents=None, interior=None, caches=None, ignored_work=None)
        assert candidate.worktree
        try:
            return self._inspect(candidate, candidate.worktree, moved_to, assumed)
        except Exception as error:
            if only_advice:  # it stays in any case
                return candidate
            self._session.errors.append(f"cannot inspect {candidate.target}: {describe(error)}")
            return replace(candidate, unreadable=f"it cannot be inspected: {describe(error)}")

    def known_inside(self, home: Path, directory: Path) -> TreeScan:
        """The mounts and registered checkouts in a directory, which git believes to be at `home`."""
        checkouts = [os.path.relpath(path, home) for path in self._checkouts_below.get(str(home), ())]
        mounts = [f"{'it' if mount == '.' else mount} is a mount" for mount in self.mounts_in(directory)]
        return TreeScan(tuple(path for path in checkouts if os.path.lexists(directory / path)), tuple(mounts))

    def not_its_own(self, directory: Path) -> list[str]:
        """The checkouts and mounts inside it, relative to it."""
        return [*self.known_inside(directory, directory).repos, *self.mounts_in(directory)]

    def _inspect(
        self, candidate: Candidate, worktree: Worktree, moved_to: Path | None, assumed: TreeScan | None
    ) -> Candidate:
        session = self._session
        tree = moved_to or worktree.path
        if candidate.missing_since is not None:
            return replace(
                candidate, contents=read_remains(session.git, worktree), interior=TreeScan(), ignored_work=()
            )
        if os.path.islink(tree):
            return replace(candidate, interior=TreeScan(mounts=("its path has become a symlink",)))
        known = self.known_inside(worktree.path, tree)
        if moved_to is None and (git_dir := own_git_dir(tree)) != Path(real_path(worktree.admin)):
            if git_dir:
                return replace(candidate, interior=TreeScan(repos=("it has taken the worktree's place",)))
            with suppress(NotADirectoryError):
                os.listdir(tree)  # says so if the cause is a permission
            stale = "its .git file is gone or stale; run `git worktree repair` in the primary checkout"
            return replace(candidate, contents=Contents(immovable=(stale,)), interior=known)

        contents, listing = read_contents(session.git, candidate, worktree, tree, session.config.trash.caches)
        candidate = replace(candidate, contents=contents)
        mounts = self.mounts_in(tree)
        afresh = bool(moved_to) or self.thorough
        if self._wants_ignored_work(candidate, afresh):
            work = find_ignored_work(tree, listing, [*mounts, *known.repos], candidate.repo, session.config.trash)
            candidate = replace(candidate, ignored_work=work)
        if not self.thorough and not may_go(candidate, self.now, BEFORE_CONTENTS):
            return candidate
        if afresh:
            interior = assumed or walk_interior(tree, listing.tracked, [*mounts, *listing.pointers])[0]
        else:
            interior = recall_interior(tree, listing, mounts, session.memos, self.now)
        interior = replace(interior, repos=tuple(dict.fromkeys((*known.repos, *interior.repos))), mounts=known.mounts)
        caches = find_caches(tree, listing, interior, mounts, session.config.trash) if afresh else None
        return replace(candidate, interior=interior, caches=caches)

    def _wants_ignored_work(self, candidate: Candidate, afresh: bool) -> bool:
        """Tells whether it is needed: for the report of one that goes, or before one is taken for empty."""
        if candidate.ground is Ground.TRIMMED:
            return False
        if afresh or (self._session.is_read_only and may_go(candidate, self.now)):
            return True
        looks_clean = candidate.contents and not (candidate.contents.changed or candidate.contents.untracked)
        return bool(looks_clean and candidate.proof and candidate.proof.work != "own")

    def mounts_in(self, directory: Path) -> list[str]:
        return paths_within(directory, self._mounts)
