"""Writes files from git's blobs, and checks beforehand that git has those blobs intact."""

import threading
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import IO, NamedTuple

from cleanupd.git.objects import STREAMING, is_partial, list_tree
from cleanupd.git.run import Git, GitError, lines_of

_BYTES_IN_MEMORY = 16 << 20


class Blob(NamedTuple):
    id: str
    size: int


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
            self._sizes.update(self._read_sizes(wanted - self._sizes.keys()))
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

    def _read_sizes(self, blobs: Set[str]) -> dict[str, int]:
        if not blobs:
            return {}
        lines = self._git("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=lines_of(blobs)).splitlines()
        return {blob: int(size) for blob, size in map(str.split, lines) if size.isdigit()}


def write_blobs(git: Git, git_dir: Path, files: Mapping[Path, Blob]) -> None:
    """Writes each blob's raw bytes to its path. Large blobs are streamed, so memory use is bounded."""
    git = git.at(git_dir)
    small = [(path, blob) for path, blob in files.items() if blob.size <= _BYTES_IN_MEMORY]
    for batch in _batches_by_size(small):
        output = git.raw("cat-file", "--batch", stdin=lines_of(blob.id for _, blob in batch))
        start = 0
        for path, blob in batch:
            header = f"{blob.id} blob {blob.size}\n".encode()
            if not output.startswith(header, start):
                raise GitError(f"git no longer has the blob {blob.id[:8]}")
            start += len(header) + blob.size + 1
            path.write_bytes(output[start - blob.size - 1 : start - 1])
    for path, blob in files.items():
        if blob.size > _BYTES_IN_MEMORY:
            with open(path, "wb") as file:
                stream_blob(git, git_dir, blob.id, file)


def stream_blob(git: Git, git_dir: Path, blob: str, sink: IO[bytes]) -> None:
    git.at(git_dir).drain(sink, *STREAMING, "cat-file", "blob", blob)


def _batches_by_size(files: list[tuple[Path, Blob]]) -> Iterator[list[tuple[Path, Blob]]]:
    while files:
        batch, size = [], 0
        while files and size < _BYTES_IN_MEMORY:
            batch.append(files.pop())
            size += batch[-1][1].size
        yield batch
