"""The worktrees that git has registered, and the branches that they use.

A repo may have thousands, so what is asked for each action reads no more of them than it must.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from cleanupd.git.layout import own_git_dir, read_small, uses_reftable
from cleanupd.git.run import Git, GitError
from cleanupd.model.repo import Worktree
from cleanupd.paths import real_path

# Where a paused rebase or bisect names the branches that it will return to.
_RETURN_POINTS = ("rebase-merge/head-name", "rebase-apply/head-name", "rebase-merge/update-refs", "BISECT_START")
_ON_A_BRANCH = "ref: refs/heads/"
_DETACHED = re.compile(r"[0-9a-f]{40,64}\n")


def list_worktrees(git: Git, git_dir: Path) -> tuple[Worktree | None, list[Worktree]]:
    """The main checkout (None in a bare repo), and the linked ones."""
    blocks = git.at(git_dir)("worktree", "list", "--porcelain", "-z").split("\0\0")[:-1]
    if not blocks:
        raise GitError("git worktree list printed nothing")
    main, *others = map(_fields, blocks)
    for record in others:  # before 2.48, git lists a relative back-pointer as it stands
        record["worktree"] = _place(record["worktree"], git_dir, "any")
    names = dict(_places(git_dir))
    claims = Counter(record["worktree"] for record in others)

    linked = []
    for record in others:
        path = record["worktree"]
        if claims[path] > 1:  # the listing does not say which is which, so one's proof could remove the other
            record["locked"] = f"git has {claims[path]} worktrees registered at this path"
        # One that is being added or removed right now may be in the listing and not on disk.
        if path in names:
            admin = Path(git_dir, "worktrees", names[path])
            if (born_ns := born_at(admin)) is not None:
                linked.append(_worktree(record, admin, born_ns))
    return None if "bare" in main else _worktree(main, git_dir, 0), linked


def admin_directories(git_dir: Path) -> dict[Path, Path]:
    """By the worktree that each points back to. Their names prove nothing: git reuses them."""
    return {Path(place): Path(git_dir, "worktrees", name) for place, name in _places(git_dir)}


def admin_of(git_dir: Path, worktree: Path) -> Path | None:
    """The one that points back to it. Its own `.git` file usually says which."""
    own = own_git_dir(worktree)
    if own and points_back_to(git_dir, git_dir / "worktrees" / own.name, worktree):
        return git_dir / "worktrees" / own.name
    name = dict(_places(git_dir)).get(str(worktree))
    return git_dir / "worktrees" / name if name else None


def points_back_to(git_dir: Path, admin: Path, worktree: Path) -> bool:
    return _pointed_back_to(read_small(admin / "gitdir") or "", git_dir, admin.name) == str(worktree)


def born_at(admin: Path) -> int | None:
    try:
        # Git writes this file once. Editors, gc and `worktree move` touch the others.
        return os.stat(f"{admin}/commondir").st_mtime_ns
    except FileNotFoundError:
        return None


def add_locked(git: Git, git_dir: Path, path: Path, commit: str, reason: str) -> Path:
    """Registers a detached worktree that has no files, and returns its admin directory."""
    options = ("--no-checkout", "--detach", "--force", "--lock", f"--reason={reason}")
    git.at(git_dir)("worktree", "add", *options, str(path), commit)
    return admin_directories(git_dir)[path]


def branches_in_use(git_dir: Path, checkouts: Iterable[Worktree]) -> set[str]:
    """Those checked out, and those that a paused rebase or bisect will return to."""
    used = _return_points(git_dir)
    for checkout in checkouts:
        used |= {checkout.branch} if checkout.branch else _return_points(checkout.admin)
    return used


def branches_in_use_now(git: Git, git_dir: Path) -> set[str]:
    primary, linked = list_worktrees(git, git_dir)
    return branches_in_use(git_dir, [primary, *linked] if primary else linked)


def is_in_use(git: Git, git_dir: Path, branch: str, may_have_alias: bool) -> bool:
    """An alias is a symbolic ref such as `master -> main`. Git is asked only if the HEAD files leave it open."""
    named = None if uses_reftable(git_dir) else _named_by_heads(git_dir)
    if named is not None and branch not in named:
        targets = (_read(f"{git_dir}/refs/heads/{name}") for name in named)
        if not (may_have_alias and any(target.startswith("ref:") for target in targets)):
            return False
    return branch in branches_in_use_now(git, git_dir)


def _named_by_heads(git_dir: Path) -> set[str] | None:
    """As `branches_in_use`. None if a HEAD is in a form that only git should read."""
    named = _return_points(git_dir)
    for admin_name, head in (*_of_each_admin(git_dir, "HEAD").items(), (None, _read(f"{git_dir}/HEAD"))):
        if head.startswith(_ON_A_BRANCH):
            named.add(head.removeprefix(_ON_A_BRANCH).strip())
        elif not _DETACHED.fullmatch(head):
            return None
        elif admin_name:
            named |= _return_points(git_dir / "worktrees" / admin_name)
    return named


def _return_points(admin: Path) -> set[str]:
    lines = (line for name in _RETURN_POINTS for line in (read_small(admin / name) or "").splitlines())
    return {line.removeprefix("refs/heads/") for line in lines}


def _places(git_dir: Path) -> Iterator[tuple[str, str]]:
    """Of each worktree, with the name of its admin directory."""
    for name, back_pointer in _of_each_admin(git_dir, "gitdir").items():
        if back_pointer:
            yield _pointed_back_to(back_pointer, git_dir, name), name


def _of_each_admin(git_dir: Path, file: str) -> dict[str, str]:
    folder = f"{git_dir}/worktrees"
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return {name: _read(f"{folder}/{name}/{file}") for name in names}


def _read(path: str) -> str:
    """A third of the cost of `read_small`, for files that only git writes. Empty if it cannot be read."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.fsdecode(os.read(descriptor, 8192))
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def _pointed_back_to(back_pointer: str, git_dir: Path, admin_name: str) -> str:
    return _place(back_pointer.rstrip().rpartition("/")[0], git_dir, admin_name)


def _place(path: str, git_dir: Path, admin_name: str) -> str:
    """As git reads a back-pointer: it resolves symlinks only in a relative one."""
    return os.path.normpath(path) if path.startswith("/") else real_path(git_dir / "worktrees" / admin_name / path)


def _fields(block: str) -> dict[str, str]:
    lines = (line.partition(" ") for line in block.split("\0"))
    return {name: value for name, _, value in lines}


def _worktree(record: dict[str, str], admin: Path, born_ns: int) -> Worktree:
    tip = record.get("HEAD", "")
    branch = record.get("branch", "")
    return Worktree(
        path=Path(record["worktree"]),
        admin=admin,
        tip=tip if tip.strip("0") else None,
        branch=branch.removeprefix("refs/heads/") or None,
        lock=record.get("locked"),
        born_ns=born_ns,
    )
