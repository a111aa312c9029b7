"""Defines what a run tells its caller: one item for each thing that went or stayed, with the reason."""

from dataclasses import asdict, dataclass
from enum import Enum, StrEnum, auto
from typing import Any, Literal

Kind = Literal["worktree", "branch", "lineage", "trash", "caches", "process"]
Outcome = Literal["done", "planned", "kept", "failed", "undone", "rolled-back"]


class Reason(StrEnum):
    # Why something goes
    MERGED = "merged"
    EMPTY = "empty"
    PARKED = "parked"
    DISCARDED = "discarded"
    TRIMMED = "trimmed"
    EXTERNAL = "external"
    STOPPED = "stopped"
    FINISHED = "finished"
    ISSUE_CLOSED = "issue-closed"
    PR_MERGED = "pr-merged"
    RESCUED = "rescued"
    VANISHED = "vanished"  # something else removed it, and its last snapshot is in the trash
    SNAPSHOT = "snapshot"  # it passes through the trash for `snapshot restore`

    # Why something stays
    HELD = "held"
    PROTECTED = "protected"
    LOCKED = "locked"
    CLAIMED = "claimed"
    BUSY = "busy"
    UNREADABLE = "unreadable"
    FORGE_UNKNOWN = "forge-unknown"
    PR_OPEN = "pr-open"
    NO_PR = "no-pr"
    PR_CLOSED = "pr-closed"
    UNMERGED_COMMITS = "unmerged-commits"
    NOT_ON_TRUNK = "not-on-trunk"
    NO_ISSUE = "no-issue"
    ISSUE_OPEN = "issue-open"
    MISSING = "missing"
    RECENT = "recent"
    IN_USE = "in-use"
    NEEDED = "needed"
    NESTED_REPO = "nested-repo"
    MOUNT = "mount"
    DIRTY = "dirty"
    UNSAVED_LINEAGE = "unsaved-lineage"
    HOOK_FAILED = "hook-failed"
    AWAITING_MERGE = "awaiting-merge"
    TRACKED = "tracked"
    STUCK = "stuck"


class Ground(Enum):
    """Says on what basis a worktree or branch may be removed. `policy/worktree_rules.py` has the rules for each."""

    MERGED = auto()
    EMPTY = auto()
    IDLE = auto()  # parked by the `[idle]` policy
    PARKED = auto()
    DISCARDED = auto()

    @property
    def reason(self) -> Reason:
        return Reason.PARKED if self is Ground.IDLE else Reason[self.name]

    @property
    def by_hand(self) -> bool:
        return self in (Ground.PARKED, Ground.DISCARDED)

    @property
    def takes_unfinished_work(self) -> bool:
        return self in (Ground.IDLE, Ground.PARKED, Ground.DISCARDED)


@dataclass(frozen=True, slots=True)
class Item:
    """Says what became of one worktree, branch, lineage folder, trash entry or worktree's caches, and why."""

    repo: str
    kind: Kind
    target: str
    outcome: Outcome
    reason: str
    detail: str
    pr: int | None = None
    issue: int | None = None
    action: int | None = None
    bytes: int | None = None  # moved to the trash; or freed, for `trash` and `caches`
    destination: str | None = None  # where a lineage folder went
    ignored_work: tuple[str, ...] = ()  # the first few paths of a removed worktree's ignored work
    set_aside: tuple[str, ...] = ()  # the files that were saved from its caches

    @property
    def key(self) -> tuple[str, str, str]:
        return self.repo, self.kind, self.target

    @property
    def frees_disk(self) -> bool:
        return self.kind in ("trash", "caches")

    def as_dict(self) -> dict[str, Any]:
        """Returns the item as it is printed in JSON."""
        return asdict(self) | {"ignored_work": list(self.ignored_work), "set_aside": list(self.set_aside)}


@dataclass(frozen=True, slots=True)
class Upcoming:
    """Names a worktree that an `[idle]` policy will take, at `time` or later."""

    target: str
    reason: str
    time: float

    @property
    def action_phrase(self) -> str:
        return "parked" if self.reason == Reason.PARKED else f"removed as {self.reason}"


@dataclass(frozen=True, slots=True)
class Report:
    """Holds the result of one sweep, park, discard or trim. `sweep` is its number, or None for a dry run."""

    sweep: int | None
    dry_run: bool
    duration_ms: int
    requests: int
    errors: tuple[str, ...]
    warnings: tuple[str, ...]
    items: tuple[Item, ...]
    to_commit: tuple[str, ...] = ()  # shell commands that commit this sweep's moves of tracked lineage

    @property
    def success(self) -> bool:
        return not self.errors

    def as_dict(self) -> dict[str, Any]:
        """Returns what `sweep --json` prints."""
        return {
            "sweep": self.sweep,
            "dry_run": self.dry_run,
            "success": self.success,
            "duration_ms": self.duration_ms,
            "requests": self.requests,
            "errors": list(self.errors),
            "warnings": list(self.warnings),
            "to_commit": list(self.to_commit),
            "items": [item.as_dict() for item in self.items],
        }
