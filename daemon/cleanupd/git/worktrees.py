"""Lists a repo's worktrees and the branches that they use, and moves admin directories out of a repo and back.

An admin directory's back-pointer is its `gitdir` file, which names the worktree. A repo may have thousands of
worktrees, so the look-ups that run for each action read as few admin directories as they can.
"""

import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from cleanupd.git.layout import own_git_dir, read_small_file, ref_directory, uses_reftable
from cleanupd.git.run import Git, GitError
from cleanupd.model.repo import Worktree
from cleanupd.paths import CaseInsensitiveSet, real_path
from cleanupd.system import durable
from cleanupd.system.disk import delete_or_raise

T = TypeVar("T")

# Where a paused rebase or bisect names the branches that it will return to.
_PAUSED_BRANCH_FILES = ("rebase-merge/head-name", "rebase-apply/head-name", "rebase-merge/update-refs", "BISECT_START")
_BRANCH_PREFIX = "ref: refs/heads/"
_DETACHED = re.compile(r"[0-9a-f]{40,64}\n")

# The names that belong to the ref store. FETCH_HEAD and MERGE_HEAD are plain files in every format.
_REF_FILES = re.compile(
    r"refs|logs|reftable|HEAD|(?!FETCH_|MERGE_)[A-Z_]+_HEAD|AUTO_MERGE|MERGE_AUTOSTASH|BISECT_EXPECTED_REV"
)
_REF_COPY_PREFIX = "cleanupd-refs-"  # followed by "files" or "reftable"


def list_worktrees(git: Git, git_dir: Path) -> tuple[Worktree | None, list[Worktree]]:
    """Returns the primary checkout (None in a bare repo) and the linked worktrees."""
    blocks = git.at(git_dir)("worktree", "list", "--porcelain", "-z").split("\0\0")[:-1]
    if not blocks:
        raise GitError("git worktree list printed nothing")
    main, *others = map(_parse_record, blocks)
    for record in others:  # before 2.48, git lists a relative back-pointer as it stands
        record["worktree"] = _resolve_path(record["worktree"], git_dir, "any")
    names = dict(_worktree_paths(git_dir))
    claims = Counter(record["worktree"] for record in others)

    linked = []
    for record in others:
        path = record["worktree"]
        if claims[path] > 1:  # they cannot be told apart, so the proof for one could remove the other
            record["locked"] = f"git has {claims[path]} worktrees registered at this path"
        # A worktree that is being added or removed right now may be in the listing and not on disk.
        if path in names:
            admin = Path(git_dir, "worktrees", names[path])
            if (born_ns := born_at(admin)) is not None:
                linked.append(_make_worktree(record, admin, born_ns))
    return None if "bare" in main else _make_worktree(main, git_dir, 0), linked


def _parse_record(block: str) -> dict[str, str]:
    lines = (line.partition(" ") for line in block.split("\0"))
    return {name: value for name, _, value in lines}


def _make_worktree(record: dict[str, str], admin: Path, born_ns: int) -> Worktree:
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


def born_at(admin: Path) -> int | None:
    """Returns when an admin directory was created, in nanoseconds, or None if it is gone."""
    try:
        # Git writes this file once. Editors, gc and `worktree move` touch the other files.
        return os.stat(f"{admin}/commondir").st_mtime_ns
    except FileNotFoundError:
        return None


def admin_directories(git_dir: Path) -> dict[Path, Path]:
    """Returns the admin directories by the worktree that each points back to. Git reuses their names."""
    return {Path(path): Path(git_dir, "worktrees", name) for path, name in _worktree_paths(git_dir)}


def admin_of(git_dir: Path, worktree: Path) -> Path | None:
    """Returns the admin directory that points back to a worktree. The worktree's `.git` file is tried first."""
    own = own_git_dir(worktree)
    if own and points_back_to(git_dir, git_dir / "worktrees" / own.name, worktree):
        return git_dir / "worktrees" / own.name
    name = dict(_worktree_paths(git_dir)).get(str(worktree))
    return git_dir / "worktrees" / name if name else None


def points_back_to(git_dir: Path, admin: Path, worktree: Path) -> bool:
    return _parse_back_pointer(read_small_file(admin / "gitdir") or "", git_dir, admin.name) == str(worktree)


def _worktree_paths(git_dir: Path) -> Iterator[tuple[str, str]]:
    """Yields the path of each worktree with the name of its admin directory."""
    for name in sorted(_admin_names(git_dir)):
        if path := _worktree_path(git_dir, name):
            yield path, name


def _worktree_path(git_dir: Path, admin_name: str) -> str:
    back_pointer = _read_fast(f"{git_dir}/worktrees/{admin_name}/gitdir")
    return _parse_back_pointer(back_pointer, git_dir, admin_name) if back_pointer else ""


def _parse_back_pointer(back_pointer: str, git_dir: Path, admin_name: str) -> str:
    return _resolve_path(back_pointer.rstrip().rpartition("/")[0], git_dir, admin_name)


def _resolve_path(path: str, git_dir: Path, admin_name: str) -> str:
    """Resolves the path in a back-pointer as git does, which follows symlinks only if the path is relative."""
    return os.path.normpath(path) if path.startswith("/") else real_path(git_dir / "worktrees" / admin_name / path)


def _admin_names(git_dir: Path) -> list[str]:
    folder = f"{git_dir}/worktrees"
    return os.listdir(folder) if os.path.isdir(folder) else []


def _read_fast(path: str) -> str:
    """Reads a file that only git writes, or returns "" if it cannot. This costs a third of the reader in `layout`."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.fsdecode(os.read(descriptor, 8192))
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def branches_in_use(git_dir: Path, checkouts: Iterable[Worktree]) -> CaseInsensitiveSet:
    """Returns the branches that are checked out, or that a paused rebase or bisect will return to.

    On a Mac, `git switch Fix` checks out `fix`, and HEAD keeps the spelling that was typed.
    """
    used = paused_branches(git_dir)
    for checkout in checkouts:
        used |= {checkout.branch} if checkout.branch else paused_branches(checkout.admin)
    return CaseInsensitiveSet(used)


def branches_in_use_now(git: Git, git_dir: Path) -> CaseInsensitiveSet:
    primary, linked = list_worktrees(git, git_dir)
    return branches_in_use(git_dir, [primary, *linked] if primary else linked)


def paused_branches(admin: Path) -> set[str]:
    """Returns the branches that a paused rebase or bisect in this checkout will return to."""
    lines = (line for name in _PAUSED_BRANCH_FILES for line in (read_small_file(admin / name) or "").splitlines())
    return {line.removeprefix("refs/heads/") for line in lines}


class WorktreeIndex:
    """Caches what admin directories say, so that a run of many undos does not read them all for each undo.

    The directories are listed again for each look-up. A cached one is read again only if that could change the answer.
    """

    def __init__(self) -> None:
        # By repo, and then by admin name.
        self._worktree_paths: dict[Path, dict[str, str]] = defaultdict(dict)
        self._heads: dict[Path, dict[str, set[str] | None]] = defaultdict(dict)

    def admin_of(self, git_dir: Path, worktree: Path) -> Path | None:
        """Returns a worktree's admin directory. An existing path skips the cache, as worktrees can be moved."""
        paths = _refresh(self._worktree_paths[git_dir], git_dir, lambda name: _worktree_path(git_dir, name))
        if os.path.lexists(worktree) or str(worktree) in paths:
            return admin_of(git_dir, worktree)
        return None

    def is_in_use(self, git: Git, git_dir: Path, branch: str, is_new: bool) -> bool:
        """Tells whether a checkout uses a branch. Git is run only if the HEAD files cannot rule that out.

        No checkout can have switched to a branch that `is_new`, so the cached HEADs will do for such a branch.
        """
        if uses_reftable(git_dir) or ref_directory(git_dir) != git_dir:
            return branch in branches_in_use_now(git, git_dir)
        if not is_new:
            self._heads[git_dir].clear()
        heads = _refresh(self._heads[git_dir], git_dir, lambda name: _branches_of_head(f"{git_dir}/worktrees/{name}"))
        named = paused_branches(git_dir)
        for names in (_branches_of_head(str(git_dir)), *heads):
            if names is None:
                return branch in branches_in_use_now(git, git_dir)
            named |= names
        may_be_in_use = branch in CaseInsensitiveSet(named) or (not is_new and _has_symbolic_ref(git_dir, named))
        return may_be_in_use and branch in branches_in_use_now(git, git_dir)


def _refresh(known: dict[str, T], git_dir: Path, read: Callable[[str], T]) -> Iterable[T]:
    """Brings the cache `known` into line with the admin directories that exist now, and returns its values."""
    names = set(_admin_names(git_dir))
    for name in known.keys() - names:
        del known[name]
    for name in names - known.keys():
        known[name] = read(name)
    return known.values()


def _branches_of_head(admin: str) -> set[str] | None:
    """Returns the branches that one checkout uses, or None if its HEAD is in a form that only git should read."""
    head = _read_fast(f"{admin}/HEAD")
    if head.startswith(_BRANCH_PREFIX):
        return {head.removeprefix(_BRANCH_PREFIX).strip()}
    return paused_branches(Path(admin)) if _DETACHED.fullmatch(head) else None


def _has_symbolic_ref(git_dir: Path, branches: Iterable[str]) -> bool:
    """Tells whether any of these branches is a symbolic ref, such as `master -> main`."""
    return any(_read_fast(f"{git_dir}/refs/heads/{name}").startswith("ref:") for name in branches)


def add_locked(git: Git, git_dir: Path, path: Path, commit: str, reason: str) -> Path:
    """Registers a detached worktree that has no files, and returns its admin directory."""
    options = ("--no-checkout", "--detach", "--force", "--lock", f"--reason={reason}")
    git.at(git_dir)("worktree", "add", *options, str(path), commit)
    return admin_directories(git_dir)[path]


def move_admin_out(admin: Path, destination: Path, scratch: Path) -> None:
    """Moves an admin directory out of its repo, with its refs. `scratch` is a free path on the same filesystem."""
    ref_dir = ref_directory(admin)
    drop_ref_copies(admin, scratch)
    if ref_dir != admin:
        delete_or_raise(scratch)
        _copy_refs(ref_dir, scratch)
        durable.move(scratch, admin / f"{_REF_COPY_PREFIX}{_ref_format(ref_dir)}")
    durable.move(admin, destination)
    if ref_dir != admin:
        delete_or_raise(ref_dir)  # or the next worktree of that name would inherit these refs


def move_admin_back(git: Git, source: Path, admin: Path, sample_id: str, scratch: Path) -> None:
    """Moves an admin directory back, with its refs in the repo's current format. `sample_id` is any commit's id."""
    git_dir = admin.parent.parent
    wanted = "reftable" if uses_reftable(git_dir) else "files"
    copy = source / f"{_REF_COPY_PREFIX}{wanted}"
    refs = copy if os.path.isdir(copy) else next(iter(_ref_copies_in(source)), source)
    if _ref_format(refs) != wanted:
        _convert_refs(git, refs, wanted, git_dir, sample_id, scratch)
        durable.move(scratch / "converted", copy)
        delete_or_raise(scratch)
        refs = copy
    ref_dir = source if ref_directory(admin) == admin else ref_directory(admin)
    if refs != ref_dir:
        _copy_refs(refs, ref_dir)
    durable.move(source, admin)


def drop_ref_copies(admin: Path, scratch: Path) -> None:
    """Deletes the copies of refs in an admin directory. Each is renamed first, so that no partial copy stays."""
    for copy in _ref_copies_in(admin):
        delete_or_raise(scratch)
        durable.move(copy, scratch)
        delete_or_raise(scratch)


def _ref_copies_in(admin: Path) -> list[Path]:
    return [copy for name in ("files", "reftable") if os.path.isdir(copy := admin / f"{_REF_COPY_PREFIX}{name}")]


def _ref_format(refs: Path) -> str:
    return "reftable" if os.path.isdir(refs / "reftable") else "files"


def _copy_refs(source: Path, destination: Path) -> None:
    """Replaces the refs in one directory by those of another."""
    durable.make_directory(destination)
    for name in filter(_REF_FILES.fullmatch, os.listdir(destination)):
        delete_or_raise(destination / name)
    for name in filter(_REF_FILES.fullmatch, os.listdir(source)):
        if os.path.isdir(source / name):
            shutil.copytree(source / name, destination / name)
        else:
            shutil.copy(source / name, destination / name)
    durable.flush_tree(destination)


def _convert_refs(git: Git, refs: Path, wanted: str, git_dir: Path, sample_id: str, scratch: Path) -> None:
    """Writes the refs in the wanted format to `scratch/converted`."""
    delete_or_raise(scratch)
    repo = scratch / "repo"
    algorithm = "sha1" if len(sample_id) == 40 else "sha256"
    git("init", "--bare", "--template=", f"--ref-format={_ref_format(refs)}", f"--object-format={algorithm}", str(repo))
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
