"""Git's objects: keeping some outside the repo, and reading files back out of them."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from cleanupd.git.history import span
from cleanupd.git.rewriting import rewrite
from cleanupd.git.run import Git, GitError, lines_of
from cleanupd.system import durable

_BYTES_IN_MEMORY = 16 << 20
_SECONDS_UNFLUSHED = 600  # Linux writes back within a minute, unless it is set to spare a battery
_LIST_OBJECTS = ("rev-list", "--objects", "--missing=allow-any", "--ignore-missing")
_STREAMING = ("-c", "core.bigFileThreshold=16m", "-c", "core.packedGitWindowSize=32m", "-c", "core.packedGitLimit=128m")


class Blob(NamedTuple):
    id: str
    size: int


def borrows_objects(git_dir: Path) -> bool:
    """From an alternate, whose garbage collection knows nothing of this repo's refs."""
    alternates = git_dir / "objects/info/alternates"
    return os.path.isfile(alternates) and bool(alternates.read_bytes().strip())


def remembers_conflicts(admin: Path) -> bool:
    """Then its index names blobs that no commit need have."""
    return os.path.isfile(admin / "index") and b"REUC" in (admin / "index").read_bytes()


def objects_beyond(git: Git, git_dir: Path, wanted: Iterable[str], safe: Iterable[str]) -> str:
    """A list for `pack_aside`: all that `wanted` need, and the commits in `safe` do not have."""
    return git.at(git_dir)(*_LIST_OBJECTS, "--stdin", "--", stdin=span(wanted, safe))


def objects_of_index(git: Git, admin: Path, head: str) -> str:
    """A list for `pack_aside`: all that one checkout's index needs, and its HEAD does not have."""
    return git.at(admin)(*_LIST_OBJECTS, "--single-worktree", "--indexed-objects", f"^{head}^{{tree}}", "--")


def pack_aside(git: Git, git_dir: Path, store: Path, listing: str) -> None:
    """Into an object directory in a trash entry. Git reads the repo's own objects through it, wherever that moves."""
    if not listing:
        return
    for folder in ("info", "pack"):
        durable.make_directory(store / folder)
    durable.write_whole(store / "info/alternates", b"../../../objects\n", store / "info/scratch")
    # A gc forgets where a shallow history ends once no ref leads there.
    if ends := _words(git_dir / "shallow").intersection(line.partition(" ")[0] for line in listing.split("\n")):
        durable.write_whole(store / "info/shallow", lines_of(sorted(ends)).encode(), store / "info/scratch")
    git.at(git_dir)("pack-objects", "-q", str(store / "pack/pack"), stdin=listing, env=_through(store))
    durable.flush([store / "pack"])


def take_in(git: Git, git_dir: Path, store: Path) -> None:
    """Gives the repo all that `pack_aside` put there."""
    for pack in store.glob("pack/pack-*.pack"):
        with open(pack, "rb") as source:
            git.at(git_dir).feed(source, *_STREAMING, "index-pack", "--stdin")
        durable.flush([git_dir / "objects/pack"])
    forgotten = _words(store / "info/shallow") - _words(git_dir / "shallow")
    if ends := [commit for commit in sorted(forgotten) if not has_history(git, git_dir, [commit])]:
        rewrite(git_dir / "shallow", lambda draft: draft.write_text(draft.read_text() + lines_of(ends)))


def has_history(git: Git, git_dir: Path, commits: Sequence[str], store: Path | None = None) -> bool:
    """Whether the repo and `store` between them have every object that these commits need."""
    missing = "allow-promisor" if _is_partial(git_dir) else "error"
    # What follows --ignore-missing may be broken, as another branch is not our concern.
    command = ("rev-list", "--objects", "--quiet", f"--missing={missing}", "--stdin", "--ignore-missing", "--not")
    env = _through(store) if store and os.path.isfile(store / "info/alternates") else None
    # To stop at the trunk is enough for most, and spares reading every branch.
    stops = (("HEAD", "refs/remotes/origin/HEAD"), ("--branches",))
    return any(git.at(git_dir).succeeds(*command, *known, "--", stdin=lines_of(commits), env=env) for known in stops)


def are_intact(git: Git, git_dir: Path, blobs: Iterable[str]) -> bool:
    """Git reads each of them to its end, and checks its hash."""
    command = (*_STREAMING, "rev-list", "--objects", "--verify-objects", "--quiet", "--stdin", "--")
    return git.at(git_dir).succeeds(*command, stdin=lines_of(blobs))


def flush_new_objects(git_dir: Path) -> None:
    """The user's own git does not, so a file could be the only copy on disk of a blob that git seems to have."""
    since, new = time.time() - _SECONDS_UNFLUSHED, []
    for folder in git_dir.glob("objects/??"):
        with suppress(FileNotFoundError):  # a gc is packing them, and it flushes its packs
            if os.stat(folder).st_mtime >= since:
                new += [folder, *(file for file in folder.iterdir() if _written_at(file) >= since)]
    durable.flush(new)


def blobs_of(git: Git, git_dir: Path, commit: str) -> dict[str, Blob]:
    """The ordinary files of a commit whose content git really has, by path."""
    git = git.at(git_dir)
    if not _is_partial(git_dir):
        rows = (line.split(maxsplit=3) for line in git.fields("ls-tree", "-r", "-z", "--long", commit))
        files = ((blob, *rest.split("\t", 1)) for mode, _, blob, rest in rows if mode.startswith("100"))
        return {path: Blob(blob, int(size)) for blob, size, path in files if size.isdigit()}
    # Here git would try to fetch a blob that it lacks, merely to tell its size.
    present = git("rev-list", "--objects", "--no-object-names", "--missing=allow-any", f"{commit}^{{tree}}", "--")
    sizes = dict(
        map(str.split, git("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=present).splitlines())
    )
    return {
        path: Blob(blob, int(sizes[blob]))
        for path, (mode, blob) in list_tree(git, commit).items()
        if mode.startswith("100") and sizes.get(blob, "").isdigit()
    }


def list_tree(git: Git, commit: str, *paths: str, recursive: bool = True) -> dict[str, tuple[str, str]]:
    """The mode and id at each path."""
    lines = git.fields("ls-tree", "-z", "--full-tree", *(["-r"] if recursive else []), commit, "--", *paths)
    rows = (line.partition("\t") for line in lines)
    return {path: (about.split()[0], about.split()[2]) for about, _, path in rows}


def write_blobs(git: Git, git_dir: Path, files: Mapping[Path, Blob]) -> None:
    """Their raw bytes. Memory does not grow with their size."""
    git = git.at(git_dir)
    small = [(path, blob) for path, blob in files.items() if blob.size <= _BYTES_IN_MEMORY]
    for batch in _by_size(small):
        output, start = git.raw("cat-file", "--batch", stdin=lines_of(blob.id for _, blob in batch)), 0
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
    git.at(git_dir).drain(sink, *_STREAMING, "cat-file", "blob", blob)


def _by_size(files: list[tuple[Path, Blob]]) -> Iterator[list[tuple[Path, Blob]]]:
    while files:
        batch, size = [], 0
        while files and size < _BYTES_IN_MEMORY:
            batch.append(files.pop())
            size += batch[-1][1].size
        yield batch


def _words(file: Path) -> set[str]:
    return set(file.read_text().split()) if file.exists() else set()


def _is_partial(git_dir: Path) -> bool:
    return any(git_dir.glob("objects/pack/*.promisor"))


def _written_at(file: Path) -> float:
    try:
        return os.lstat(file).st_mtime
    except FileNotFoundError:
        return 0


def _through(store: Path) -> dict[str, str]:
    return {"GIT_OBJECT_DIRECTORY": str(store)}
