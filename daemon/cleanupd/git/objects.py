"""Git's objects: keeping some outside the repo, and seeing that they are whole and on disk."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from cleanupd.git.history import revision_range
from cleanupd.git.rewriting import rewrite
from cleanupd.git.run import Git, lines_of
from cleanupd.system import durable

_SECONDS_UNFLUSHED = 600  # Linux writes back within a minute, unless it is set to spare a battery
_LIST_OBJECTS = ("rev-list", "--objects", "--missing=allow-any", "--ignore-missing")
STREAMING = ("-c", "core.bigFileThreshold=16m", "-c", "core.packedGitWindowSize=32m", "-c", "core.packedGitLimit=128m")


def borrows_objects(git_dir: Path) -> bool:
    """From an alternate, whose garbage collection knows nothing of this repo's refs."""
    alternates = git_dir / "objects/info/alternates"
    return os.path.isfile(alternates) and bool(alternates.read_bytes().strip())


def remembers_conflicts(admin: Path) -> bool:
    """Then its index names blobs that no commit need have."""
    return os.path.isfile(admin / "index") and b"REUC" in (admin / "index").read_bytes()


def objects_beyond(git: Git, git_dir: Path, wanted: Iterable[str], safe: Iterable[str]) -> str:
    """A list for `pack_aside`: all that `wanted` need, and the commits in `safe` do not have."""
    return git.at(git_dir)(*_LIST_OBJECTS, "--stdin", "--", stdin=revision_range(wanted, safe))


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
            git.at(git_dir).feed(source, *STREAMING, "index-pack", "--stdin")
        durable.flush([git_dir / "objects/pack"])
    forgotten = _words(store / "info/shallow") - _words(git_dir / "shallow")
    if ends := [commit for commit in sorted(forgotten) if not has_history(git, git_dir, [commit])]:
        rewrite(git_dir / "shallow", lambda draft: draft.write_text(draft.read_text() + lines_of(ends)))


def has_history(git: Git, git_dir: Path, commits: Sequence[str], store: Path | None = None) -> bool:
    """Whether the repo and `store` between them have every object that these commits need."""
    missing = "allow-promisor" if is_partial(git_dir) else "error"
    # What follows --ignore-missing may be broken, as another branch is not our concern.
    command = ("rev-list", "--objects", "--quiet", f"--missing={missing}", "--stdin", "--ignore-missing", "--not")
    env = _through(store) if store and os.path.isfile(store / "info/alternates") else None
    # To stop at HEAD is enough for most, and spares reading every branch.
    stops = ("HEAD", "--branches")
    return any(git.at(git_dir).succeeds(*command, known, "--", stdin=lines_of(commits), env=env) for known in stops)


def flush_new_objects(git_dir: Path) -> None:
    """The user's own git does not, so a file could be the only copy on disk of a blob that git seems to have."""
    since = time.time() - _SECONDS_UNFLUSHED
    new = []
    for folder in git_dir.glob("objects/??"):
        with suppress(FileNotFoundError):  # a gc is packing them, and it flushes its packs
            if os.stat(folder).st_mtime >= since:
                new += [folder, *(file for file in folder.iterdir() if _written_at(file) >= since)]
    durable.flush(new)


def list_tree(git: Git, commit: str, *paths: str, recursive: bool = True) -> dict[str, tuple[str, str]]:
    """The mode and id at each path."""
    options = ["-r"] if recursive else []
    lines = git.fields("ls-tree", "-z", "--full-tree", *options, commit, "--", *paths)
    files = {}
    for line in lines:
        about, _, path = line.partition("\t")
        mode, _, object_id = about.split()
        files[path] = mode, object_id
    return files


def _words(file: Path) -> set[str]:
    return set(file.read_text().split()) if file.exists() else set()


def is_partial(git_dir: Path) -> bool:
    return any(git_dir.glob("objects/pack/*.promisor"))


def _written_at(file: Path) -> float:
    try:
        return os.lstat(file).st_mtime
    except FileNotFoundError:
        return 0


def _through(store: Path) -> dict[str, str]:
    return {"GIT_OBJECT_DIRECTORY": str(store)}
