"""Keeps hard links to Git LFS files in a trash entry, because `git lfs prune` may delete them from the LFS store."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from cleanupd.git.run import Git
from cleanupd.system import durable

LARGEST_POINTER = 1024

_OID_LINE = re.compile(rb"^oid sha256:([0-9a-f]{64})$", re.MULTILINE)


def find_store(git_dir: Path, config: Mapping[str, tuple[str, ...]]) -> Path | None:
    """Returns the directory of a repo's LFS objects, if it exists."""
    store = _store_path(git_dir, config)
    return store if os.path.isdir(store) else None


def object_path(store: Path, oid: str) -> Path:
    return store / oid[:2] / oid[2:4] / oid


def oid_of(path: str | Path) -> str:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def referenced_oids(git: Git, git_dir: Path, listing: str) -> set[str]:
    """Returns the LFS object ids that pointer blobs name. `listing` is the output of `git rev-list --objects`."""
    git = git.at(git_dir)
    form = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(rest)"
    rows = (line.split(" ", 3) for line in git("cat-file", form, stdin=listing).split("\n")[:-1])
    small = "".join(f"{row[0]}\n" for row in rows if row[1] == "blob" and int(row[2]) < LARGEST_POINTER)
    return {oid.decode() for oid in _OID_LINE.findall(git.raw("cat-file", "--batch", stdin=small))}


def link_from_store(store: Path, oids: Iterable[str], folder: Path) -> None:
    """Hard-links LFS objects into `folder`. Skips any that are missing, or that are on another filesystem."""
    if wanted := [oid for oid in oids if os.path.isfile(object_path(store, oid))]:
        durable.make_directory(folder)
        durable.link_all((object_path(store, oid), folder / oid) for oid in wanted)


def link_into_store(folder: Path, git_dir: Path, config: Mapping[str, tuple[str, ...]]) -> None:
    """Hard-links the objects in `folder` back into the LFS store, where a restored commit may need them."""
    store = _store_path(git_dir, config)
    missing = [oid for oid in os.listdir(folder) if not os.path.lexists(object_path(store, oid))]
    for oid in missing:
        durable.make_directory(object_path(store, oid).parent)
    durable.link_all((folder / oid, object_path(store, oid)) for oid in missing)


def _store_path(git_dir: Path, config: Mapping[str, tuple[str, ...]]) -> Path:
    return git_dir / config.get("lfs.storage", ("lfs",))[-1] / "objects"
