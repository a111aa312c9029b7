"""Git's objects: keeping some outside the repo, and seeing that they are whole and on disk."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cleanupd.git.rewriting import rewrite
from cleanupd.git.run import Git, lines_of
from cleanupd.system import durable

_SECONDS_UNFLUSHED = 600  # Linux writes back within a minute, unless it is set to spare a battery
_LIST_OBJECTS = ("rev-list", "--objects", "--missing=allow-any", "--ignore-missing")
STREAMING = ("-c", "core.bigFileThreshold=16m", "-c", "core.packedGitWindowSize=32m", "-c", "core.packedGitLimit=128m")


def borrows_objects(git_dir: Path) -> bool:
    """From an alternate, whose garbage collection knows nothing of this repo's refs."""
    alternates = git_dir / "objects/info/alternates"
    return os.path.isfile(alternates) and bool(alternates.read_bytes().strip())


def remembers_conflicts(admin: Path) -> bool:
    """Then its index names blobs that no commit need have."""
    return os.path.isfile(admin / "index") and b"REUC" in (admin / "index").read_bytes()


def objects_beyond(git: Git, git_dir: Path, wanted: Iterable[str], safe: Iterable[str]) -> str:
    """A list for `pack_aside`: all that `wanted` need, and the commits in `safe` do not have."""
    return git.at(git_dir)(*_LIST_OBJECTS, "--stdin", "--", stdin=revision_range(wanted, safe))


def objects_of_index(git: Git, admin: Path, head: str) -> str:
    """A list for `pack_aside`: all that one checkout's index needs, and its HEAD does not have."""
    return git.at(admin)(*_LIST_OBJECTS, "--single-worktree", "--indexed-objects", f"^{head}^{{tree}}", "--")


def pack_aside(git: Git, git_dir: Path, store: Path, listing: str) -> None:
    """Into an object directory in a trash entry. Git reads the repo's own objects through it, wherever that moves."""
    if not listing:
        return
    for folder in ("info", "pack"):
        durable.make_directory(store / folder)
    durable.write_whole(store / "info/alternates", b"../../../objects\n", store / "info/scratch")
    # A gc forgets where a shallow history ends once no ref leads there.
    if ends := _words(git_dir / "shallow").intersection(line.partition(" ")[0] for line in listing.split("\n")):
        durable.write_whole(store / "info/shallow", lines_of(sorted(ends)).encode(), store / "info/scratch")
    git.at(git_dir)("pack-objects", "-q", str(store / "pack/pack"), stdin=listing, env=_through(store))
    durable.flush([store / "pack"])


def take_in(git: Git, git_dir: Path, store: Path) -> None:
    """Gives the repo all that `pack_aside` put there."""
    for pack in store.glob("pack/pack-*.pack"):
        with open(pack, "rb") as source:
            git.at(git_dir).feed(source, *STREAMING, "index-pack", "--stdin")
        durable.flush([git_dir / "objects/pack"])
    forgotten = _words(store / "info/shallow") - _words(git_dir / "shallow")
    if ends := [commit for commit in sorted(forgotten) if not has_history(git, git_dir, [commit])]:
        rewrite(git_dir / "shallow", lambda draft: draft.write_text(draft.read_text() + lines_of(ends)))


def has_history(git: Git, git_dir: Path, commits: Sequence[str], store: Path | None = None) -> bool:
    """Whether the repo and `store` between them have every object that these commits need."""
    missing = "allow-promisor" if is_partial(git_dir) else "error"
    # What follows --ignore-missing may be broken, as another branch is not our concern.
    command = ("rev-list", "--objects", "--quiet", f"--missing={missing}", "--stdin", "--ignore-missing", "--not")
    env = _through(store) if store and os.path.isfile(store / "info/alternates") else None
    # To stop at HEAD is enough for most, and spares reading every branch.
    stops = ("HEAD", "--branches")
    return any(git.at(git_dir).succeeds(*command, known, "--", stdin=lines_of(commits), env=env) for known in stops)


def flush_new_objects(git_dir: Path) -> None:
    """The user's own git does not, so a file could be the only copy on disk of a blob that git seems to have."""
    since = time.time() - _SECONDS_UNFLUSHED
    new = []
    for folder in git_dir.glob("objects/??"):
        with suppress(FileNotFoundError):  # a gc is packing them, and it flushes its packs
            if os.stat(folder).st_mtime >= since:
                new += [folder, *(file for file in folder.iterdir() if _written_at(file) >= since)]
    durable.flush(new)


def list_tree(git: Git, commit: str, *paths: str, recursive: bool = True) -> dict[str, tuple[str, str]]:
    """The mode and id at each path."""
    options = ["-r"] if recursive else []
    lines = git.fields("ls-tree", "-z", "--full-tree", *options, commit, "--", *paths)
    files = {}
    for line in lines:
        about, _, path = line.partition("\t")
        mode, _, object_id = about.split()
        files[path] = mode, object_id
    return files


def _words(file: Path) -> set[str]:
    return set(file.read_text().split()) if file.exists() else set()


def is_partial(git_dir: Path) -> bool:
    return any(git_dir.glob("objects/pack/*.promisor"))


def _written_at(file: Path) -> float:
    try:
        return os.lstat(file).st_mtime
    except FileNotFoundError:
        return 0


def _through(store: Path) -> dict[str, str]:
    return {"GIT_OBJECT_DIRECTORY": str(store)}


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
