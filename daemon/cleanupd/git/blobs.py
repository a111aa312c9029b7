"""Reads git's blobs and writes files from them, and checks beforehand that git has those blobs intact."""

import threading
from collections.abc import Collection, Iterator, Mapping, Set
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

from cleanupd.git.objects import STREAMING, is_partial, list_tree
from cleanupd.git.run import Git, GitError, lines_of

T = TypeVar("T")
BYTES_IN_MEMORY = 16 << 20


class Blob(NamedTuple):
    id: str
    size: int


class ObjectInfo(NamedTuple):
    id: str
    size: int
    type: str


class Blobs:
    """Looks up one repo's blobs for one batch of work. Worktrees share most blobs, so each answer is cached."""

    def __init__(self, git: Git, git_dir: Path) -> None:
        self._git = git.at(git_dir)
        self._is_partial = is_partial(git_dir)
        self._sizes: dict[str, int] = {}
        self._intact: set[str] = set()
        self._lock = threading.Lock()

    def of(self, commit: str) -> dict[str, Blob]:
        """Returns the blob of each regular file in a commit, by path. Blobs that the repo lacks are left out."""
        files = {path: blob for path, (mode, blob) in list_tree(self._git, commit).items() if mode.startswith("100")}
        wanted = set(files.values())
        if self._is_partial:  # git would try to fetch a blob that it lacks, merely to tell its size
            options = ("--objects", "--no-object-names", "--missing=allow-any")
            wanted &= set(self._git("rev-list", *options, f"{commit}^{{tree}}", "--").split())
        with self._lock:
            self._sizes.update(read_sizes(self._git, wanted - self._sizes.keys()))
        return {path: Blob(blob, self._sizes[blob]) for path, blob in files.items() if blob in self._sizes}

    def are_intact(self, blobs: Set[str]) -> bool:
        """Tells whether git can read each of these blobs to its end, and finds its hash correct."""
        command = (*STREAMING, "rev-list", "--objects", "--verify-objects", "--quiet", "--stdin", "--")
        with self._lock:
            unchecked = blobs - self._intact
            if unchecked and not self._git.succeeds(*command, stdin=lines_of(unchecked)):
                return False
            self._intact.update(unchecked)
        return True


def find_blob(git: Git, revision: str, path: str) -> str | None:
    """Returns the blob of a file in a commit, or in the index if `revision` is `:0`. None if there is no such file."""
    found = git("cat-file", "--batch-check=%(objecttype) %(objectname)", "-z", stdin=f"{revision}:{path}\0").split()
    return found[1] if found[0] == "blob" else None


def describe_objects(git: Git, ids: Collection[str]) -> dict[str, ObjectInfo]:
    """Returns the size and type of each object. Those that the repo lacks are left out."""
    lines = git("cat-file", "--batch-check", stdin=lines_of(ids)).splitlines() if ids else []
    rows = (row for row in map(str.split, lines) if len(row) == 3)
    return {name: ObjectInfo(name, int(size), kind) for name, kind, size in rows}


def read_sizes(git: Git, blobs: Set[str]) -> dict[str, int]:
    return {name: info.size for name, info in describe_objects(git, blobs).items()}


def read_objects(git: Git, objects: Mapping[T, ObjectInfo]) -> Iterator[tuple[T, bytes]]:
    """Yields each key with its object's raw bytes."""
    for batch in _batches_by_size(list(objects.items())):
        output = git.raw("cat-file", "--batch", stdin=lines_of(info.id for _, info in batch))
        start = 0
        for key, info in batch:
            header = f"{info.id} {info.type} {info.size}\n".encode()
            if not output.startswith(header, start):
                raise GitError(f"git no longer has the {info.type} {info.id[:8]}")
            start += len(header) + info.size + 1
            yield key, output[start - info.size - 1 : start - 1]


def read_blobs(git: Git, blobs: Mapping[T, Blob]) -> Iterator[tuple[T, bytes]]:
    """Yields each key with its blob's raw bytes. Blobs larger than `BYTES_IN_MEMORY` are left out."""
    return read_objects(git, {key: ObjectInfo(*it, "blob") for key, it in blobs.items() if it.size <= BYTES_IN_MEMORY})


def write_blobs(git: Git, git_dir: Path, files: Mapping[Path, Blob]) -> None:
    """Writes each blob's raw bytes to its path. Large blobs are streamed, so memory use is bounded."""
    for path, content in read_blobs(git.at(git_dir), files):
        path.write_bytes(content)
    for path, blob in files.items():
        if blob.size > BYTES_IN_MEMORY:
            with open(path, "wb") as file:
                stream_blob(git, git_dir, blob.id, file)


def stream_blob(git: Git, git_dir: Path, blob: str, sink: IO[bytes]) -> None:
    git.at(git_dir).drain(sink, *STREAMING, "cat-file", "blob", blob)


def _batches_by_size(files: list[tuple[T, ObjectInfo]]) -> Iterator[list[tuple[T, ObjectInfo]]]:
    while files:
        batch, size = [], 0
        while files and size < BYTES_IN_MEMORY:
            batch.append(files.pop())
            size += batch[-1][1].size
        yield batch
