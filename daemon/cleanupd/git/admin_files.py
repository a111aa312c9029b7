"""Reads the files in which git keeps one checkout's state, and writes a new admin directory from them."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cleanupd.git.commits import PLAIN_INDEX
from cleanupd.git.run import Git

_STATE_FILES = (
    *("MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD"),
    *("config.worktree", "info/sparse-checkout"),
)
_STATE_DIRECTORIES = ("rebase-merge", "rebase-apply", "sequencer")
_NAMES_A_COMMIT = re.compile(r"[A-Z_]+_HEAD|rebase-\w+/(orig-head|onto|autostash)")
_COMMIT_ID = re.compile(rb"(?m)^[0-9a-f]{40,64}$")


def read_state_files(admin: Path) -> dict[str, bytes]:
    """Returns the files of a paused merge, rebase or pick, and the checkout's own settings, by name."""
    names = list(_STATE_FILES)
    for folder in _STATE_DIRECTORIES:
        with suppress(FileNotFoundError, NotADirectoryError):
            names += (f"{folder}/{name}" for name in os.listdir(admin / folder))
    return _read_existing(admin, names)


def read_index_files(admin: Path) -> dict[str, bytes]:
    """Returns the index and, if it is split, the shared index that it names by its hash."""
    files = _read_existing(admin, ["index"])
    shared = (file.name for file in admin.glob("sharedindex.*") if re.fullmatch(r"\.([0-9a-f]{2})+", file.suffix))
    return files | _read_existing(admin, (it for it in shared if bytes.fromhex(it[12:]) in files.get("index", b"")))


def commits_of_paused_work(state_files: Mapping[str, bytes]) -> list[str]:
    texts = (content for name, content in state_files.items() if _NAMES_A_COMMIT.fullmatch(name))
    return sorted({commit.decode() for text in texts for commit in _COMMIT_ID.findall(text)})


def branch_being_rebased(state_files: Mapping[str, bytes]) -> tuple[str, str] | None:
    """Returns the branch to which a paused rebase will return, and the tip that it expects that branch to have."""
    for folder in ("rebase-merge", "rebase-apply"):
        ref, tip = (os.fsdecode(state_files.get(f"{folder}/{it}", b"")).strip() for it in ("head-name", "orig-head"))
        if ref.startswith("refs/heads/") and tip:
            return ref.removeprefix("refs/heads/"), tip
    return None


def write_admin(admin: Path, tree: Path, head: str, files: Mapping[str, bytes], born_ns: int) -> None:
    """Creates the admin directory of a worktree at `tree`. `head` is a commit, or the full name of a branch."""
    basics = {
        "HEAD": f"ref: {head}\n" if head.startswith("refs/") else f"{head}\n",
        "commondir": "../..\n",
        "gitdir": f"{tree}/.git\n",
    }
    for name, content in {**files, **{name: os.fsencode(text) for name, text in basics.items()}}.items():
        (admin / name).parent.mkdir(parents=True, exist_ok=True)
        (admin / name).write_bytes(content)
    os.utime(admin / "commondir", ns=(born_ns, born_ns))


def write_index_of(git: Git, git_dir: Path, commit: str, index: Path) -> None:
    """Writes an index file that has just the files of a commit."""
    git.at(git_dir)(*PLAIN_INDEX, "read-tree", commit, env={"GIT_INDEX_FILE": str(index)})


def _read_existing(admin: Path, names: Iterable[str]) -> dict[str, bytes]:
    files = {}
    for name in names:
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            files[name] = (admin / name).read_bytes()
    return files
