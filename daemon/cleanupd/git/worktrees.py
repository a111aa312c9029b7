"""The worktrees that git has registered, and the branches that they use.

A repo may have thousands, so what is asked for each action reads no more of them than it must.
"""

import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from cleanupd.git.layout import own_git_dir, read_small, ref_directory, uses_reftable
from cleanupd.git.run import Git, GitError
from cleanupd.model.repo import Worktree
from cleanupd.paths import FoldedSet, real_path
from cleanupd.system import durable
from cleanupd.system.disk import delete_wholly

T = TypeVar("T")

# Where a paused rebase or bisect names the branches that it will return to.
_RETURN_POINTS = ("rebase-merge/head-name", "rebase-apply/head-name", "rebase-merge/update-refs", "BISECT_START")
_ON_A_BRANCH = "ref: refs/heads/"
_DETACHED = re.compile(r"[0-9a-f]{40,64}\n")

# The names that belong to the ref store. FETCH_HEAD and MERGE_HEAD are plain files in every format.
_REF_FILES = re.compile(
    r"refs|logs|reftable|HEAD|(?!FETCH_|MERGE_)[A-Z_]+_HEAD|AUTO_MERGE|MERGE_AUTOSTASH|BISECT_EXPECTED_REV"
)
_COPY = "cleanupd-refs-"  # and then the format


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


def branches_in_use(git_dir: Path, checkouts: Iterable[Worktree]) -> FoldedSet:
    """Returns the branches that are checked out, or that a paused rebase or bisect will return to.

    On a Mac, `git switch Fix` checks out `fix`, and HEAD keeps the spelling that was typed.
    """
    used = _return_points(git_dir)
    for checkout in checkouts:
        used |= {checkout.branch} if checkout.branch else _return_points(checkout.admin)
    return FoldedSet(used)


def branches_in_use_now(git: Git, git_dir: Path) -> FoldedSet:
    primary, linked = list_worktrees(git, git_dir)
    return branches_in_use(git_dir, [primary, *linked] if primary else linked)


class WorktreeIndex:
    """For a run of many undos, which would otherwise read every admin directory for each.

    They are listed anew for each question. One that was read before is read again only if that could change the answer.
    """

    def __init__(self) -> None:
        # By repo, and then by admin name.
        self._places: dict[Path, dict[str, str]] = defaultdict(dict)
        self._heads: dict[Path, dict[str, set[str] | None]] = defaultdict(dict)

    def admin_of(self, git_dir: Path, worktree: Path) -> Path | None:
        """One that was moved there since it was read shows by its directory."""
        places = _add_new(self._places[git_dir], git_dir, lambda name: _place_of(git_dir, name))
        if os.path.lexists(worktree) or str(worktree) in places:
            return admin_of(git_dir, worktree)
        return None

    def is_in_use(self, git: Git, git_dir: Path, branch: str, is_new: bool) -> bool:
        """No checkout can have switched to a branch that `is_new`. Git is asked only if the HEADs leave it open."""
        if uses_reftable(git_dir) or ref_directory(git_dir) != git_dir:
            return branch in branches_in_use_now(git, git_dir)
        if not is_new:
            self._heads[git_dir].clear()
        heads = _add_new(self._heads[git_dir], git_dir, lambda name: _named_by_head(f"{git_dir}/worktrees/{name}"))
        named = _return_points(git_dir)
        for names in (_named_by_head(str(git_dir)), *heads):
            if names is None:
                return branch in branches_in_use_now(git, git_dir)
            named |= names
        may_be = branch in FoldedSet(named) or (not is_new and _has_alias(git_dir, named))
        return may_be and branch in branches_in_use_now(git, git_dir)


def _add_new(known: dict[str, T], git_dir: Path, read: Callable[[str], T]) -> Iterable[T]:
    """Brings `known` into line with the admin directories that are there now."""
    names = set(_admin_names(git_dir))
    for name in known.keys() - names:
        del known[name]
    for name in names - known.keys():
        known[name] = read(name)
    return known.values()


def _named_by_head(admin: str) -> set[str] | None:
    """As `branches_in_use`. None if HEAD is in a form that only git should read."""
    head = _read(f"{admin}/HEAD")
    if head.startswith(_ON_A_BRANCH):
        return {head.removeprefix(_ON_A_BRANCH).strip()}
    return _return_points(Path(admin)) if _DETACHED.fullmatch(head) else None


def _has_alias(git_dir: Path, branches: Iterable[str]) -> bool:
    """A symbolic ref such as `master -> main`."""
    return any(_read(f"{git_dir}/refs/heads/{name}").startswith("ref:") for name in branches)


def _return_points(admin: Path) -> set[str]:
    lines = (line for name in _RETURN_POINTS for line in (read_small(admin / name) or "").splitlines())
    return {line.removeprefix("refs/heads/") for line in lines}


def _places(git_dir: Path) -> Iterator[tuple[str, str]]:
    """Of each worktree, with the name of its admin directory."""
    for name in sorted(_admin_names(git_dir)):
        if place := _place_of(git_dir, name):
            yield place, name


def _place_of(git_dir: Path, admin_name: str) -> str:
    back_pointer = _read(f"{git_dir}/worktrees/{admin_name}/gitdir")
    return _pointed_back_to(back_pointer, git_dir, admin_name) if back_pointer else ""


def _admin_names(git_dir: Path) -> list[str]:
    folder = f"{git_dir}/worktrees"
    return os.listdir(folder) if os.path.isdir(folder) else []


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


def move_admin_out(admin: Path, destination: Path, scratch: Path) -> None:
    """Renames an admin directory out of its repo. `scratch` is a free path on the same filesystem."""
    home = ref_directory(admin)
    drop_ref_copies(admin, scratch)
    if home != admin:
        delete_wholly(scratch)
        _copy_refs(home, scratch)
        durable.move(scratch, admin / f"{_COPY}{_format_of(home)}")
    durable.move(admin, destination)
    if home != admin:
        delete_wholly(home)  # or the next worktree of that name would inherit them


def move_admin_back(git: Git, source: Path, admin: Path, like: str, scratch: Path) -> None:
    """Renames an admin directory into its repo, with its refs as the repo now stores them. `like` is any commit id."""
    git_dir = admin.parent.parent
    wanted = "reftable" if uses_reftable(git_dir) else "files"
    copy = source / f"{_COPY}{wanted}"
    refs = copy if os.path.isdir(copy) else next(iter(_copies_in(source)), source)
    if _format_of(refs) != wanted:
        _convert(git, refs, wanted, git_dir, like, scratch)
        durable.move(scratch / "converted", copy)
        delete_wholly(scratch)
        refs = copy
    home = source if ref_directory(admin) == admin else ref_directory(admin)
    if refs != home:
        _copy_refs(refs, home)
    durable.move(source, admin)


def drop_ref_copies(admin: Path, scratch: Path) -> None:
    """Deletes the copies in an admin directory that is back. Each is renamed first, so that no half copy stays."""
    for copy in _copies_in(admin):
        delete_wholly(scratch)
        durable.move(copy, scratch)
        delete_wholly(scratch)


def _copies_in(admin: Path) -> list[Path]:
    return [copy for name in ("files", "reftable") if os.path.isdir(copy := admin / f"{_COPY}{name}")]


def _format_of(refs: Path) -> str:
    return "reftable" if os.path.isdir(refs / "reftable") else "files"


def _copy_refs(source: Path, destination: Path) -> None:
    """Replaces the refs in one directory by those of another."""
    durable.make_directory(destination)
    for name in filter(_REF_FILES.fullmatch, os.listdir(destination)):
        delete_wholly(destination / name)
    for name in filter(_REF_FILES.fullmatch, os.listdir(source)):
        if os.path.isdir(source / name):
            shutil.copytree(source / name, destination / name)
        else:
            shutil.copy(source / name, destination / name)
    durable.flush_tree(destination)


def _convert(git: Git, refs: Path, wanted: str, git_dir: Path, like: str, scratch: Path) -> None:
    """Writes the refs in the wanted format to `scratch/converted`."""
    delete_wholly(scratch)
    repo = scratch / "repo"
    algorithm = "sha1" if len(like) == 40 else "sha256"
    git("init", "--bare", "--template=", f"--ref-format={_format_of(refs)}", f"--object-format={algorithm}", str(repo))
    _copy_refs(refs, repo)
    (repo / "refs").mkdir(exist_ok=True)
    git.at(repo)("refs", "migrate", f"--ref-format={wanted}", env={"GIT_OBJECT_DIRECTORY": str(git_dir / "objects")})
    _unpack_refs(repo)
    _copy_refs(repo, scratch / "converted")


def _unpack_refs(repo: Path) -> None:
    """Writes each packed ref to a file of its own, as a worktree has no `packed-refs`."""
    if os.path.isfile(repo / "packed-refs"):
        for commit, name in re.findall(rb"(?m)^([0-9a-f]+) (refs/.+)$", (repo / "packed-refs").read_bytes()):
            file = repo / os.fsdecode(name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(commit + b"\n")
