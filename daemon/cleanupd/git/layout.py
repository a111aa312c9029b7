"""Git's directories: which belongs to what, and what is paused in one."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cleanupd.git.run import Git, GitError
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
    outer, inner = Checkout.of(within), find_checkout(path)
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
    return os.path.isdir(git_dir / "reftable")


def read_small(path: Path) -> str | None:
    """The text of one of git's one-line files, if it is there."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(_LONGEST_POINTER))
    except OSError:
        return None


def pointer_target(text: str | None, folder: Path) -> Path | None:
    """Where the text of a `.git` file in `folder` leads."""
    if text is None or not text.startswith("gitdir: "):
        return None
    return Path(real_path(os.path.join(real_path(folder), text[8:].rstrip("\r\n").replace("\0", ""))))


def admin_directories(git_dir: Path) -> dict[Path, Path]:
    """By the worktree that each points back to. Their names prove nothing: git reuses them."""
    found = {}
    for name in sorted(os.listdir(git_dir / "worktrees")) if os.path.isdir(git_dir / "worktrees") else ():
        admin = git_dir / "worktrees" / name
        if back_pointer := read_small(admin / "gitdir"):
            found[_place(os.path.dirname(back_pointer.rstrip()), admin)] = admin
    return found


def list_worktrees(git: Git, git_dir: Path) -> tuple[Worktree | None, list[Worktree]]:
    """The main checkout (None in a bare repo), and the linked ones."""
    listing = git.at(git_dir)("worktree", "list", "--porcelain", "-z")
    records = [dict(line.partition(" ")[::2] for line in block.split("\0")) for block in listing.split("\0\0")[:-1]]
    admins = admin_directories(git_dir)
    # Before 2.48, git lists a relative back-pointer as it stands.
    paths = [_place(record["worktree"], git_dir / "worktrees" / "any") for record in records[1:]]
    linked, claims = [], Counter(paths)
    for record, path in zip(records[1:], paths, strict=True):
        record["worktree"] = str(path)
        if claims[path] > 1:  # the listing does not say which is which, so one's proof could remove the other
            record["locked"] = f"git has {claims[path]} worktrees registered at this path"
        # One that is being added or removed right now may be in the listing and not on disk.
        if (admin := admins.get(path)) and (born_ns := born_at(admin)) is not None:
            linked.append(_worktree(record, admin, born_ns))
    if not records:
        raise GitError("git worktree list printed nothing")
    return None if "bare" in records[0] else _worktree(records[0], git_dir, 0), linked


def paused_operation(git: Git, admin: Path, abandoned_before: float = 0) -> str | None:
    """An index.lock from before that time does not count."""
    present = set(os.listdir(admin))
    with suppress(FileNotFoundError):
        if "index.lock" in present and os.lstat(admin / "index.lock").st_mtime < abandoned_before:
            present.remove("index.lock")
    if "reftable" in present:  # where these two are refs, not files
        found = git.at(admin)("cat-file", "--batch-check=%(rest)", stdin="".join(f"{n} {n}\n" for n in _PICKS))
        present.update(found.splitlines())
    return next((what for name, what in _PAUSED.items() if name in present), None)


def branches_in_use(git_dir: Path, checkouts: list[Worktree]) -> set[str]:
    """Those checked out, and those that a paused rebase or bisect will return to."""
    used = {checkout.branch for checkout in checkouts if checkout.branch}
    for admin in {git_dir, *(checkout.admin for checkout in checkouts if checkout.branch is None)}:
        for name in ("rebase-merge/head-name", "rebase-apply/head-name", "rebase-merge/update-refs", "BISECT_START"):
            used.update(line.removeprefix("refs/heads/") for line in (read_small(admin / name) or "").splitlines())
    return used


def branches_in_use_now(git: Git, git_dir: Path) -> set[str]:
    primary, linked = list_worktrees(git, git_dir)
    return branches_in_use(git_dir, [*linked, *([primary] if primary else [])])


def born_at(admin: Path) -> int | None:
    try:
        # Git writes this file once. Editors, gc and `worktree move` touch the others.
        return os.stat(admin / "commondir").st_mtime_ns
    except FileNotFoundError:
        return None


def _place(path: str, admin: Path) -> Path:
    """As git reads a back-pointer: it resolves symlinks only in a relative one."""
    return Path(os.path.normpath(path) if os.path.isabs(path) else real_path(admin / path))


def _worktree(record: dict[str, str], admin: Path, born_ns: int) -> Worktree:
    tip, branch = record.get("HEAD", ""), record.get("branch", "")
    return Worktree(
        path=Path(record["worktree"]),
        admin=admin,
        tip=tip if tip.strip("0") else None,
        branch=branch.removeprefix("refs/heads/") or None,
        lock=record.get("locked"),
        born_ns=born_ns,
    )
