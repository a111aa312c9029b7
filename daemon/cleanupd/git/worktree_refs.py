"""Moves a worktree's admin directory out of a repo and back, together with its HEAD, reflog and private refs.

Those refs usually lie in the admin directory, and one rename does it all. Two things need more:

- With `extensions.refStorage = files://PATH` they lie elsewhere. A copy then travels inside the admin directory.
- `git refs migrate` may have changed the repo's format meanwhile. Git then converts a copy, in a scratch repo.

Each step can be cut off and run again, as a copy stays in the admin directory until the refs are in their place.
"""

import os
import re
import shutil
from pathlib import Path

from cleanupd.git.layout import ref_directory, uses_reftable
from cleanupd.git.run import Git
from cleanupd.system import durable
from cleanupd.system.disk import delete_wholly

# The names that belong to the ref store. FETCH_HEAD and MERGE_HEAD are plain files in every format.
_REF_FILES = re.compile(
    r"refs|logs|reftable|HEAD|(?!FETCH_|MERGE_)[A-Z_]+_HEAD|AUTO_MERGE|MERGE_AUTOSTASH|BISECT_EXPECTED_REV"
)
_COPY = "cleanupd-refs-"  # and then the format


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
