"""Moves a directory into the trash and out again, by one rename.

Where the trash is on another filesystem, the directory goes to an annex beside its old place instead. A copy of the
repo has the same entries, and so names the same annex. The manifest in the annex says which repo it belongs to.
"""

import errno
import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from cleanupd.errors import StepError, is_disk_full
from cleanupd.git.ignores import add_permanent_rule
from cleanupd.git.layout import common_git_dir, find_checkout
from cleanupd.model.entry import HIDDEN_PREFIX, BaseEntry, DirectoryEntry, WorktreeEntry, encode_manifest
from cleanupd.system import durable
from cleanupd.system.disk import delete_or_raise, is_real_directory, make_writable, mode_of, refuse_mounts
from cleanupd.trash import store

D = TypeVar("D", bound=DirectoryEntry)
# With no `.git` file at all, a late git command in the trash would climb up and act on the primary checkout.
_DEAD_POINTER = b"gitdir: /dev/null/removed-by-cleanupd\n"


def check_movable(path: Path) -> None:
    parent = next(folder for folder in path.parents if os.path.lexists(folder))
    if not (os.path.isdir(parent) and os.access(parent, os.W_OK | os.X_OK)):
        raise StepError(f"{parent} is not writable")


def move_to_trash(entry: D) -> D:
    make_writable(entry.home)
    try:
        durable.move(entry.home, entry.tree)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        entry = store.amend(entry, aside=True)
        _make_fallback_trash(entry)
        durable.move(entry.home, entry.tree)
    return entry


def check_path_is_free(entry: DirectoryEntry) -> None:
    if os.path.lexists(entry.home):
        raise StepError(f"{entry.home} is taken, and is never overwritten. Move it away first.")


def move_home(entry: D, source: Path) -> D:
    check_path_is_free(entry)
    durable.make_directory(entry.home.parent)
    make_writable(source)
    try:
        durable.move(source, entry.home)
    except OSError as error:
        if error.errno != errno.EXDEV or source != entry.path / "tree":
            raise
        entry = _copy_to_fallback_trash(entry)
        durable.move(entry.tree, entry.home)
    return entry


def restore_mode(entry: DirectoryEntry, directory: Path) -> None:
    """A directory has to be writable for its move."""
    if entry.mode is not None and is_real_directory(directory) and mode_of(directory) != entry.mode:
        os.chmod(directory, entry.mode)
        durable.flush([directory])


def has_lost_fallback_trash(entry: BaseEntry) -> bool:
    """A reboot may have emptied its filesystem, or that may only be unmounted. The two look alike."""
    return entry.is_outside_repo and not os.path.lexists(entry.tree)


def describe_loss(entry: BaseEntry) -> str:
    return f"its files were in {entry.tree}, which is no longer there. If that is only unmounted, mount its filesystem."


def other_owner(entry: DirectoryEntry) -> str | None:
    """The repo that the annex belongs to, if that is not this entry's."""
    owner = _recorded_owner(entry)
    git_dir = common_git_dir(Path(owner)) if owner else None
    if git_dir is None or os.path.samefile(git_dir, entry.git_dir):
        return None
    theirs = store.load(git_dir / entry.path.relative_to(entry.git_dir))
    shared = (
        isinstance(theirs, DirectoryEntry)
        and os.path.isdir(theirs.fallback_trash)
        and theirs.fallback_trash.samefile(entry.fallback_trash)
    )
    return owner if shared else None


def check_is_ours(entry: DirectoryEntry) -> None:
    if entry.aside and (owner := other_owner(entry)):
        raise StepError(f"this repo is a copy of {owner}, and the files in {entry.fallback_trash} belong to that one.")


def claim(entry: DirectoryEntry) -> None:
    """Before the tree is changed. After a repo has moved, the first to come takes the annex over."""
    check_is_ours(entry)
    if entry.aside and os.path.lexists(entry.tree) and _recorded_owner(entry) not in (None, entry.repo):
        try:
            _sign_fallback_trash(entry)
        except OSError as error:
            if not is_disk_full(error):  # which the caller may be about to mend
                raise


def drop_fallback_trash(entry: DirectoryEntry) -> None:
    """Unless it holds the tree, or belongs to a copy of the repo."""
    if not is_real_directory(entry.fallback_trash) or other_owner(entry):
        return
    if entry.aside and os.path.lexists(entry.tree):
        raise StepError(f"the trash entry {entry.path} still holds files. See to it by hand.")
    refuse_mounts(entry.fallback_trash)
    for name in sorted(os.listdir(entry.fallback_trash), key=lambda name: name == store.MANIFEST):
        delete_or_raise(entry.fallback_trash / name)
    os.rmdir(entry.fallback_trash)
    durable.flush([entry.fallback_trash.parent])


def drop_original(entry: DirectoryEntry) -> None:
    """The tree in the entry itself, once a copy in the annex has taken its place."""
    if entry.aside:
        delete_or_raise(entry.path / "tree")


def _make_fallback_trash(entry: DirectoryEntry) -> None:
    durable.make_directory(entry.fallback_trash, 0o700)
    durable.write_atomically(entry.fallback_trash / ".gitignore", b"*\n", entry.fallback_trash / "scratch")
    _sign_fallback_trash(entry)
    guard_fallback_trash(entry)


def guard_fallback_trash(entry: DirectoryEntry) -> None:
    """Makes an annex inside a checkout look like a repo, which `git clean -xfd` spares just as it does a worktree."""
    stub = entry.fallback_trash / ".git"
    if os.path.exists(stub / "HEAD") or not os.path.isfile(entry.fallback_trash / store.MANIFEST):
        return
    if checkout := find_checkout(entry.fallback_trash.parent):
        add_permanent_rule(checkout.git_dir, f"{HIDDEN_PREFIX}*/")  # git no longer reads the .gitignore inside it
        for name in ("objects", "refs"):
            durable.make_directory(stub / name)
        durable.write_atomically(stub / "HEAD", b"ref: refs/heads/trash\n", entry.fallback_trash / "scratch")


def _sign_fallback_trash(entry: DirectoryEntry) -> None:
    durable.write_atomically(
        entry.fallback_trash / store.MANIFEST, encode_manifest(entry).encode(), entry.fallback_trash / "scratch"
    )


def _recorded_owner(entry: DirectoryEntry) -> str | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads((entry.fallback_trash / store.MANIFEST).read_bytes())["repo"])
    return None


def _copy_to_fallback_trash(entry: D) -> D:
    """The repo has moved to another filesystem, and taken the trash along."""
    drop_fallback_trash(entry)
    if os.path.lexists(entry.fallback_trash):
        raise StepError(f"{entry.fallback_trash} is in the way. Move it away first.")
    _make_fallback_trash(entry)
    # Unlike shutil, cp keeps holes, hard links and pipes, at any depth.
    command = ["cp", "-a", "--", str(entry.tree), str(entry.fallback_trash / "copy")]
    copied = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, cwd="/", start_new_session=True)
    if copied.returncode:
        cause = os.fsdecode(copied.stderr).partition("\n")[0]
        raise StepError(f"it cannot be copied to the filesystem of {entry.home.parent} ({cause})")
    durable.flush_tree(entry.fallback_trash / "copy")
    durable.move(entry.fallback_trash / "copy", entry.fallback_trash / "tree")
    return store.amend(entry, aside=True)


def cut_off_from_git(entry: WorktreeEntry) -> None:
    durable.write_atomically(entry.tree / ".git", _DEAD_POINTER, entry.tree_scratch)
