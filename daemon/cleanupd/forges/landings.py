"""Finds the trunk that each branch has landed in, by a merge, a squash or a rebase.

A memo records how far each trunk was searched, so that a later sweep reads only the new commits.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec import Struct, structs

from cleanupd.errors import ErrorBoundary
from cleanupd.git.merge_detection import find_landing
from cleanupd.git.merge_prefilter import PrefilterResult, prefilter_tips
from cleanupd.git.objects import has_commits_not_in
from cleanupd.git.run import Git, GitError
from cleanupd.model.history_questions import Landing
from cleanupd.model.questions import Unanswered
from cleanupd.model.state import Memos
from cleanupd.system.concurrency import map_parallel


class _Search(Struct, frozen=True):
    """Holds the result so far of searching one trunk for one branch tip. It is stored as a memo."""

    up_to: str  # the trunk commit that the search has reached
    landing: Landing | None
    new_names: tuple[str, ...] | None  # what the trunk renamed the branch's files to; None if the search cannot resume


@dataclass(frozen=True)
class Landings:
    git: Git
    git_dir: Path
    memos: Memos
    trunks: Sequence[tuple[str, str]]  # name and commit

    def of(self, tips: Collection[str]) -> dict[str, Landing | Unanswered | None]:
        """Returns where each tip has landed, or None for a tip that has not.

        The first trunk that has the commit itself wins, or else the first trunk that has the commit's changes.
        """
        found: dict[str, Landing | Unanswered | None] = dict.fromkeys(tips)
        for name, trunk in self.trunks:
            remaining = [tip for tip, result in found.items() if not _is_by_ancestry(result)]
            for tip, result in self._search_trunk(name, trunk, remaining).items():
                if found[tip] is None or _is_by_ancestry(result):
                    found[tip] = result
        return found

    def _search_trunk(self, name: str, trunk: str, tips: Iterable[str]) -> dict[str, Landing | Unanswered | None]:
        by_progress: dict[str | None, dict[str, _Search | None]] = defaultdict(dict)
        for tip in tips:
            earlier = self._recall(name, trunk, tip)
            by_progress[earlier.up_to if earlier else None][tip] = earlier

        results: dict[str, Landing | Unanswered | None] = {}
        for up_to, earlier_searches in by_progress.items():
            for tip, search in self._resume(name, trunk, up_to, earlier_searches).items():
                if isinstance(search, Unanswered):
                    results[tip] = search
                else:
                    self.memos.put(self._memo_key(name, tip), search)
                    results[tip] = structs.replace(search.landing, trunk=name) if search.landing else None
        return results

    def _recall(self, name: str, trunk: str, tip: str) -> _Search | None:
        """Returns an earlier search that is up to date or can resume.

        Another trunk's search also serves, as when a remote trunk has just moved ahead of the local one.
        """
        for trunk_name in (name, *(other for other, _ in self.trunks)):
            search = self.memos.get(self._memo_key(trunk_name, tip), _Search)
            if search and (search.up_to == trunk or search.new_names is not None):
                return search
        return None

    def _resume(
        self, name: str, trunk: str, up_to: str | None, earlier: Mapping[str, _Search | None]
    ) -> Mapping[str, _Search | Unanswered]:
        """Resumes searches that all reached `up_to`, and brings them up to the commit `trunk`."""
        if up_to == trunk:
            return {tip: search for tip, search in earlier.items() if search}
        if up_to and not self._is_ancestor(up_to, trunk):  # the trunk was rewritten, and may have lost a branch
            up_to = None
            earlier = dict.fromkeys(earlier)
        sifted: PrefilterResult | None = None
        with suppress(GitError):  # each branch is then searched alone, which shows the one that cannot be read
            new_names = {tip: (search.new_names or ()) if search else () for tip, search in earlier.items()}
            sifted = prefilter_tips(self.git, trunk, up_to, new_names)

        def search_for(tip: str) -> _Search | Unanswered:
            before = earlier[tip]
            landing = before.landing if before else None
            if sifted is None or tip in sifted.maybe_merged:
                with ErrorBoundary() as boundary:
                    landing = find_landing(self.git, self.git_dir, tip, name, trunk)
                if boundary.error:
                    return Unanswered(f"{self.git_dir}: {boundary.error}")
            return _Search(trunk, landing, tuple(sorted(sifted.new_names[tip])) if sifted else None)

        return dict(zip(earlier, map_parallel(search_for, list(earlier)), strict=True))

    def _is_ancestor(self, commit: str, trunk: str) -> bool:
        try:
            return not has_commits_not_in(self.git, commit, [trunk])
        except GitError:  # a gc has dropped the commit
            return False

    def _memo_key(self, trunk_name: str, tip: str) -> str:
        return f"landing {self.git_dir} {trunk_name} {tip} {self._shallow_digest}"

    @cached_property
    def _shallow_digest(self) -> str:
        """Returns a digest of where a shallow clone ends, since deepening it adds history that was not searched."""
        shallow_file = self.git_dir / "shallow"
        return hashlib.sha256(shallow_file.read_bytes()).hexdigest()[:16] if shallow_file.exists() else "whole"


def _is_by_ancestry(result: Landing | Unanswered | None) -> bool:
    return isinstance(result, Landing) and result.by_ancestry
