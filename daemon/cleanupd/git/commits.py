"""Makes commits, either in a checkout without taking along what the user has staged, or with no checkout at all."""

import os
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from cleanupd.git.objects import flush_new_objects, list_tree
from cleanupd.git.refs import RefChange, flush_refs, update_refs
from cleanupd.git.run import Git, GitError, fields_of
from cleanupd.model.repo import Worktree

PLAIN_INDEX = ("-c", "core.sparseCheckout=false", "-c", "index.sparse=false", "-c", "core.splitIndex=false")


def tracked_files(git: Git, *folders: str, has_head: bool = True) -> list[str]:
    """Returns the files in these folders that the index or HEAD has."""
    options = ["--with-tree=HEAD"] if has_head else []
    return sorted(set(git.fields("ls-files", "-z", *options, "--", *folders)))


def untracked_files(git: Git, *folders: str) -> list[str]:
    """Returns the untracked files in these folders, without the ignored ones."""
    return git.fields("ls-files", "-z", "--others", "--exclude-standard", "--", *folders)


def staged_blobs(git: Git, *folders: str) -> dict[str, str]:
    """Returns the blob of each added or modified file that is staged in these folders, by path."""
    fields = git.fields("diff-index", "--cached", "--no-renames", "--diff-filter=AM", "-z", "HEAD", "--", *folders)
    return {path: meta.split()[3] for meta, path in zip(fields[::2], fields[1::2], strict=True)}


def blob_id_of_file(git: Git, path: str) -> str:
    """Returns the id of the blob that `git add` would make of a file, or "" if the file cannot be read."""
    return git("hash-object", "--", path, ok=(0, 128)).strip()


def store_blob(git: Git, path: str, content: bytes) -> str:
    """Stores content as if it were added at `path`, so that filters such as encryption apply. Returns the blob's id."""
    return git("hash-object", "-w", "--stdin", f"--path={path}", stdin=os.fsdecode(content)).strip()


def commit_only(git: Git, git_dir: Path, checkout: Worktree, paths: Collection[str], message: str) -> None:
    """Commits these files as they are on disk, or their deletion. `git commit` would leave the index unflushed."""
    assert checkout.tip
    in_checkout = git.at(checkout.admin, checkout.path)
    before = _read_index(in_checkout)
    in_head = list_tree(in_checkout, checkout.tip)
    flush_new_objects(git_dir)
    in_checkout("update-index", "--add", "--remove", "-z", "--stdin", stdin=fields_of(paths))
    try:
        after = _read_index(in_checkout)
        if changes := {path: after.get(path) for path in paths if after.get(path) != in_head.get(path)}:
            commit = write_commit(git, checkout.admin, git_dir, checkout.tip, changes, message)
            ref = f"refs/heads/{checkout.branch}" if checkout.branch else "HEAD"
            update_refs(git, checkout.admin, [RefChange("update", ref, commit, checkout.tip)], f"commit: {message}")
            flush_refs(git_dir, [ref])
    except GitError:
        # Unstage the files, or the user's next commit would include them.
        set_index_entries(in_checkout, {path: before.get(path) for path in paths}, sample_id=checkout.tip)
        raise
    flush_refs(checkout.admin, ["HEAD"])


def write_commit(
    git: Git, admin: Path, git_dir: Path, parent: str, changes: Mapping[str, tuple[str, str] | None], message: str
) -> str:
    """Writes a commit on top of `parent` and returns its id, without touching any ref, index or file.

    `changes` has the new mode and blob of each path, or None to delete the path.
    """
    git = git.at(admin)  # a checkout may have its own user.name and user.email
    with tempfile.TemporaryDirectory(prefix="cleanupd-") as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git(*PLAIN_INDEX, "read-tree", parent, env=env)
        set_index_entries(git, changes, *PLAIN_INDEX, sample_id=parent, env=env)
        tree = git(*PLAIN_INDEX, "write-tree", "--missing-ok", env=env).strip()
    signs = git("config", "--type=bool", "commit.gpgSign", ok=(0, 1)).strip() == "true"
    options = ["-S"] if signs else []
    commit = git("commit-tree", *options, "-p", parent, "-m", message, tree).strip()
    flush_new_objects(git_dir)
    return commit


def _read_index(git: Git) -> dict[str, tuple[str, str]]:
    rows = (line.partition("\t") for line in git.fields("ls-files", "-z", "--stage"))
    return {path: (meta.split()[0], meta.split()[1]) for meta, _, path in rows}


def set_index_entries(
    git: Git,
    entries: Mapping[str, tuple[str, str] | None],
    *options: str,
    sample_id: str,
    env: Mapping[str, str] | None = None,
) -> None:
    """Sets the mode and blob of index entries; None removes an entry. `sample_id` gives the length of an object id."""
    lines = (f"{' '.join(entry or ('0', '0' * len(sample_id)))}\t{path}" for path, entry in entries.items())
    git(*options, "update-index", "-z", "--index-info", stdin=fields_of(lines), env=env)
