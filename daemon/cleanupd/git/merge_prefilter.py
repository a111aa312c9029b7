"""Rules out the branches that cannot have been merged into a trunk, reading the trunk once for all of them.

A squash or a rebase leaves a trunk commit that changes nothing but files of the branch, perhaps under names that the
trunk has given them since. Only a branch with such a commit is worth the slow search of `find_landing`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from cleanupd.git.config import read_config
from cleanupd.git.objects import ancestors_among, commits_not_in, common_ancestor
from cleanupd.git.run import Git, lines_of
from cleanupd.system.concurrency import batches

MOST_COMMITS = 20_000  # past that, a search for each branch takes less time and memory
_DIFF_BATCH_SIZE = 1000


class PrefilterResult(Struct, frozen=True):
    maybe_merged: set[str]  # the tips that may have landed
    new_names: dict[str, set[str]]  # by tip: what the trunk has renamed its files to


@dataclass(frozen=True, slots=True)
class _Diff:
    commit: str
    paths: list[str] = field(default_factory=list)
    renames: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _TrunkWalk:
    """Holds what a walk along the trunk's commits has found."""

    paths: set[str] = field(default_factory=set)  # the branches' files that the trunk has changed
    matching_tips: set[str] = field(default_factory=set)  # tips for which a trunk commit changes only their files
    new_names: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


def prefilter_tips(
    git: Git, trunk: str, searched: str | None, new_names: Mapping[str, Collection[str]]
) -> PrefilterResult | None:
    """Returns which of the tips, the keys of `new_names`, may have been merged into `trunk`.

    An earlier search may have covered the trunk up to the commit `searched`, and found the renames in `new_names`.
    Returns None if nothing can be ruled out: there are too many commits, or merges may follow a renamed directory, and
    so change any path.
    """
    if read_config(git).get("merge.directoryrenames", ("conflict",))[-1] not in ("conflict", "false"):
        return None
    parents = commits_not_in(git, new_names, [searched or trunk], MOST_COMMITS)
    bases = {parent for ids in parents.values() for parent in ids} - parents.keys()
    start = searched or common_ancestor(git, bases or {trunk})
    trunk_commits = commits_not_in(git, [trunk], [start] if start else [], MOST_COMMITS)
    if MOST_COMMITS in (len(parents), len(trunk_commits)):
        return None

    own = {tip: ancestors_among(tip, parents) & parents.keys() for tip in new_names}
    walk = _TrunkWalk()
    if trunk_commits:
        _walk_trunk(git, trunk_commits, _tips_by_path(git, own, parents, new_names), walk)
    maybe_merged = {tip for tip, commits in own.items() if not commits.isdisjoint(trunk_commits)}
    if searched:
        maybe_merged |= walk.matching_tips
    else:
        starts = {tip: _linear_start(commits, parents) for tip, commits in own.items()}
        # A branch that is not linear, as after merging the trunk in, may have landed before the commits read here.
        maybe_merged |= {tip for tip, start in starts.items() if start is None}
        # A linear branch can have landed only if the trunk has changed every file in the branch's total diff.
        ranges = [[tip, start] for tip, start in starts.items() if start and tip in walk.matching_tips]
        total_diffs = _read_diffs(git, ranges, "--no-renames")
        maybe_merged |= {diff.commit for diff in total_diffs if walk.paths.issuperset(diff.paths)}
    return PrefilterResult(maybe_merged, {tip: walk.new_names[tip].union(names) for tip, names in new_names.items()})


def _linear_start(commits: set[str], parents: Mapping[str, list[str]]) -> str | None:
    """Returns the commit that a linear branch starts from, or None if the branch has a merge or a root commit."""
    if any(len(parents[commit]) != 1 for commit in commits):
        return None
    return next((parents[commit][0] for commit in commits if parents[commit][0] not in commits), None)


def _tips_by_path(
    git: Git, own: Mapping[str, set[str]], parents: Mapping[str, list[str]], new_names: Mapping[str, Collection[str]]
) -> dict[str, set[str]]:
    """Returns, for each path, the tips whose own commits change that file."""
    tips_by_commit = defaultdict(set)
    tips_by_path = defaultdict(set)
    for tip, commits in own.items():
        for commit in commits:
            tips_by_commit[commit].add(tip)
        for path in new_names[tip]:
            tips_by_path[path].add(tip)
    # A merge of the trunk is compared with the trunk, which is its last parent.
    for diff in _read_diffs(git, [[commit, *ids[-1:]] for commit, ids in parents.items()], "--no-renames"):
        for path in diff.paths:
            tips_by_path[path] |= tips_by_commit[diff.commit]
    return tips_by_path


def _walk_trunk(
    git: Git, trunk_commits: Mapping[str, list[str]], tips_by_path: dict[str, set[str]], walk: _TrunkWalk
) -> None:
    """Walks the trunk's commits, oldest first, and fills in `walk`. Renamed files are added to `tips_by_path`."""
    oldest_first = [[commit, *parents[:1]] for commit, parents in reversed(list(trunk_commits.items()))]
    for diff in _read_diffs(git, oldest_first, "-M"):
        for old, new in diff.renames:
            for tip in tips_by_path.get(old, ()):
                walk.new_names[tip].add(new)
                tips_by_path.setdefault(new, set()).add(tip)
        walk.paths.update(tips_by_path.keys() & diff.paths)
        walk.matching_tips.update(set.intersection(*(tips_by_path.get(path, set()) for path in diff.paths)))


def _read_diffs(git: Git, pairs: list[list[str]], rename_option: str) -> Iterator[_Diff]:
    """Yields the diff of each `[commit, parent]` pair, and leaves out empty diffs."""
    for batch in batches(pairs, _DIFF_BATCH_SIZE):
        options = ("--stdin", "--root", "-r", "-z", "--name-status", rename_option)
        fields = iter(git.fields("diff-tree", *options, stdin=lines_of(map(" ".join, batch))))
        diffs = []
        for status in fields:
            if len(status) >= 40:  # not a status, but the id of the next commit
                diffs.append(_Diff(status))
            elif status.startswith("R"):
                old = next(fields)
                new = next(fields)
                diffs[-1].paths.extend((old, new))
                diffs[-1].renames.append((old, new))
            else:
                diffs[-1].paths.append(next(fields))
        yield from (diff for diff in diffs if diff.paths)
