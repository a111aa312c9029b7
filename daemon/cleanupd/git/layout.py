"""Git's directories: which belongs to what, and what is paused in one."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from cleanupd.git.run import Git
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
    "index.lock": "index.lock exists",
}
_PICKS = ("CHERRY_PICK_HEAD", "REVERT_HEAD")
_LONGEST_POINTER = 8192


@dataclass(frozen=True, slots=True)
class Checkout:
    top: Path  # with no symlink in it
    admin: Path

    @classmethod
    def of(cls, worktree: Worktree) -> "Checkout":
        return cls(Path(real_path(worktree.path)), worktree.admin)

    @property
    def git_dir(self) -> Path:
        """The common one."""
        return Path(real_path(self.admin / (read_small(self.admin / "commondir") or ".").rstrip("\n")))

    def name_of(self, path: Path) -> str:
        """As git knows it."""
        return os.path.relpath(real_path(path), self.top)


def checkout_around(path: Path, within: Worktree) -> Checkout:
    """That worktree, unless the path is in a repo inside it."""
    outer = Checkout.of(within)
    inner = find_checkout(path)
    return inner if inner and outer.top in inner.top.parents else outer


def find_checkout(path: Path) -> Checkout | None:
    top = enclosing_top(path)
    admin = top and own_git_dir(top)
    return Checkout(top, admin) if top and admin and admin != top else None


def own_git_dir(top: Path) -> Path | None:
    """Of the checkout or bare repo whose top directory this is. Unlike git, this never climbs to a parent."""
    for place in (pointer_target(read_small(top / ".git"), top), top / ".git", top):
        if place and (is_git_dir(place) or (os.path.isfile(place / "commondir") and place != top)):
            return Path(real_path(place))
    return None


def common_git_dir(top: Path) -> Path | None:
    own = own_git_dir(top)
    return own and Checkout(top, own).git_dir


def enclosing_top(path: Path) -> Path | None:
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
        about = os.stat(common / "config")
    except OSError:
        return git_dir
    place = _configured_ref_place(common / "config", (about.st_ino, about.st_size, about.st_ctime_ns))
    return Path(real_path(common / place), git_dir.relative_to(common)) if place else git_dir


@lru_cache(256)
def _configured_ref_place(config: Path, version: object) -> str:
    """Reads the path in `extensions.refStorage`, once for each version of the file. Few repos need git for that."""
    if not re.search(rb"refstorage.*://", config.read_bytes().lower()):
        return ""
    value = Git()("config", "--file", str(config), "--get", "extensions.refStorage", ok=(0, 1))
    return value.rstrip("\n").partition("://")[2]


def read_small(path: str | Path) -> str | None:
    """The text of one of git's one-line files, if it is there."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read(_LONGEST_POINTER))
    except OSError:
        return None


def pointer_target(text: str | None, folder: Path) -> Path | None:
    """Where the text of a `.git` file in `folder` leads."""
    if text is None or not text.startswith("gitdir: "):
        return None
    return Path(real_path(os.path.join(real_path(folder), text[8:].rstrip("\r\n").replace("\0", ""))))


def paused_operation(git: Git, admin: Path, abandoned_before: float = 0) -> str | None:
    """An index.lock from before that time does not count."""
    present = set(os.listdir(admin))
    with suppress(FileNotFoundError):
        if "index.lock" in present and os.lstat(admin / "index.lock").st_mtime < abandoned_before:
            present.remove("index.lock")
    if "reftable" in present or ref_directory(admin) != admin:  # these two are refs, and so are no files here
        inside = git.at(admin, admin)  # a submodule's core.worktree may name a directory that has gone
        found = inside("cat-file", "--batch-check=%(rest)", stdin="".join(f"{n} {n}\n" for n in _PICKS))
        present.update(found.splitlines())
    return next((what for name, what in _PAUSED.items() if name in present), None)
