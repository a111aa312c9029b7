"""Finds where a branch's commits went into a trunk: by ancestry, as a squash or as a rebase.

A squash or rebase is proved by replaying it. If merging the branch into some old trunk commit gives exactly the tree
of a later one, then that is where it landed, whatever has been edited since. Trees are compared whole, so a near
match is no match.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cleanupd.git.config import read_config
from cleanupd.git.objects import merge_base, read_parents
from cleanupd.git.run import Git, lines_of
from cleanupd.model.questions import ChangesInTrunk, Landing
from cleanupd.system.parallel import batches

_PATHS_TO_FOLLOW = 200
_MOST_COMMITS = 100
_MERGES_AT_ONCE = 64
_SECONDS_TO_MERGE = 60  # by which a merge's commit may be older than the time that the forge gives


@dataclass(frozen=True, slots=True)
class _Commit:
    id: str
    tree: str
    time: int
    parents: tuple[str, ...]


def find_landing(git: Git, git_dir: Path, tip: str, name: str, trunk: str) -> Landing | None:
    base = merge_base(git, trunk, tip)
    if base is None:
        return None
    if base == tip:
        return Landing(name, _merge_time(git, tip, trunk), by_ancestry=True)
    # Where commit dates run backwards, git gives up before the trunk alone has excluded the base.
    own = _commits(git, "--topo-order", f"{trunk}..{tip}", f"^{base}")
    if changed := _changed_between(git, base, tip):
        time = _replay_time(git, git_dir, own, changed, base, trunk)
        return None if time is None else Landing(name, time, by_ancestry=False)
    return find_landing(git, git_dir, own[0].parents[0], name, trunk) if _only_takes_in_trunk(own) else None


def trunk_has_changes(git: Git, question: ChangesInTrunk) -> bool:
    """Also if they came as a part of something larger: applying them to a trunk commit then changes nothing."""
    git_dir = question.git_dir
    tip = question.tip
    trunks = [trunk for _, trunk in question.trunks]
    if tip not in read_parents(git, git_dir, [tip]):
        return False
    if any(find_landing(git, git_dir, tip, name, trunk) for name, trunk in question.trunks):
        return True
    own = question.own or git("rev-list", f"-{_MOST_COMMITS + 1}", tip, "--not", *trunks, "--").split()
    parents = read_parents(git, git_dir, [tip, *own])
    start = _start_of(git, tip, parents) if len(parents) <= _MOST_COMMITS else None
    changed = _changed_between(git, start, tip) if start else []
    if not (start and changed):
        return False
    # An earlier trunk commit could lack a line merely because the PR that added it had not landed yet.
    since = f"--max-age={max(int(question.since) - _SECONDS_TO_MERGE, 0)}"
    paths = changed if len(changed) <= _PATHS_TO_FOLLOW else []
    options = ("--no-commit-header", "--format=%T", "--first-parent", since)
    # One that does not come after `start` may seem to have a revert, as it never had what that takes back.
    limits = (f"^{tip}",) if question.own else ("--ancestry-path", f"^{start}")
    for batch in batches(git("rev-list", *options, *trunks, *limits, "--", *paths).split()[::-1], _MERGES_AT_ONCE):
        for tree, result in zip(batch, _applied(git, git_dir, start, tip, batch), strict=True):
            if tree == result:
                return _has_every_ending(git, git_dir, tree, tip, parents)
    return False


def _has_every_ending(git: Git, git_dir: Path, tree: str, tip: str, own: Mapping[str, Sequence[str]]) -> bool:
    """A late commit that takes something back only makes the whole smaller, so each last part is tried too."""
    tip_tree = _commits(git, "-1", tip)[0].tree
    step = tip
    while own[step] and (step := own[step][0]) in own:
        if _commits(git, "-1", step)[0].tree == tip_tree or _applied(git, git_dir, step, tip, [tree]) != [tree]:
            return False
    return True


def _start_of(git: Git, tip: str, own: Mapping[str, Sequence[str]]) -> str | None:
    """The commit that these were made on, if there is just one."""
    outside = set()
    seen = set()
    pending = [tip]
    while pending:
        if (commit := pending.pop()) not in own:
            outside.add(commit)
        elif commit not in seen:
            seen.add(commit)
            pending += own[commit]
    starts = git("merge-base", "--independent", *outside).split() if outside else []
    return starts[0] if len(starts) == 1 else None


def _only_takes_in_trunk(own: list[_Commit]) -> bool:
    """Its last commit merges the trunk back in, so what counts is what it was before."""
    merged_in = set(own[0].parents[1:])
    return bool(merged_in) and merged_in.isdisjoint(commit.id for commit in own)


def _merge_time(git: Git, tip: str, trunk: str) -> int:
    """Of the trunk's merge commit that brought it in; after a fast-forward, of the tip itself."""
    later = {commit.id: commit for commit in _commits(git, "--ancestry-path", f"{tip}..{trunk}")}
    time = 0
    step = trunk
    while step in later:
        time = later[step].time
        step = later[step].parents[0]
    return _commits(git, "-1", tip)[0].time if step == tip else time


def _replay_time(git: Git, git_dir: Path, own: list[_Commit], changed: list[str], base: str, trunk: str) -> int | None:
    tip = own[0].id
    later = _commits(git, f"{base}..{trunk}")
    trees = {commit.id: commit.tree for commit in (*later, *_commits(git, "-1", base))}
    # A rebase also copies commits whose files the branch later put back as they were.
    paths = {*changed, *_diff_each(git, [commit.id for commit in own], "--no-renames", "--name-only")}
    touching = _touching(git, f"{base}..{trunk}", paths)
    suspects = [commit for commit in reversed(later) if commit.id in touching and commit.parents]
    # A last commit that is empty, or takes the branch back to an earlier state, leaves no mark of its own in a tree.
    earliest = own[0].time + 1 if own[0].tree in {commit.tree for commit in own[1:]} else 0
    times = {commit.tree: commit.time for commit in suspects if commit.time >= earliest}
    for batch in batches(suspects, _MERGES_AT_ONCE):
        starts = [commit.parents[0] for commit in batch]
        for start, merged in zip(starts, _merge_trees(git, git_dir, starts, tip), strict=True):
            if merged in times and start in trees and merged != trees[start]:
                return times[merged]
    return _picked_one_by_one(git, git_dir, own, suspects)


def _touching(git: Git, span: str, paths: set[str]) -> set[str]:
    """The commits that change one of these files, also under a name that it was given since."""
    if len(paths) > _PATHS_TO_FOLLOW:
        return set(git("rev-list", span, "--").split())
    commits = git("rev-list", "--full-history", span, "--", *paths).split()
    renames = _diff_each(git, commits, "-M", "--diff-filter=R", "--name-status")
    new_names = {new for old, new in zip(renames[1::3], renames[2::3], strict=True) if old in paths} - paths
    return _touching(git, span, paths | new_names) if new_names else set(commits)


def _changed_between(git: Git, old: str, new: str) -> list[str]:
    return git.fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)


def _diff_each(git: Git, commits: list[str], *options: str) -> list[str]:
    return git.fields("diff-tree", "--stdin", "--no-commit-id", "-r", "-z", *options, stdin=lines_of(commits))


def _picked_one_by_one(git: Git, git_dir: Path, own: list[_Commit], suspects: list[_Commit]) -> int | None:
    """Each commit has its exact patch in the trunk, with others between them, and at some point all were in place."""
    if not suspects or len(own) < 2 or any(len(commit.parents) != 1 for commit in own):
        return None
    wanted = _patch_ids(git, own)
    present = _patch_ids(git, suspects)
    if len(wanted) < len(own) or Counter(wanted.values()) - Counter(present.values()):
        return None
    picks = [commit for commit in suspects if present.get(commit.id) in wanted.values()]
    merged = _merge_trees(git, git_dir, [commit.id for commit in picks], own[0].id)
    return next((commit.time for commit, tree in zip(picks, merged, strict=True) if tree == commit.tree), None)


def _commits(git: Git, *selection: str) -> list[_Commit]:
    lines = git("rev-list", "--no-commit-header", "--format=%H %T %ct %P", *selection, "--").splitlines()
    return [_Commit(words[0], words[1], int(words[2]), tuple(words[3:])) for words in map(str.split, lines)]


def _patch_ids(git: Git, commits: list[_Commit]) -> dict[str, str]:
    names = lines_of(commit.id for commit in commits)
    patches = git("diff-tree", "--stdin", "-p", "--full-index", "--no-renames", stdin=names)
    return {
        commit: patch for patch, commit in map(str.split, git("patch-id", "--verbatim", stdin=patches).splitlines())
    }


def _merge_trees(git: Git, git_dir: Path, starts: list[str], tip: str) -> list[str | None]:
    """The tree that merging `tip` into each would give, or None for a conflict."""
    with _scratch_objects(git, git_dir) as (scratch_git, _):
        return _merge(scratch_git, starts, tip)


def _applied(git: Git, git_dir: Path, start: str, tip: str, trees: list[str]) -> list[str | None]:
    """What the change from `start` to `tip` makes of each tree. Before 2.40 git cannot be told a merge's base."""
    with _scratch_objects(git, git_dir) as (scratch_git, scratch):
        tip_tree = _commits(git, "-1", tip)[0].tree
        for number, tree in enumerate((tip_tree, *trees)):
            people = "".join(f"{role} cleanupd <> 0 +0000\n" for role in ("author", "committer"))
            (scratch / f"commit-{number}").write_text(f"tree {tree}\nparent {start}\n{people}\n")
        names = "".join(f"commit-{number}\n" for number in range(len(trees) + 1))
        change, *onto = scratch_git(
            "hash-object", "-t", "commit", "-w", "--no-filters", "--stdin-paths", stdin=names
        ).split()
        return _merge(scratch_git, onto, change)


def _merge(scratch_git: Callable[..., str], starts: list[str], tip: str) -> list[str | None]:
    options = ("--stdin", "--no-messages", "--name-only", "--allow-unrelated-histories")
    output = scratch_git("merge-tree", *options, stdin="".join(f"{start} {tip}\n" for start in starts))
    results = [record.split("\0") for record in output.split("\0\0")[:-1]]
    return [fields[1] if fields[0] == "1" else None for fields in results]


@contextmanager
def _scratch_objects(git: Git, git_dir: Path) -> Iterator[tuple[Callable[..., str], Path]]:
    """A git that reads the repo's objects, and writes new ones to a scratch directory."""
    # A custom driver such as "ours" could drop the branch's change and make it look merged.
    drivers = [key for key in read_config(git) if key.startswith("merge.") and key.endswith(".driver")]
    settings = [*(f"{key}=false" for key in drivers), "merge.renormalize=false", "core.fsync=none"]
    settings.append("merge.union.driver=git merge-file -q %A %O %B")  # so could git's own, which undoes deletions
    with tempfile.TemporaryDirectory(prefix="cleanupd-") as scratch:
        Path(scratch, "info").mkdir()
        Path(scratch, "repo").symlink_to(git_dir / "objects")
        Path(scratch, "info/alternates").write_text(f"{scratch}/repo\n")
        # Git writes the input for a driver in its working directory.
        options = ["-C", scratch, *(word for setting in settings for word in ("-c", setting))]
        yield partial(git, *options, env={"GIT_OBJECT_DIRECTORY": scratch}), Path(scratch)
