"""Finds where a branch's commits went into a trunk: by ancestry, as a squash or as a rebase.

A squash or rebase is proved by replaying it. If merging the branch into an old trunk commit gives exactly the tree of a
later trunk commit, then the branch landed there, whatever has been edited since. Trees are compared whole, so a near
match is no match. Throughout, `own` means the branch's own commits.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from msgspec import Struct

from cleanupd.git.config import read_config
from cleanupd.git.objects import merge_base, read_parents, scratch_objects
from cleanupd.git.run import Git, lines_of
from cleanupd.model.history_questions import ChangesInTrunk, Landing
from cleanupd.system.concurrency import batches

_MAX_PATHS = 200
_MAX_COMMITS = 100
_MERGE_BATCH_SIZE = 64
_MERGE_DELAY_SECONDS = 60  # a merge commit may be this much older than the merge time that the forge gives


class _Commit(Struct, frozen=True):
    id: str
    tree: str
    time: int
    parents: tuple[str, ...]


def find_landing(git: Git, git_dir: Path, tip: str, trunk_name: str, trunk: str) -> Landing | None:
    """Returns when and how `tip` was merged into the commit `trunk`, or None if it was not."""
    base = merge_base(git, trunk, tip)
    if base is None:
        return None
    if base == tip:
        return Landing(trunk_name, _merge_time(git, tip, trunk), by_ancestry=True)
    # The base is excluded by name: where commit dates run backwards, git stops walking the trunk before it gets there.
    own = _read_commits(git, "--topo-order", f"{trunk}..{tip}", f"^{base}")
    if changed := _changed_between(git, base, tip):
        time = _replay_time(git, git_dir, own, changed, base, trunk)
        return None if time is None else Landing(trunk_name, time, by_ancestry=False)
    return find_landing(git, git_dir, own[0].parents[0], trunk_name, trunk) if _ends_by_merging_trunk(own) else None


def trunk_has_changes(git: Git, question: ChangesInTrunk) -> bool:
    """Tells whether a trunk has had a branch's changes, even within a larger commit: reapplying them is a no-op."""
    git_dir = question.git_dir
    tip = question.tip
    trunks = [trunk for _, trunk in question.trunks]
    if tip not in read_parents(git, git_dir, [tip]):
        return False
    if any(find_landing(git, git_dir, tip, name, trunk) for name, trunk in question.trunks):
        return True
    own = question.own or git("rev-list", f"-{_MAX_COMMITS + 1}", tip, "--not", *trunks, "--").split()
    parents = read_parents(git, git_dir, [tip, *own])
    start = _fork_point(git, tip, parents) if len(parents) <= _MAX_COMMITS else None
    changed = _changed_between(git, start, tip) if start else []
    if not (start and changed):
        return False
    # An earlier trunk commit could lack a line merely because the PR that added it had not landed yet.
    since = f"--max-age={max(int(question.since) - _MERGE_DELAY_SECONDS, 0)}"
    paths = changed if len(changed) <= _MAX_PATHS else []
    options = ("--no-commit-header", "--format=%T", "--first-parent", since)
    # A trunk commit that does not descend from `start` may seem to have a revert, as it never had the reverted change.
    limits = (f"^{tip}",) if question.own else ("--ancestry-path", f"^{start}")
    for batch in batches(git("rev-list", *options, *trunks, *limits, "--", *paths).split()[::-1], _MERGE_BATCH_SIZE):
        for tree, result in zip(batch, _apply_to_trees(git, git_dir, start, tip, batch), strict=True):
            if tree == result:
                return _has_every_suffix(git, git_dir, tree, tip, parents)
    return False


def _has_every_suffix(git: Git, git_dir: Path, tree: str, tip: str, own: Mapping[str, Sequence[str]]) -> bool:
    """Tells whether `tree` also has the changes from each earlier commit of the branch up to `tip`.

    A late revert only makes the branch's total diff smaller, so that diff alone cannot show that the revert landed.
    """
    tip_tree = _read_commits(git, "-1", tip)[0].tree
    step = tip
    while own[step] and (step := own[step][0]) in own:
        is_back_at_step = _read_commits(git, "-1", step)[0].tree == tip_tree
        if is_back_at_step or _apply_to_trees(git, git_dir, step, tip, [tree]) != [tree]:
            return False
    return True


def _fork_point(git: Git, tip: str, own: Mapping[str, Sequence[str]]) -> str | None:
    """Returns the commit that the branch's own commits were made on, or None unless there is exactly one."""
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


def _ends_by_merging_trunk(own: list[_Commit]) -> bool:
    """Tells whether the branch's last commit only merges the trunk in. If so, the commit before it is what counts."""
    merged_in = set(own[0].parents[1:])
    return bool(merged_in) and merged_in.isdisjoint(commit.id for commit in own)


def _merge_time(git: Git, tip: str, trunk: str) -> int:
    """Returns the time of the trunk's merge commit that brought `tip` in, or of `tip` itself after a fast-forward."""
    later = {commit.id: commit for commit in _read_commits(git, "--ancestry-path", f"{tip}..{trunk}")}
    time = 0
    step = trunk
    while step in later:
        time = later[step].time
        step = later[step].parents[0]
    return _read_commits(git, "-1", tip)[0].time if step == tip else time


def _replay_time(git: Git, git_dir: Path, own: list[_Commit], changed: list[str], base: str, trunk: str) -> int | None:
    """Returns the time of the trunk commit that completed a squash or rebase of the branch, or None."""
    tip = own[0].id
    later = _read_commits(git, f"{base}..{trunk}")
    trees = {commit.id: commit.tree for commit in (*later, *_read_commits(git, "-1", base))}
    # A rebase also copies commits whose files the branch later put back as they were.
    paths = {*changed, *_diff_each(git, [commit.id for commit in own], "--no-renames", "--name-only")}
    touching = _commits_touching(git, f"{base}..{trunk}", paths)
    candidates = [commit for commit in reversed(later) if commit.id in touching and commit.parents]
    # A last commit that is empty, or takes the branch back to an earlier state, leaves no mark of its own in a tree.
    earliest = own[0].time + 1 if own[0].tree in {commit.tree for commit in own[1:]} else 0
    times = {commit.tree: commit.time for commit in candidates if commit.time >= earliest}
    for batch in batches(candidates, _MERGE_BATCH_SIZE):
        starts = [commit.parents[0] for commit in batch]
        for start, merged in zip(starts, _merge_trees(git, git_dir, starts, tip), strict=True):
            if merged in times and start in trees and merged != trees[start]:
                return times[merged]
    return _cherry_pick_time(git, git_dir, own, candidates)


def _commits_touching(git: Git, revisions: str, paths: set[str]) -> set[str]:
    """Returns the commits in a range that change any of these files, following renames."""
    if len(paths) > _MAX_PATHS:
        return set(git("rev-list", revisions, "--").split())
    commits = git("rev-list", "--full-history", revisions, "--", *paths).split()
    renames = _diff_each(git, commits, "-M", "--diff-filter=R", "--name-status")
    new_names = {new for old, new in zip(renames[1::3], renames[2::3], strict=True) if old in paths} - paths
    return _commits_touching(git, revisions, paths | new_names) if new_names else set(commits)


def _changed_between(git: Git, old: str, new: str) -> list[str]:
    return git.fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)


def _diff_each(git: Git, commits: list[str], *options: str) -> list[str]:
    return git.fields("diff-tree", "--stdin", "--no-commit-id", "-r", "-z", *options, stdin=lines_of(commits))


def _cherry_pick_time(git: Git, git_dir: Path, own: list[_Commit], candidates: list[_Commit]) -> int | None:
    """Returns the time at which the trunk had cherry-picked the whole branch, or None.

    Each commit must have its exact patch in the trunk, perhaps with other commits in between. And at one of those
    picks, all of the branch's changes must be in place together.
    """
    if not candidates or len(own) < 2 or any(len(commit.parents) != 1 for commit in own):
        return None
    wanted = _patch_ids(git, own)
    present = _patch_ids(git, candidates)
    if len(wanted) < len(own) or Counter(wanted.values()) - Counter(present.values()):
        return None
    picks = [commit for commit in candidates if present.get(commit.id) in wanted.values()]
    merged = _merge_trees(git, git_dir, [commit.id for commit in picks], own[0].id)
    return next((commit.time for commit, tree in zip(picks, merged, strict=True) if tree == commit.tree), None)


def _read_commits(git: Git, *selection: str) -> list[_Commit]:
    lines = git("rev-list", "--no-commit-header", "--format=%H %T %ct %P", *selection, "--").splitlines()
    return [_Commit(words[0], words[1], int(words[2]), tuple(words[3:])) for words in map(str.split, lines)]


def _patch_ids(git: Git, commits: list[_Commit]) -> dict[str, str]:
    names = lines_of(commit.id for commit in commits)
    patches = git("diff-tree", "--stdin", "-p", "--full-index", "--no-renames", stdin=names)
    return {
        commit: patch for patch, commit in map(str.split, git("patch-id", "--verbatim", stdin=patches).splitlines())
    }


def _merge_trees(git: Git, git_dir: Path, starts: list[str], tip: str) -> list[str | None]:
    """Returns the tree that merging `tip` into each of `starts` would give, or None for a conflict."""
    with _scratch_merger(git, git_dir) as (scratch_git, _):
        return _merge(scratch_git, starts, tip)


def _apply_to_trees(git: Git, git_dir: Path, start: str, tip: str, trees: list[str]) -> list[str | None]:
    """Applies the change from `start` to `tip` to each tree, and returns the new trees, or None for a conflict.

    Before 2.40, git cannot be told a merge's base. So each tree is wrapped in a commit whose parent is `start`.
    """
    with _scratch_merger(git, git_dir) as (scratch_git, scratch):
        tip_tree = _read_commits(git, "-1", tip)[0].tree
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
def _scratch_merger(git: Git, git_dir: Path) -> Iterator[tuple[Callable[..., str], Path]]:
    """Yields a git for trial merges, which writes its objects to a temporary directory, and that directory."""
    # A custom driver such as "ours" could drop the branch's change and make it look merged.
    drivers = [key for key in read_config(git) if key.startswith("merge.") and key.endswith(".driver")]
    settings = [*(f"{key}=false" for key in drivers), "merge.renormalize=false", "core.fsync=none"]
    settings.append("merge.union.driver=git merge-file -q %A %O %B")  # git's built-in union driver undoes deletions
    with scratch_objects(git, git_dir / "objects") as (scratch_git, scratch):
        # Git writes the input for a driver in its working directory.
        options = ["-C", str(scratch), *(word for setting in settings for word in ("-c", setting))]
        yield partial(scratch_git, *options), scratch
