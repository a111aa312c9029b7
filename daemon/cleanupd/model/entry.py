"""Defines trash entries. An entry is enough to undo an action without the ledger.

Entries are immutable, and only `trash.store` changes their state. `manifest.py` stores the fields under their
names, so a stored name never changes, and a new field needs a default.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, Literal

import msgspec
from msgspec import Struct

from cleanupd.model.facts import ReflogEntry
from cleanupd.model.report import Item, Outcome, Reason

HIDDEN_PREFIX = ".cleanupd-"  # starts the name of every directory that an action keeps outside the trash
MAX_OWN_FILES = 100  # that a manifest lists, as every sweep reads it

State = Literal["acting", "done", "restoring", "purging"]
ArchiveMethod = Literal["rename", "trash", "copy"]


class SavedBranch(Struct, frozen=True):
    name: str
    config: dict[str, tuple[str, ...]]
    reflog: tuple[ReflogEntry, ...]


class SavedSubmodule(Struct, frozen=True):
    path: str  # relative to the worktree
    git_dir: str  # relative to the worktree's admin directory


class OwedSummary(Struct, frozen=True):
    """Describes a learning summary that the action has yet to write."""

    folder: str
    stem: str  # the summary's file name, without `.md` or `.json`
    reason: str
    detail: str
    completed_at: str | None
    coverage_target: float | None = None
    withheld: tuple[str, ...] = ()  # ignored files, which the summary must not quote


class TrunkProof(Struct, frozen=True):
    """Records that only git's history proved a removal safe. A reset of the trunk can make that proof false."""

    commits: tuple[str, ...]  # the commits that were found in a trunk
    trunk_tips: tuple[str, ...] = ()  # at the time of the removal


class BaseEntry(Struct, frozen=True, kw_only=True, tag_field="type"):
    kind: ClassVar[Literal["worktree", "branch", "lineage", "caches"]]

    path: Path  # `<common git dir>/cleanupd/<action>-<random>`
    state: State = "acting"
    action: int
    sweep: int | None
    time: float
    repo: str
    target: str
    reason: str
    detail: str
    pr: int | None = None
    issue: int | None = None
    bytes: int = 0
    uptime: tuple[str, float] | None = None  # the boot's id and the seconds since it, at `time`
    corrected_time: float | None = None  # replaces `time` if the clock has turned out to be wrong
    renewed_at: float = 0.0  # when its retention was last restarted
    trunk_proof: TrunkProof | None = None
    ignored_work: tuple[str, ...] | None = ()  # the first few paths; None if an older version did not look
    set_aside: tuple[str, ...] = ()  # files saved from its caches, by their path in the worktree
    restore_to: str | None = None  # from `undo --to`; it is set only while that undo is under way

    @property
    def git_dir(self) -> Path:
        return self.path.parent.parent

    @property
    def hidden_name(self) -> str:
        return HIDDEN_PREFIX + self.path.name

    @property
    def pin(self) -> str:
        """Returns the ref that keeps the entry's commits from git's garbage collection."""
        return f"refs/cleanupd/{self.path.name}"

    @property
    def objects(self) -> Path:
        """Returns the object directory with the git objects that undo needs and the pin does not keep."""
        return self.path / "objects"

    @property
    def large_files(self) -> Path:
        """Returns the directory of hard links into the repo's LFS store, each named by its hash."""
        return self.path / "lfs"

    @property
    def set_aside_directory(self) -> Path:
        return self.path / "set-aside"

    @property
    def scratch(self) -> Path:
        """Returns the temporary path for atomic writes into the entry or the git directory."""
        return self.path / "scratch"

    @property
    def action_label(self) -> str:
        """Returns the text that identifies this action in a worktree lock and in reflog messages."""
        return f"cleanupd action {self.path.name}"

    @property
    def is_parked(self) -> bool:
        return self.reason == Reason.PARKED

    @property
    def may_hold_unfinished_work(self) -> bool:
        return self.reason in (Reason.PARKED, Reason.DISCARDED, Reason.VANISHED)

    # Each kind of entry overrides those of the following that apply to it.

    @property
    def belongs_to(self) -> str:
        """Returns the target, or for external output the worktree that it was built for."""
        return self.target

    @property
    def archived_to(self) -> str | None:
        """Returns the place in `done` where a lineage folder was archived."""
        return None

    @property
    def on_branch(self) -> str | None:
        """Returns the branch that was deleted, or that the worktree had checked out."""
        return None

    @property
    def saved_branches(self) -> list[SavedBranch]:
        """Returns the branches that an undo restores."""
        return []

    @property
    def commits(self) -> tuple[str, ...]:
        """Returns every commit that the worktree or branch is known to have been at, the tip first."""
        return ()

    @property
    def restore_path(self) -> Path:
        """Returns where an undo or a rollback puts the target's directory."""
        return Path(self.restore_to or self.target)

    @property
    def holds_files(self) -> bool:
        """Tells whether the action moves the target's directory to `tree`."""
        return False

    @property
    def tree(self) -> Path:
        """Returns where the entry keeps the files that the action moved."""
        return self.path / "tree"

    @property
    def moved_to(self) -> Path | None:
        """Returns where the action moves the target's directory, which may be outside the trash."""
        return None

    @property
    def is_outside_repo(self) -> bool:
        """Tells whether `tree` lies beside the target, because the trash is on another filesystem."""
        return False

    @property
    def can_undo(self) -> bool:
        return True

    @property
    def can_compact(self) -> bool:
        return False

    @property
    def owes_summaries(self) -> bool:
        return False

    @property
    def is_unfinished(self) -> bool:
        """Tells whether recovery has work here. Even a done entry may lack a summary, a note or an up-to-date pin."""
        return self.state != "done" or self.owes_summaries

    @property
    def earlier_times(self) -> Iterable[float]:
        """Returns the times of events before the action. If one is later than `time`, the clock was wrong."""
        return ()

    @property
    def display_state(self) -> str:
        """Returns the word that `trash list` shows for a done entry."""
        return "whole"

    @property
    def bulk_location(self) -> Path:
        """Returns a path on the filesystem that holds most of the entry's bytes."""
        return self.tree if self.is_outside_repo else self.path

    def item(self, outcome: Outcome, detail: str | None = None) -> Item:
        done = outcome == "done"
        return Item(
            self.repo,
            self.kind,
            self.target,
            outcome,
            self.reason,
            detail or self.detail,
            self.pr,
            self.issue,
            action=self.action,
            bytes=self.bytes if done else None,
            destination=self.archived_to if done else None,
            ignored_work=(self.ignored_work or ()) if done else (),
            set_aside=self.set_aside if done else (),
        )


class DirectoryEntry(BaseEntry, frozen=True, kw_only=True):
    """Records an action that moves a directory, and may put lineage in `done`."""

    mode: int | None = None  # the directory's permissions before the move
    aside: bool = False  # the directory is in the fallback trash. This has nothing to do with `set_aside`.
    lineage_home: str | None = None  # the `done` directory
    owed_summaries: tuple[OwedSummary, ...] = ()
    summary_digests: dict[str, str] = {}  # by path, so that undo removes only a summary that nobody has edited

    @property
    def original_path(self) -> Path:
        return Path(self.target)

    @property
    def fallback_trash(self) -> Path:
        """Returns the hidden directory beside the target, which is used if the trash is on another filesystem."""
        return self.original_path.parent / self.hidden_name

    @property
    def tree(self) -> Path:
        return (self.fallback_trash if self.aside else self.path) / "tree"

    @property
    def moved_to(self) -> Path:
        return self.tree

    @property
    def is_outside_repo(self) -> bool:
        return self.aside

    @property
    def owes_summaries(self) -> bool:
        return bool(self.owed_summaries)

    @property
    def tree_scratch(self) -> Path:
        """Returns the temporary path for atomic writes into `tree`."""
        return self.tree.with_name("scratch")


class WorktreeEntry(DirectoryEntry, frozen=True, kw_only=True, tag="worktree"):
    kind = "worktree"

    tip: str
    visited: tuple[str, ...] = ()  # every commit that its reflogs and per-worktree refs name
    pinned_instead: str | None = None  # in a repo with alternates, the trunk commit that is pinned instead of `tip`
    # Format 1 pinned a made-up commit, with the kept commits as its parents.
    has_format_1_pin: bool = msgspec.field(name="keep_commit", default=False)
    branch: SavedBranch | None = None
    branch_stayed: bool = False  # the branch was not deleted: it is parked, a trunk, or checked out elsewhere
    unused_branch: SavedBranch | None = None  # a branch that a tool made with the worktree, deleted along with it
    dead_lock: tuple[str, int] | None = None  # the text and time of a stale worktree lock that cleanupd replaced
    deleted: tuple[str, ...] = ()  # files that the index has and the user had deleted
    own_files: tuple[str, ...] | None = None  # its uncommitted and ignored work, unless that is many files
    branch_shared: bool = False  # another checkout was on the same branch, and may have been removed too
    admin_name: str
    born_ns: int | None = None  # tells its admin directory from that of a later worktree at the same path
    pointer: str | None = None  # the text of its .git file
    was_missing: bool = False  # the directory was already gone, so only the admin directory and branch were removed
    unborn: bool = False  # it was missing and had no commit, so `tip` is just a trunk's commit for the pin
    submodules: tuple[SavedSubmodule, ...] = ()
    caches: tuple[str, ...] = ()
    clones: tuple[str, ...] = ()  # the repos in it that were only downloaded
    caches_searched: bool = False  # the caches were searched for edits, so `caches` and `set_aside` are final
    compacted: bool = False

    @property
    def holds_files(self) -> bool:
        return not self.was_missing

    @property
    def on_branch(self) -> str | None:
        return self.branch.name if self.branch else None

    @property
    def commits(self) -> tuple[str, ...]:
        return self.tip, *self.visited

    @property
    def saved_branches(self) -> list[SavedBranch]:
        return [branch for branch in (self.branch, self.unused_branch) if branch]

    @property
    def can_compact(self) -> bool:
        return self.state == "done" and not (self.was_missing or self.compacted)

    @property
    def is_unfinished(self) -> bool:
        return super().is_unfinished or self.has_format_1_pin

    @property
    def earlier_times(self) -> Iterable[float]:
        return [(self.born_ns or 0) / 1e9, *(step.time for branch in self.saved_branches for step in branch.reflog)]

    @property
    def display_state(self) -> str:
        return "compacted" if self.compacted else "whole"

    @property
    def admin(self) -> Path:
        return self.path / "admin"

    @property
    def refs_scratch(self) -> Path:
        """Returns the temporary path for copying or converting the per-worktree refs."""
        return self.path / "refs-scratch"


class VanishedEntry(WorktreeEntry, frozen=True, kw_only=True, tag="vanished"):
    """Records a worktree that was made from a snapshot. Its `tree` lacks the tracked files that were unchanged."""

    snapshot: str  # its id
    omitted: str = ""  # what the snapshot had left out, in words

    @property
    def can_compact(self) -> bool:
        return False

    @property
    def display_state(self) -> str:
        return "compacted"

    @property
    def spare_admin(self) -> Path:
        """Returns where its admin directory lies while an undo uses the one that git still has."""
        return self.path / "spare-admin"


class BranchEntry(BaseEntry, frozen=True, kw_only=True, tag="branch"):
    kind = "branch"

    tip: str
    visited: tuple[str, ...] = ()  # this field and the next two are explained in `WorktreeEntry`
    pinned_instead: str | None = None
    has_format_1_pin: bool = msgspec.field(name="keep_commit", default=False)
    branch: SavedBranch

    @property
    def on_branch(self) -> str:
        return self.branch.name

    @property
    def commits(self) -> tuple[str, ...]:
        return self.tip, *self.visited

    @property
    def saved_branches(self) -> list[SavedBranch]:
        return [self.branch]

    @property
    def is_unfinished(self) -> bool:
        return super().is_unfinished or self.has_format_1_pin

    @property
    def earlier_times(self) -> Iterable[float]:
        return [step.time for step in self.branch.reflog]


class ArchiveEntry(DirectoryEntry, frozen=True, kw_only=True, tag="archive"):
    kind = "lineage"

    method: ArchiveMethod  # `trash` is for a folder that `done` already has
    destination: str
    inode: int | None = None  # the folder's, by which recovery recognises it at the destination
    uncommitted_in: str | None = None  # the checkout that tracked the folder, until the repo's notes have the move
    screened: bool = True  # ignored files were kept out of the summary, which format 1 did not do
    ignore_rules: tuple[str, ...] = ()  # the lines added to `info/exclude` to keep its ignored files ignored

    @property
    def holds_files(self) -> bool:
        return self.method == "trash"

    @property
    def moved_to(self) -> Path:
        return Path(self.destination) if self.method == "rename" else self.tree

    @property
    def is_unfinished(self) -> bool:
        return super().is_unfinished or bool(self.uncommitted_in)

    @property
    def display_state(self) -> str:
        return "whole" if self.holds_files else "archived"

    @property
    def archived_to(self) -> str:
        return self.destination


class ProposalEntry(BaseEntry, frozen=True, kw_only=True, tag="proposal"):
    """Records a lineage folder whose move is committed on the archive branch, but not yet in the checkout."""

    kind = "lineage"

    source: str  # relative to the top of the checkout
    destination: str  # where the folder will be once the checkout has that commit
    base_ref: str  # the trunk that the archive branch is built on

    @property
    def display_state(self) -> str:
        return "archived"

    @property
    def archived_to(self) -> str:
        return self.destination


class TrimEntry(BaseEntry, frozen=True, kw_only=True, tag="trim"):
    """Records the deletion of a worktree's caches, which cannot be undone.

    The entry is dropped afterwards, unless it holds files that were set aside.
    """

    kind = "caches"

    caches: tuple[str, ...]
    clones: dict[str, str] = {}  # the fingerprint of each repo in the worktree that was only downloaded
    in_parts: bool = False  # some of `caches` are parts of one cache, so all must go or none
    branch_name: str | None = None  # the worktree's branch
    last_active: float = 0  # the worktree's last activity, of which the caches may be the only sign

    @property
    def original_path(self) -> Path:
        return Path(self.target)

    @property
    def on_branch(self) -> str | None:
        return self.branch_name

    @property
    def can_undo(self) -> bool:
        return False

    @property
    def earlier_times(self) -> Iterable[float]:
        return [self.last_active]

    @property
    def display_state(self) -> str:
        return "set-aside"

    def places_for(self, number: int) -> tuple[Path, Path]:
        """Returns the two places to which `caches[number]` may be moved: in the trash, and beside the target."""
        return self.path / "tree" / str(number), self.original_path.with_name(f"{self.hidden_name}-{number}")


class ExternalEntry(TrimEntry, frozen=True, kw_only=True, tag="external"):
    """Records the deletion of external output. `target` is its directory, and `caches` start from the one above."""

    owner: str

    @property
    def belongs_to(self) -> str:
        return self.owner

    @property
    def original_path(self) -> Path:
        return Path(self.target).parent

    def places_for(self, number: int) -> tuple[Path, Path]:
        return self.path / "tree" / str(number), self.original_path / f"{self.hidden_name}-{number}"


Removal = WorktreeEntry | BranchEntry
Entry = WorktreeEntry | VanishedEntry | BranchEntry | ArchiveEntry | ProposalEntry | TrimEntry | ExternalEntry


def parked_on(entries: Iterable[Entry], branch: str) -> list[Entry]:
    return [entry for entry in entries if entry.is_parked and entry.on_branch == branch]
