"""Plain questions about commits and their ancestors."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from cleanupd.git.run import Git, lines_of


def read_parents(git: Git, git_dir: Path, commits: Iterable[str]) -> dict[str, list[str]]:
    """Of those that are commits, and still there."""
    options = ("--no-walk", "--parents", "--missing=allow-any", "--ignore-missing", "--stdin")
    return _with_parents(git.at(git_dir)("rev-list", *options, "--", stdin=lines_of(commits)))


def commits_beyond(git: Git, tips: Iterable[str], known: Iterable[str], most: int = -1) -> dict[str, list[str]]:
    """Those that lead to a tip and to none of `known`, each before its parents. Any that git lacks is passed over."""
    options = (f"--max-count={most}", "--topo-order", "--parents", "--ignore-missing", "--stdin")
    return _with_parents(git("rev-list", *options, "--", stdin=revision_range(tips, known)))


def count_beyond(git: Git, tips: Collection[str], known: Iterable[str]) -> dict[str, int]:
    parents = commits_beyond(git, tips, known)
    return {tip: len(ancestors_among(tip, parents) & parents.keys()) for tip in tips}


def has_commits_beyond(git: Git, tip: str, known: Iterable[str]) -> bool:
    # A commit that only an expired reflog entry led to may be gone. The tip, which comes first, may not.
    return bool(git("rev-list", "-1", tip, "--ignore-missing", "--stdin", "--", stdin=revision_range((), known)))


def has_commits_on_no_branch(git: Git, tips: Iterable[str], known: Iterable[str]) -> bool:
    options = ("-1", "--ignore-missing", "--stdin", "--not", "--branches")
    return bool(git("rev-list", *options, stdin=revision_range(tips, known)))


def has_unpushed_commits(git: Git, known: Iterable[str]) -> bool:
    """On any ref, the stash too."""
    options = ("-1", "--ignore-missing", "--stdin", "--all", "--not", "--remotes")
    return bool(git("rev-list", *options, "--", stdin=revision_range((), known)))


def ancestors_among(tip: str, parents: Mapping[str, Sequence[str]]) -> set[str]:
    """With itself."""
    found = set()
    pending = [tip]
    while pending:
        commit = pending.pop()
        if commit not in found:
            found.add(commit)
            pending += parents.get(commit, ())
    return found


def merge_base(git: Git, one: str, other: str) -> str | None:
    return git("merge-base", one, other, ok=(0, 1)).strip() or None


def common_ancestor(git: Git, commits: Iterable[str]) -> str | None:
    return git("merge-base", "--octopus", *commits, ok=(0, 1)).strip() or None


def remote_branches_with(git: Git, commits: Collection[str], trunks: Collection[str]) -> dict[str, tuple[str, ...]]:
    """For each commit, those that hold it, the oldest tip first. If a trunk has it, only those that are at it."""
    off_trunk = commits_beyond(git, commits, trunks)
    children = defaultdict(list)
    if bottoms := [f"--ancestry-path={commit}" for commit in commits if commit in off_trunk]:
        listing = git("rev-list", "--parents", *bottoms, "--remotes", "--stdin", "--", stdin=revision_range((), trunks))
        for commit, parents in _with_parents(listing).items():
            for parent in parents:
                children[parent].append(commit)

    options = ("--sort=committerdate", "--format=%(objectname) %(refname:lstrip=2)")
    branches = [line.split(" ") for line in git("for-each-ref", *options, "refs/remotes").split("\n")[:-1]]
    holders = {}
    for commit in commits:
        above = ancestors_among(commit, children) if commit in off_trunk else {commit}
        holders[commit] = tuple(name for tip, name in branches if tip in above)
    return holders


def deleted_between(git: Git, old: str, new: str, folder: str) -> list[str]:
    """The files that some commit on the way deleted, whether or not they are back."""
    options = ("--format=", "--name-only", "-z", "--no-renames", "--diff-filter=D", "--full-history")
    return git.fields("log", *options, f"{old}..{new}", "--", folder) if old != new else []


def touched_since(git: Git, tip: str, others: Iterable[str], folders: Iterable[str]) -> list[str]:
    """The files in these folders that some commit changed which `tip` has and the others do not."""
    return git.fields("log", "--format=", "--name-only", "-z", "--no-renames", tip, "--not", *others, "--", *folders)


def find_messages(git: Git, tips: Collection[str], pattern: str) -> Iterator[tuple[int, str]]:
    """The time and message of each commit that matches this extended regular expression, in any case."""
    if not tips:
        return
    options = ("-z", "--format=%ct %B", "-i", "-E", f"--grep={pattern}", "--stdin")
    for record in git.fields("log", *options, stdin=lines_of(tips)):
        time, _, message = record.partition(" ")
        yield int(time), message


def revision_range(tips: Iterable[str], known: Iterable[str]) -> str:
    """As `rev-list --stdin` reads it."""
    return lines_of((*tips, *(f"^{commit}" for commit in known)))


def _with_parents(listing: str) -> dict[str, list[str]]:
    return {commit: parents for commit, *parents in map(str.split, listing.splitlines())}
