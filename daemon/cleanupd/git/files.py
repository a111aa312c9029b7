"""What git knows about the files of one checkout, however it is configured to hide it."""

import hashlib
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cleanupd.git.run import Git, fields_of

_CHUNK = 1 << 16
_SEE_EVERY_CHANGE = ("-c", "core.trustctime=true", "-c", "core.checkStat=default", "-c", "core.untrackedCache=false")


@dataclass(frozen=True, slots=True)
class Files:
    tracked: list[str]
    changed: list[str]
    untracked: list[str]
    submodules: dict[str, str]  # the commit that each should be at
    index: str  # a digest of its entries


def read_files(git: Git, git_dir: Path, tree: Path, *below: str) -> Files:
    git = git.at(git_dir, tree)
    tracked = []
    changed = list[str]()
    untracked = list[str]()
    submodules = {}
    # `dirty` stays out of submodules, whose pointers break in the trash, but unlike `all` shows a staged one.
    options = ("--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=dirty")
    # Where the filesystem tells `readme` from `README`, core.ignoreCase would hide the one behind the other.
    exact_case = () if os.path.lexists(tree / ".GIT") else ("-c", "core.ignoreCase=false")
    for line in git.fields(*_SEE_EVERY_CHANGE, *exact_case, "status", *options, "--", *below):
        (untracked if line[0] == "?" else changed).append(line[3:])
    entries = git.fields("ls-files", "-z", "-v", "--stage", "--", *below)
    for line in entries:
        about, _, path = line.partition("\t")
        tracked.append(path)
        if about.startswith("H 1") and not about.startswith("H 160000"):
            continue
        flag, mode, blob, _ = about.split(" ")
        if mode == "160000":
            submodules[path] = blob
        elif flag in "hSs" and _hidden_change(git, tree / path, blob, may_be_absent=flag != "h"):
            changed.append(path)
    index = hashlib.sha256(os.fsencode("\0".join(entries))).hexdigest()
    return Files(tracked, list(dict.fromkeys(changed)), untracked, submodules, index)


def deleted_files(git: Git, git_dir: Path, admin: Path, tree: Path) -> list[str]:
    """Those that the index has and the tree lacks. `admin` may be in the trash."""
    return git.at(admin, tree).fields("ls-files", "-z", "--deleted", env={"GIT_COMMON_DIR": str(git_dir)})


def staged_changes(git: Git, admin: Path) -> dict[str, str]:
    """By path, the modes and blobs in HEAD and in the index. It needs no directory."""
    fields = git.at(admin).fields("diff-index", "--cached", "-z", "--ignore-submodules=none", "HEAD", "--")
    return dict(zip(fields[1::2], fields[::2], strict=True))


def reset_index(git: Git, admin: Path, tree: Path, commit: str) -> None:
    git.at(admin, tree)("read-tree", commit)


def check_out(git: Git, git_dir: Path, admin: Path, tree: Path, paths: Iterable[str], into: Path) -> None:
    """Writes them from the index to another directory."""
    env = {"GIT_COMMON_DIR": str(git_dir)}
    git.at(admin, tree)("checkout-index", f"--prefix={into}/", "-z", "--stdin", stdin=fields_of(paths), env=env)


def is_blob(path: str | Path, blob: str, size: int) -> bool:
    """Whether a file that has this size has the raw bytes of the blob."""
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


def _blob_digest(size: int, like: str) -> "hashlib._Hash":
    algorithm = hashlib.sha1 if len(like) == 40 else hashlib.sha256
    return algorithm(b"blob %d\0" % size)


def _hidden_change(git: Git, path: Path, blob: str, may_be_absent: bool) -> bool:
    """Status does not look at assume-unchanged and skip-worktree files. A sparse checkout leaves the latter out."""
    try:
        about = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return not may_be_absent
    if stat.S_ISLNK(about.st_mode):
        target = os.fsencode(os.readlink(path))
        digest = _blob_digest(len(target), blob)
        digest.update(target)
        return digest.hexdigest() != blob
    if not stat.S_ISREG(about.st_mode):
        return True
    # Raw bytes settle most. Only git knows what line-end conversion and filters make of the rest.
    return not is_blob(path, blob, about.st_size) and git("hash-object", "--", str(path)).strip() != blob
