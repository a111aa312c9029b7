"""Defines the facts that observing finds out about worktrees, branches and lineage folders.

Start at `Candidate`. The costly facts are gathered only when a rule asks for them.
"""

from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec import Struct, structs

from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.report import Ground, Reason

if TYPE_CHECKING:
    from cleanupd.model.questions import RepoName


class ReflogEntry(Struct, frozen=True):
    old: str
    new: str
    author: str
    time: int
    zone: str
    message: str


class PullRef(Struct, frozen=True):
    repo: "RepoName"
    number: int


class Process(Struct, frozen=True):
    pid: int
    name: str
    ours: bool = False  # cleanupd itself or an ancestor, such as the user's shell: never to be signalled
    how: str = ""  # in words, unless it has its working directory, its program or an open file there
    stoppable: bool = True  # by `--stop-processes`

    def __str__(self) -> str:
        if self.ours:
            return f"{self.name} (pid {self.pid}; cleanupd runs in it, so cd out first)"
        return f"{self.name} (pid {self.pid}, {self.how})" if self.how else f"{self.name} (pid {self.pid})"


class ProcessScan(Struct, frozen=True):
    """The processes that use a directory."""

    processes: tuple[Process, ...] = ()
    incomplete: str = ""  # why they cannot be seen, if so


class Dependent(Struct, frozen=True):
    """A checkout, hook, service or link that would break if a worktree went."""

    owner: Path  # the checkout that has the file, or else the file itself
    file: str  # that leads into the worktree
    kind: str  # in words, such as "symlink"

    def __str__(self) -> str:
        return f"the {self.kind} {self.file}"


class Proof(Struct, frozen=True):
    """Whether work is finished, as the forge or git's history tells it."""

    finished: bool
    reason: Reason
    detail: str
    pr: int | None = None
    at: float | None = None  # when it was merged or closed
    # If not finished. `none`: HEAD is merged all the same. `landed`: git finds its changes in a trunk. `own`: neither.
    work: Literal["none", "landed", "own"] = "own"
    under_review_in: int | None = None  # an open PR that has its tip, but is not its own
    found_in_trunk: tuple[str, ...] = ()  # the commits that it rests on, if only git's history vouches for them


class Submodule(Struct, frozen=True):
    path: str  # relative to the worktree
    git_dir: Path


class Contents(Struct, frozen=True):
    """What git says about the files of a worktree. Paths are relative to it."""

    changed: tuple[str, ...] = ()
    untracked: tuple[str, ...] = ()  # without lineage and disposable files
    faults: tuple[str, ...] = ()  # other signs of work that exists only here, in words
    immovable: tuple[str, ...] = ()  # what a move would break, in words
    lineage: tuple[str, ...] = ()  # folders that would be lost with it
    ignored_lineage: tuple[str, ...] = ()  # the files in those that git ignores
    submodules: tuple[Submodule, ...] = ()
    newest: tuple[float, str] | None = None  # the last write to a file that is lineage or not ignored
    is_checkout: bool = True  # if not, something else lies at its path, and git was not asked
    fingerprint: str = ""  # of the index and of all that differs from it


class TreeScan(Struct, frozen=True):
    """What a walk through a whole directory finds, ignored parts too."""

    repos: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()


class Caches(Struct, frozen=True):
    """What a build can make again. Paths are relative to the worktree."""

    paths: tuple[str, ...] = ()
    in_parts: tuple[str, ...] = ()  # the caches of which `paths` has only the tool's parts, as a person added to them
    spared: tuple[str, ...] = ()  # in words: what looks like one, and why it is not


class Fact(Enum):
    """Names a costly fact, which a rule asks for when it cannot decide without it."""

    PROOF = auto()
    PROCESSES = auto()
    CONTENTS = auto()
    IGNORED_WORK = auto()
    TREE_SCAN = auto()
    DEPENDENTS = auto()
    WRITE_TIMES = auto()


class Requested(Struct, frozen=True):
    """Holds what the config and the user have asked for a candidate."""

    grace: float
    missing_grace: float
    named: bool = False  # by the user, on the command line
    ground: Ground | None = None  # the only one that counts, once the user or the plan has chosen it


class Listed(Struct, frozen=True):
    """Holds the cheap facts, which are read for every candidate from git's metadata and the ledger.

    Here None always means that there is no such thing.
    """

    held: bool = False
    claim: str | None = None  # describes the file or pinned thread by which someone asks to keep the worktree
    agent_session: str | None = None  # describes a session that an app can still resume there
    registered: PullRef | None = None
    operation: str | None = None  # describes a paused merge, rebase or the like
    missing_since: float | None = None
    reflog: tuple[ReflogEntry, ...] = ()  # the branch's, or HEAD's if detached; oldest first
    last_moved: float = 0  # the newest entry of either reflog
    last_active: float = 0
    dead_lock: str | None = None  # the text of a lock whose process has ended
    left_on_trunk: bool = False  # it was switched from its own branch to a trunk


class Inspected(Struct, frozen=True):
    """Holds the costly facts. Here None always means that the fact has not been gathered."""

    proof: Proof | None = None
    processes: ProcessScan | None = None
    contents: Contents | None = None
    ignored_work: tuple[str, ...] | None = None  # files that git ignores, and that nothing could make again
    tree_scan: TreeScan | None = None
    dependents: tuple[Dependent, ...] | None = None
    caches: Caches | None = None
    files_dated: bool = False  # `last_active` takes in the time of every file
    last_active: float = 0
    error: str = ""  # why the candidate could not be read

    # The plan and the second check fill these in.
    last_to_stay: bool = False  # every other worktree of its bare repo is going
    first_fingerprint: str = ""  # of its contents at the first check
    hook_refusal: str = ""
    moved_since: str = ""  # how its commits or its place have changed since the first check


class Candidate(Struct, frozen=True):
    """Stands for something that might be removed: a linked worktree, or a branch that has none."""

    repo: Repo
    worktree: Worktree | None
    branch: str | None
    tip: str | None
    requested: Requested
    listed: Listed = Listed()
    inspected: Inspected = Inspected()

    def with_requested(self, **changes: Any) -> Self:
        return structs.replace(self, requested=structs.replace(self.requested, **changes))

    def with_listed(self, **changes: Any) -> Self:
        return structs.replace(self, listed=structs.replace(self.listed, **changes))

    def with_inspected(self, **changes: Any) -> Self:
        return structs.replace(self, inspected=structs.replace(self.inspected, **changes))

    def as_unreadable(self, error: str) -> Self:
        return self.with_inspected(error=error)

    @property
    def kind(self) -> Literal["worktree", "branch"]:
        return "worktree" if self.worktree else "branch"

    @property
    def target(self) -> str:
        return str(self.worktree.path) if self.worktree else self.branch or ""

    @property
    def on_trunk(self) -> bool:
        return self.branch is not None and self.repo.is_trunk(self.branch)

    @property
    def is_missing(self) -> bool:
        """Tells whether the worktree's directory has gone."""
        return self.listed.missing_since is not None

    @property
    def proof(self) -> Proof | None:
        return self.inspected.proof

    @property
    def last_active(self) -> float:
        """Returns the time of the newest sign of use that is known so far."""
        return max(self.listed.last_active, self.inspected.last_active)


class Folder(Struct, frozen=True):
    """A lineage folder in `active`."""

    repo: Repo
    checkout: Worktree
    path: Path
    issue: int | None
    grace: float
    held: bool = False
    unreadable: str | None = None  # why its facts are incomplete
    finished: Proof | None = None  # by its own artifacts, or by the word of its pipeline
    named_repo: "RepoName | None" = None  # by its front matter; the host may be empty
    registered: tuple[PullRef, ...] = ()
    handed_over: bool = False  # by its pipeline's last step
    coverage_target: float | None = None
    proof: Proof | None = None
    processes: ProcessScan | None = None
    tree_scan: TreeScan | None = None
    newest: float = 0
    tracked: bool = False
    operation: str | None = None  # paused in its checkout
    returned_by_git: bool = False  # after we had moved it
    objection: str | None = None  # anything else for which git is in the way
    awaiting: str | None = None  # where its move is, which the checkout does not have yet

    def as_unreadable(self, error: str) -> Self:
        return structs.replace(self, unreadable=error)

    @property
    def goes_by_branch(self) -> bool:
        return self.tracked and self.checkout == self.repo.primary and self.repo.settings.lineage.tracked == "branch"

    @property
    def kind(self) -> Literal["lineage"]:
        return "lineage"

    @property
    def target(self) -> str:
        return str(self.path)
