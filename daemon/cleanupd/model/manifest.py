"""The record of one action in the trash: enough to list it and take it back without the ledger."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, structs

from cleanupd.model.facts import ReflogEntry
from cleanupd.model.report import Item, Outcome

FORMAT = 1
HIDDEN_PREFIX = ".cleanupd-"  # of what an action keeps outside the trash


class SavedBranch(Struct, frozen=True):
    name: str
    config: dict[str, tuple[str, ...]]
    reflog: tuple[ReflogEntry, ...]


class SavedSubmodule(Struct, frozen=True):
    path: str  # relative to the worktree
    git_dir: str  # relative to the worktree's admin directory


class SavedWorktree(Struct, frozen=True):
    admin_name: str
    pointer: str | None  # the text of its .git file; None if the directory was missing
    submodules: tuple[SavedSubmodule, ...] = ()
    born_ns: int | None = None  # tells its admin directory from that of a later worktree at the same path


class OwedSummary(Struct, frozen=True):
    folder: str
    stem: str
    reason: str
    detail: str
    completed_at: str | None
    coverage_target: float | None = None


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    state: Literal["acting", "done", "restoring", "purging"] = "acting"
    action: int
    sweep: int | None
    time: float
    repo: str
    kind: Literal["worktree", "branch", "lineage"]
    target: str
    reason: str
    detail: str
    pr: int | None = None
    issue: int | None = None
    bytes: int = 0
    mode: int | None = None  # of the directory, if there was one
    aside: bool = False  # the directory is kept beside its old place, as the trash is on another filesystem
    lineage_home: str | None = None
    owed_summaries: tuple[OwedSummary, ...] = ()
    summary_digests: dict[str, str] = {}  # by path: undo removes only a summary that nobody has edited

    # Worktrees and branches
    tip: str | None = None
    branch: SavedBranch | None = None
    branch_stayed: bool = False  # it was checked out elsewhere
    worktree: SavedWorktree | None = None
    caches: tuple[str, ...] = ()
    compacted: bool = False

    # Lineage folders
    method: Literal["rename", "trash", "copy"] | None = None
    destination: str | None = None
    inode: int | None = None
    uncommitted_in: str | None = None  # the checkout in which git tracked the folder, until the move is committed

    # Through the json module, which unlike msgspec's keeps file names that are not UTF-8.
    def to_json(self) -> str:
        return json.dumps(msgspec.to_builtins(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "Manifest":
        """Raises ValueError for one that is damaged, or from a newer version."""
        fields = json.loads(text)
        if not isinstance(fields, dict) or fields.get("format") != FORMAT:
            raise ValueError("it is not in this version's format")
        return msgspec.convert(fields, cls)

    def follow_repo(self, repo: str) -> None:
        """If the repo has been renamed, what lay inside it lies inside it still."""
        old = self.repo

        def moved(path: str) -> str:
            return repo + path.removeprefix(old) if f"{path}/".startswith(f"{old}/") else path

        for name in ("repo", "target", "lineage_home", "destination", "uncommitted_in"):
            setattr(self, name, getattr(self, name) and moved(getattr(self, name)))
        self.owed_summaries = tuple(structs.replace(owed, folder=moved(owed.folder)) for owed in self.owed_summaries)
        self.summary_digests = {moved(path): digest for path, digest in self.summary_digests.items()}

    def item(self, outcome: Outcome, detail: str | None = None) -> Item:
        done = outcome == "done"
        return Item(
            *(self.repo, self.kind, self.target, outcome, self.reason, detail or self.detail, self.pr, self.issue),
            action=self.action,
            bytes=self.bytes if done else None,
            destination=self.destination if done else None,
        )


@dataclass(frozen=True, slots=True)
class Entry:
    """A directory in the trash, `<common git dir>/cleanupd/<action>-<random>`."""

    path: Path
    manifest: Manifest

    @property
    def git_dir(self) -> Path:
        return self.path.parent.parent

    @property
    def target(self) -> Path:
        return Path(self.manifest.target)

    @property
    def hidden_name(self) -> str:
        return HIDDEN_PREFIX + self.path.name

    @property
    def annex(self) -> Path:
        """Holds the directory instead, if it cannot be renamed into the trash."""
        return self.target.parent / self.hidden_name

    @property
    def tree(self) -> Path:
        return (self.annex if self.manifest.aside else self.path) / "tree"

    @property
    def scratch(self) -> Path:
        """For writing a file whole before it is renamed into the tree."""
        return self.tree.with_name("scratch")

    @property
    def admin(self) -> Path:
        return self.path / "admin"

    @property
    def pin(self) -> str:
        return f"refs/cleanupd/{self.path.name}"

    @property
    def lock_reason(self) -> str:
        return f"cleanupd action {self.path.name}"
