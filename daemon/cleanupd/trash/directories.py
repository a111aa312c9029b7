"""Moves a directory into the trash and out again, by one rename.

If the trash is on another filesystem, the directory goes to a fallback trash beside its old place. A copy of the repo
has the same entries, and so points to the same fallback trash. A manifest there says which repo owns it.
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
from cleanupd.model.entry import HIDDEN_PREFIX, BaseEntry, DirectoryEntry, WorktreeEntry
from cleanupd.model.manifest import encode_manifest
from cleanupd.system import durable
from cleanupd.system.disk import delete_or_raise, is_real_directory, make_writable, mode_of
from cleanupd.system.filesystems import refuse_mounts
from cleanupd.trash import store

D = TypeVar("D", bound=DirectoryEntry)
# With no `.git` file at all, a late git command in the trash would climb up and act on the primary checkout.
_DEAD_GIT_FILE = b"gitdir: /dev/null/removed-by-cleanupd\n"


def check_movable(path: Path) -> None:
    parent = next(folder for folder in path.parents if os.path.lexists(folder))
    if not (os.path.isdir(parent) and os.access(parent, os.W_OK | os.X_OK)):
        raise StepError(f"{parent} is not {'writable' if os.path.isdir(parent) else 'a directory'}")


def move_to_trash(entry: D) -> D:
    make_writable(entry.original_path)
    try:
        durable.move(entry.original_path, entry.tree)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        entry = store.amend(entry, aside=True)
        _make_fallback_trash(entry)
        durable.move(entry.original_path, entry.tree)
    return entry


def check_path_is_free(entry: DirectoryEntry, remedy: str = "Move it away first.") -> None:
    if os.path.lexists(entry.restore_path):
        raise StepError(f"{entry.restore_path} is taken, and is never overwritten. {remedy}")


def move_to_restore_path(entry: D, source: Path) -> D:
    """Moves the directory at `source` to the entry's `restore_path`, and returns the updated entry."""
    check_path_is_free(entry)
    durable.make_directory(entry.restore_path.parent)
    make_writable(source)
    try:
        durable.move(source, entry.restore_path)
    except OSError as error:
        if error.errno != errno.EXDEV or source != entry.path / "tree" or entry.restore_to:
            raise
        entry = _copy_to_fallback_trash(entry)
        durable.move(entry.tree, entry.restore_path)
    return entry


def restore_mode(entry: DirectoryEntry, directory: Path) -> None:
    """Gives the directory its original permissions back, since it was made writable for the move."""
    if entry.mode is not None and is_real_directory(directory) and mode_of(directory) != entry.mode:
        os.chmod(directory, entry.mode)
        durable.flush([directory])


def has_lost_fallback_trash(entry: BaseEntry) -> bool:
    """Tells whether the files in the fallback trash are gone. An unmounted filesystem looks just like a wiped one."""
    return entry.is_outside_repo and not os.path.lexists(entry.tree)


def describe_loss(entry: BaseEntry) -> str:
    return f"its files were in {entry.tree}, which is no longer there. If that is only unmounted, mount its filesystem."


def other_owner(entry: DirectoryEntry) -> str | None:
    """Returns the repo that owns the entry's fallback trash, if that is another copy of this repo."""
    owner = _recorded_owner(entry)
    git_dir = common_git_dir(Path(owner)) if owner else None
    if git_dir is None or os.path.samefile(git_dir, entry.git_dir):
        return None
    theirs = store.load(git_dir / entry.path.relative_to(entry.git_dir))
    if isinstance(theirs, DirectoryEntry) and os.path.isdir(theirs.fallback_trash):
        return owner if theirs.fallback_trash.samefile(entry.fallback_trash) else None
    return None


def check_owns_fallback_trash(entry: DirectoryEntry) -> None:
    if entry.aside and (owner := other_owner(entry)):
        raise StepError(f"this repo is a copy of {owner}, and the files in {entry.fallback_trash} belong to that one.")


def claim(entry: DirectoryEntry) -> None:
    """Takes ownership of the fallback trash before its files are changed, or raises if another repo owns it.

    If the recorded owner has moved away, the first repo to claim the fallback trash gets it.
    """
    check_owns_fallback_trash(entry)
    if entry.aside and os.path.lexists(entry.tree) and _recorded_owner(entry) not in (None, entry.repo):
        try:
            _record_owner(entry)
        except OSError as error:
            if not is_disk_full(error):  # the caller may be about to free space
                raise


def drop_fallback_trash(entry: DirectoryEntry) -> None:
    """Deletes the fallback trash, unless another repo owns it. Raises if it still holds the entry's files."""
    if not is_real_directory(entry.fallback_trash) or other_owner(entry):
        return
    if entry.aside and os.path.lexists(entry.tree):
        raise StepError(f"the trash entry {entry.path} still holds files. Move them out of it, and try again.")
    refuse_mounts(entry.fallback_trash)
    for name in sorted(os.listdir(entry.fallback_trash), key=lambda name: name == store.MANIFEST):
        delete_or_raise(entry.fallback_trash / name)
    os.rmdir(entry.fallback_trash)
    durable.flush([entry.fallback_trash.parent])


def drop_copied_tree(entry: DirectoryEntry) -> None:
    """Deletes the tree inside the entry, if a copy in the fallback trash has replaced it."""
    if entry.aside:
        delete_or_raise(entry.path / "tree")


def _make_fallback_trash(entry: DirectoryEntry) -> None:
    durable.make_directory(entry.fallback_trash, 0o700)
    durable.write_atomically(entry.fallback_trash / ".gitignore", b"*\n", entry.fallback_trash / "scratch")
    _record_owner(entry)
    guard_fallback_trash(entry)


def guard_fallback_trash(entry: DirectoryEntry) -> None:
    """Makes a fallback trash inside a checkout look like a repo, so that `git clean -xfd` leaves it alone."""
    stub = entry.fallback_trash / ".git"
    if os.path.exists(stub / "HEAD") or not os.path.isfile(entry.fallback_trash / store.MANIFEST):
        return
    if checkout := find_checkout(entry.fallback_trash.parent):
        add_permanent_rule(checkout.git_dir, f"{HIDDEN_PREFIX}*/")  # git no longer reads the .gitignore inside it
        for name in ("objects", "refs"):
            durable.make_directory(stub / name)
        durable.write_atomically(stub / "HEAD", b"ref: refs/heads/trash\n", entry.fallback_trash / "scratch")


def _record_owner(entry: DirectoryEntry) -> None:
    manifest = encode_manifest(entry).encode()
    durable.write_atomically(entry.fallback_trash / store.MANIFEST, manifest, entry.fallback_trash / "scratch")


def _recorded_owner(entry: DirectoryEntry) -> str | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads((entry.fallback_trash / store.MANIFEST).read_bytes())["repo"])
    return None


def _copy_to_fallback_trash(entry: D) -> D:
    """Copies the tree next to its original path, for when the repo and its trash have moved to another filesystem."""
    drop_fallback_trash(entry)
    if os.path.lexists(entry.fallback_trash):
        raise StepError(f"{entry.fallback_trash} is in the way. Move it away first.")
    _make_fallback_trash(entry)
    # Unlike shutil, cp keeps holes, hard links and pipes, at any depth.
    command = ["cp", "-a", "--", str(entry.tree), str(entry.fallback_trash / "copy")]
    copied = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, cwd="/", start_new_session=True)
    if copied.returncode:
        cause = os.fsdecode(copied.stderr).partition("\n")[0]
        raise StepError(f"it cannot be copied to the filesystem of {entry.original_path.parent} ({cause})")
    durable.flush_tree(entry.fallback_trash / "copy")
    durable.move(entry.fallback_trash / "copy", entry.fallback_trash / "tree")
    return store.amend(entry, aside=True)


def cut_off_from_git(entry: WorktreeEntry) -> None:
    """Overwrites the trashed worktree's `.git` file, so that any git command in there fails."""
    durable.write_atomically(entry.tree / ".git", _DEAD_GIT_FILE, entry.tree_scratch)
