"""Making commits: in a checkout without what the user has staged, or with no checkout at all."""

import os
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from cleanupd.git.objects import flush_new_objects, list_tree
from cleanupd.git.refs import RefChange, flush_refs, update_refs
from cleanupd.git.run import Git, GitError, fields_of
from cleanupd.model.repo import Worktree

_PLAIN_INDEX = ("-c", "core.sparseCheckout=false", "-c", "index.sparse=false", "-c", "core.splitIndex=false")


def tracked_files(git: Git, *folders: str, has_head: bool = True) -> list[str]:
    """What the index or HEAD has."""
    options = ["--with-tree=HEAD"] if has_head else []
    return sorted(set(git.fields("ls-files", "-z", *options, "--", *folders)))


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
    """Commits these files as they are on disk, or their deletion. `git commit` would leave the index unflushed."""
    assert checkout.tip
    in_checkout = git.at(checkout.admin, checkout.path)
    before = _index(in_checkout)
    in_head = list_tree(in_checkout, checkout.tip)
    flush_new_objects(git_dir)
    in_checkout("update-index", "--add", "--remove", "-z", "--stdin", stdin=fields_of(paths))
    try:
        after = _index(in_checkout)
        if changes := {path: after.get(path) for path in paths if after.get(path) != in_head.get(path)}:
            commit = write_commit(git, checkout.admin, git_dir, checkout.tip, changes, message)
            ref = f"refs/heads/{checkout.branch}" if checkout.branch else "HEAD"
            update_refs(git, checkout.admin, [RefChange("update", ref, commit, checkout.tip)], f"commit: {message}")
            flush_refs(git_dir, [ref])
    except GitError:
        # Or the user's next commit would take these along.
        _set_entries(in_checkout, {path: before.get(path) for path in paths}, like=checkout.tip)
        raise
    flush_refs(checkout.admin, ["HEAD"])


def write_commit(
    git: Git, admin: Path, git_dir: Path, parent: str, changes: Mapping[str, tuple[str, str] | None], message: str
) -> str:
    """`changes` has the new mode and blob of each path, or None to delete it. No ref, index or file is touched."""
    git = git.at(admin)  # a checkout may have an identity of its own
    with tempfile.TemporaryDirectory(prefix="cleanupd-") as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git(*_PLAIN_INDEX, "read-tree", parent, env=env)
        _set_entries(git, changes, *_PLAIN_INDEX, like=parent, env=env)
        tree = git(*_PLAIN_INDEX, "write-tree", "--missing-ok", env=env).strip()
    signs = git("config", "--type=bool", "commit.gpgSign", ok=(0, 1)).strip() == "true"
    options = ["-S"] if signs else []
    commit = git("commit-tree", *options, "-p", parent, "-m", message, tree).strip()
    flush_new_objects(git_dir)
    return commit


def _index(git: Git) -> dict[str, tuple[str, str]]:
    rows = (line.partition("\t") for line in git.fields("ls-files", "-z", "--stage"))
    return {path: (about.split()[0], about.split()[1]) for about, _, path in rows}


def _set_entries(
    git: Git,
    entries: Mapping[str, tuple[str, str] | None],
    *options: str,
    like: str,
    env: Mapping[str, str] | None = None,
) -> None:
    lines = (f"{' '.join(entry or ('0', '0' * len(like)))}\t{path}" for path, entry in entries.items())
    git(*options, "update-index", "-z", "--index-info", stdin=fields_of(lines), env=env)
