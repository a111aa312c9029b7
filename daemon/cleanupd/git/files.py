"""Reads the status of a checkout's files, including changes that git's config or index flags would hide."""

import hashlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from cleanupd.git.run import Git, fields_of

File = tuple[str, str]  # git's mode and object id
_CHUNK = 1 << 16
_SEE_EVERY_CHANGE = ("-c", "core.trustctime=true", "-c", "core.checkStat=default", "-c", "core.untrackedCache=false")


class CheckoutStatus(Struct, frozen=True):
    tracked: list[str]
    changed: list[str]
    untracked: list[str]
    submodules: dict[str, str]  # by path, the commit that the index records
    index: str  # a hash of the index entries
    has_staged: bool  # the index differs from HEAD
    has_flags: bool  # some file is marked assume-unchanged or skip-worktree


def read_checkout_status(git: Git, git_dir: Path, tree: Path, *below: str) -> CheckoutStatus:
    """Returns the tracked, changed and untracked files of a checkout, or only those under the paths in `below`."""
    git = git.at(git_dir, tree)
    tracked = []
    changed = list[str]()
    untracked = list[str]()
    submodules = {}
    # `dirty` does not enter submodules, whose `.git` files break in the trash. Unlike `all`, it shows a staged one.
    status = _status(git, tree, "--ignore-submodules=dirty", "--", *below)
    for line in status:
        (untracked if line[0] == "?" else changed).append(line[3:])
    entries = git.fields("ls-files", "-z", "-v", "--stage", "--", *below)
    for line in entries:
        meta, _, path = line.partition("\t")
        tracked.append(path)
        if meta.startswith("H 1") and not meta.startswith("H 160000"):  # no flag, and not a submodule
            continue
        flag, mode, blob, _ = meta.split(" ")
        if mode == "160000":
            submodules[path] = blob
        elif flag in "hSs" and _has_hidden_change(git, tree / path, blob, may_be_absent=flag != "h"):
            changed.append(path)
    index = hashlib.sha256(os.fsencode("\0".join(entries))).hexdigest()
    has_staged = any(line[0] not in " ?" or line[1] == "A" for line in status)  # " A" is from `git add -N`
    has_flags = any(line[0] in "hSs" for line in entries)
    return CheckoutStatus(tracked, list(dict.fromkeys(changed)), untracked, submodules, index, has_staged, has_flags)


def status_with_ignored(git: Git, git_dir: Path, tree: Path) -> list[str]:
    """Returns the lines of `git status --porcelain`. An ignored directory is listed without its files."""
    return _status(git.at(git_dir, tree), tree, "--ignored=matching", "--ignore-submodules=all")


def _status(git: Git, tree: Path, *options: str) -> list[str]:
    # On a case-sensitive filesystem, core.ignoreCase would hide an untracked `readme` behind a tracked `README`.
    exact_case = () if os.path.lexists(tree / ".GIT") else ("-c", "core.ignoreCase=false")
    always = ("--porcelain", "-z", "--untracked-files=all", "--no-renames")
    return git.fields(*_SEE_EVERY_CHANGE, *exact_case, "status", *always, *options)


def ignored_paths(git: Git, git_dir: Path, tree: Path) -> list[str]:
    """Returns what a checkout's ignore rules match. A directory that a rule matches is listed without its files."""
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching")
    lines = git.at(git_dir, tree).fields("status", *options, "--ignore-submodules=all")
    return [line[3:].rstrip("/") for line in lines if line.startswith("!!")]


def deleted_files(git: Git, git_dir: Path, admin: Path, tree: Path) -> list[str]:
    """Returns the files that the index has and the work tree lacks. `admin` may be in the trash."""
    return git.at(admin, tree).fields("ls-files", "-z", "--deleted", env={"GIT_COMMON_DIR": str(git_dir)})


def staged_changes(git: Git, tip: str | None) -> dict[str, File]:
    """Returns the staged mode and blob of each path that differs from `tip`. The work tree need not exist.

    A deleted or conflicted path has a mode and blob of zeros.
    """
    options = ("--cached", "-z", "--no-renames", "--ignore-submodules=none")
    fields = git.fields("diff-index", *options, tip or empty_tree(git), "--")
    return {path: (meta.split()[1], meta.split()[3]) for meta, path in zip(fields[::2], fields[1::2], strict=True)}


def empty_tree(git: Git) -> str:
    return git("hash-object", "-t", "tree", "--stdin").strip()


def reset_index(git: Git, admin: Path, tree: Path, commit: str) -> None:
    git.at(admin, tree)("read-tree", commit)


def check_out(git: Git, git_dir: Path, admin: Path, tree: Path, paths: Iterable[str], into: Path) -> None:
    """Writes these paths from the index into the directory `into`."""
    env = {"GIT_COMMON_DIR": str(git_dir)}
    git.at(admin, tree)("checkout-index", f"--prefix={into}/", "-z", "--stdin", stdin=fields_of(paths), env=env)


def file_matches_blob(path: str | Path, blob: str, size: int) -> bool:
    """Tells whether a file has exactly the raw bytes of a blob. `size` is the size of the file."""
    digest = _blob_digest(size, blob)
    left = size
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        while left > 0 and (chunk := os.read(descriptor, min(left, _CHUNK))):
            digest.update(chunk)
            left -= len(chunk)
    finally:
        os.close(descriptor)
    return digest.hexdigest() == blob


def _blob_digest(size: int, sample_id: str) -> "hashlib._Hash":
    """Starts git's hash of a blob of this size, with the algorithm that made `sample_id`."""
    algorithm = hashlib.sha1 if len(sample_id) == 40 else hashlib.sha256
    return algorithm(b"blob %d\0" % size)


def _has_hidden_change(git: Git, path: Path, blob: str, may_be_absent: bool) -> bool:
    """Tells whether an assume-unchanged or skip-worktree file differs from its blob. `git status` skips such files.

    A skip-worktree file `may_be_absent`, because a sparse checkout leaves it out.
    """
    try:
        info = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return not may_be_absent
    if stat.S_ISLNK(info.st_mode):
        target = os.fsencode(os.readlink(path))
        digest = _blob_digest(len(target), blob)
        digest.update(target)
        return digest.hexdigest() != blob
    if not stat.S_ISREG(info.st_mode):
        return True
    # Most files match byte for byte. For the others, git must apply its filters and line-ending conversion.
    return not file_matches_blob(path, blob, info.st_size) and git("hash-object", "--", str(path)).strip() != blob
