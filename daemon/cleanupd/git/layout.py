"""Finds the git directories that belong to a path, and tells whether a rebase, merge or the like is paused in one."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from cleanupd.git.run import Git
from cleanupd.model.facts import INDEX_IS_LOCKED
from cleanupd.model.repo import Worktree
from cleanupd.paths import real_path

_PAUSED = {
    "rebase-merge": "a rebase is paused",
    "rebase-apply": "a rebase or am is paused",
    "MERGE_HEAD": "a merge is paused",
    "CHERRY_PICK_HEAD": "a cherry-pick is paused",
    "REVERT_HEAD": "a revert is paused",
    "sequencer": "a cherry-pick or revert is paused",
    "BISECT_LOG": "a bisect is under way",
    "index.lock": INDEX_IS_LOCKED,
}
_PICK_REFS = ("CHERRY_PICK_HEAD", "REVERT_HEAD")
_MAX_SMALL_FILE_BYTES = 8192


class Checkout(Struct, frozen=True):
    top: Path  # with no symlink in it
    admin: Path

    @classmethod
    def of(cls, worktree: Worktree) -> "Checkout":
        return cls(Path(real_path(worktree.path)), worktree.admin)

    @property
    def git_dir(self) -> Path:
        """Returns the repo's common git directory."""
        return Path(real_path(self.admin / (read_small_file(self.admin / "commondir") or ".").rstrip("\n")))

    def name_of(self, path: Path) -> str:
        """Returns a path relative to the top of the checkout, as git names it."""
        return os.path.relpath(real_path(path), self.top)


def checkout_around(path: Path, within: Worktree) -> Checkout:
    """Returns the checkout that a path belongs to: the worktree `within`, or a repo nested inside that worktree."""
    outer = Checkout.of(within)
    inner = find_checkout(path)
    return inner if inner and outer.top in inner.top.parents else outer


def find_checkout(path: Path) -> Checkout | None:
    """Returns the innermost checkout that contains a path, or None outside any repo or in a bare one."""
    top = enclosing_top(path)
    admin = top and own_git_dir(top)
    return Checkout(top, admin) if top and admin and admin != top else None


def outermost_checkout(path: Path) -> Checkout | None:
    """Returns the checkout that contains a path. For a path in a submodule, that is the superproject's checkout."""
    checkout = find_checkout(path)
    outer = find_checkout(checkout.top.parent) if checkout else None
    is_submodule = checkout and outer and outer.admin / "modules" in checkout.admin.parents
    return outermost_checkout(outer.top) if outer and is_submodule else checkout


def own_git_dir(top: Path) -> Path | None:
    """Returns the git directory of the checkout or bare repo at `top`. Unlike git, this never looks in a parent."""
    for candidate in (pointer_target(read_small_file(top / ".git"), top), top / ".git", top):
        if candidate and (is_git_dir(candidate) or (os.path.isfile(candidate / "commondir") and candidate != top)):
            return Path(real_path(candidate))
    return None


def is_checkout_of(top: Path, admin: Path) -> bool:
    """Tells whether the directory `top` is the checkout of this admin directory, and not something in its place."""
    return not os.path.islink(top) and own_git_dir(top) == Path(real_path(admin))


def common_git_dir(top: Path) -> Path | None:
    own = own_git_dir(top)
    return own and Checkout(top, own).git_dir


def enclosing_top(path: Path) -> Path | None:
    """Returns the top directory of the nearest checkout or bare repo at or above a path."""
    real = Path(real_path(path))
    return next((top for top in (real, *real.parents) if own_git_dir(top)), None)


def is_git_dir(path: Path) -> bool:
    return os.path.isfile(path / "HEAD") and os.path.isdir(path / "objects") and os.path.isdir(path / "refs")


def uses_reftable(git_dir: Path) -> bool:
    return os.path.isdir(ref_directory(git_dir) / "reftable")


def ref_directory(git_dir: Path) -> Path:
    """Returns where git keeps the refs and reflogs of a repo or of a worktree's admin directory.

    That is the directory itself, unless `extensions.refStorage` names a place, as in `files:///srv/refs`.
    """
    is_admin = git_dir.parent.name == "worktrees" and not os.path.isdir(git_dir / "objects")
    common = git_dir.parent.parent if is_admin else git_dir
    try:
        info = os.stat(common / "config")
    except OSError:
        return git_dir
    configured = _configured_ref_path(common / "config", (info.st_ino, info.st_size, info.st_ctime_ns))
    return Path(real_path(common / configured), git_dir.relative_to(common)) if configured else git_dir


@lru_cache(256)
def _configured_ref_path(config: Path, version: object) -> str:
    """Returns the path in `extensions.refStorage`, or "". `version` only makes the cache miss if the file changes."""
    if not re.search(rb"refstorage.*://", config.read_bytes().lower()):  # saves running git in most repos
        return ""
    value = Git()("config", "--file", str(config), "--get", "extensions.refStorage", ok=(0, 1))
    return value.rstrip("\n").partition("://")[2]


def read_small_file(path: str | Path) -> str | None:
    """Returns the text of a short file such as `.git`, cut off at 8 KiB. Returns None if it cannot be read."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read(_MAX_SMALL_FILE_BYTES))
    except OSError:
        return None


def pointer_target(text: str | None, folder: Path) -> Path | None:
    """Returns the git directory that the text of a `.git` file in `folder` points to."""
    if text is None or not text.startswith("gitdir: "):
        return None
    return Path(real_path(os.path.join(real_path(folder), text[8:].rstrip("\r\n").replace("\0", ""))))


def paused_operation(git: Git, admin: Path, abandoned_before: float = 0) -> str | None:
    """Describes what is paused in a checkout, if anything. An index.lock older than `abandoned_before` is ignored."""
    present = set(os.listdir(admin))
    with suppress(FileNotFoundError):
        if "index.lock" in present and os.lstat(admin / "index.lock").st_mtime < abandoned_before:
            present.remove("index.lock")
    if "reftable" in present or ref_directory(admin) != admin:  # then `_PICK_REFS` are not files in `admin`
        inside = git.at(admin, admin)  # a submodule's core.worktree may name a directory that has gone
        found = inside("cat-file", "--batch-check=%(rest)", stdin="".join(f"{ref} {ref}\n" for ref in _PICK_REFS))
        present.update(found.splitlines())
    return next((description for name, description in _PAUSED.items() if name in present), None)
