"""Why something goes or stays. The values are public: they are the `reason` in reports and in the ledger."""

from enum import Enum, StrEnum, auto


class Reason(StrEnum):
    # To go
    MERGED = "merged"
    EMPTY = "empty"
    PARKED = "parked"
    DISCARDED = "discarded"
    TRIMMED = "trimmed"
    FINISHED = "finished"
    ISSUE_CLOSED = "issue-closed"
    PR_MERGED = "pr-merged"
    RESCUED = "rescued"

    # To stay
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
    """On what a worktree or branch may go. `policy.grounds` has the rules that each waives."""

    MERGED = auto()
    EMPTY = auto()
    IDLE = auto()  # parked by the `[idle]` policy
    PARKED = auto()
    DISCARDED = auto()
    TRIMMED = auto()  # only its caches go

    @property
    def reason(self) -> Reason:
        return Reason.PARKED if self is Ground.IDLE else Reason[self.name]

    @property
    def by_hand(self) -> bool:
        """A trim may be by hand or by a policy: see `Candidate.trimmed_by_hand`."""
        return self in (Ground.PARKED, Ground.DISCARDED)

    @property
    def takes_unfinished_work(self) -> bool:
        return self in (Ground.IDLE, Ground.PARKED, Ground.DISCARDED)
