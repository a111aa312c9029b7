"""Reads git's objects and commit history, and saves objects outside the repo.

In order, the functions here describe the object store, read trees and history, and copy objects into a trash entry and
back, so that `git gc` cannot delete what an undo needs.
"""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from cleanupd.git.atomic_edit import edit_atomically
from cleanupd.git.run import Git, lines_of
from cleanupd.system import durable

_SECONDS_UNFLUSHED = 600  # Linux writes back within a minute, or later if it is set to save battery
_LIST_OBJECTS = ("rev-list", "--objects", "--missing=allow-any", "--ignore-missing")
# These options bound git's memory when it reads large blobs.
STREAMING = ("-c", "core.bigFileThreshold=16m", "-c", "core.packedGitWindowSize=32m", "-c", "core.packedGitLimit=128m")


def is_partial(git_dir: Path) -> bool:
    """Tells whether the repo is a partial clone."""
    return any(git_dir.glob("objects/pack/*.promisor"))


def has_alternates(git_dir: Path) -> bool:
    """Tells whether the repo uses an alternate, whose garbage collection knows nothing of this repo's refs."""
    alternates = git_dir / "objects/info/alternates"
    return os.path.isfile(alternates) and bool(alternates.read_bytes().strip())


def has_resolve_undo(admin: Path) -> bool:
    """Tells whether an index has resolve-undo records, which name blobs that may be in no commit."""
    return os.path.isfile(admin / "index") and b"REUC" in (admin / "index").read_bytes()


def has_history(git: Git, git_dir: Path, commits: Sequence[str], object_dir: Path | None = None) -> bool:
    """Tells whether the repo and `object_dir` between them have every object that these commits need."""
    missing = "allow-promisor" if is_partial(git_dir) else "error"
    # --ignore-missing comes after --stdin, so it excuses only other branches that are broken, and not these commits.
    command = ("rev-list", "--objects", "--quiet", f"--missing={missing}", "--stdin", "--ignore-missing", "--not")
    env = _object_dir_env(object_dir) if object_dir and os.path.isfile(object_dir / "info/alternates") else None
    # Stopping at HEAD is usually enough, and saves reading every branch.
    stops = ("HEAD", "--branches")
    return any(git.at(git_dir).succeeds(*command, known, "--", stdin=lines_of(commits), env=env) for known in stops)


def flush_new_objects(git_dir: Path) -> None:
    """Flushes new loose objects. The user's git does not, so a checked-out file could be a blob's only copy on disk."""
    since = time.time() - _SECONDS_UNFLUSHED
    new = []
    for folder in git_dir.glob("objects/??"):
        with suppress(FileNotFoundError):  # a gc is packing them, and it flushes its packs
            if os.stat(folder).st_mtime >= since:
                new += [folder, *(file for file in folder.iterdir() if _mtime(file) >= since)]
    durable.flush(new)


def _mtime(file: Path) -> float:
    try:
        return os.lstat(file).st_mtime
    except FileNotFoundError:
        return 0


def list_tree(git: Git, commit: str, *paths: str, recursive: bool = True) -> dict[str, tuple[str, str]]:
    """Returns the mode and object id of each path in a commit."""
    options = ["-r"] if recursive else []
    lines = git.fields("ls-tree", "-z", "--full-tree", *options, commit, "--", *paths)
    files = {}
    for line in lines:
        about, _, path = line.partition("\t")
        mode, _, object_id = about.split()
        files[path] = mode, object_id
    return files


def read_parents(git: Git, git_dir: Path, commits: Iterable[str]) -> dict[str, list[str]]:
    """Returns the parents of each commit. Ids that are missing, or are not commits, are left out."""
    options = ("--no-walk", "--parents", "--missing=allow-any", "--ignore-missing", "--stdin")
    return _parse_parents(git.at(git_dir)("rev-list", *options, "--", stdin=lines_of(commits)))


def commits_not_in(git: Git, tips: Iterable[str], known: Iterable[str], limit: int = -1) -> dict[str, list[str]]:
    """Returns the parents of each commit that `tips` reach and `known` do not, children first. Skips missing ids."""
    options = (f"--max-count={limit}", "--topo-order", "--parents", "--ignore-missing", "--stdin")
    return _parse_parents(git("rev-list", *options, "--", stdin=_revision_range(tips, known)))


def count_commits_not_in(git: Git, tips: Collection[str], known: Iterable[str]) -> dict[str, int]:
    """Returns, for each tip, the number of its commits that `known` do not reach."""
    parents = commits_not_in(git, tips, known)
    return {tip: len(ancestors_among(tip, parents) & parents.keys()) for tip in tips}


def has_commits_not_in(git: Git, tip: str, known: Iterable[str]) -> bool:
    """Tells whether `tip` reaches a commit that `known` do not."""
    # A known commit may be gone if only an expired reflog entry led to it. A missing tip must fail, so it comes first.
    return bool(git("rev-list", "-1", tip, "--ignore-missing", "--stdin", "--", stdin=_revision_range((), known)))


def has_commits_on_no_branch(git: Git, tips: Iterable[str], known: Iterable[str]) -> bool:
    options = ("-1", "--ignore-missing", "--stdin", "--not", "--branches")
    return bool(git("rev-list", *options, stdin=_revision_range(tips, known)))


def has_unpushed_commits(git: Git, known: Iterable[str], with_reflogs: bool = False) -> bool:
    """Tells whether any ref, including the stash, reaches a commit that no remote branch and none of `known` do."""
    options = ("-1", "--ignore-missing", "--stdin", "--all", *["--reflog"] * with_reflogs, "--not", "--remotes")
    return bool(git("rev-list", *options, "--", stdin=_revision_range((), known)))


def ancestors_among(tip: str, parents: Mapping[str, Sequence[str]]) -> set[str]:
    """Returns `tip` and all that can be reached from it through `parents`."""
    found = set()
    pending = [tip]
    while pending:
        commit = pending.pop()
        if commit not in found:
            found.add(commit)
            pending += parents.get(commit, ())
    return found


def paths_in_any(git: Git, commits: Sequence[str]) -> set[str]:
    """Returns each path that any of the commits has. Only the first is listed in full, as they are mostly alike."""
    options = ("-r", "-z", "--name-only", "--no-commit-id", "--no-renames", "--stdin")
    differing = git.fields("diff-tree", *options, stdin=lines_of(f"{it} {commits[0]}" for it in commits[1:]))
    return {*list_tree(git, commits[0]), *differing}


def paths_changed_between(git: Git, old: str, new: str) -> set[str]:
    return set(git.fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new))


def merge_base(git: Git, one: str, other: str) -> str | None:
    return git("merge-base", one, other, ok=(0, 1)).strip() or None


def common_ancestor(git: Git, commits: Iterable[str]) -> str | None:
    return git("merge-base", "--octopus", *commits, ok=(0, 1)).strip() or None


def remote_branches_with(git: Git, commits: Collection[str], trunks: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Returns the remote branches that contain each commit, oldest tip first. A trunk commit must be their tip."""
    off_trunk = commits_not_in(git, commits, trunks)
    children = defaultdict(list)
    if ancestry_options := [f"--ancestry-path={commit}" for commit in commits if commit in off_trunk]:
        listing = git(
            "rev-list", "--parents", *ancestry_options, "--remotes", "--stdin", "--", stdin=_revision_range((), trunks)
        )
        for commit, parents in _parse_parents(listing).items():
            for parent in parents:
                children[parent].append(commit)

    options = ("--sort=committerdate", "--format=%(objectname) %(refname:lstrip=2)")
    branches = [line.split(" ") for line in git("for-each-ref", *options, "refs/remotes").split("\n")[:-1]]
    containing = {}
    for commit in commits:
        descendants = ancestors_among(commit, children) if commit in off_trunk else {commit}
        containing[commit] = tuple(name for tip, name in branches if tip in descendants)
    return containing


def deleted_between(git: Git, old: str, new: str, folder: str) -> list[str]:
    """Returns the files in `folder` that any commit in `old..new` deleted, even if a later commit restored them."""
    options = ("--format=", "--name-only", "-z", "--no-renames", "--diff-filter=D", "--full-history")
    return git.fields("log", *options, f"{old}..{new}", "--", folder) if old != new else []


def touched_since(git: Git, tip: str, others: Iterable[str], folders: Iterable[str]) -> list[str]:
    """Returns the files in these folders that were changed by commits which `tip` has and `others` do not."""
    return git.fields("log", "--format=", "--name-only", "-z", "--no-renames", tip, "--not", *others, "--", *folders)


def find_messages(git: Git, tips: Collection[str], pattern: str) -> Iterator[tuple[int, str]]:
    """Yields the time and message of each commit that matches an extended regular expression, ignoring case."""
    if not tips:
        return
    options = ("-z", "--format=%ct %B", "-i", "-E", f"--grep={pattern}", "--stdin")
    for record in git.fields("log", *options, stdin=lines_of(tips)):
        time, _, message = record.partition(" ")
        yield int(time), message


def read_subjects(git: Git, commits: Iterable[str]) -> dict[str, str]:
    listing = git("rev-list", "--no-walk", "--no-commit-header", "--format=%H %s", "--stdin", stdin=lines_of(commits))
    return {commit: subject for commit, _, subject in (line.partition(" ") for line in listing.split("\n")[:-1])}


def files_written_by(git: Git, commits: Iterable[str]) -> dict[str, dict[str, str]]:
    """Returns, for each commit, the new blob of each file that it changes, or "" if no regular file is left.

    Merges are left out.
    """
    written: dict[str, dict[str, str]] = defaultdict(dict)
    fields = iter(git.fields("diff-tree", "--stdin", "--root", "-r", "-z", "--no-renames", stdin=lines_of(commits)))
    commit = ""
    for field in fields:
        if not field.startswith(":"):
            commit = field
            continue
        _, mode, _, blob, _ = field.split()
        path = next(fields)
        written[commit][path] = blob if mode.startswith("100") else ""
    return written


def _revision_range(tips: Iterable[str], known: Iterable[str]) -> str:
    return lines_of((*tips, *(f"^{commit}" for commit in known)))


def _parse_parents(listing: str) -> dict[str, list[str]]:
    return {commit: parents for commit, *parents in map(str.split, listing.splitlines())}


def objects_not_in(git: Git, git_dir: Path, wanted: Iterable[str], safe: Iterable[str]) -> str:
    """Lists the objects that `wanted` need and the commits in `safe` do not have, as `rev-list --objects` does."""
    return git.at(git_dir)(*_LIST_OBJECTS, "--stdin", "--", stdin=_revision_range(wanted, safe))


def objects_of_index(git: Git, admin: Path, head: str | None) -> str:
    """Lists the objects that a checkout's index needs and its HEAD does not have, as `rev-list --objects` does."""
    in_head = [f"^{head}^{{tree}}"] if head else []
    return git.at(admin)(*_LIST_OBJECTS, "--single-worktree", "--indexed-objects", *in_head, "--")


def export_pack(git: Git, git_dir: Path, object_dir: Path, listing: str) -> None:
    """Packs the listed objects into `object_dir`, an object directory in a trash entry.

    The directory names the repo's objects as an alternate by a relative path, which still works if the repo moves.
    """
    if not listing:
        return
    for folder in ("info", "pack"):
        durable.make_directory(object_dir / folder)
    scratch = object_dir / "info/scratch"
    durable.write_atomically(object_dir / "info/alternates", b"../../../objects\n", scratch)
    # A gc forgets where a shallow history ends once no ref leads there.
    listed = (line.partition(" ")[0] for line in listing.split("\n"))
    if boundaries := _read_ids(git_dir / "shallow").intersection(listed):
        durable.write_atomically(object_dir / "info/shallow", lines_of(sorted(boundaries)).encode(), scratch)
    git.at(git_dir)("pack-objects", "-q", str(object_dir / "pack/pack"), stdin=listing, env=_object_dir_env(object_dir))
    durable.flush([object_dir / "pack"])


def import_packs(git: Git, git_dir: Path, object_dir: Path) -> None:
    """Copies the packs in `object_dir` into the repo, and restores the shallow boundaries that they need."""
    for pack in object_dir.glob("pack/pack-*.pack"):
        with open(pack, "rb") as source:
            git.at(git_dir).feed(source, *STREAMING, "index-pack", "--stdin")
        durable.flush([git_dir / "objects/pack"])
    forgotten = _read_ids(object_dir / "info/shallow") - _read_ids(git_dir / "shallow")
    if boundaries := [commit for commit in sorted(forgotten) if not has_history(git, git_dir, [commit])]:
        edit_atomically(git_dir / "shallow", lambda draft: draft.write_text(draft.read_text() + lines_of(boundaries)))


@contextmanager
def scratch_objects(git: Git, *object_dirs: Path) -> Iterator[tuple[Git, Path]]:
    """Yields a git that reads objects from these directories but writes to a temporary one, and that directory."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="cleanupd-") as name:
        scratch = Path(name)
        links = {
            scratch / f"source-{number}": source for number, source in enumerate(filter(os.path.isdir, object_dirs))
        }
        for link, source in links.items():  # a list of alternates cannot hold every path
            link.symlink_to(source)
        (scratch / "info").mkdir()
        (scratch / "info/alternates").write_text(lines_of(map(str, links)))
        yield git.with_env(GIT_OBJECT_DIRECTORY=scratch), scratch


def _read_ids(file: Path) -> set[str]:
    return set(file.read_text().split()) if file.exists() else set()


def _object_dir_env(object_dir: Path) -> dict[str, str]:
    return {"GIT_OBJECT_DIRECTORY": str(object_dir)}
