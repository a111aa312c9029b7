"""Rules out, for many branches at once, that a stretch of a trunk has taken them in.

A squash or a rebase leaves a trunk commit that changes nothing but files of the branch, perhaps under names that the
trunk has given them since. Only a branch that has such a commit is worth the search in `git.landing`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from cleanupd.git.config import read_config
from cleanupd.git.objects import ancestors_among, commits_beyond, common_ancestor
from cleanupd.git.run import Git, lines_of
from cleanupd.system.parallel import batches

MOST_COMMITS = 20_000  # past that, a search for each branch takes less time and memory
_DIFFS_AT_ONCE = 1000


@dataclass(frozen=True, slots=True)
class Sifted:
    suspects: set[str]  # the tips that may have landed
    new_names: dict[str, set[str]]  # by tip: what the trunk has renamed its files to


@dataclass(frozen=True, slots=True)
class _Change:
    commit: str
    paths: list[str] = field(default_factory=list)
    renames: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Trail:
    """What a walk along the trunk has come upon."""

    paths: set[str] = field(default_factory=set)  # of the branches, that it has changed
    fitting: set[str] = field(default_factory=set)  # the tips for which a commit changes nothing else
    new_names: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


def sift(git: Git, trunk: str, searched: str | None, new_names: Mapping[str, Collection[str]]) -> Sifted | None:
    """For the tips in `new_names`, which have been searched for up to `searched`, an ancestor of the trunk.

    None if there are too many commits, or if a merge may follow a renamed directory, and so change any path.
    """
    if read_config(git).get("merge.directoryrenames", ("conflict",))[-1] not in ("conflict", "false"):
        return None
    parents = commits_beyond(git, new_names, [searched or trunk], MOST_COMMITS)
    bases = {parent for some in parents.values() for parent in some} - parents.keys()
    start = searched or common_ancestor(git, bases or {trunk})
    stretch = commits_beyond(git, [trunk], [start] if start else [], MOST_COMMITS)
    if MOST_COMMITS in (len(parents), len(stretch)):
        return None

    own = {tip: ancestors_among(tip, parents) & parents.keys() for tip in new_names}
    trail = _Trail()
    if stretch:
        _follow_trunk(git, stretch, _tips_by_path(git, own, parents, new_names), trail)
    suspects = {tip for tip, commits in own.items() if not commits.isdisjoint(stretch)}
    if searched:
        suspects |= trail.fitting
    else:
        starts = {tip: _start_of_line(commits, parents) for tip, commits in own.items()}
        # One that is no simple line of commits, as after merging the trunk, may have landed before the stretch.
        suspects |= {tip for tip, start in starts.items() if start is None}
        # Of any other, the trunk must have changed every file.
        wholes = [[tip, start] for tip, start in starts.items() if start and tip in trail.fitting]
        suspects |= {it.commit for it in _changes(git, wholes, "--no-renames") if trail.paths.issuperset(it.paths)}
    return Sifted(suspects, {tip: trail.new_names[tip].union(names) for tip, names in new_names.items()})


def _start_of_line(commits: set[str], parents: Mapping[str, list[str]]) -> str | None:
    if any(len(parents[commit]) != 1 for commit in commits):
        return None
    return next((parents[commit][0] for commit in commits if parents[commit][0] not in commits), None)


def _tips_by_path(
    git: Git, own: Mapping[str, set[str]], parents: Mapping[str, list[str]], new_names: Mapping[str, Collection[str]]
) -> dict[str, set[str]]:
    tips_with = defaultdict(set)
    tips_at = defaultdict(set)
    for tip, commits in own.items():
        for commit in commits:
            tips_with[commit].add(tip)
        for path in new_names[tip]:
            tips_at[path].add(tip)
    # A merge of the trunk is compared with the trunk, which is its last parent.
    for change in _changes(git, [[commit, *some[-1:]] for commit, some in parents.items()], "--no-renames"):
        for path in change.paths:
            tips_at[path] |= tips_with[change.commit]
    return tips_at


def _follow_trunk(git: Git, stretch: Mapping[str, list[str]], tips_at: dict[str, set[str]], trail: _Trail) -> None:
    oldest_first = [[commit, *parents[:1]] for commit, parents in reversed(list(stretch.items()))]
    for change in _changes(git, oldest_first, "-M"):
        for old, new in change.renames:
            for tip in tips_at.get(old, ()):
                trail.new_names[tip].add(new)
                tips_at.setdefault(new, set()).add(tip)
        trail.paths.update(tips_at.keys() & change.paths)
        trail.fitting.update(set.intersection(*(tips_at.get(path, set()) for path in change.paths)))


def _changes(git: Git, pairs: list[list[str]], renames: str) -> Iterator[_Change]:
    """Of each commit against the parent that is given with it. One that changes nothing is left out."""
    for batch in batches(pairs, _DIFFS_AT_ONCE):
        options = ("--stdin", "--root", "-r", "-z", "--name-status", renames)
        fields = iter(git.fields("diff-tree", *options, stdin=lines_of(map(" ".join, batch))))
        changes = []
        for status in fields:
            if len(status) >= 40:  # it is the next commit
                changes.append(_Change(status))
            elif status.startswith("R"):
                old = next(fields)
                new = next(fields)
                changes[-1].paths.extend((old, new))
                changes[-1].renames.append((old, new))
            else:
                changes[-1].paths.append(next(fields))
        yield from (change for change in changes if change.paths)
