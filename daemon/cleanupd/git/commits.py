"""Making commits: in a checkout without what the user has staged, or with no checkout at all."""

import os
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from cleanupd.git.objects import flush_new_objects
from cleanupd.git.refs import flush_refs
from cleanupd.git.run import Git, GitError
from cleanupd.model.repo import Worktree

_PLAIN_INDEX = ("-c", "core.sparseCheckout=false", "-c", "index.sparse=false", "-c", "core.splitIndex=false")


def tracked_files(git: Git, *folders: str, has_head: bool = True) -> list[str]:
    """What the index or HEAD has."""
    return sorted(set(git.fields("ls-files", "-z", *(["--with-tree=HEAD"] if has_head else []), "--", *folders)))


def untracked_files(git: Git, *folders: str) -> list[str]:
    """Without the ignored ones."""
    return git.fields("ls-files", "-z", "--others", "--exclude-standard", "--", *folders)


def staged_blobs(git: Git, *folders: str) -> dict[str, str]:
    """By path, those that the index has and HEAD does not."""
    fields = git.fields("diff-index", "--cached", "--no-renames", "--diff-filter=AM", "-z", "HEAD", "--", *folders)
    return {path: about.split()[3] for about, path in zip(fields[::2], fields[1::2], strict=True)}


def would_be_stored_as(git: Git, path: str) -> str:
    """The blob that adding this file would make. Empty if it cannot be read."""
    return git("hash-object", "--", path, ok=(0, 128)).strip()


def store_blob(git: Git, path: str, content: bytes) -> str:
    """As if it were added at this path, so that a filter which encrypts such files applies."""
    return git("hash-object", "-w", "--stdin", f"--path={path}", stdin=os.fsdecode(content)).strip()


def commit_only(git: Git, git_dir: Path, checkout: Worktree, paths: Collection[str], message: str) -> None:
    """Commits these files as they are on disk, or their deletion."""
    git = git.at(checkout.admin, checkout.path)
    before = {line.partition("\t")[2]: line for line in git.fields("ls-files", "-z", "--stage")}
    git("update-index", "--add", "--remove", "-z", "--stdin", stdin=_ended(paths))
    try:
        staged = git.fields("diff-index", "--cached", "--name-only", "--no-renames", "-z", "HEAD", "--")
        flush_new_objects(git_dir)
        if changed := [path for path in staged if path in paths]:
            git(
                "commit",
                "--only",
                "-m",
                message,
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
                stdin=_ended(changed),
            )
    except GitError:
        # Or the user's next commit would take these along.
        absent = f"0 {'0' * len(checkout.tip or '')}\t"
        git("update-index", "-z", "--index-info", stdin=_ended(before.get(path, absent + path) for path in paths))
        raise
    flush_new_objects(git_dir)
    flush_refs(checkout.admin, ["HEAD"])
    flush_refs(git_dir, [f"refs/heads/{checkout.branch}"] if checkout.branch else [])


def write_commit(
    git: Git, git_dir: Path, parent: str, changes: Mapping[str, tuple[str, str] | None], message: str
) -> str:
    """`changes` has the new mode and blob of each path, or None to delete it. No ref, index or file is touched."""
    git = git.at(git_dir)
    lines = (f"{' '.join(new or ('0', '0' * len(parent)))}\t{path}" for path, new in changes.items())
    with tempfile.TemporaryDirectory(prefix="cleanupd-") as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git(*_PLAIN_INDEX, "read-tree", parent, env=env)
        git(*_PLAIN_INDEX, "update-index", "-z", "--index-info", stdin=_ended(lines), env=env)
        tree = git(*_PLAIN_INDEX, "write-tree", "--missing-ok", env=env).strip()
    signs = git("config", "--type=bool", "commit.gpgSign", ok=(0, 1)).strip() == "true"
    commit = git("commit-tree", *(["-S"] if signs else []), "-p", parent, "-m", message, tree).strip()
    flush_new_objects(git_dir)
    return commit


def merge_base(git: Git, one: str, other: str) -> str | None:
    return git("merge-base", one, other, ok=(0, 1)).strip() or None


def _ended(texts: Iterable[str]) -> str:
    return "".join(f"{text}\0" for text in texts)
